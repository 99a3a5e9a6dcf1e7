//! The rules between pods, case by case. `agreement` tries them in combination.

use std::collections::BTreeMap;

use berth_scheduler::Kind;

use crate::support::{
    manifest::{HOSTNAME, SCHEDULER, ZONE, object},
    rules::{apart_from, beside, preferring, requiring, spread, term},
    *,
};

fn web(name: &str) -> Manifest {
    pod(name).labelled("app=web")
}

/// Each node that takes the pod, with one plugin's weighted score. The first letter of a node's
/// name is its zone, and `x` has none. `present` can replace a node.
fn ranking(
    profile: Manifest,
    present: &[Manifest],
    pod: &Manifest,
    plugin: &str,
) -> BTreeMap<String, i32> {
    let nodes = ["a1", "a2", "b1"].map(|name| node(name).in_zone(&name[..1]));
    let mut cluster = given(profile, nodes.into_iter().chain([node("x")]).chain(present.to_vec()));
    let explanation =
        cluster.engine.explain(cluster.now, SCHEDULER, pod.decode().as_pod().unwrap());
    let ranking = explanation.unwrap().ranking.into_iter();
    ranking.map(|it| (it.node, it.scores.get(plugin).copied().unwrap_or(0))).collect()
}

#[track_caller]
fn assert_open(present: &[Manifest], pod: &Manifest, expected: &str) {
    let open: Vec<_> = ranking(profile(), present, pod, "").into_keys().collect();
    assert_eq!(open.join(" "), expected, "for {}", pod.0);
}

#[test]
fn a_hard_constraint_keeps_the_skew_between_the_domains_that_count() {
    let job = |patch| spread(web("job"), patch);
    let (usual, old) = (job(json!({})), || web("old").on("a1"));
    let tainted = node("b1").in_zone("b").tainted("team:NoSchedule");
    let by_version = job(json!({"matchLabelKeys": ["version"]})).labelled("version=2");
    let in_a = |pod: Manifest| pod.selecting(&format!("{ZONE}=a"));
    for (present, pod, open) in [
        (vec![], usual.clone(), "a1 a2 b1"),
        (vec![old()], usual.clone(), "b1"),
        (vec![old()], job(json!({"maxSkew": 2})), "a1 a2 b1"),
        (vec![old()], job(json!({"topologyKey": HOSTNAME})), "a2 b1 x"),
        (vec![old()], spread(pod("not-counted"), json!({})), "a1 a2 b1"),
        (vec![old().terminating()], usual.clone(), "a1 a2 b1"),
        (vec![web("other/old").on("a1")], usual.clone(), "a1 a2 b1"),
        (vec![old(), web("older").on("b1")], job(json!({"minDomains": 2})), "a1 a2 b1"),
        (vec![old(), web("older").on("b1")], job(json!({"minDomains": 3})), ""),
        (vec![old().labelled("version=1")], by_version.clone(), "a1 a2 b1"),
        (vec![old().labelled("version=2")], by_version, "b1"),
        (vec![old()], in_a(usual.clone()), "a1 a2"),
        (vec![old()], in_a(job(json!({"nodeAffinityPolicy": "Ignore"}))), ""),
        (vec![old(), tainted.clone()], usual, ""),
        (vec![old(), tainted], job(json!({"nodeTaintsPolicy": "Honor"})), "a1 a2"),
    ] {
        assert_open(&present, &pod, open);
    }
}

#[test]
fn default_constraints_take_their_selector_from_services_and_controllers() {
    let selecting =
        |kind, selector| object(kind, "default/web").spec(json!({"selector": selector}));
    let (plain, by_labels) = (json!({"app": "web"}), json!({"matchLabels": {"app": "web"}}));
    let by_zone = json!({"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"});
    let listed = |constraints| {
        let args = json!({"defaultingType": "List", "defaultConstraints": constraints});
        profile().configuring("PodTopologySpread", args)
    };
    // Under the system's constraints the raw scores are 9, 8, 6 and 2.
    const SYSTEM: [i32; 4] = [44, 66, 110, 200];
    for (profile, source, scores) in [
        (profile(), selecting(Kind::Service, &plain), SYSTEM),
        (profile(), selecting(Kind::ReplicationController, &plain), SYSTEM),
        (profile(), selecting(Kind::ReplicaSet, &by_labels), SYSTEM),
        (profile(), selecting(Kind::StatefulSet, &by_labels), SYSTEM),
        (profile(), selecting(Kind::Service, &json!({"app": "db"})), [0; 4]),
        (listed(json!([by_zone])), selecting(Kind::Service, &plain), [0, 0, 200, 0]),
        (listed(json!([])), selecting(Kind::Service, &plain), [0; 4]),
    ] {
        let owner = json!({"apiVersion": source.0["apiVersion"], "kind": source.0["kind"], "name": "web", "controller": true});
        let pod = web("job").pushing("metadata.ownerReferences", owner);
        let ranking =
            ranking(profile, &[source.clone(), web("old").on("a1")], &pod, "PodTopologySpread");
        assert_eq!(ranking.into_values().collect::<Vec<_>>(), scores, "with {}", source.0);
    }
}

