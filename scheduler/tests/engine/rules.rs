//! Filters and scores written in CEL.

use berth_scheduler::{Options, Registry};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_pcg::Pcg64Mcg;
use serde_json::Value;

use crate::support::{
    cluster::resolve,
    manifest::{SCHEDULER, pairs},
    *,
};

fn ruled(args: Value) -> Manifest {
    profile()
        .pushing("plugins.multiPoint.enabled", json!({"name": "Rules", "weight": 20}))
        .pushing("pluginConfig", json!({"name": "Rules", "args": args}))
}

fn requiring(expression: &str) -> Manifest {
    ruled(
        json!({"filters": [{"name": "own", "expression": expression, "message": "node(s) said no"}]}),
    )
}

fn annotated(object: Manifest, annotations: &str) -> Manifest {
    object.metadata(json!({"annotations": pairs(annotations)}))
}

#[test]
fn a_filter_reads_every_field_of_the_pod_and_the_node() {
    let created = json!({"creationTimestamp": "1970-01-02T00:00:00Z"});
    let host = annotated(node("a").labelled("tier=gold"), "rack=7").metadata(created);
    let subject =
        annotated(pod("shop/p").labelled("tier=gold").priority(5), "rack=7").requesting("cpu=250m");
    for expression in [
        "pod.name == 'p' && pod.namespace == 'shop' && pod.priority == 5 && node.name == 'a'",
        "pod.labels.tier == node.labels['tier'] && !('other' in node.labels)",
        "pod.annotations.all(key, node.annotations[key] == pod.annotations[key]) && size(pod.annotations) == 1",
        "pod.requests.cpu == 250 && pod.requests['example.com/none'] == 0",
        "node.allocatable.memory == 8 * 1024 * 1024 * 1024 && node.requested.cpu == 1000",
        "cel.bind(host, node, host.created == 86400)",
    ] {
        let objects = [host.clone(), pod("old").requesting("cpu=1").priority(5).on("a")];
        given(requiring(expression), objects.clone()).when(subject.clone()).then(Bound);
        given(requiring(&format!("!({expression})")), objects)
            .when(subject.clone())
            .then(Pending("1 node(s) said no."));
    }
}

