//! Which of the nodes that take a pod gets it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use berth_scheduler::{
    Engine, ExtensionPoint, Kind, NodeSet, Options, Plugin, PluginError, Pod, PreScore, Registry,
    Scores, View,
};

use crate::support::{rules::PREFERRED, *};

/// Gives the node called `liked` the score in a pod's `score` label, and skips pods without one.
#[derive(Clone, Default)]
struct LabelScorer {
    /// For each call of Score, the names of the nodes.
    calls: Arc<Mutex<Vec<Vec<String>>>>,
}

impl Plugin for LabelScorer {
    fn pre_score(&mut self, pod: &Pod, _: View<'_>, _: &NodeSet) -> Result<PreScore, PluginError> {
        Ok(if pod.labels().get("score").is_some() { PreScore::Run } else { PreScore::Skip })
    }

    fn score(&self, pod: &Pod, view: View<'_>, scores: &mut Scores<'_>) -> Result<(), PluginError> {
        let names = scores.nodes().iter().map(|node| view.node(node).name().into());
        self.calls.lock().unwrap().push(names.collect());
        let score = pod.labels().get("score").map_or(0, |score| score.parse().unwrap());
        scores.set_each(|node| if view.node(node).name() == "liked" { score } else { 0 });
        Ok(())
    }
}

impl LabelScorer {
    fn given(&self, profile: Manifest, nodes: impl IntoIterator<Item = Manifest>) -> Cluster {
        let (mut registry, scorer) = (Registry::default(), self.clone());
        registry.add(
            "LabelScorer",
            &[ExtensionPoint::PreScore, ExtensionPoint::Score],
            move |_| Ok(scorer.clone()),
        );
        Cluster::new(registry, 0).given(profile.enabling("LabelScorer"), nodes)
    }

    fn calls(&self) -> Vec<Vec<String>> {
        self.calls.lock().unwrap().clone()
    }
}

fn numbered_nodes(count: usize) -> impl Iterator<Item = Manifest> {
    (0..count).map(|at| node(&format!("n{at}")))
}