#[test]
fn required_affinity_holds_both_ways_within_its_namespaces() {
    let (old, foreign) = (|| web("old").on("a1"), || web("other/old").on("a1"));
    let scoped = |patch| {
        requiring(pod("job"), "podAffinity", Manifest(term("app=web", ZONE)).merged(patch).0)
    };
    let of_ml = scoped(json!({"namespaceSelector": {"matchLabels": {"team": "ml"}}}));
    let both = beside(beside(pod("job"), "app=web", ZONE), "tier=1", ZONE);
    let namespace = |labels| object(Kind::Namespace, "other").labelled(labels);
    for (present, pod, open) in [
        (vec![old()], beside(pod("job"), "app=web", ZONE), "a1 a2"),
        (vec![old().terminating()], beside(pod("job"), "app=web", HOSTNAME), "a1"),
        (vec![], beside(pod("job"), "app=web", ZONE), ""),
        (vec![], beside(web("first"), "app=web", ZONE), "a1 a2 b1"),
        (vec![old()], beside(web("second"), "app=web", ZONE), "a1 a2"),
        (vec![old(), pod("tiered").labelled("tier=1").on("a1")], both.clone(), ""),
        (vec![old().labelled("tier=1")], both, "a1 a2"),
        (vec![foreign()], scoped(json!({})), ""),
        (vec![foreign()], scoped(json!({"namespaces": ["other"]})), "a1 a2"),
        (vec![old()], scoped(json!({"namespaces": ["other"]})), ""),
        (vec![foreign()], scoped(json!({"namespaceSelector": {}})), "a1 a2"),
        (vec![foreign(), namespace("team=ml")], of_ml.clone(), "a1 a2"),
        (vec![foreign(), namespace("team=web")], of_ml, ""),
        (vec![old()], apart_from(pod("job"), "app=web", ZONE), "b1 x"),
        (vec![web("old").on("x")], apart_from(pod("job"), "app=web", ZONE), "a1 a2 b1 x"),
        (vec![apart_from(pod("hermit"), "app=web", ZONE).on("a1")], web("job"), "b1 x"),
        (vec![apart_from(pod("hermit"), "app=web", ZONE).on("a1")], web("other/job"), "a1 a2 b1 x"),
    ] {
        assert_open(&present, &pod, open);
    }
}

#[test]
fn preferred_affinity_counts_the_terms_of_both_pods() {
    let with = |args| profile().configuring("InterPodAffinity", args);
    let likes =
        |pod, weight, labels| preferring(pod, "podAffinity", weight, term(labels, HOSTNAME));
    let dislikes = |pod| preferring(pod, "podAntiAffinity", 1, term("app=web", ZONE));
    let torn = likes(likes(pod("job"), 29, "app=web"), 100, "app=db");
    let (fan, needy) =
        (likes(pod("fan"), 5, "app=web").on("a1"), beside(pod("needy"), "app=web", ZONE).on("a1"));
    for (profile, present, pod, scores) in [
        (profile(), vec![web("old").on("a1")], dislikes(pod("job")), [0, 0, 200, 200]),
        // kube-scheduler divides first, so 29 of 100 is 28.
        (
            profile(),
            vec![web("old").on("a1"), pod("db").labelled("app=db").on("x")],
            torn,
            [56, 0, 0, 200],
        ),
        (profile(), vec![fan.clone()], web("job"), [200, 0, 0, 0]),
        (with(json!({"ignorePreferredTermsOfExistingPods": true})), vec![fan], web("job"), [0; 4]),
        (profile(), vec![needy.clone()], web("job"), [200, 200, 0, 0]),
        (with(json!({"hardPodAffinityWeight": 0})), vec![needy], web("job"), [0; 4]),
    ] {
        let ranking = ranking(profile, &present, &pod, "InterPodAffinity");
        assert_eq!(ranking.into_values().collect::<Vec<_>>(), scores, "for {}", pod.0);
    }
}

#[test]
fn preemption_evicts_the_pods_that_a_rule_objects_to_on_that_node_alone() {
    let urgent = || web("urgent").priority(9);
    let hermit = apart_from(pod("old"), "app=web", ZONE).on("a1");
    for (present, pod, victims) in [
        (vec![web("old").on("a1")], apart_from(urgent(), "app=web", ZONE), &["old"][..]),
        (vec![web("old").on("a2")], apart_from(urgent(), "app=web", ZONE), &[]),
        (vec![hermit], urgent(), &["old"]),
        (vec![web("old").on("a1")], spread(urgent(), json!({})), &["old"]),
        (
            vec![pod("old").labelled("app=db").requesting("cpu=4").on("a1")],
            beside(urgent().requesting("cpu=1"), "app=db", ZONE),
            &[],
        ),
    ] {
        let nodes = [
            node("a1").in_zone("a"),
            node("a2").in_zone("a").cordoned(),
            node("b1").in_zone("b").cordoned(),
        ];
        let mut cluster =
            given(profile(), nodes.into_iter().chain([crate::support::pod("bystander").on("a1")]));
        assert_eq!(cluster.apply(present).when(pod).server.evicted, victims);
    }
}

#[test]
fn a_nominated_pod_counts_against_a_rule_but_never_for_one() {
    let nominated = web("nominated").spec(json!({"schedulingGates": [{"name": "hold"}]}));
    let present = [nominated.status(json!({"nominatedNodeName": "a1"}))];
    assert_open(&present, &apart_from(pod("job"), "app=web", ZONE), "a2 b1 x");
    assert_open(&present, &spread(web("job"), json!({})), "a2 b1");
    assert_open(&present, &beside(pod("job"), "app=web", ZONE), "");
}
