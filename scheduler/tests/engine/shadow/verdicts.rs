//! What is made of a decision that nothing else came close to.

use berth_scheduler::{DifferenceKind, Kind};

use super::*;
use crate::support::manifest::object;

#[test]
fn each_decision_gets_one_verdict() {
    let (small, large, huge) = (sized("p", 1), sized("p", 3), sized("p", 5));
    let nominated = small.clone().status(json!({"nominatedNodeName": "busy"}));
    let error = json!({"type": "PodScheduled", "status": "False", "reason": "SchedulerError"});
    for (events, expected) in [
        (bound(small.clone(), "idle"), "agreed=1"),
        (bound(small.clone(), "busy"), "rankedLower=1"),
        (bound(large.clone(), "busy"), "refused=1"),
        (bound(small.clone(), "unknown"), "refused=1"),
        (bound(nominated, "busy"), "agreed=1"),
        (given_up(huge.clone()), "agreed=1"),
        (given_up(large.clone()), "wouldPlace=1"),
        (
            [given_up(large.clone()), vec![Applied(large.on("idle"))]].concat(),
            "agreed=1 wouldPlace=1",
        ),
        // A later version of a pod repeats the decision, and is none itself.
        (
            [given_up(huge.clone()), vec![Applied(unschedulable(huge.labelled("a=b")))]].concat(),
            "agreed=1",
        ),
        (
            [bound(small.clone(), "idle"), vec![Applied(small.clone().on("idle").terminating())]]
                .concat(),
            "agreed=1",
        ),
        // These are no decisions of that scheduler.
        (vec![Applied(small.clone().on("busy"))], ""),
        (bound(small.clone().scheduled_by("another"), "busy"), ""),
        (vec![Applied(small.clone()), Applied(small.with_condition(error))], ""),
    ] {
        let counts = shadowing(&profile(), busy_and_idle()).show(events.clone()).counts();
        assert_eq!(counts, expected, "{events:?}");
    }
}

#[test]
fn the_profile_decides_and_not_the_defaults() {
    let packing = profile()
        .configuring("NodeResourcesFit", json!({"scoringStrategy": {"type": "MostAllocated"}}));
    for (node, expected) in [("busy", "agreed=1"), ("idle", "rankedLower=1")] {
        let counts = shadowing(&packing, busy_and_idle()).show(bound(sized("p", 1), node)).counts();
        assert_eq!(counts, expected);
    }
}

#[test]
fn an_agreement_that_scores_had_no_part_in_is_told_apart() {
    for (cpu, without_choice) in [(1, 0), (3, 1)] {
        let mut watched = shadowing(&profile(), busy_and_idle());
        watched.show(bound(sized("p", cpu), "idle"));
        let summary = watched.finish();
        assert_eq!((summary.agreed, summary.agreed_without_choice), (1, without_choice));
    }
}

#[test]
fn differences_are_grouped_by_workload_and_name_the_plugin() {
    let replica = |name: &str, hash: &str| {
        let owner =
            json!({"kind": "ReplicaSet", "name": format!("web-{hash}"), "controller": true});
        let pod = pod(name).labelled(&format!("pod-template-hash={hash}"));
        pod.metadata(json!({"ownerReferences": [owner]}))
    };
    let nodes = [node("a"), node("shy").tainted("k:PreferNoSchedule"), node("closed").cordoned()];
    let mut watched = shadowing(&profile(), nodes);
    watched.show(bound(pod("lone"), "closed"));
    watched.show(bound(replica("web-1", "abc"), "shy")).show(bound(replica("web-2", "def"), "shy"));

    let summary = json!(watched.finish());
    assert_eq!(summary["rankedLowerByPlugin"], json!({"TaintToleration": 2}));
    assert_eq!(summary["refusedByPlugin"], json!({"NodeUnschedulable": 1}));
    let [ranked, refused] = [0, 1].map(|at| summary["differences"][at].clone());
    let message = ranked["example"]["message"].as_str().unwrap();
    assert!(message.starts_with("it ranks 2 of 2 with "), "{message}");
    assert_eq!(
        ranked,
        json!({
            "kind": "rankedLower", "workload": "default/Deployment/web", "plugin": "TaintToleration", "count": 2,
            "example": {"pod": "default/web-1", "node": "shy", "bestNode": "a", "message": message},
        })
    );
    assert_eq!(
        refused,
        json!({
            "kind": "refused", "workload": "default/Pod/lone", "plugin": "NodeUnschedulable", "count": 1,
            "example": {"pod": "default/lone", "node": "closed", "bestNode": null, "message": "node(s) were unschedulable"},
        })
    );
}

