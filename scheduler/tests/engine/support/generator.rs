//! Seeded objects, drawn from so few labels and sizes that their rules often meet.

use std::ops::Range;

use berth_crds::{Catalog, resolve_json};
use berth_scheduler::Kind;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde_json::{Value, json};

use super::{
    Manifest,
    manifest::{HOSTNAME, ZONE, node, object, pod, profile},
    rules::{PREFERRED, REQUIRED},
};

const NAMESPACES: [&str; 4] = ["default", "default", "default", "other"];
const APPS: [&str; 3] = ["web", "db", "cache"];
const KEYS: [&str; 4] = [ZONE, ZONE, HOSTNAME, "rack"];
const IMAGES: [(&str, i64); 3] =
    [("app:1", 300 << 20), ("db:latest", 1900 << 20), ("tool:2", 40 << 20)];

/// Runs `check` for the first `count` seeds, and names the seed for which it panics.
///
/// `BERTH_TEST_SEEDS=500..9000` chooses other seeds, for a long run or to replay one.
pub(crate) fn for_seeds(count: u64, mut check: impl FnMut(u64)) {
    struct SeedReporter(u64);
    impl Drop for SeedReporter {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("replay with BERTH_TEST_SEEDS={}..{}", self.0, self.0 + 1);
            }
        }
    }
    let parse = |text: String| {
        let (from, to) = text.split_once("..")?;
        Some(from.parse().ok()?..to.parse().ok()?)
    };
    let chosen = std::env::var("BERTH_TEST_SEEDS").map(|text| parse(text).expect("FROM..TO"));
    for seed in chosen.unwrap_or(0..count) {
        let _reporter = SeedReporter(seed);
        check(seed);
    }
}

pub(crate) struct Dice {
    random: Pcg64Mcg,
    /// Node names are drawn from this many.
    node_names: usize,
    serial: i64,
}

impl Dice {
    pub(crate) fn new(seed: u64, node_names: usize) -> Self {
        Self { random: Pcg64Mcg::seed_from_u64(seed), node_names, serial: 0 }
    }

    pub(crate) fn within(&mut self, range: Range<usize>) -> usize {
        self.random.random_range(range)
    }

    pub(crate) fn percent(&mut self, chance: usize) -> bool {
        self.within(0..100) < chance
    }

    pub(crate) fn among<T>(&mut self, choices: impl IntoIterator<Item = T>) -> Option<T> {
        let mut choices: Vec<_> = choices.into_iter().collect();
        (!choices.is_empty()).then(|| choices.swap_remove(self.within(0..choices.len())))
    }

