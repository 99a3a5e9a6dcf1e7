//! Helpers for the sentences that users read.

use std::fmt::Display;

pub(crate) use berth_crds::shared::counted;

/// Joins items as the built-in plugins' advice does: `a`, `a and b`, or `a, b and c`.
pub fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}
