//! What a pod's devices take of its node's own resources, such as cpu, by the pod's status.
//!
//! berth allocates no such device, but another scheduler may have, and the node is then fuller.

use serde::{Deserialize, de::IgnoredAny};

use super::{List, Quantity, resources::Quantities};
use crate::Symbol;

/// An entry of `status.nodeAllocatableResourceClaimStatuses`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ClaimUsage {
    containers: List<IgnoredAny>,
    /// The form of 1.36.
    resources: Option<Quantities>,
    mapping: List<Usage>,
    overhead: List<Usage>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Usage {
    name: Symbol,
    #[serde(alias = "quantity")]
    per_pod: Option<Quantity>,
    per_container: Option<Quantity>,
}

pub(super) fn total(claims: &[ClaimUsage]) -> Quantities {
    let mut total = Quantities::new();
    let mut add = |name: &Symbol, amount: Quantity| {
        let sum = total.entry(name.clone()).or_default();
        *sum = sum.saturating_add(amount);
    };
    for claim in claims {
        claim.resources.iter().flatten().for_each(|(name, amount)| add(name, *amount));
        for Usage { name, per_pod, per_container } in claim.mapping.iter().chain(&claim.overhead) {
            let of_containers = claim.containers.iter().filter_map(|_| *per_container);
            of_containers.chain(*per_pod).for_each(|amount| add(name, amount));
        }
    }
    total
}