#[test]
fn a_rule_that_fails_for_a_node_rejects_that_node_alone() {
    let scored = ruled(json!({"scores": [{"name": "own", "expression": "int(node.labels.size)"}]}));
    for profile in [requiring("node.labels.size == '1'"), scored] {
        given(profile, [node("bare")])
            .when(pod("p"))
            .then(Pending(r#"1 node(s) made rule "own" fail: no such key: size."#))
            .apply([node("sized").labelled("size=1")])
            .then(BoundTo("sized"));
    }
}

#[test]
fn a_rule_that_cannot_be_compiled_is_refused_by_name_and_column() {
    for (expression, cause) in [
        ("pod.name == node.lables.x", r#"line 1, column 17: node has no field "lables""#),
        ("pod.name ==", "line 1, column 12"),
        ("pod.labels.all(a, node.labels.all(b, a != b))", "limit"),
    ] {
        let registry = Registry::default();
        let error =
            registry.check(&resolve(&requiring(expression), &registry)).unwrap_err().to_string();
        assert!(error.contains(r#"rule "own": "#) && error.contains(cause), "{error}");
    }
}

#[test]
fn scores_are_stretched_and_averaged_by_weight() {
    let scores = json!([
        {"name": "cheapest", "expression": "-double(node.annotations.price)", "weight": 3},
        {"name": "named", "expression": "node.name == 'dear' ? 1 : 0"},
    ]);
    let nodes = [("cheap", "0.5"), ("fair", "1"), ("dear", "2.5")]
        .map(|(name, price)| annotated(node(name), &format!("price={price}")));
    let mut cluster = given(ruled(json!({"scores": scores})), nodes);
    let ranking = cluster
        .engine
        .explain(cluster.now, SCHEDULER, pod("p").decode().as_pod().unwrap())
        .unwrap()
        .ranking;
    let scores: Vec<_> = ranking.iter().map(|it| (&*it.node, it.scores["Rules"] / 20)).collect();
    assert_eq!(scores, [("cheap", 75), ("fair", 56), ("dear", 25)]);
    cluster.when(pod("p")).then(BoundTo("cheap"));
}

#[test]
fn only_a_change_to_what_a_rule_reads_wakes_its_pod() {
    let mut cluster = given(
        requiring("pod.annotations[?'pass'].hasValue() || 'open' in node.labels"),
        [node("a"), pod("p"), pod("q")],
    );
    let advice = cluster.report().diagnostics.remove(0).advice;
    assert!(advice[0].contains("Autoscalers cannot see rules"), "{advice:?}");

    cluster
        .edit(node("a"), |it| it.labelled("other=1"))
        .edit(pod("p"), |it| annotated(it, "other=1"));
    cluster.apply([node("b"), pod("old").on("a")]).delete(pod("old"));
    assert_eq!((cluster.failures("p"), cluster.failures("q")), (1, 1));
    cluster.edit(pod("p"), |it| annotated(it, "pass=1")).expect("p", Bound);
    cluster.edit(node("b"), |it| it.labelled("open=1")).expect("q", BoundTo("b"));
}

#[test]
fn preemption_overturns_a_rule_on_what_is_requested() {
    let old = [pod("low").requesting("cpu=2").on("a"), pod("small").requesting("cpu=100m").on("a")];
    let mut cluster =
        given(requiring("node.requested.cpu + pod.requests.cpu <= 2500"), [node("a")]);
    cluster.apply(old).when(pod("p").requesting("cpu=1").priority(1)).then(Bound);
    assert_eq!(cluster.server.evicted, ["low"]);
}

#[test]
fn after_any_history_remembered_results_are_those_of_the_expression() {
    let rule = "node.labels[?'tier'].orValue('') == pod.labels.tier && node.requested.cpu < 2000";
    for seed in 0..20 {
        let random = &mut Pcg64Mcg::seed_from_u64(seed);
        let mut cluster = given(requiring(rule), []);
        for step in 0..60 {
            let (name, tier) = (
                format!("n{}", random.random_range(0..5)),
                *["gold", "lead"].choose(random).unwrap(),
            );
            match random.random_range(0..5) {
                0 => cluster.delete(node(&name)),
                1 => cluster.delete(pod(&format!("p{}", random.random_range(0..=step)))),
                2 => cluster.apply([pod(&format!("p{step}")).requesting("cpu=1").on(&name)]),
                _ => cluster.apply([node(&name).with("cpu=100").labelled(&format!("tier={tier}"))]),
            };
            let pods_on = |name| {
                cluster
                    .server
                    .list(berth_scheduler::Kind::Pod)
                    .filter(|it| it.node_name() == Some(name))
                    .count()
            };
            let nodes = cluster
                .server
                .list(berth_scheduler::Kind::Node)
                .filter(|it| it.text("/metadata/labels/tier") == tier);
            let expected: Vec<_> = nodes
                .map(Manifest::name)
                .filter(|name| pods_on(name) < 2)
                .map(str::to_owned)
                .collect();

            let probe = pod("probe").labelled(&format!("tier={tier}")).decode();
            let ranking = cluster
                .engine
                .explain(cluster.now, SCHEDULER, probe.as_pod().unwrap())
                .unwrap()
                .ranking;
            let mut open: Vec<_> = ranking.into_iter().map(|it| it.node).collect();
            open.sort_unstable();
            assert_eq!(open, expected, "seed {seed}, step {step}");
        }
    }
}

#[test]
fn a_rule_that_outlasts_a_turn_goes_on_where_it_stopped() {
    let mut options = Options::default();
    options.steps_per_turn = Some(20_000);
    let nodes = (0..300).map(|at| node(&format!("n{at}")));
    let mut cluster = Cluster::with_options(Registry::default(), options)
        .given(requiring("node.name.matches('^n299$')"), nodes);
    cluster.when(pod("p")).wait_secs(200).then(BoundTo("n299"));
    assert!(cluster.attempts > 2, "the work was done in {} turns", cluster.attempts);
}

#[test]
fn the_oldest_node_can_be_preferred() {
    let born = |name, year| {
        node(name).metadata(json!({"creationTimestamp": format!("{year}-01-01T00:00:00Z")}))
    };
    let profile = ruled(json!({"scores": [{"name": "oldest", "expression": "-node.created"}]}));
    given(profile, [born("new", 2025), born("old", 2023), born("middling", 2024)])
        .when(pod("p"))
        .then(BoundTo("old"));
}
