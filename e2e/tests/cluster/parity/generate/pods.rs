//! Pods: a plain one, and features that each are added by chance.

use berth_e2e::Object;
use berth_e2e::objects::{PRIORITIES, needs_limit, pod};
use serde_json::{Map, Value, json};

use super::cluster::owner_of;
use super::*;

/// Gives a merge patch for a pod.
type Feature = fn(&Generator, &Object) -> Value;

/// Each with its probability, applied in this order.
const FEATURES: &[(f64, Feature)] = &[
    (0.5, Generator::owner),
    (0.15, Generator::host_port),
    (0.2, Generator::init_containers),
    (0.1, Generator::pod_level_resources),
    (0.1, |_, _| json!({"spec": {"runtimeClassName": "sandboxed"}})),
    (0.4, Generator::tolerations),
    (0.08, Generator::node_selector),
    (0.2, Generator::required_node_affinity),
    (0.3, Generator::preferred_node_affinity),
    (0.3, Generator::pod_affinity),
    (0.3, Generator::pod_anti_affinity),
    (0.3, Generator::topology_spread),
    (0.25, Generator::volumes),
];

impl Generator {
    pub(in crate::parity) fn case(&self) -> Case {
        let random = &self.random;
        let mut pod = self.pod().priority(random.pick(&[0, 10, 100, 1000, 1000]));
        if random.chance(0.05) {
            pod = self.never_preempting(pod);
        }
        if random.chance(0.08) {
            pod = pod.status(json!({"nominatedNodeName": self.node_name()}));
        }
        self.with_claims(Case {
            pod,
            storage: Vec::new(),
            nominated_pods: if random.chance(0.2) {
                random.repeat(1..=3, || self.nominated_pod())
            } else {
                Vec::new()
            },
        })
    }

    /// Pods that are on the nodes from the start, whether they fit or not.
    pub(in crate::parity) fn assigned_pods(&self) -> Vec<AssignedPod> {
        let nodes = self.node_names.len();
        storage::with_exclusive_claim(self.random.repeat(nodes..=3 * nodes, || {
            let pod = self.pod().priority(self.random.pick(&[0, 0, 10, 100]));
            self.assign(pod, &self.node_name())
        }))
    }

    /// Makes a pod one that runs on `node`.
    pub(in crate::parity) fn assign(&self, pod: Object, node: &str) -> AssignedPod {
        let mut pod = (storage::without_exclusive_claim(pod).on(node).started(self.next_serial()))
            .spec(json!({"terminationGracePeriodSeconds": 3600}))
            .status(json!({"nominatedNodeName": null}));
        let terminating = self.random.chance(0.08);
        if terminating && self.random.chance(0.5) {
            let marked = json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"});
            pod = pod.status(json!({"conditions": [marked]}));
        } else if self.random.chance(if pod["spec"]["resources"].is_null() { 0.1 } else { 0.6 }) {
            let resize = self.resize(&pod);
            pod = pod.status(resize);
        }
        AssignedPod { pod, terminating }
    }

    /// The status of a pod whose first container has other resources than its spec asks for.
    pub(super) fn resize(&self, pod: &Object) -> Value {
        let random = &self.random;
        let pending = json!({"type": "PodResizePending", "status": "True", "reason": random.pick(&["Deferred", "Infeasible"])});
        self.with_reported_totals(json!({
            "conditions": Vec::from_iter(random.maybe(0.5, pending)),
            "containerStatuses": [{
                "name": pod["spec"]["containers"][0]["name"],
                "resources": {"requests": self.reported_amounts()},
                "allocatedResources": self.reported_amounts(),
            }],
        }))
    }

    pub(super) fn reported_amounts(&self) -> Value {
        let random = &self.random;
        json!({"cpu": random.pick(&["10m", "800m", "2"]), "memory": random.pick(&["10Mi", "3Gi"])})
    }

    fn pod(&self) -> Object {
        let random = &self.random;
        let plain = pod(&format!("pod-{}", self.next_serial()))
            .within(random.pick(&NAMESPACES))
            .label("app", random.pick(&APPS))
            .with(json!({"metadata": {"labels": {"track": random.maybe(0.8, random.pick(&["stable", "canary"]))}}}))
            .spec(json!({"containers": random.repeat(1..=random.pick(&[1, 1, 3]), || self.container())}));
        let features = FEATURES.iter().filter(|(probability, _)| random.chance(*probability));
        self.with_newer_pod_fields(features.fold(plain, |pod, (_, feature)| {
            let patch = feature(self, &pod);
            pod.with(patch)
        }))
    }

