//! The cluster, and the kinds of pods that are placed in it.

use std::time::Duration;

use berth_scheduler::{Input, Kind, Options};

use crate::driver::{Cost, DEFAULT_SPEC, Driver, SCHEDULER};

/// How many pods of a workload are measured, after a few that warm the caches.
const MEASURED: usize = 100;
const WARM_UP: usize = 5;

/// Nodes in three zones, with 4 CPUs left by pods that no workload may evict.
#[derive(Clone, Copy)]
pub(crate) struct ClusterSize {
    pub(crate) nodes: usize,
    pub(crate) pods_per_node: usize,
}

impl ClusterSize {
    pub(crate) fn start(self) -> Driver {
        self.start_with(Options::default())
    }

    pub(crate) fn start_with(self, options: Options) -> Driver {
        let mut driver = Driver::new(options);
        (0..self.nodes).for_each(|at| _ = driver.apply(Kind::Node, &self.node(at, "")));
        for at in 0..self.nodes * self.pods_per_node {
            let metadata = format!(r#","labels":{{"app":"resident-{}"}}"#, at / 50);
            let pod = Pod { metadata, priority: 1000, ..small() }.named("resident", at);
            driver.apply(Kind::Pod, &pod.on(&format!("n{}", at % self.nodes)).json());
        }
        let selector = r#"{"selector":{"matchLabels":{"app":"owned"}}}"#;
        let set =
            format!(r#"{{"metadata":{{"namespace":"default","name":"owner"}},"spec":{selector}}}"#);
        driver.apply(Kind::ReplicaSet, &set);
        driver
    }

    pub(crate) fn node(self, at: usize, heartbeat: &str) -> String {
        let (zone, cpu) = (at % 3, 4000 + 100 * self.pods_per_node);
        format!(
            r#"{{"metadata":{{"name":"n{at}","labels":{{"kubernetes.io/hostname":"n{at}",
            "topology.kubernetes.io/zone":"z{zone}"}}}},
            "status":{{"allocatable":{{"cpu":"{cpu}m","memory":"64Gi","pods":"110"}},
            "conditions":[{{"type":"Ready","status":"True","lastHeartbeatTime":"{heartbeat}"}}]}}}}"#
        )
    }

    /// How many pods of a workload already run. It is a thirtieth of all pods, so that it grows
    /// with the cluster.
    fn group_size(self) -> usize {
        self.nodes * self.pods_per_node / 30
    }
}

#[derive(Clone, Default)]
pub(crate) struct Pod {
    /// `None` is `default`.
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
    pub(crate) millicores: usize,
    pub(crate) mebibytes: usize,
    pub(crate) gpus: usize,
    pub(crate) priority: i32,
    /// More fields, each after a comma.
    pub(crate) metadata: String,
    pub(crate) spec: String,
}

impl Pod {
    pub(crate) fn named(self, prefix: &str, number: usize) -> Self {
        Self { name: format!("{prefix}-{number}"), ..self }
    }

