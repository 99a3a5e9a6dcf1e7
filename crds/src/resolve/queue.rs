//! Checks a queue's spec without an API server.

use serde_json::Value;

use super::{selectors::check_selector, values::duration};
use crate::{Cause, FieldError, FieldPath, findings::Findings, names, shape::parse_queue};

/// Everything that is wrong with the form of a SchedulerQueue's `spec`. Amounts are read, and
/// compared, by the engine.
pub fn check_queue(json: &Value) -> Vec<FieldError> {
    let ((spec, errors), path) = (parse_queue(json), FieldPath::spec());
    let mut findings = Findings { errors, ..Findings::default() };
    check_selector(&spec.namespace_selector, &path.field("namespaceSelector"), &mut findings);
    duration(spec.min_runtime.as_deref(), path.field("minRuntime"), &mut findings);
    for (field, amounts) in [("guaranteed", &spec.guaranteed), ("limit", &spec.limit)] {
        for name in amounts.keys().filter(|name| !is_resource(name)) {
            findings.refuse(path.field(field).field(name), Cause::NotResource(name.clone()));
        }
    }
    findings.errors
}

fn is_resource(name: &str) -> bool {
    let is_key_of_quota = name.starts_with("requests.") || name.starts_with("limits.");
    ["cpu", "memory", "ephemeral-storage", "pods"].contains(&name)
        || name.starts_with("hugepages-")
        || name.contains('/') && !is_key_of_quota && names::is_qualified(name)
}
