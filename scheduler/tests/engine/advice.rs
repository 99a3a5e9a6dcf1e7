//! What the report says would let a pod in, and that doing as it says does.

use berth_scheduler::{
    ExtensionPoint, Kind, NodeId, Plugin, PluginError, Pod, PreFilter, Registry, Severity, Sieve,
    View,
};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_pcg::Pcg64Mcg;
use serde_json::Value;

use crate::support::{
    manifest::{HOSTNAME, SCHEDULER, ZONE, pairs},
    *,
};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

fn with_term(pod: Manifest, kind: &str, key: &str, labels: &str) -> Manifest {
    let term = json!({"topologyKey": key, "labelSelector": {"matchLabels": pairs(labels)}});
    pod.pushing(&format!("spec.affinity.{kind}.{REQUIRED}"), term)
}

fn spreading(pod: Manifest, labels: &str, more: Value) -> Manifest {
    let selector = json!({"matchLabels": pairs(labels)});
    let rule = json!({"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector});
    pod.labelled(labels).pushing("spec.topologySpreadConstraints", Manifest(rule).merged(more).0)
}

fn serving(pod: Manifest) -> Manifest {
    pod.container(json!({"ports": [{"hostPort": 80}]}))
}

#[test]
fn each_kind_of_obstacle_is_named_with_what_removes_it() {
    let (east, west) = (node("a").in_zone("east"), node("b").in_zone("west"));
    let cases: [(Vec<Manifest>, Manifest, &[&str]); _] = [
        (
            vec![
                node("a").tainted("dedicated=batch:NoSchedule"),
                node("b").tainted("dedicated=batch:NoSchedule"),
                node("tiny").with("cpu=1").tainted("useless:NoSchedule"),
            ],
            pod("p").requesting("cpu=2"),
            &["Tolerating dedicated=batch:NoSchedule would open 2 nodes."],
        ),
        (
            vec![node("a").labelled("disktype=ssd"), node("b")],
            pod("p").selecting("disktpye=ssd"),
            &[
                "No node matches disktpye=ssd; the nearest label is disktype=ssd.",
                "Selecting disktype=ssd in place of disktpye=ssd would open 1 node; the pod must be recreated for that.",
                "No longer requiring disktpye=ssd would open 2 nodes; the pod must be recreated for that.",
            ],
        ),
        (
            vec![
                node("a"),
                node("b"),
                pod("x").requesting("cpu=500m").on("a"),
                pod("y").requesting("cpu=3").on("b"),
            ],
            pod("p").requesting("cpu=4"),
            &[
                "The most cpu free on a node that passes all else is 3500m (a); the pod asks for 4. Together those nodes have 4500m free, but no one node has enough.",
                "Requesting at most cpu=3500m would open 1 node; the pod must be recreated for that.",
            ],
        ),
        (
            vec![node("a").with("nvidia.com/gpu=1")],
            pod("p").requesting("nvidia.com/gpus=1"),
            &["No node offers nvidia.com/gpus; the nearest resource is nvidia.com/gpu."],
        ),
        (
            vec![node("a").with("pods=1"), pod("x").on("a")],
            pod("p"),
            &[
                "The limit on the number of pods is reached on every node that passes all else (1 node).",
            ],
        ),
        (
            vec![node("a").cordoned().tainted("node.kubernetes.io/unschedulable:NoSchedule")],
            pod("p"),
            &["Uncordoning a would open 1 node."],
        ),
        (
            vec![node("a").tainted("gpu:NoExecute")],
            pod("p").requesting("memory=9Gi"),
            &[
                "Tolerating gpu:NoExecute and requesting at most memory=8Gi would open 1 node; the pod must be recreated for that.",
            ],
        ),
        (
            vec![node("a"), serving(pod("x")).on("a")],
            serving(pod("p")),
            &[
                "Doing without host port 80/TCP would open 1 node; the pod must be recreated for that.",
                "Pod default/x holds host port 80/TCP on a.",
                "Removing pod default/x would open 1 node.",
            ],
        ),
        (
            vec![
                east.clone(),
                node("b").in_zone("east"),
                with_term(pod("hermit"), "podAntiAffinity", ZONE, "app=web").on("b"),
            ],
            pod("p").labelled("app=web"),
            &[
                "Pod default/hermit keeps it out of topology.kubernetes.io/zone=east, through its own required anti-affinity.",
                "Removing pod default/hermit would open 2 nodes.",
            ],
        ),
        (
            vec![node("a")],
            with_term(pod("p"), "podAffinity", HOSTNAME, "app=db"),
            &[
                "No placed pod in the namespaces that its required affinity looks at matches app=db.",
                "Making the required pod affinity preferred would open 1 node; the pod must be recreated for that.",
            ],
        ),
        (
            vec![east, west.tainted("gpu:NoSchedule"), pod("x").labelled("app=web").on("a")],
            spreading(pod("p"), "app=web", json!({})),
            &[
                "Spreading over topology.kubernetes.io/zone allows a skew of 1: east has 1 matching pod, and west has 0.",
                "Setting maxSkew: 2 on the spreading over topology.kubernetes.io/zone would open 1 node; the pod must be recreated for that.",
                "Setting nodeTaintsPolicy: Honor on the spreading over topology.kubernetes.io/zone would open 1 node; the pod must be recreated for that.",
                "Tolerating gpu:NoSchedule would open 1 node.",
            ],
        ),
        (
            vec![node("a")],
            pod("p").pushing("spec.schedulingGates", json!({"name": "example.com/quota"})),
            &[
                "The pod is not tried until whoever set example.com/quota takes that out of spec.schedulingGates.",
            ],
        ),
    ];
    for (objects, pod, expected) in cases {
        let (mut said, mut expected) =
            (given(profile(), objects).when(pod).advice(), expected.to_vec());
        said.sort_unstable();
        expected.sort_unstable();
        assert_eq!(said, expected);
    }
}

#[test]
fn advice_follows_the_cluster_although_the_pod_is_not_retried() {
    let mut cluster = given(profile(), [node("a").tainted("gpu:NoSchedule"), pod("p")]);
    assert_eq!(cluster.advice(), ["Tolerating gpu:NoSchedule would open 1 node."]);
    cluster.apply([node("b").tainted("gpu:NoSchedule")]);
    assert_eq!(cluster.advice(), ["Tolerating gpu:NoSchedule would open 2 nodes."]);
    assert_eq!(cluster.failures("p"), 1);
}

#[test]
fn advice_that_holds_for_some_of_a_group_names_their_pod() {
    let pods = [("web", "disk=sdd"), ("db", "disk=ssd,rack=9")]
        .map(|(name, labels)| pod(name).selecting(labels));
    let said = given(profile(), [node("a").labelled("disk=ssd,rack=1")]).apply(pods).advice();
    for line in [
        "default/db: No node matches rack=9; the nearest label is rack=1.",
        "default/web: No node matches disk=sdd; the nearest label is disk=ssd.",
    ] {
        assert!(said.iter().any(|it| it == line), "{said:#?}");
    }
}

#[test]
fn only_unattended_pods_with_a_near_miss_of_the_name_are_pointed_out() {
    let attended = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    let mut cluster = given(
        profile(),
        [
            pod("typo").scheduled_by("betrh"),
            pod("young")
                .scheduled_by("betrh")
                .metadata(json!({"creationTimestamp": "2026-01-01T00:00:00Z"})),
            pod("attended").scheduled_by("berth2").with_condition(attended),
            pod("foreign").scheduled_by("volcano"),
        ],
    );
    let unknown_scheduler = |cluster: &mut Cluster| {
        cluster.report().diagnostics.into_iter().flat_map(|it| it.example_pods).collect::<Vec<_>>()
    };
    assert_eq!(unknown_scheduler(&mut cluster), ["default/typo"]);
    assert_eq!(
        cluster.advice(),
        [r#"If "berth" was meant, recreate them with that schedulerName."#]
    );
    assert_eq!(unknown_scheduler(cluster.wait_secs(5).delete(pod("typo"))), ["default/young"]);
    assert_eq!(cluster.report().pending_pods, 0);
}

#[test]
fn an_explanation_gives_every_reason_the_victims_and_a_bound_pods_rank() {
    let objects = [
        node("a"),
        node("b").with("cpu=1").tainted("gpu:NoSchedule"),
        pod("old").requesting("cpu=4").on("a"),
    ];
    let mut cluster = given(profile(), objects);
    let mut explain = |pod: Manifest| {
        cluster.engine.explain(cluster.now, SCHEDULER, pod.decode().as_pod().unwrap()).unwrap()
    };

    let newcomer = serde_json::to_value(explain(pod("p").requesting("cpu=2").priority(1))).unwrap();
    let short = json!({"plugin": "NodeResourcesFit", "reason": "Insufficient cpu"});
    let tainted =
        json!({"plugin": "TaintToleration", "reason": "node(s) had untolerated taint(s)"});
    assert_eq!(
        newcomer["rejected"],
        json!([{"reasons": [short], "nodes": ["a"]}, {"reasons": [tainted, short], "nodes": ["b"]}])
    );
    assert_eq!(newcomer["preemption"], json!({"node": "a", "victims": ["default/old"]}));

    let old = cluster.pod("old").decode();
    let ranking =
        cluster.engine.explain(cluster.now, SCHEDULER, old.as_pod().unwrap()).unwrap().ranking;
    assert_eq!(
        ranking.iter().map(|it| (&*it.node, it.scores["TaintToleration"])).collect::<Vec<_>>(),
        [("a", 300)]
    );
    cluster.when(pod("late").requesting("cpu=1")).then(Pending("Insufficient cpu"));
    assert!(cluster.server.evicted.is_empty());
}

fn some_pod(random: &mut Pcg64Mcg, name: &str) -> Manifest {
    let mut draw = |choices: &[&'static str]| *choices.choose(random).unwrap();
    let app = draw(&["app=web", "app=db"]);
    let mut pod = pod(name).labelled(app).requesting(draw(&[
        "",
        "cpu=1",
        "cpu=3,memory=2Gi",
        "cpu=1500m,memory=7G",
    ]));
    for _ in 0..2 {
        pod = match draw(&["", "selector", "affinity", "port", "near", "apart", "spread"]) {
            "selector" => {
                pod.selecting(draw(&["disk=ssd", "disk=sdd", "dsik=hdd", "disk=ssd,rack=1"]))
            }
            "affinity" => {
                let wanted =
                    json!({"key": ZONE, "operator": "In", "values": [draw(&["z0", "z9"])]});
                pod.pushing(
                    &format!("spec.affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms"),
                    json!({"matchExpressions": [wanted]}),
                )
            }
            "port" => serving(pod),
            "near" => with_term(
                pod,
                "podAffinity",
                draw(&[ZONE, HOSTNAME]),
                draw(&["app=db", "app=cache"]),
            ),
            "apart" => with_term(
                pod,
                "podAntiAffinity",
                draw(&[ZONE, HOSTNAME]),
                draw(&["app=db", "app=web"]),
            ),
            "spread" if pod.0["spec"]["topologySpreadConstraints"].is_null() => spreading(
                pod,
                app,
                if draw(&["", "", "few"]).is_empty() {
                    json!({})
                } else {
                    json!({"minDomains": 4})
                },
            ),
            _ => pod,
        };
    }
    pod
}

fn some_cluster(seed: u64) -> (Vec<Manifest>, Manifest) {
    let random = &mut Pcg64Mcg::seed_from_u64(seed);
    let mut objects = Vec::new();
    for index in 0..random.random_range(1..5) {
        let name = format!("n{index}");
        let mut node =
            node(&name).labelled(["disk=ssd", "disk=hdd,rack=1"].choose(random).unwrap());
        node = if random.random_bool(0.9) {
            node.in_zone(&format!("z{}", random.random_range(0..3)))
        } else {
            node
        };
        node = if random.random_bool(0.1) { node.cordoned() } else { node };
        let taints = ["gpu:NoSchedule", "spot=yes:NoExecute"]
            .into_iter()
            .filter(|_| random.random_bool(0.25));
        objects.push(taints.fold(node, Manifest::tainted));
        objects.extend(
            (0..random.random_range(0..3))
                .map(|at| some_pod(random, &format!("{name}-{at}")).on(&name)),
        );
    }
    (objects, some_pod(random, "p"))
}

/// Does what a sentence says, as a user would, knowing nothing of how it was worked out.
fn follow(sentence: &str, objects: &mut Vec<Manifest>, mut pod: Manifest) -> Manifest {
    let words: Vec<_> = sentence.split([' ', ',']).filter(|word| !word.is_empty()).collect();
    let mut verb = "";
    for (at, word) in words.iter().copied().enumerate() {
        const VERBS: [&str; 9] = [
            "tolerating",
            "uncordoning",
            "selecting",
            "requiring",
            "requesting",
            "doing",
            "removing",
            "making",
            "setting",
        ];
        verb = VERBS.into_iter().find(|verb| verb.eq_ignore_ascii_case(word)).unwrap_or(verb);
        let (key, value) = word.split_once('=').unwrap_or((word, ""));
        pod = match verb {
            "tolerating" if word.contains(':') => pod.tolerating(key.split(':').next().unwrap()),
            "requesting" if !value.is_empty() => pod.requesting(word),
            "doing" => pod.container(json!({"ports": null})),
            "selecting" if words.get(at + 1) == Some(&"in") => {
                require(pod, words[at + 4], Some((key, value)))
            }
            "requiring" if !value.is_empty() => require(pod, word, None),
            "making" if word == "affinity" => pod.spec(json!({"affinity": {"podAffinity": null}})),
            "making" if word == "anti-affinity" => {
                pod.spec(json!({"affinity": {"podAntiAffinity": null}}))
            }
            "setting" if word.ends_with(':') => {
                let value = words[at + 1].parse().unwrap_or(json!(words[at + 1]));
                pod.0["spec"]["topologySpreadConstraints"][0][word.trim_end_matches(':')] = value;
                pod
            }
            "removing" => {
                objects.retain(|object| {
                    object.kind() != Kind::Pod || object.key().to_string() != word
                });
                pod
            }
            "uncordoning" => {
                let nodes = objects.iter_mut().filter(|it| {
                    it.kind() == Kind::Node && (it.name() == word || word == "cordoned")
                });
                nodes.for_each(|node| node.0["spec"]["unschedulable"] = false.into());
                pod
            }
            _ => pod,
        };
    }
    pod
}

/// Replaces or drops the requirement `key=value` wherever the pod has it.
fn require(mut pod: Manifest, old: &str, new: Option<(&str, &str)>) -> Manifest {
    let (key, value) = old.split_once('=').unwrap();
    if pod.0["spec"]["nodeSelector"][key] == value {
        pod = pod.spec(json!({"nodeSelector": {key: null}}));
        return new
            .into_iter()
            .fold(pod, |pod, (key, value)| pod.spec(json!({"nodeSelector": {key: value}})));
    }
    let Some((_, new_value)) = new else {
        return pod.spec(json!({"affinity": {"nodeAffinity": null}}));
    };
    let terms = pod.0["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
        .as_array_mut()
        .unwrap();
    let values = terms.iter_mut().map(|term| &mut term["matchExpressions"][0]["values"][0]);
    values.filter(|it| *it == value).for_each(|it| *it = new_value.into());
    pod
}

/// Leaves the filters only the nodes with solid-state disks, and has no filter of its own.
struct SolidState;

impl Plugin for SolidState {
    fn pre_filter(&mut self, _: &Pod, view: View<'_>) -> Result<PreFilter, PluginError> {
        let is_solid = |node: &NodeId| view.node(*node).labels().get("disk") == Some("ssd");
        Ok(PreFilter::Only(view.nodes().iter().filter(is_solid).collect()))
    }
}

/// As the last filter it rejects the nodes that passed all others, so the pod's message counts them.
struct CountOpen;

impl Plugin for CountOpen {
    fn filter(&self, _: &Pod, _: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        sieve.reject_if(Severity::Unresolvable, "open", |_| true);
        Ok(())
    }
}

fn start(profile: &Manifest, objects: &[Manifest]) -> Cluster {
    let mut registry = Registry::default();
    registry.add("SolidState", &[ExtensionPoint::PreFilter], |_| Ok(SolidState));
    registry.add("CountOpen", &[ExtensionPoint::Filter], |_| Ok(CountOpen));
    Cluster::new(registry, 0).given(profile.clone(), objects.to_vec())
}

/// A profile with some filters left out and others added. The pod may join a gang that has started.
fn some_profile(seed: u64, objects: &mut Vec<Manifest>, pod: &mut Manifest) -> Manifest {
    let random = &mut Pcg64Mcg::seed_from_u64(!seed);
    let mut profile = profile();
    for filter in ["TaintToleration", "NodePorts", "InterPodAffinity", "PodTopologySpread"] {
        if random.random_bool(0.1) {
            profile = profile.disabling(["multiPoint", "filter"].choose(random).unwrap(), filter);
        }
    }
    if random.random_bool(0.15) {
        profile = profile.enabling("SolidState");
    }
    if random.random_bool(0.15) {
        let zoned = json!({"matchExpressions": [{"key": ZONE, "operator": "Exists"}]});
        let added = json!({"addedAffinity": {REQUIRED: {"nodeSelectorTerms": [zoned]}}});
        profile = profile.configuring("NodeAffinity", added);
    }
    if random.random_bool(0.3) {
        const MEMBER: &str = "scheduling.x-k8s.io/pod-group=g";
        let confined = json!({"annotations": {"scheduling.berth.dev/required-topology": ZONE}});
        objects.push(manifest::object(Kind::PodGroup, "default/g").metadata(confined));
        objects.push(manifest::pod("first").labelled(MEMBER).on("n0"));
        *pod = pod.clone().labelled(MEMBER);
        profile = profile.enabling("Coscheduling");
    }
    profile
}

#[test]
fn following_advice_opens_as_many_nodes_to_a_real_attempt_as_it_says() {
    let (mut followed, mut pending, mut unadvised) = (0, 0, 0);
    for seed in 0..600 {
        let (mut objects, mut pod) = some_cluster(seed);
        let spec = some_profile(seed, &mut objects, &mut pod);
        let mut cluster = start(&spec, &objects);
        let said = cluster.when(pod.clone()).advice();
        if spec == profile() {
            pending += cluster.report().pending_pods;
            unadvised += cluster.report().pending_pods * u32::from(said.is_empty());
        }
        for (sentence, promise) in said.iter().filter_map(|line| line.split_once(" would open ")) {
            let mut objects = objects.clone();
            let changed = follow(sentence, &mut objects, pod.clone());
            let mut counting = start(&spec.clone().enabling("CountOpen"), &objects);
            let message = counting.when(changed.clone()).message("p").unwrap();
            let count = promise.split(' ').next().unwrap();
            assert!(
                message.contains(&format!(" {count} open")),
                "seed {seed}: {sentence} would open {promise} {message}"
            );
            start(&spec, &objects).when(changed).then(Bound);
            followed += 1;
        }
    }
    assert!(
        followed > 300 && unadvised * 20 < pending,
        "{followed} followed; {unadvised} of {pending} pods got none under the default profile"
    );
}

#[test]
fn an_explanation_agrees_with_a_real_attempt() {
    let mut placed = 0;
    for seed in 0..300 {
        let (mut objects, mut pod) = some_cluster(seed);
        let spec = some_profile(seed, &mut objects, &mut pod);
        let (mut cluster, object) = (start(&spec, &objects), pod.decode());
        let about = cluster.engine.explain(cluster.now, SCHEDULER, object.as_pod().unwrap());
        let about = about.unwrap();
        match cluster.when(pod).pod("p").node_name() {
            Some(node) => {
                let own = about.ranking.iter().find(|ranked| ranked.node == node);
                assert_eq!(own.map(|it| it.total), Some(about.ranking[0].total), "seed {seed}");
                placed += 1;
            }
            None => assert_eq!(about.message.as_deref(), cluster.message("p"), "seed {seed}"),
        }
    }
    assert!((30..270).contains(&placed), "{placed} pods were placed");
}