    pub(crate) fn on(self, node: &str) -> Self {
        Self { spec: format!(r#"{},"nodeName":"{node}""#, self.spec), ..self }
    }

    pub(crate) fn json(&self) -> String {
        let Self { namespace, name, millicores, mebibytes, gpus, priority, metadata, spec } = self;
        let gpus = if *gpus > 0 { format!(r#","vendor.io/gpu":"{gpus}""#) } else { String::new() };
        let namespace = namespace.as_deref().unwrap_or("default");
        let requests = format!(r#"{{"cpu":"{millicores}m","memory":"{mebibytes}Mi"{gpus}}}"#);
        let containers = format!(r#"[{{"image":"app:1","resources":{{"requests":{requests}}}}}]"#);
        format!(
            r#"{{"metadata":{{"namespace":"{namespace}","name":"{name}","uid":"{name}"{metadata}}},"spec":{{"schedulerName":"{SCHEDULER}","priority":{priority},"containers":{containers}{spec}}}}}"#
        )
    }
}

pub(crate) fn small() -> Pod {
    Pod { millicores: 100, mebibytes: 500, ..Pod::default() }
}

fn of_app(app: &str, spec: &str) -> Pod {
    Pod { metadata: format!(r#","labels":{{"app":"{app}"}}"#), spec: spec.into(), ..small() }
}

pub(crate) struct Workload {
    pub(crate) name: &'static str,
    /// The profile's spec.
    pub(crate) spec: &'static str,
    pub(crate) release: &'static str,
    /// Creates what the cluster has beside nodes and pods.
    pub(crate) objects: fn(ClusterSize, &mut Driver),
    pub(crate) pod: fn(usize) -> Pod,
    /// Creates what comes with the pod of that number.
    pub(crate) own_objects: fn(usize, &mut Driver),
    /// How many pods one decision is for.
    pub(crate) members: usize,
    /// How many pods like `present` run before it starts, dealt out over the nodes.
    pub(crate) present_count: fn(ClusterSize) -> usize,
    pub(crate) present: Option<fn(usize) -> Pod>,
    pub(crate) expected: Expected,
}

/// What each decision must come to.
pub(crate) struct Expected {
    pub(crate) fits: bool,
    pub(crate) victims: usize,
    /// Whether the present pod of that number may be among them.
    pub(crate) may_go: fn(usize, ClusterSize) -> bool,
    /// See [`Cost::changes`].
    pub(crate) changes: usize,
}

/// Replicas that nothing spreads.
pub(crate) const BASIC: Workload = Workload {
    name: "basic",
    spec: DEFAULT_SPEC,
    release: "1.34",
    objects: |_, _| {},
    pod: |_| small(),
    own_objects: |_, _| {},
    members: 1,
    present_count: |_| 0,
    present: None,
    expected: Expected { fits: true, victims: 0, may_go: |_, _| true, changes: 0 },
};

pub(crate) const UNPLACEABLE: Workload = Workload {
    name: "unplaceable",
    pod: |_| Pod { millicores: 9000, ..small() },
    expected: Expected { fits: false, ..BASIC.expected },
    ..BASIC
};

pub(crate) const UNIQUE: Workload = Workload {
    name: "unique",
    pod: |at| Pod {
        millicores: 50 + at % 997,
        mebibytes: 100 + at % 1009,
        ..of_app(&format!("unique-{at}"), "")
    },
    ..BASIC
};

/// A rule on labels that keeps every pod out of one zone.
const RULED: &str = r#"{"plugins":{"multiPoint":{"enabled":[{"name":"Rules"}]}},
    "pluginConfig":[{"name":"Rules","args":{"filters":[{"name":"reserved-zone","expression":
    "node.labels['topology.kubernetes.io/zone'] != 'z0' || 'tier' in pod.labels"}]}}]}"#;

pub(crate) const BASIC_RULED: Workload = Workload { name: "basic-ruled", spec: RULED, ..BASIC };
pub(crate) const UNIQUE_RULED: Workload = Workload { name: "unique-ruled", spec: RULED, ..UNIQUE };

/// Each pod evicts three of a node's four.
pub(crate) const PREEMPTION: Workload = Workload {
    name: "preemption",
    pod: |_| Pod { millicores: 3000, priority: 100, ..small() },
    present_count: |size| 4 * size.nodes,
    present: Some(|_| Pod { millicores: 900, ..small() }),
    expected: Expected { victims: 3, ..BASIC.expected },
    ..BASIC
};

/// Those that need no other objects than nodes and pods.
pub(crate) static WORKLOADS: [Workload; 11] = [
    BASIC,
    // These are under the default constraints, which spread them over hosts and zones.
    Workload {
        name: "replica-set",
        pod: |_| {
            let owner =
                r#"{"apiVersion":"apps/v1","kind":"ReplicaSet","name":"owner","controller":true}"#;
            let metadata = format!(r#","labels":{{"app":"owned"}},"ownerReferences":[{owner}]"#);
            Pod { metadata, ..small() }
        },
        ..BASIC
    },
    UNIQUE,
    Workload {
        name: "topology-spread",
        pod: |_| {
            of_app(
                "web",
                r#","topologySpreadConstraints":[{"maxSkew":5,"whenUnsatisfiable":"DoNotSchedule",
                "topologyKey":"topology.kubernetes.io/zone","labelSelector":{"matchLabels":{"app":"web"}}}]"#,
            )
        },
        present_count: ClusterSize::group_size,
        ..BASIC
    },
    Workload {
        name: "anti-affinity",
        pod: |_| {
            of_app(
                "db",
                r#","affinity":{"podAntiAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":[{
                "topologyKey":"kubernetes.io/hostname","labelSelector":{"matchLabels":{"app":"db"}}}]}}"#,
            )
        },
        present_count: |size| size.group_size() / 5,
        ..BASIC
    },
    Workload {
        name: "preferred-affinity",
        pod: |_| {
            of_app(
                "cache",
                r#","affinity":{"podAffinity":{"preferredDuringSchedulingIgnoredDuringExecution":[{
                "weight":1,"podAffinityTerm":{"topologyKey":"kubernetes.io/hostname",
                "labelSelector":{"matchLabels":{"app":"cache"}}}}]}}"#,
            )
        },
        present_count: ClusterSize::group_size,
        ..BASIC
    },
    PREEMPTION,
    Workload {
        name: "unique-preemption",
        pod: |at| Pod { mebibytes: 100 + at, ..(PREEMPTION.pod)(at) },
        ..PREEMPTION
    },
    UNPLACEABLE,
    BASIC_RULED,
    UNIQUE_RULED,
];

