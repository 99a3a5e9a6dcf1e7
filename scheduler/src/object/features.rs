//! The features of a kubelet that some pods need, and that a node declares if it has them.

use std::fmt;

use serde::{Deserialize, de::IgnoredAny};

use super::List;

/// An entry of a node's `status.declaredFeatures`, under its name there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub(crate) enum NodeFeature {
    RestartAllContainersOnContainerExits,
    UserNamespacesHostNetworkSupport,
    VolumeBindMountOptions,
    /// One that no pod needs in order to be placed.
    #[serde(other)]
    Other,
}

impl fmt::Display for NodeFeature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// An entry of a container's `restartPolicyRules`.
#[derive(Deserialize)]
pub(super) struct RestartRule {
    action: Option<String>,
}

/// Whether it restarts all containers.
impl From<RestartRule> for bool {
    fn from(rule: RestartRule) -> Self {
        rule.action.as_deref() == Some("RestartAllContainers")
    }
}

/// An entry of a container's `volumeMounts`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct VolumeMount {
    #[serde(default)]
    bind_mount_options: List<IgnoredAny>,
}

/// Whether it has options.
impl From<VolumeMount> for bool {
    fn from(mount: VolumeMount) -> Self {
        !mount.bind_mount_options.is_empty()
    }
}
