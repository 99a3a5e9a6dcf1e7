//! The record of why a pod got its node.

use berth_crds::{ChosenBy, DecisionRecord};
use berth_scheduler::{Outcome, Registry};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::support::{manifest::SCHEDULER, *};

fn nodes_of(record: &DecisionRecord) -> Vec<&str> {
    record.ranking.iter().map(|it| &*it.node).collect()
}

#[test]
fn the_record_travels_with_the_binding_and_its_event_if_the_profile_asks() {
    let nodes = || [node("roomy").with("cpu=64"), node("tight"), node("closed").cordoned()];
    let mut plain = given(profile(), nodes());
    assert_eq!(plain.when(pod("p").requesting("cpu=2")).then(Bound).record("p"), None);
    assert!(plain.server.notes.iter().all(|note| note.decision.is_none()));

    let mut cluster = given(profile(), nodes());
    let mut explaining = cluster::resolve(&profile().explaining(), &Registry::default());
    explaining.source = Some(("binpack".into(), 7));
    cluster.engine.set_profile(cluster.now, &explaining).unwrap();
    // The watch ends the binding cycle before the answer comes.
    cluster.hold(Lane::Answers(Verb::Bind)).when(pod("p").requesting("cpu=2"));
    let record = cluster.release(Lane::Answers(Verb::Bind)).record("p").unwrap();
    assert_eq!((&*record.profile, record.generation), ("binpack", Some(7)));
    assert_eq!((record.nodes, record.feasible, record.sampled), (3, Some(2), None));
    assert_eq!((record.chosen_by, nodes_of(&record)), (ChosenBy::Score, vec!["roomy", "tight"]));
    // Half of the cpu stays free, and all of the memory but the 200Mi that a pod counts for.
    assert_eq!(record.ranking[1].scores["NodeResourcesFit"], (50 + 97) / 2);
    assert_eq!(cluster.server.writes, []);
    let [scheduled] = &cluster.server.notes[..] else { panic!("not one Event") };
    assert_eq!(scheduled.decision.as_deref(), Some(&*record.into_annotation()));
}

#[test]
fn it_says_what_settled_the_choice() {
    let full = |name: &str| pod(&format!("on-{name}")).requesting("cpu=4").on(name);
    for (objects, chosen_by, feasible) in [
        (vec![node("a"), node("b")], ChosenBy::Tie, 2),
        (vec![node("a"), node("b").cordoned()], ChosenBy::OnlyCandidate, 1),
        (vec![node("a"), node("b"), full("a"), full("b")], ChosenBy::Nomination, 1),
    ] {
        let mut cluster = given(profile().explaining(), objects);
        let record = cluster.when(pod("p").requesting("cpu=1").priority(1)).record("p").unwrap();
        assert_eq!((record.chosen_by, record.feasible), (chosen_by, Some(feasible)));
        assert_eq!(cluster.pod("p").node_name(), Some(&*record.ranking[0].node));
        assert!(record.ranking[0].scores.contains_key("NodeResourcesFit"));
    }

    let mut cluster = given(profile().explaining(), [node("held"), node("better").with("cpu=64")]);
    let nominated = pod("p").requesting("cpu=2").status(json!({"nominatedNodeName": "held"}));
    let record = cluster.when(nominated).record("p").unwrap();
    assert_eq!(
        (record.chosen_by, nodes_of(&record)),
        (ChosenBy::Nomination, vec!["held", "better"])
    );
}

#[test]
fn it_tells_a_sample_from_the_nodes_that_fit() {
    let sampling = profile().explaining().merged(json!({"percentageOfNodesToScore": 10}));
    let mut cluster = given(sampling, (0..150).map(|at| node(&format!("n{at}"))));
    let record = cluster.when(pod("p")).record("p").unwrap();
    assert_eq!((record.feasible, record.sampled, record.ranking.len()), (Some(150), Some(100), 3));
}

#[test]
fn after_a_refused_binding_it_is_that_of_the_attempt_which_succeeded() {
    let mut cluster = given(profile().explaining(), [node("a")]);
    cluster
        .refuse_next(Verb::Bind, Outcome::Failed("no".into()))
        .when(pod("p").requesting("cpu=1"));
    let record = cluster.apply([node("b").with("cpu=64")]).wait_secs(2).record("p").unwrap();
    assert_eq!(nodes_of(&record), ["b", "a"]);
}

#[test]
fn the_longest_names_leave_the_winner_and_the_scores_that_tell_most() {
    for (length, named) in [(200, 3), (253, 2)] {
        let name = |last: usize| format!("{}{last}", "n".repeat(length - 1));
        let nodes = (1..=4).map(|at| node(&name(at)).with(&format!("cpu={}", 2 * at)));
        let mut cluster = given(profile(), nodes);
        let mut explaining = cluster::resolve(&profile().explaining(), &Registry::default());
        explaining.source = Some(("p".repeat(if named == 3 { 9 } else { 253 }), i64::MAX));
        cluster.engine.set_profile(cluster.now, &explaining).unwrap();
        let record = cluster.when(pod("p").requesting("cpu=2")).record("p").unwrap();
        assert_eq!(nodes_of(&record), (0..named).map(|at| name(4 - at)).collect::<Vec<_>>());
        assert!(!record.ranking[0].scores.contains_key("TaintToleration"));
        assert_eq!(record.ranking[0].scores.contains_key("NodeResourcesFit"), named == 3);
    }
}

#[test]
fn a_pod_whose_annotations_are_at_the_servers_limit_gets_none() {
    let heavy = pod("p").metadata(json!({"annotations": {"notes": "x".repeat(256 * 1024 - 100)}}));
    assert_eq!(
        given(profile().explaining(), [node("a")]).when(heavy).then(Bound).record("p"),
        None
    );
}

#[test]
fn recording_changes_no_decision_and_agrees_with_an_explanation_just_before() {
    let mut recorded = 0;
    for seed in 0..30 {
        let random = &mut Pcg64Mcg::seed_from_u64(seed);
        let nodes: Vec<_> = (0..random.random_range(1..9))
            .map(|at| node(&format!("n{at}")).with(&format!("cpu={}", random.random_range(1..5))))
            .collect();
        let [mut plain, mut cluster] = [profile(), profile().explaining()]
            .map(|it| Cluster::new(Registry::default(), seed).given(it, nodes.clone()));
        for at in 0..12 {
            let name = format!("p{at}");
            let pod = pod(&name).requesting(&format!("cpu={}m", 500 * random.random_range(0..4)));
            let before =
                cluster.engine.explain(cluster.now, SCHEDULER, pod.decode().as_pod().unwrap());
            let ranking = before.unwrap().ranking;
            let node = plain.when(pod.clone()).pod(&name).node_name();
            assert_eq!(cluster.when(pod).pod(&name).node_name(), node, "seed {seed}");
            let Some(record) = cluster.record(&name) else { continue };
            assert_eq!(
                (record.feasible, Some(&*record.ranking[0].node)),
                (Some(ranking.len()), node)
            );
            let totals = ranking.iter().take(3).map(|it| Some(i64::from(it.total)));
            assert!(record.ranking.iter().map(|it| it.total).eq(totals), "seed {seed}: {record:?}");
            assert!(record.ranking.iter().all(|it| it.total == Some(it.scores.values().sum())));
            recorded += 1;
        }
    }
    assert!(recorded > 200, "{recorded}");
}