impl Workload {
    /// How many decisions warm the caches, and how many are then measured. A gang comes alone.
    pub(crate) fn decisions(&self) -> (usize, usize) {
        if self.members == 1 { (WARM_UP, MEASURED) } else { (0, 1) }
    }

    /// Makes the decisions one by one, and leaves the cluster as it was. `mark` is called before and
    /// after those that are measured.
    pub(crate) fn run(&self, driver: &mut Driver, size: ClusterSize, mark: fn()) -> Vec<Cost> {
        let (warm_up, measured) = self.decisions();
        let present = (0..(self.present_count)(size)).map(|at| {
            let pod = self.present.unwrap_or(self.pod)(at);
            pod.named("old", at).on(&format!("n{}", at % size.nodes))
        });
        let pods =
            (0..(warm_up + measured) * self.members).map(|at| (self.pod)(at).named("new", at));
        let pods = Vec::from_iter(pods);

        driver.serve(self.spec);
        driver.handle(Input::Release(self.release.parse().expect("a release")));
        (self.objects)(size, driver);
        present.clone().for_each(|pod| _ = driver.apply(Kind::Pod, &pod.json()));
        // The engine takes in the new rules, and forgets what earlier workloads have cost it.
        driver.now = driver.now + Duration::from_secs(2);
        driver.step();
        let mut costs = Vec::new();
        for (at, together) in pods.chunks(self.members).enumerate() {
            (at == warm_up).then(mark);
            (self.own_objects)(at, driver);
            let cost = driver.schedule_together(together);
            self.check(cost, &std::mem::take(&mut driver.evicted), size);
            costs.push(cost);
        }
        mark();
        pods.into_iter().chain(present).for_each(|pod| _ = driver.delete(Kind::Pod, &pod.json()));
        driver.delete_created();
        costs.split_off(warm_up)
    }

    fn check(&self, cost: Cost, evicted: &[String], size: ClusterSize) {
        let (name, Expected { fits, victims, may_go, changes }) = (self.name, &self.expected);
        let outcome = (cost.is_bound, evicted.len(), cost.changes);
        assert_eq!(outcome, (*fits, *victims, *changes), "{name}: bound, victims, changes");
        for victim in evicted {
            let number = victim.strip_prefix("old-").and_then(|number| number.parse().ok());
            assert!(number.is_some_and(|it| may_go(it, size)), "{name} has evicted {victim}");
        }
    }
}
