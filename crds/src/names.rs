//! Kubernetes' rules for names.

use crate::shared::is_extended;

/// [`is_qualified`] as a pattern, for the API server.
pub(crate) const QUALIFIED_PATTERN: &str = "^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?\
    [A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$";

/// Whether an object, such as a profile or a Secret, can have this name.
pub fn is_dns_subdomain(name: &str) -> bool {
    let is_label = |label: &str| {
        has_alphanumeric_ends(label)
            && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

pub(crate) fn is_qualified(name: &str) -> bool {
    match name.split_once('/') {
        Some((prefix, rest)) => is_dns_subdomain(prefix) && is_name_part(rest),
        None => is_name_part(name),
    }
}

/// Whether a label can have this value.
pub fn is_label_value(value: &str) -> bool {
    value.is_empty() || is_name_part(value)
}

pub(crate) fn is_extended_resource(name: &str) -> bool {
    is_extended(name) && is_qualified(&format!("requests.{name}"))
}

fn is_name_part(name: &str) -> bool {
    name.len() <= 63
        && has_alphanumeric_ends(name)
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

fn has_alphanumeric_ends(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.ends_with(|c: char| c.is_ascii_alphanumeric())
}
