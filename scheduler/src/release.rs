//! The Kubernetes release whose kube-scheduler the engine decides as, and what depends on it.
//!
//! Most of what a release adds comes with a field. The API server drops a field whose gate is off,
//! so the engine honours every field that it finds, under any release. What changes without a field
//! is a [`Behavior`], and [`Behavior::since`] is the one table of them.

use std::{fmt, str::FromStr};

/// A minor release of Kubernetes whose rules the engine knows. The default is 1.34.
///
/// It is parsed from a version as servers report it. An older version stands for the oldest
/// release that is known, and a newer one for the newest.
///
/// ```
/// use berth_scheduler::Release;
///
/// assert_eq!("v1.36.2-eks-4f1a2b".parse(), Ok(Release::V1_36));
/// assert_eq!("1.31".parse(), Ok(Release::V1_34));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Release {
    minor: u8,
}

/// Something that kube-scheduler does from some release on, and that no field asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Behavior {
    /// A pod that waits at Permit or PreBind has its node in `status.nominatedNodeName`.
    NominatesWaitingPods,
    /// Under a profile without PostFilter plugins, a pod that no node takes loses its nomination.
    ClearsNominationWithoutPostFilter,
    /// DynamicResources scores the alternative that each `firstAvailable` request gets.
    ScoresFirstAvailable,
    /// Pools of devices that are incomplete or invalid are passed over.
    SkipsUnusablePools,
    /// The result of an allocation repeats its request's tolerations.
    CopiesDeviceTolerations,
    /// A plain init container uses the devices behind later containers' extended resources.
    ReusesDevicesForInitContainers,
    /// NodeResourcesFit and BalancedAllocation score the extended resources that devices back.
    ScoresDeviceBackedResources,
    /// BalancedAllocation scores how a pod changes a node's balance, and not the balance after it.
    ScoresChangeOfBalance,
    /// ImageLocality counts the images that a pod mounts as volumes.
    ScoresImageVolumes,
    /// A node must declare the features that a pod needs.
    RequiresDeclaredFeatures,
    /// In-tree Portworx volumes count against their driver's limit on every node, and not only on
    /// those whose CSINode marks the plugin as migrated.
    CountsPortworxEverywhere,
    /// A victim that waits at PreBind goes back to its queue, as one at Permit does, and is not
    /// deleted. The Event of either says so.
    RequeuesVictimsAtPreBind,
    /// Every device class backs the resource `deviceclass.resource.kubernetes.io/<class>`.
    BacksImplicitResources,
    /// A search for devices that runs out of time is an error, and not a rejection of the node.
    FailsOnDeviceTimeout,
    /// A pod that is being resized holds the largest of its totals, and not the sum of each
    /// container's largest size. Its own status then counts for every resource that it names.
    ComparesResizeTotals,
    /// VolumeBinding scores how full a node's storage would be.
    ScoresStorageCapacity,
    /// The message of a pod that preempts names the node and counts the victims.
    ReportsPreemption,
    /// Messages leave out `no new claims to deallocate` and `still not schedulable`.
    OmitsDeallocationMessages,
    /// An allocation's configuration names no requests if it applies to all of them.
    OmitsRequestsOfSharedConfig,
    /// The members of a native gang must have its priority and one preemption policy.
    RequiresUniformGangs,
    /// A native gang that is confined to a topology domain may preempt.
    PreemptsWithinTopology,
}

impl Behavior {
    /// The first release that behaves so with its default feature gates.
    pub const fn since(self) -> Release {
        match self {
            Self::NominatesWaitingPods
            | Self::ClearsNominationWithoutPostFilter
            | Self::ScoresFirstAvailable
            | Self::SkipsUnusablePools
            | Self::CopiesDeviceTolerations
            | Self::ReusesDevicesForInitContainers
            | Self::ScoresDeviceBackedResources => Release::V1_35,

            Self::ScoresChangeOfBalance
            | Self::ScoresImageVolumes
            | Self::RequiresDeclaredFeatures
            | Self::CountsPortworxEverywhere
            | Self::RequeuesVictimsAtPreBind
            | Self::BacksImplicitResources
            | Self::FailsOnDeviceTimeout => Release::V1_36,

            Self::ComparesResizeTotals
            | Self::ScoresStorageCapacity
            | Self::ReportsPreemption
            | Self::OmitsDeallocationMessages
            | Self::OmitsRequestsOfSharedConfig
            | Self::RequiresUniformGangs
            | Self::PreemptsWithinTopology => Release::V1_37,
        }
    }
}

impl Release {
    /// Kubernetes 1.34, and all before it.
    pub const V1_34: Self = Self { minor: 34 };
    /// Kubernetes 1.35.
    pub const V1_35: Self = Self { minor: 35 };
    /// Kubernetes 1.36.
    pub const V1_36: Self = Self { minor: 36 };
    /// Kubernetes 1.37.
    pub const V1_37: Self = Self { minor: 37 };

    const OLDEST: Self = Self::V1_34;
    const NEWEST: Self = Self::V1_37;

    /// Whether this release's kube-scheduler behaves so.
    pub const fn has(self, behavior: Behavior) -> bool {
        self.minor >= behavior.since().minor
    }
}

impl Default for Release {
    fn default() -> Self {
        Self::OLDEST
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.minor)
    }
}

/// A text is not a version of Kubernetes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a version of Kubernetes, such as 1.36 or v1.36.2")]
pub struct ParseReleaseError(String);

impl FromStr for Release {
    type Err = ParseReleaseError;

    fn from_str(version: &str) -> Result<Self, Self::Err> {
        // Vendors append to the patch, as in `v1.36.2+k3s1`, or to the minor, as in `1.36+`.
        let mut parts = version.strip_prefix('v').unwrap_or(version).split(['.', '-', '+']);
        let mut number = || parts.next()?.parse::<u32>().ok();
        let found = number().zip(number()).ok_or_else(|| ParseReleaseError(version.to_owned()))?;
        let numbers = |release: Self| (1, u32::from(release.minor));
        let (_, minor) = found.clamp(numbers(Self::OLDEST), numbers(Self::NEWEST));
        Ok(Self { minor: minor as u8 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_stands_for_the_nearest_known_release() {
        for (version, release) in [
            ("1.35", "1.35"),
            ("v1.34.3", "1.34"),
            ("v1.36.2-eks-4f1a2b", "1.36"),
            ("v1.35.1-gke.1200", "1.35"),
            ("v1.36.2+k3s1", "1.36"),
            ("1.36+", "1.36"),
            ("v1.37.0-rc.1", "1.37"),
            ("1.4", "1.34"),
            ("v0.36.0", "1.34"),
            ("1.38", "1.37"),
            ("1.291", "1.37"),
            ("2.0", "1.37"),
        ] {
            assert_eq!(version.parse::<Release>().unwrap().to_string(), release, "{version}");
        }
    }

    #[test]
    fn other_text_is_refused_by_name() {
        for text in ["", "v", "1", "36", "1.", "1.x", "1.36beta", "latest", " 1.36", "1..36"] {
            assert_eq!(text.parse::<Release>(), Err(ParseReleaseError(text.to_owned())));
        }
    }
}