    /// A pod that stays nominated: it fits nowhere, and DefaultPreemption does not clear the
    /// nomination of a pod that may not preempt.
    fn nominated_pod(&self) -> Object {
        self.never_preempting(self.pod())
            .spec(json!({"nodeSelector": {"no-node": "has-this"}, "affinity": {"nodeAffinity": null}}))
            .status(json!({"nominatedNodeName": self.node_name()}))
    }

    fn never_preempting(&self, pod: Object) -> Object {
        pod.non_preempting(self.random.pick(&PRIORITIES))
    }

    fn container(&self) -> Value {
        let random = &self.random;
        self.container_with([
            (
                "cpu",
                random.maybe(0.85, random.pick(&["0", "1m", "120m", "0.5", "1", "1750m", "2.5"])),
            ),
            (
                "memory",
                random.maybe(0.85, random.pick(&["0", "100M", "768Mi", "2e9", "2.5Gi", "5Gi"])),
            ),
            ("ephemeral-storage", random.maybe(0.06, "30Gi")),
            (GPU, random.maybe(0.1, random.pick(&["1", "2"]))),
            (LICENCE, random.maybe(0.06, "1")),
            (HUGE_PAGES, random.maybe(0.04, "512Mi")),
        ])
    }

    fn container_with<'a>(
        &self,
        amounts: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
    ) -> Value {
        let mut requests: Map<_, _> = amounts
            .into_iter()
            .filter_map(|(name, amount)| Some((name.to_owned(), amount?.into())))
            .collect();
        if requests.contains_key(HUGE_PAGES) {
            // The API server takes huge pages only beside cpu or memory.
            requests.entry("memory").or_insert("64Mi".into());
        }
        let limits: Map<_, _> =
            requests.clone().into_iter().filter(|(name, _)| needs_limit(name)).collect();
        let images = [
            IMAGES[0].0,
            IMAGES[1].0,
            IMAGES[2].0,
            "example.com:5000/runtime",
            "example.com/model",
        ];
        json!({
            "name": format!("container-{}", self.next_serial()),
            "image": self.random.pick(&images),
            "resources": {"requests": requests, "limits": limits},
        })
    }

    fn ports(&self) -> Value {
        let random = &self.random;
        json!([{
            "containerPort": 8080,
            "hostPort": random.pick(&[80, 80, 9100]),
            "protocol": random.pick(&["TCP", "TCP", "TCP", "UDP"]),
            "hostIP": random.maybe(0.5, random.pick(&["0.0.0.0", "192.0.2.1", "192.0.2.2", "::"])),
        }])
    }

    fn owner(&self, pod: &Object) -> Value {
        let owner = pod["metadata"]["labels"]["app"].as_str().and_then(owner_of);
        owner.map_or(json!({}), |owner| pod.clone().owned_by(&owner).into())
    }

    fn host_port(&self, pod: &Object) -> Value {
        let mut containers = pod["spec"]["containers"].clone();
        containers[0]["ports"] = self.ports();
        json!({"spec": {"containers": containers}})
    }

    fn init_containers(&self, _: &Object) -> Value {
        let containers = self.random.repeat(1..=3, || {
            let mut container = self.container();
            container["restartPolicy"] = self.random.maybe(0.4, "Always").into();
            container["ports"] = self.random.maybe(0.15, self.ports()).into();
            container
        });
        json!({"spec": {"initContainers": containers}})
    }

    /// Replaces the containers, which together may not ask for more than the pod.
    fn pod_level_resources(&self, _: &Object) -> Value {
        let random = &self.random;
        let small = || {
            self.container_with([
                ("cpu", random.maybe(0.5, "50m")),
                ("memory", random.maybe(0.5, "90Mi")),
            ])
        };
        let amounts =
            [("cpu", random.pick(&["300m", "2"])), ("memory", random.pick(&["400Mi", "4Gi"]))];
        let requests: Value = random.some(1..=2, &amounts).into_iter().collect();
        json!({"spec": {
            "resources": {"requests": requests},
            "containers": random.repeat(1..=2, small),
            "initContainers": random.repeat(0..=1, small),
        }})
    }

    fn tolerations(&self, _: &Object) -> Value {
        let random = &self.random;
        let tolerations = random.repeat(1..=3, || {
            let (key, effect) = (random.pick(&TAINT_KEYS), random.maybe(0.5, random.pick(&EFFECTS)));
            random.pick(&[
                json!({"operator": "Exists", "effect": effect}),
                json!({"key": key, "operator": "Exists", "effect": effect}),
                json!({"key": key, "value": random.pick(&["", "true"]), "effect": effect}),
                json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": effect}),
            ])
        });
        json!({"spec": {"tolerations": tolerations}})
    }
}
