//! Converts single values of a spec to the types that a profile holds.

use std::time::Duration;

use crate::{Cause, FieldPath, findings::Findings, shared::parse_duration};

/// Narrows a number that the schema has already held to the range from 0 to 100.
pub(super) fn percent(value: impl TryInto<u8>) -> u8 {
    value.try_into().unwrap_or(100)
}

pub(super) fn duration(
    text: Option<&str>,
    path: FieldPath,
    findings: &mut Findings,
) -> Option<Duration> {
    let text = text?;
    let parsed = parse_duration(text);
    if parsed.is_none() {
        findings.refuse(path, Cause::NotDuration(text.to_owned()));
    }
    parsed
}