#[test]
fn pods_that_wait_from_the_start_are_compared_unless_they_are_about_to_be_bound() {
    let waiting =
        [("fits", 3), ("huge", 5), ("next", 1)].map(|(it, cpu)| unschedulable(sized(it, cpu)));
    let mut watched = shadowing(&profile(), busy_and_idle().into_iter().chain(waiting));
    assert_eq!(
        watched.show([Applied(sized("next", 1).on("idle"))]).counts(),
        "agreed=2 wouldPlace=1"
    );
    let differences = watched.finish().differences;
    assert_eq!(differences[0].kind, DifferenceKind::WouldPlace);
    assert_eq!(differences[0].example.best_node.as_deref(), Some("idle"));
}

#[test]
fn a_lower_rank_is_inconclusive_only_if_a_sample_can_lack_every_better_node() {
    // The adaptive rule takes 100 of 150 nodes, and 80% are 120.
    for (percentage, better, expected) in [
        (0, 50, "sampled=1"),
        (0, 51, "rankedLower=1"),
        (80, 30, "sampled=1"),
        (80, 31, "rankedLower=1"),
        (100, 1, "rankedLower=1"),
    ] {
        let nodes = (0..150).map(|at| node(&format!("n{at}")));
        let pods = (better..150).map(|at| sized(&format!("old{at}"), 2).on(&format!("n{at}")));
        let mut watched = shadowing(&profile(), nodes.chain(pods));
        watched.shadow.set_percentage_of_nodes_to_score(percentage);
        assert_eq!(watched.show(bound(sized("p", 1), "n149")).counts(), expected, "{better}");
    }
}

#[test]
fn a_member_of_a_gang_that_does_not_fit_whole_is_refused() {
    let member = |name| sized(name, 4).labelled("scheduling.x-k8s.io/pod-group=g");
    for (min_member, expected) in [(1, "agreed=1"), (2, "refused=1")] {
        let group = object(Kind::PodGroup, "default/g").spec(json!({"minMember": min_member}));
        let objects = [node("a"), group, member("one"), member("two")];
        let mut watched = shadowing(&profile().enabling("Coscheduling"), objects);
        assert_eq!(watched.show([Applied(member("one").on("a"))]).counts(), expected);
    }
}

#[test]
fn decisions_are_skipped_while_the_watches_are_broken() {
    let mut watched = shadowing(&profile(), busy_and_idle());
    watched.show([Applied(sized("known", 1))]).set_synced(false);
    watched.handle(Input::ListStarted(Kind::Pod));
    let listed = [sized("old", 2).on("busy"), sized("known", 1).on("busy"), pod("new").on("busy")];
    watched.show(listed.map(Applied)).handle(Input::ListFinished(Kind::Pod));
    assert_eq!(watched.set_synced(true).counts(), "skipped=2");

    assert_eq!(watched.show(bound(sized("later", 1), "idle")).counts(), "agreed=1 skipped=2");
    assert_eq!(watched.finish().interruptions, 1);
}

#[test]
fn only_pods_with_claims_are_skipped_while_claims_cannot_be_read() {
    let claiming =
        pod("p").spec(json!({"resourceClaims": [{"name": "c", "resourceClaimName": "c"}]}));
    let mut watched = shadowing(&profile(), [node("a")]);
    watched.handle(Input::Unavailable(Kind::ResourceClaim, "forbidden".into()));
    watched.show(bound(claiming, "a")).show(bound(pod("plain"), "a"));
    assert_eq!(watched.counts(), "agreed=1 skipped=1");
}

#[test]
fn after_a_stop_only_earlier_decisions_count_and_those_that_get_no_turn_are_skipped() {
    for (pause, expected) in [(Pause(0), "skipped=1"), (LONG_PAUSE, "agreed=1")] {
        let mut watched = shadowing(&profile(), [node("a")]);
        watched.show(bound(pod("early"), "a")).shadow.stop();
        watched.show(bound(pod("late"), "a")).show([pause]);
        assert_eq!(watched.shadow.next_wakeup().is_some(), expected == "skipped=1");
        assert_eq!(counts(&watched.shadow.finish()), expected);
    }
}
