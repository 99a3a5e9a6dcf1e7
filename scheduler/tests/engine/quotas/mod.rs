//! Teams that share a cluster through SchedulerQueues.

mod examples;
mod histories;
mod limits;
mod membership;
mod oracle;
mod order;
mod rights;
mod starvation;
mod status;

use berth_scheduler::Kind;
use serde_json::Value;

use crate::support::{
    manifest::{object, pairs},
    *,
};

pub(crate) const GPU: &str = "vendor.io/gpu";
const MEMBER_LABEL: &str = "scheduling.x-k8s.io/pod-group";

/// The queue of the namespace of the same name.
pub(crate) fn queue(team: &str) -> Manifest {
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": team}});
    object(Kind::SchedulerQueue, team).spec(json!({"namespaceSelector": selector}))
}

/// A bare number stands for GPUs.
fn amounts(text: impl ToString) -> Value {
    let text = text.to_string();
    pairs(&if text.contains('=') { text } else { format!("{GPU}={text}") })
}

impl Manifest {
    pub(crate) fn guaranteed(self, guarantee: impl ToString) -> Self {
        self.spec(json!({"guaranteed": amounts(guarantee)}))
    }

    pub(crate) fn limited(self, limit: impl ToString) -> Self {
        self.spec(json!({"limit": amounts(limit)}))
    }

    fn weighing(self, weight: usize) -> Self {
        self.spec(json!({"weight": weight}))
    }

    /// A pod that has run on this node since so many seconds into the test.
    fn running(self, node: &str, since: u64) -> Self {
        let start = jiff::Timestamp::from_second(1_767_225_600 + since as i64).unwrap();
        self.on(node).status(json!({"startTime": start}))
    }

    fn in_gang(self, gang: &str) -> Self {
        self.labelled(&format!("{MEMBER_LABEL}={gang}"))
    }
}

fn gangs() -> Manifest {
    profile().enabling("Coscheduling")
}

fn gpu_node(name: &str, gpus: usize) -> Manifest {
    node(name).with(&format!("cpu=64,{GPU}={gpus}"))
}

/// `name` is `team/pod`.
fn job(name: &str, gpus: usize) -> Manifest {
    pod(name).requesting(&format!("{GPU}={gpus}"))
}

fn group(name: &str, min_member: usize) -> Manifest {
    object(Kind::PodGroup, name).spec(json!({"minMember": min_member}))
}

/// A cluster in which controllers replace the pods that are evicted, and kubelets start the others.
struct Teams {
    cluster: Cluster,
    /// Each template, with its number of replicas.
    workloads: Vec<(Manifest, usize)>,
    created: usize,
}

impl Teams {
    fn new(objects: impl IntoIterator<Item = Manifest>) -> Self {
        Self { cluster: given(gangs(), objects), workloads: Vec::new(), created: 0 }
    }

    /// Adds a workload, whose pods are created by the next [`Self::reconcile`].
    fn add(&mut self, replicas: usize, template: Manifest) -> &mut Self {
        self.workloads.push((template, replicas));
        self
    }

    fn add_gang(&mut self, size: usize, template: Manifest) -> &mut Self {
        self.cluster.server.apply(group(&template.key().to_string(), size));
        let name = template.name().to_owned();
        self.add(size, template.in_gang(&name))
    }

    fn pods_of<'a>(&'a self, workload: &'a str) -> impl Iterator<Item = &'a Manifest> {
        let pods = self.cluster.server.list(Kind::Pod);
        pods.filter(move |pod| pod.text("/metadata/labels/workload") == workload)
    }

    /// Writes what controllers and kubelets would. The engine has yet to see it.
    fn reconcile(&mut self) {
        let now = self.cluster.now.to_timestamp();
        let pods = self.cluster.server.list(Kind::Pod);
        let starting =
            pods.filter(|it| it.node_name().is_some() && it.text("/status/startTime").is_empty());
        let mut written: Vec<_> =
            starting.map(|it| it.clone().status(json!({"startTime": now}))).collect();
        for (template, replicas) in &self.workloads {
            let name = template.name();
            for _ in self.pods_of(name).filter(|pod| !pod.is_terminating()).count()..*replicas {
                self.created += 1;
                let metadata = json!({"name": format!("{name}-{:04}", self.created), "creationTimestamp": now});
                written.push(
                    template.clone().metadata(metadata).labelled(&format!("workload={name}")),
                );
            }
        }
        written.into_iter().for_each(|pod| self.cluster.server.apply(pod));
    }

    /// Lets so many seconds pass.
    fn run(&mut self, seconds: u64) -> &mut Self {
        for _ in 0..seconds.div_ceil(5) {
            self.reconcile();
            self.cluster.wait_secs(5);
        }
        self
    }

    /// Checks, after a minute, how many evictions there have been and how many pods of each workload run.
    #[track_caller]
    fn settle(&mut self, evictions: usize, running: &[usize]) -> &mut Self {
        self.run(60);
        let bound = |(it, _): &(Manifest, _)| {
            self.pods_of(it.name()).filter_map(Manifest::node_name).count()
        };
        let actual: Vec<_> = self.workloads.iter().map(bound).collect();
        let evicted = &self.cluster.server.evicted;
        assert_eq!((evicted.len(), &actual[..]), (evictions, running), "evicted: {evicted:?}");
        self
    }
}

impl Cluster {
    /// A queue's status, once it has had time to be written.
    pub(crate) fn queue_status(&mut self, name: &str) -> Value {
        self.wait_secs(2).find(Kind::SchedulerQueue, name).expect("a queue").0["status"].clone()
    }

    /// The reasons of the pending pods' conditions, in the order of their keys.
    fn reasons(&mut self) -> Vec<String> {
        let pending =
            self.wait_secs(3).server.list(Kind::Pod).filter(|it| it.node_name().is_none());
        let reason =
            |pod: &Manifest| Some(pod.condition("PodScheduled")?["reason"].as_str()?.to_owned());
        pending.map(|pod| reason(pod).unwrap_or_default()).collect()
    }
}
