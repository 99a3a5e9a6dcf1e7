//! Helpers that berth's own crates share. They are not part of this crate's API, and may change in
//! any release.

pub use crate::open_json::{MAX_NESTING, OpenJson, is_too_deep};

/// A count followed by its noun, such as `1 pod` or `2 pods`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Whether a vendor, and not Kubernetes, defines the resource with this name. Whether the name is
/// well formed is not checked.
pub fn is_extended(name: &str) -> bool {
    name.contains('/') && !name.contains("kubernetes.io/") && !name.starts_with("requests.")
}
