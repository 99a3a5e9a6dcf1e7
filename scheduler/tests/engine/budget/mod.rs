//! No turn is long: a search that runs out of steps goes on later, or ends with a message.

mod bystanders;
mod large_pods;
mod resuming;
mod shares;

use std::ops::Range;

use berth_scheduler::{Kind, Options, Registry};
use serde_json::Value;

use crate::support::{
    manifest::{HOSTNAME, object},
    *,
};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub(crate) const GIVEN_UP: &str = "the search was given up because it needs too much work";

pub(crate) fn with_turns_of(steps: u64, registry: Registry, seed: u64) -> Cluster {
    let mut options = Options::default();
    (options.steps_per_turn, options.seed) = (Some(steps), seed);
    Cluster::with_options(registry, options)
}

fn many(count: usize, entry: impl Fn(usize) -> Value) -> Value {
    (0..count).map(entry).collect()
}

/// Required anti-affinity to the pods, in any namespace, whose label `app` is not one of `values`.
fn repelling_all(pod: Manifest, values: Range<usize>) -> Manifest {
    let terms = values.map(|at| {
        let expression = json!({"key": "app", "operator": "NotIn", "values": [at.to_string()]});
        json!({"topologyKey": HOSTNAME, "namespaceSelector": {},
            "labelSelector": {"matchExpressions": [expression]}})
    });
    pod.spec(json!({"affinity": {"podAntiAffinity": {REQUIRED: Value::from_iter(terms)}}}))
}

fn group(name: &str, min_member: usize) -> Manifest {
    object(Kind::PodGroup, &format!("default/{name}")).spec(json!({"minMember": min_member}))
}

fn member(gang: &str, index: usize) -> Manifest {
    pod(&format!("{gang}{index}")).labelled(&format!("scheduling.x-k8s.io/pod-group={gang}"))
}

impl Cluster {
    /// Has the engine see an object and take so many turns, whatever is left to do then.
    fn turns_after(
        &mut self,
        objects: impl IntoIterator<Item = Manifest>,
        turns: usize,
    ) -> &mut Self {
        objects.into_iter().for_each(|object| self.server.apply(object));
        for _ in 0..turns {
            self.exchange();
            self.step();
        }
        self.exchange();
        self
    }
}