    pub(crate) fn one_of<T: Clone, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.within(0..N)].clone()
    }

    /// What `make` gives, or else null, which leaves a field out.
    fn maybe<T: Into<Value>>(&mut self, chance: usize, make: impl FnOnce(&mut Self) -> T) -> Value {
        if self.percent(chance) { make(self).into() } else { Value::Null }
    }

    /// One or two of what `make` gives, or else null.
    fn some(&mut self, chance: usize, make: impl Fn(&mut Self) -> Value) -> Value {
        let item = |dice: &mut Self| Manifest(json!({})).merged(make(dice)).0;
        self.maybe(chance, |dice| {
            (0..dice.one_of([1, 1, 2])).map(|_| item(dice)).collect::<Value>()
        })
    }

    pub(crate) fn node_name(&mut self) -> String {
        format!("n{}", self.within(0..self.node_names))
    }

    pub(crate) fn node(&mut self, name: &str) -> Manifest {
        let images = IMAGES.into_iter().filter(|_| self.percent(30));
        let images: Value =
            images.map(|(name, size)| json!({"names": [name], "sizeBytes": size})).collect();
        let node = node(name).status(json!({"images": images})).metadata(json!({"labels": {
            ZONE: self.maybe(90, |dice| dice.one_of(["a", "b", "c"])),
            "rack": self.maybe(70, |dice| dice.within(0..dice.node_names / 3 + 2).to_string()),
            "disk": self.maybe(60, |dice| dice.one_of(["ssd", "hdd"])),
        }}));
        let taint = |dice: &mut Self| {
            let effect =
                dice.one_of(["NoSchedule", "NoExecute", "PreferNoSchedule", "PreferNoSchedule"]);
            json!({"key": dice.one_of(["spot", "team"]), "value": dice.one_of(["x", "y"]), "effect": effect})
        };
        let mut taints = self.some(25, taint);
        if let Some(taints) = taints.as_array_mut() {
            taints.dedup_by_key(|taint| (taint["key"].clone(), taint["effect"].clone()));
        }
        node.spec(json!({"taints": taints, "unschedulable": self.percent(6)})).status(
            json!({"allocatable": {
                "cpu": self.one_of(["1000m", "2000m", "3900m", "7910m"]),
                "memory": self.one_of(["2Gi", "3Gi", "7901Mi"]),
                "pods": self.one_of(["3", "6", "110", "110"]),
                "ephemeral-storage": self.maybe(80, |_| "10Gi"),
                "example.com/gpu": self.maybe(35, |dice| dice.one_of(["0", "1", "4"])),
            }}),
        )
    }

    pub(crate) fn requests(&mut self) -> Value {
        json!({
            "cpu": self.maybe(85, |dice| dice.one_of(["0m", "100m", "333m", "700m", "1000m", "1900m"])),
            "memory": self.maybe(75, |dice| dice.one_of(["64Mi", "500Mi", "777Mi", "1Gi"])),
            "ephemeral-storage": self.maybe(8, |_| "4Gi"),
            "example.com/gpu": self.maybe(8, |dice| dice.one_of(["1", "2"])),
        })
    }

    fn container(&mut self) -> Value {
        let port = |dice: &mut Self| {
            json!({
                "hostPort": dice.one_of([0, 80, 80, 443]),
                "protocol": dice.maybe(40, |dice| dice.one_of(["TCP", "UDP"])),
                "hostIP": dice.maybe(40, |dice| dice.one_of(["0.0.0.0", "192.0.2.1", "192.0.2.2"])),
            })
        };
        json!({
            "image": self.one_of(["app:1", "db", "tool:2", "other"]),
            "resources": {"requests": self.requests()},
            "ports": self.some(10, port),
        })
    }

    pub(crate) fn toleration(&mut self) -> Value {
        self.one_of([
            json!({"operator": "Exists"}),
            json!({"key": "spot", "operator": "Exists"}),
            json!({"key": "team", "value": "x"}),
            json!({"key": "team", "operator": "Exists", "effect": "NoSchedule"}),
            json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}),
        ])
    }

    fn node_term(&mut self) -> Value {
        let expression = |dice: &mut Self| {
            let (key, operator, values) = dice.one_of([
                (ZONE, "In", &["a", "b"][..]),
                (ZONE, "NotIn", &["a"]),
                ("disk", "In", &["ssd"]),
                ("disk", "Exists", &[]),
                ("disk", "DoesNotExist", &[]),
                ("rack", "Gt", &["0"]),
                ("rack", "Lt", &["2"]),
            ]);
            json!({"key": key, "operator": operator, "values": values})
        };
        let field = |dice: &mut Self| {
            let operator = dice.one_of(["In", "In", "NotIn"]);
            json!({"key": "metadata.name", "operator": operator, "values": [dice.node_name()]})
        };
        json!({"matchExpressions": self.some(90, expression), "matchFields": self.some(15, field)})
    }

    fn node_affinity(&mut self, chance: usize) -> Value {
        let preference = |dice: &mut Self| json!({"weight": dice.within(1..101), "preference": dice.node_term()});
        json!({
            REQUIRED: self.maybe(chance, |dice| json!({"nodeSelectorTerms": dice.some(100, Self::node_term)})),
            PREFERRED: self.some(chance, preference),
        })
    }

    pub(crate) fn pod_labels(&mut self) -> Value {
        json!({
            "app": self.maybe(92, |dice| dice.one_of(APPS)),
            "version": self.maybe(50, |dice| dice.one_of(["1", "2"])),
        })
    }

    fn selector(&mut self) -> Value {
        let app = self.one_of(APPS);
        match self.within(0..12) {
            0 => json!({}),
            1 => {
                json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": [app]}]})
            }
            2 => json!({"matchExpressions": [{"key": "version", "operator": "Exists"}]}),
            3 => {
                json!({"matchExpressions": [{"key": "app", "operator": "In", "values": ["web", "db"]}]})
            }
            4 => json!({"matchLabels": {"app": app, "version": "1"}}),
            _ => json!({"matchLabels": {"app": app}}),
        }
    }

    fn pod_term(&mut self) -> Value {
        json!({
            "topologyKey": self.one_of(KEYS),
            "labelSelector": self.maybe(95, Self::selector),
            "namespaces": self.maybe(12, |dice| json!([dice.one_of(NAMESPACES)])),
            "namespaceSelector": self.maybe(20, |dice| dice.one_of([json!({}), json!({"matchLabels": {"team": "x"}})])),
        })
    }

    fn pod_rules(&mut self, chance: usize) -> Value {
        let preference = |dice: &mut Self| json!({"weight": dice.within(1..101), "podAffinityTerm": dice.pod_term()});
        json!({REQUIRED: self.some(chance, Self::pod_term), PREFERRED: self.some(chance, preference)})
    }

    /// No two have the same key and strictness, which the API server refuses.
    fn spread(&mut self, chance: usize, has_selectors: bool) -> Value {
        let constraint = |dice: &mut Self| {
            let is_hard = dice.percent(50);
            let selector = dice.maybe(if has_selectors { 95 } else { 0 }, Self::selector);
            json!({
                "topologyKey": dice.one_of(KEYS),
                "maxSkew": dice.one_of([1, 1, 2, 4]),
                "whenUnsatisfiable": if is_hard { "DoNotSchedule" } else { "ScheduleAnyway" },
                "minDomains": dice.maybe(if is_hard { 20 } else { 0 }, |dice| dice.within(2..5)),
                "matchLabelKeys": dice.maybe(if selector.is_null() { 0 } else { 20 }, |_| json!(["version"])),
                "labelSelector": selector,
                "nodeAffinityPolicy": dice.maybe(30, |dice| dice.one_of(["Honor", "Ignore"])),
                "nodeTaintsPolicy": dice.maybe(40, |dice| dice.one_of(["Honor", "Ignore"])),
            })
        };
        let mut constraints = self.some(chance, constraint);
        if let Some(all) = constraints.as_array_mut() {
            all.dedup_by_key(|it| (it["topologyKey"].clone(), it["whenUnsatisfiable"].clone()));
        }
        constraints
    }

    /// A pod without a name of its own. Each kind of rule is in about `chance` percent of them.
    pub(crate) fn template(&mut self, chance: usize) -> Manifest {
        let init = |dice: &mut Self| {
            let policy = dice.maybe(50, |_| "Always");
            Manifest(dice.container()).merged(json!({"restartPolicy": policy})).0
        };
        let labels = self.pod_labels();
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": labels["app"], "controller": true});
        let owners = self.maybe(if labels["app"].is_null() { 0 } else { 50 }, |_| json!([owner]));
        let pod_level = [json!({"cpu": "2000m"}), json!({"memory": "2Gi"})];
        pod("template")
            .metadata(json!({"namespace": self.one_of(NAMESPACES), "labels": labels, "ownerReferences": owners}))
            .spec(json!({
                "priority": self.one_of([-5, 0, 0, 0, 10, 10, 1000]),
                "preemptionPolicy": self.maybe(10, |_| "Never"),
                "terminationGracePeriodSeconds": self.one_of([0, 30]),
                "containers": self.some(100, Self::container),
                "initContainers": self.some(12, init),
                "resources": self.maybe(6, |dice| json!({"requests": dice.one_of(pod_level)})),
                "overhead": self.maybe(6, |_| json!({"cpu": "50m"})),
                "tolerations": self.some(35, Self::toleration),
                "nodeSelector": self.maybe(chance / 2, |_| json!({"disk": "ssd"})),
                "topologySpreadConstraints": self.spread(2 * chance, true),
                "affinity": {
                    "nodeAffinity": self.node_affinity(chance),
                    "podAffinity": self.pod_rules(chance),
                    "podAntiAffinity": self.pod_rules(chance),
                },
            }))
    }

    /// A pod with a name and a start time that no other has, so that victims never tie.
    pub(crate) fn replica(&mut self, template: &Manifest) -> Manifest {
        self.serial += 1;
        let second = 10_000 * self.within(0..1000) as i64 + self.serial;
        let started = jiff::Timestamp::from_second(second).expect("a time in 1970");
        let named = template.clone().metadata(json!({"name": format!("p{}", self.serial)}));
        named.status(json!({"startTime": started}))
    }

    /// An object of one of the kinds that only inform decisions, under one of few names.
    pub(crate) fn bystander(&mut self) -> Manifest {
        let (namespace, app) = (self.one_of(NAMESPACES), self.one_of(APPS));
        let named = |kind| object(kind, &format!("{namespace}/{app}"));
        match self.within(0..5) {
            0 => object(Kind::Namespace, namespace).labelled(self.one_of(["team=x", "team=y"])),
            1 => named(Kind::Service).spec(
                json!({"selector": self.one_of([json!({"app": app}), json!({"version": "1"})])}),
            ),
            2 => named(Kind::PodDisruptionBudget)
                .spec(json!({"selector": self.selector()}))
                .status(json!({"disruptionsAllowed": self.within(0..3)})),
            _ => named(Kind::ReplicaSet).spec(json!({"selector": {"matchLabels": {"app": app}}})),
        }
    }

    pub(crate) fn profile(&mut self) -> Manifest {
        // A node selector term can come out empty, which a pod may have and a profile may not.
        let is_valid =
            |it: &Manifest| resolve_json("any", &it.0, &Catalog::default()).profile.is_ok();
        (0..100).map(|_| self.spec()).find(is_valid).expect("most specs are valid")
    }

    fn spec(&mut self) -> Manifest {
        let names = ["cpu", "memory", "ephemeral-storage", "example.com/gpu"];
        let resources = |dice: &mut Self, weights: Range<usize>| -> Value {
            let from = dice.within(0..2);
            let chosen = &names[from..dice.within(from + 1..5)];
            chosen
                .iter()
                .map(|name| json!({"name": name, "weight": dice.within(weights.clone())}))
                .collect()
        };
        let strategy = |dice: &mut Self| {
            let kind = dice.one_of(["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]);
            let shape =
                [10, 47, 90].map(|at| json!({"utilization": at, "score": dice.within(0..11)}));
            let curve = (kind == "RequestedToCapacityRatio").then(|| json!({"shape": shape}));
            json!({"type": kind, "resources": resources(dice, 1..8), "requestedToCapacityRatio": curve})
        };
        let args = json!({
            "NodeResourcesFit": {
                "scoringStrategy": self.maybe(60, strategy),
                "ignoredResourceGroups": self.maybe(15, |_| json!(["example.com"])),
            },
            "NodeResourcesBalancedAllocation": self.maybe(40, |dice| json!({"resources": resources(dice, 1..2)})),
            "NodeAffinity": self.maybe(15, |dice| json!({"addedAffinity": dice.node_affinity(50)})),
            "PodTopologySpread": self.maybe(30, |dice| {
                json!({"defaultingType": "List", "defaultConstraints": dice.spread(85, false)})
            }),
            "InterPodAffinity": self.maybe(30, |dice| {
                json!({"hardPodAffinityWeight": dice.one_of([0, 40]), "ignorePreferredTermsOfExistingPods": dice.percent(40)})
            }),
            "DefaultPreemption": {"minCandidateNodesPercentage": 100},
        });
        let weighted = self.one_of(["TaintToleration", "NodeResourcesFit", "ImageLocality"]);
        let disabled =
            self.one_of(["NodeAffinity", "PodTopologySpread", "NodeResourcesBalancedAllocation"]);
        let profile = profile().merged(json!({"plugins": {"score": {
            "enabled": self.maybe(40, |dice| json!([{"name": weighted, "weight": dice.within(1..9)}])),
            "disabled": self.maybe(15, |_| json!([{"name": disabled}])),
        }}}));
        let configured = args.as_object().into_iter().flatten().filter(|(_, args)| !args.is_null());
        configured
            .fold(profile, |profile, (plugin, args)| profile.configuring(plugin, args.clone()))
    }
}