fn preference_for_ssd() -> serde_json::Value {
    let ssd = json!({"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]});
    json!({PREFERRED: [{"weight": 1, "preference": ssd}]})
}

#[test]
fn a_score_does_not_run_after_its_pre_score_has_skipped() {
    let scorer = LabelScorer::default();
    let mut cluster = scorer.given(profile(), [node("liked"), node("other")]);
    cluster.when(pod("indifferent")).then(Bound);
    assert_eq!(scorer.calls().len(), 0);
    cluster.when(pod("keen").labelled("score=100")).then(BoundTo("liked"));
    assert_eq!(scorer.calls().len(), 1);
}

#[test]
fn a_pod_is_placed_although_every_scorer_skips() {
    let only_that_scorer = profile()
        .disabling("score", "*")
        .pushing("plugins.score.enabled", json!({"name": "LabelScorer"}));
    LabelScorer::default().given(only_that_scorer, numbered_nodes(3)).when(pod("job")).then(Bound);
    given(profile().disabling("score", "*"), numbered_nodes(3)).when(pod("job")).then(Bound);
}

#[test]
fn the_metrics_show_that_node_affinity_skips_a_pod_without_preferred_terms() {
    let keen = pod("job").spec(json!({"affinity": {"nodeAffinity": preference_for_ssd()}}));
    let added =
        profile().configuring("NodeAffinity", json!({"addedAffinity": preference_for_ssd()}));
    for (profile, pod, skips) in [
        (profile(), pod("job"), true),
        (profile(), pod("job").selecting("disk=ssd"), true),
        (profile(), keen, false),
        (added, pod("job"), false),
    ] {
        let (mut cluster, mut options) = (Cluster::new(Registry::default(), 0), Options::default());
        options.stopwatch = Some(|| Duration::ZERO);
        cluster.engine = Engine::new(Registry::default(), options);
        cluster
            .set_profile(&profile)
            .apply(numbered_nodes(2).map(|node| node.labelled("disk=ssd")))
            .when(pod);
        let calls = |point: &str, status: &str| {
            let labels =
                format!(r#"extension_point="{point}",plugin="NodeAffinity",status="{status}""#);
            cluster
                .metric(&format!("scheduler_plugin_execution_duration_seconds_count{{{labels}}}"))
        };
        let seen =
            [calls("PreScore", "Skip"), calls("PreScore", "Success"), calls("Score", "Success")];
        assert_eq!(seen, if skips { [1.0, 0.0, 0.0] } else { [0.0, 1.0, 1.0] });
    }
}

#[test]
fn a_score_out_of_range_is_an_error() {
    for score in ["101", "-1"] {
        LabelScorer::default()
            .given(profile(), [node("liked"), node("other")])
            .when(pod("job").labelled(&format!("score={score}")))
            .then(Pending(&format!(
                "running Score plugin \"LabelScorer\": the score {score} is not"
            )));
    }
}

#[test]
fn weights_decide_between_scorers_that_disagree() {
    for (weight, chosen) in [(2, "other"), (4, "liked")] {
        let weighted = profile()
            .pushing("plugins.score.enabled", json!({"name": "LabelScorer", "weight": weight}));
        LabelScorer::default()
            .given(weighted, [node("liked").tainted("spot:PreferNoSchedule"), node("other")])
            .when(pod("job").labelled("score=100"))
            .then(BoundTo(chosen));
    }
}

#[test]
fn each_strategy_prefers_its_own_kind_of_node() {
    let peak = [(0, 0), (50, 10), (100, 0)].map(|(x, y)| json!({"utilization": x, "score": y}));
    for (strategy, chosen) in [
        (json!({"type": "LeastAllocated"}), "empty"),
        (json!({"type": "MostAllocated"}), "full"),
        (
            json!({"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": {"shape": peak}}),
            "half",
        ),
    ] {
        let profile =
            profile().configuring("NodeResourcesFit", json!({"scoringStrategy": strategy}));
        given(profile, ["empty", "half", "full"].map(node))
            .when(pod("a").requesting("cpu=1,memory=2Gi").on("half"))
            .when(pod("b").requesting("cpu=3,memory=6Gi").on("full"))
            .when(pod("job").requesting("cpu=1,memory=2Gi"))
            .then(BoundTo(chosen));
    }
}

#[test]
fn the_search_stops_at_the_percentage_but_not_before_a_hundred_nodes() {
    for (nodes, percentage, scored) in [
        (250, None, 250),
        (250, Some(50), 125),
        (250, Some(1), 100),
        (250, Some(0), 120),
        (90, Some(1), 90),
    ] {
        let (scorer, profile) = (
            LabelScorer::default(),
            profile().merged(json!({"percentageOfNodesToScore": percentage})),
        );
        scorer
            .given(profile, numbered_nodes(nodes))
            .when(pod("job").labelled("score=0"))
            .then(Bound);
        assert_eq!(scorer.calls()[0].len(), scored, "{percentage:?} percent of {nodes}");
    }
}

#[test]
fn each_search_goes_on_where_the_last_one_stopped_and_takes_zones_in_turn() {
    let (scorer, profile) =
        (LabelScorer::default(), profile().merged(json!({"percentageOfNodesToScore": 50})));
    let zone =
        |zone: &'static str| (0..100).map(move |at| node(&format!("{zone}{at}")).in_zone(zone));
    scorer
        .given(profile, zone("a").chain(zone("b")))
        .apply(["x", "y"].map(|it| pod(it).labelled("score=0")));
    let [first, second] = &scorer.calls()[..] else { panic!("two pods were scored") };
    assert!(first.iter().all(|node| !second.contains(node)));
    assert_eq!(first.iter().filter(|node| node.starts_with('a')).count(), 50);
}

#[test]
fn ties_are_broken_evenly_also_between_blocks_of_nodes() {
    const TIED: [usize; 4] = [0, 1, 2, 69];
    let nodes = numbered_nodes(70).enumerate().map(|(at, node)| {
        if TIED.contains(&at) { node } else { node.tainted("spot:PreferNoSchedule") }
    });
    let (mut cluster, mut wins) = (given(profile(), nodes), BTreeMap::new());
    for _ in 0..400 {
        *wins
            .entry(cluster.when(pod("job")).pod("job").node_name().map(String::from))
            .or_insert(0) += 1;
        cluster.delete(pod("job"));
    }
    assert!(
        wins.len() == TIED.len() && wins.values().all(|wins| (70..130).contains(wins)),
        "{wins:?}"
    );
}

#[test]
fn the_seed_alone_decides_ties() {
    let placements = |seed| {
        let pods = (0..10).map(|at| pod(&format!("p{at}")));
        let cluster = Cluster::new(Registry::default(), seed)
            .given(profile(), numbered_nodes(20).chain(pods));
        cluster
            .server
            .list(Kind::Pod)
            .map(|pod| pod.text("/spec/nodeName").to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(placements(1), placements(1));
    assert_ne!(placements(1), placements(2));
}
