//! The nodes, and the ordinary pods and gangs that come and go on them.

use berth_e2e::Object;
use berth_e2e::objects::{node, object, pod};
use serde_json::json;

use super::history::{ALONE, GANG, MIN_MEMBER};
use crate::random::Random;

/// Half have 4 cpus and half have 8.
pub(super) const NODES: usize = 16;

pub(super) fn nodes() -> Vec<Object> {
    let sized = |at: usize| {
        // The oracle does not count pods, so their number must never be the limit.
        let node = node(&format!("n{at}")).offering("pods", "10000");
        node.offering("cpu", if at.is_multiple_of(2) { "4" } else { "8" })
    };
    (0..NODES).map(sized).collect()
}

/// One pod, or a PodGroup with alike members.
pub(super) fn ordinary(random: &Random, name: &str) -> Vec<Object> {
    let template = sized(random, name).priority(random.pick(&[0, 0, 0, 10, 10, 100]));
    if random.chance(0.1) {
        gang(name, random.repeat(2..=5, || template.clone()))
    } else {
        vec![template]
    }
}

/// A pod that outranks all ordinary ones, to be created at rest.
pub(super) fn lone_preemptor(random: &Random, name: &str) -> Object {
    sized(random, name).cpu(random.pick(&["1", "2500m", "4"])).priority(1000).label(ALONE, "true")
}

/// A PodGroup that needs all these pods, and the pods, named after it.
pub(super) fn gang(name: &str, members: Vec<Object>) -> Vec<Object> {
    let size = members.len();
    let group = object("scheduling.x-k8s.io/v1alpha1", "PodGroup", name).within("default");
    let members = members.into_iter().enumerate().map(|(at, member)| {
        member.named(&format!("{name}-{at}")).label(GANG, name).label(MIN_MEMBER, &size.to_string())
    });
    members.chain([group.spec(json!({"minMember": size}))]).collect()
}

pub(super) fn sized(random: &Random, name: &str) -> Object {
    pod(name)
        .cpu(random.pick(&["250m", "500m", "1", "1", "1500m", "2", "3"]))
        .requesting("memory", random.pick(&["256Mi", "1Gi", "2Gi", "6Gi"]))
}
