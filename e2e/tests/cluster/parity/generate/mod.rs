//! Clusters, profiles and pods from a seed.
//!
//! Labels, names and sizes come from short lists, so that rules often match. To cover another feature,
//! add the objects that pods share to [`Generator::shared_objects`], and a row to `pods::FEATURES`.
//! A claim or a volume that a pod uses up goes into [`Case::storage`].
//!
//! Left out is whatever kube-scheduler leaves to chance, and where berth differs on purpose:
//! - Clusters stay under 100 nodes, and no two pods start at the same time, so preemption has no ties.
//! - Nodes that hold images stay, since kube-scheduler's count of an image's nodes would go stale.
//! - No disruption budget has an empty selector.
//! - No in-tree volume's driver sets `preventPodSchedulingIfMissing`.

mod cluster;
mod pods;
mod profile;
mod releases;
mod rules;
mod storage;

use std::cell::Cell;

use berth_e2e::{Object, World};
use serde_json::{Value, json};

use self::releases::Fields;
use crate::random::Random;

const APPS: [&str; 4] = ["api", "queue", "store", "batch"];
const NAMESPACES: [&str; 4] = ["default", "default", "shop", "studio"];
const ZONES: [&str; 3] = ["east", "west", "north"];
const RACK: &str = "example.com/rack";
const CORES: &str = "example.com/cores";
const GPU: &str = "accelerators.example/gpu";
const LICENCE: &str = "vendor.example/licence";
const HUGE_PAGES: &str = "hugepages-2Mi";
const TAINT_KEYS: [&str; 3] = ["dedicated", "spot", "draining"];
const EFFECTS: [&str; 4] = ["NoSchedule", "NoExecute", "PreferNoSchedule", "PreferNoSchedule"];
const IMAGES: [(&str, u64); 3] = [
    ("example.com/model:3", 1_700_000_000),
    ("example.com:5000/runtime:latest", 410_000_000),
    ("example.com/app:1", 12_000_000),
];

pub(super) struct Generator {
    random: Random,
    fields: Fields,
    node_names: Vec<String>,
    serial: Cell<u32>,
    /// A case's pod has one of these numbers of claims of its own.
    claim_counts: &'static [u32],
}

/// A pod that each scheduler decides on.
pub(super) struct Case {
    pub(super) pod: Object,
    /// Pods that wait with a nomination. They are created anew before each copy of the pod.
    pub(super) nominated_pods: Vec<Object>,
    /// The claims and volumes that the pod may use up. They are created anew too.
    pub(super) storage: Vec<Object>,
}

/// A pod on a node.
#[derive(Clone)]
pub(super) struct AssignedPod {
    pub(super) pod: Object,
    pub(super) terminating: bool,
}

/// Something that happens between two cases. A number is an index into the assigned pods.
pub(super) enum Change {
    Remove(usize),
    Terminate(usize),
    /// A merge patch, either of the status or of the rest.
    Edit(usize, Value),
    /// A change to an object that is not a pod.
    Other(Box<dyn FnOnce(&World)>),
}

impl Generator {
    pub(super) fn new(seed: u64) -> Self {
        let random = Random::new(seed);
        let node_names =
            (0..random.pick(&[3, 5, 8, 12, 24])).map(|index| format!("node-{index}")).collect();
        Self {
            random,
            fields: Fields::of_cluster(seed),
            node_names,
            serial: Cell::new(0),
            claim_counts: &[0, 0, 0, 0, 0, 0, 0, 0, 1, 2],
        }
    }

    /// Gives every case's pod claims of its own.
    pub(super) fn with_many_claims(self) -> Self {
        Self { claim_counts: &[1, 1, 2, 3], ..self }
    }

    fn next_serial(&self) -> u32 {
        self.serial.replace(self.serial.get() + 1)
    }

    fn node_name(&self) -> String {
        self.random.pick(&self.node_names)
    }
}

/// Adds an item to a list in a pod's spec.
fn pushing(pod: Object, list: &str, item: Value) -> Object {
    let mut items = pod["spec"][list].as_array().cloned().unwrap_or_default();
    items.push(item);
    pod.spec(json!({list: items}))
}
