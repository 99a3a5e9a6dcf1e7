//! Helpers that berth's own crates share. They are not part of this crate's API, and may change in
//! any release.

use std::time::Duration;

pub use crate::open_json::{MAX_NESTING, OpenJson, is_too_deep};

/// The name of the cluster's own scheduler, which a pod has if it names no other.
pub const DEFAULT_SCHEDULER: &str = "default-scheduler";

/// A span of zero or more, written as Kubernetes does, such as `1m30s`.
pub fn parse_duration(text: &str) -> Option<Duration> {
    text.parse::<kube::core::Duration>().ok().filter(|it| !it.is_negative()).map(Duration::from)
}

/// A count followed by its noun, such as `1 pod` or `2 pods`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Whether a vendor, and not Kubernetes, defines the resource with this name. Whether the name is
/// well formed is not checked.
pub fn is_extended(name: &str) -> bool {
    name.contains('/') && !name.contains("kubernetes.io/") && !name.starts_with("requests.")
}

/// The kind and name of the workload that a pod with this controller and these labels belongs to.
///
/// A Deployment or an Argo Rollout names each of its ReplicaSets after itself and a hash, which its
/// pods also have as a label. So it is known from the pod alone. Any other controller stands for
/// itself.
pub fn top_controller<'a>(
    controller @ (kind, name): (&'a str, &'a str),
    label: impl Fn(&str) -> Option<&'a str>,
) -> (&'a str, &'a str) {
    let parents = [("Deployment", "pod-template-hash"), ("Rollout", "rollouts-pod-template-hash")];
    let named_in =
        |(parent, key)| Some((parent, name.strip_suffix(label(key)?)?.strip_suffix('-')?));
    parents.into_iter().filter(|_| kind == "ReplicaSet").find_map(named_in).unwrap_or(controller)
}
