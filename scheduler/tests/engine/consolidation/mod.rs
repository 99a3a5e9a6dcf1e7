//! Moving running pods, so that nodes become empty.

mod histories;
mod moves;
mod report;

use std::collections::{BTreeMap, BTreeSet};

use berth_crds::ConsolidationStatus;
use berth_scheduler::Kind;
use serde_json::Value;

use crate::support::{manifest::object, *};

fn consolidating(mode: &str, more: Value) -> Manifest {
    profile()
        .merged(json!({"consolidation": {"mode": mode, "after": "30s"}}))
        .merged(json!({"consolidation": more}))
}

fn evicting() -> Manifest {
    consolidating("Evict", json!({}))
}

/// The template of a ReplicaSet's pods, which have the label `app`.
fn replica(app: &str, cpu: usize) -> Manifest {
    pod(app)
        .requesting(&format!("cpu={cpu}"))
        .labelled(&format!("app={app}"))
        .controlled_by("ReplicaSet", app)
}

fn budget(app: &str, allowed: usize) -> Manifest {
    object(Kind::PodDisruptionBudget, &format!("default/{app}"))
        .spec(json!({"selector": {"matchLabels": {"app": app}}}))
        .status(json!({"disruptionsAllowed": allowed}))
}

impl Manifest {
    fn ready(self) -> Self {
        self.with_condition(json!({"type": "Ready", "status": "True"}))
    }

    fn app(&self) -> &str {
        self.text("/metadata/labels/app")
    }

    fn is_serving(&self) -> bool {
        self.condition("Ready").is_some() && !self.is_terminating()
    }
}

/// A cluster with controllers and kubelets. Pods take up to three seconds to start or to stop.
struct World {
    cluster: Cluster,
    /// Each template, with its number of replicas.
    workloads: Vec<(Manifest, usize)>,
    created: usize,
    seconds: usize,
    /// Whether the pods that are bound become Ready.
    starts_pods: bool,
}

impl World {
    fn new(profile: Manifest, nodes: usize) -> Self {
        let cluster = given(profile, (0..nodes).map(|at| node(&format!("n{at}"))));
        Self { cluster, workloads: Vec::new(), created: 0, seconds: 0, starts_pods: true }
    }

    /// Adds a workload with a replica on each of these nodes, where it has run for long.
    fn with(mut self, template: Manifest, nodes: &[usize]) -> Self {
        for (at, node) in nodes.iter().enumerate() {
            let pod =
                template.clone().metadata(json!({"name": format!("{}-{at}", template.name())}));
            self.cluster.server.apply(pod.on(&format!("n{node}")).ready());
        }
        self.workloads.push((template, nodes.len()));
        self
    }

    fn pods(&self) -> impl Iterator<Item = &Manifest> {
        self.cluster.server.list(Kind::Pod)
    }

    fn second(&mut self) {
        self.seconds += 1;
        let (now, mut written, mut gone) =
            (self.cluster.now.to_timestamp(), Vec::new(), Vec::new());
        for pod in self.pods().filter(|_| self.seconds.is_multiple_of(3)) {
            if pod.is_terminating() {
                gone.push(pod.key());
            } else if pod.node_name().is_some() && !pod.is_serving() && self.starts_pods {
                written.push(pod.clone().ready().status(json!({"startTime": now})));
            }
        }
        for (template, replicas) in &self.workloads {
            let own =
                || self.cluster.server.list(Kind::Pod).filter(|pod| pod.app() == template.app());
            let names: Vec<_> = if template.text("/metadata/ownerReferences/0/kind")
                == "StatefulSet"
            {
                let names = (0..*replicas).map(|at| format!("{}-{at}", template.name()));
                names.filter(|name| own().all(|pod| pod.name() != name)).collect()
            } else {
                let missing = own().filter(|pod| !pod.is_terminating()).count()..*replicas;
                missing.map(|at| format!("{}-new{}-{at}", template.name(), self.created)).collect()
            };
            self.created += names.len();
            let pod =
                |name| template.clone().metadata(json!({"name": name, "creationTimestamp": now}));
            written.extend(names.into_iter().map(pod));
        }
        gone.iter().for_each(|key| self.cluster.server.delete(Kind::Pod, key));
        written.into_iter().for_each(|pod| self.cluster.server.apply(pod));
        self.cluster.wait_secs(1);
    }

    fn run(&mut self, seconds: usize) -> &mut Self {
        (0..seconds).for_each(|_| self.second());
        self
    }

    #[track_caller]
    fn run_until_evicted(&mut self, count: usize) -> &mut Self {
        let is_there = |_: &usize| {
            self.second();
            self.evictions() == count
        };
        assert!((0..300).find(is_there).is_some(), "{:?}", self.status());
        self
    }

    fn evictions(&self) -> usize {
        self.cluster.server.evicted.len()
    }

    fn nodes_in_use(&self) -> BTreeSet<&str> {
        self.pods().filter_map(Manifest::node_name).collect()
    }

    fn status(&mut self) -> ConsolidationStatus {
        self.cluster.report().consolidation.expect("the profile asks for it")
    }
}
