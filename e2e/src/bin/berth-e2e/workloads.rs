//! What the benchmark schedules. Nodes have 4 cpus and 16Gi, in three zones.

use berth_e2e::Object;
use berth_e2e::objects::{HOSTNAME, ZONE, node, plugin_args, pod, replica_set};
use clap::ValueEnum;
use serde_json::{Value, json};

/// The label of the pods that are to be scheduled.
pub(crate) const BACKLOG: &str = "backlog";
const GPU: &str = "example.com/gpu";
const GPU_MODEL: &str = "example.com/gpu-model";

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Workload {
    /// Four identical pods a node
    Replicas,
    /// Four pods a node of a ReplicaSet, with probes, variables, a token and node affinity
    Deployment,
    /// Four pods a node, no two with the same requests or labels
    Distinct,
    /// Four pods a node that must be even across zones
    Spread,
    /// One pod a node, each of which repels the others
    AntiAffinity,
    /// Four pods a node, in groups of ten that prefer to share a zone
    PreferredAffinity,
    /// Full nodes, and for every other node a pod that must evict two
    Preemption,
    /// Four pods a node, of which a quarter fit nowhere
    Unschedulable,
    /// Four GPU jobs a node, which are packed, and an eighth as many that want a model that no node has
    Gpus,
}

pub(crate) struct Objects {
    /// Nodes, and the pods that are already on them.
    pub(crate) cluster: Vec<Object>,
    pub(crate) backlog: Vec<Object>,
    /// How many of the backlog can be placed.
    pub(crate) fitting: usize,
    pub(crate) profile: Value,
}

impl Workload {
    pub(crate) fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    pub(crate) fn objects(self, nodes: u32) -> Objects {
        let node_name = |index: u32| format!("node-{index}");
        let mut cluster: Vec<_> = (0..nodes)
            .map(|index| node(&node_name(index)).label(ZONE, &format!("zone-{}", index % 3)))
            .collect();
        let (pods, fitting) = match self {
            Self::AntiAffinity => (nodes, nodes),
            Self::Preemption => (nodes / 2, nodes / 2),
            Self::Unschedulable => (4 * nodes, 3 * nodes),
            Self::Gpus => (9 * nodes / 2, 4 * nodes),
            _ => (4 * nodes, 4 * nodes),
        };
        if let Self::Preemption = self {
            cluster.extend(
                (0..3 * nodes).map(|index| {
                    pod(&format!("old-{index}")).cpu("1300m").on(&node_name(index / 3))
                }),
            );
        }
        if let Self::Deployment = self {
            cluster.push(replica_set("web"));
        }
        let mut profile = json!({});
        if let Self::Gpus = self {
            let equip = |node: Object| node.offering(GPU, "8").label(GPU_MODEL, "large");
            cluster = cluster.into_iter().map(equip).collect();
            let resources = json!([{"name": "cpu", "weight": 1}, {"name": GPU, "weight": 3}]);
            let packing =
                json!({"scoringStrategy": {"type": "MostAllocated", "resources": resources}});
            profile = plugin_args("NodeResourcesFit", packing);
        }
        Objects {
            profile,
            cluster,
            backlog: (0..pods).map(|index| self.pod(index)).collect(),
            fitting: fitting as usize,
        }
    }

    fn pod(self, index: u32) -> Object {
        let plain = pod(&format!("pod-{index}"))
            .label(BACKLOG, "")
            .label("app", "web")
            .cpu("250m")
            .requesting("memory", "512Mi");
        let term = |key: &str, app: &str| json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}});
        match self {
            Self::Replicas => plain,
            Self::Deployment => as_deployed(plain),
            Self::Distinct => (plain.label("app", &format!("app-{index}")))
                .cpu(&format!("{}m", 100 + index % 499))
                .requesting("memory", &format!("{}Mi", 200 + index % 503)),
            Self::Spread => {
                let mut constraint = term(ZONE, "web");
                constraint["maxSkew"] = 1.into();
                constraint["whenUnsatisfiable"] = "DoNotSchedule".into();
                plain.spec(json!({"topologySpreadConstraints": [constraint]}))
            }
            Self::AntiAffinity => plain.spec(json!({"affinity": {"podAntiAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": [term(HOSTNAME, "web")],
            }}})),
            Self::PreferredAffinity => {
                let group = format!("group-{}", index / 10);
                plain.label("app", &group).spec(json!({"affinity": {"podAffinity": {
                    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 50, "podAffinityTerm": term(ZONE, &group)}],
                }}}))
            }
            Self::Preemption => plain.cpu("2500m").priority(100),
            Self::Unschedulable if index.is_multiple_of(4) => plain.cpu("5"),
            Self::Unschedulable => plain,
            Self::Gpus => {
                let model = if index % 9 == 8 { "huge" } else { "large" };
                let wanted = json!({"key": GPU_MODEL, "operator": "In", "values": [model]});
                plain.requesting(GPU, "1").spec(confined(wanted))
            }
        }
    }
}

/// Gives a pod the fields that most of a real one's bytes go to.
fn as_deployed(pod: Object) -> Object {
    let token = json!({"sources": [
        {"serviceAccountToken": {"path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt"}},
    ]});
    let mut container = pod["spec"]["containers"][0].clone();
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080}});
    container["ports"] = json!([{"containerPort": 8080}]);
    container["livenessProbe"] = probe.clone();
    container["readinessProbe"] = probe;
    container["volumeMounts"] = json!([{"name": "token", "mountPath": "/var/run/token"}]);
    container["env"] =
        (0..10).map(|at| json!({"name": format!("SETTING_{at}"), "value": "a value"})).collect();
    let annotations = json!({"prometheus.io/scrape": "true", "prometheus.io/port": "8080"});
    let pod = pod
        .owned_by(&replica_set("web"))
        .spec(confined(json!({"key": ZONE, "operator": "Exists"})));
    pod.with(json!({"metadata": {"annotations": annotations}})).spec(json!({
        "serviceAccountName": "default",
        "containers": [container],
        "volumes": [{"name": "token", "projected": token}],
    }))
}

fn confined(requirement: Value) -> Value {
    let required = json!({"nodeSelectorTerms": [{"matchExpressions": [requirement]}]});
    json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}})
}
