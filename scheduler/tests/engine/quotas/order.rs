//! Whose turn it is.

use std::collections::BTreeMap;

use berth_scheduler::extender::{Question, Reply};

use super::*;

fn jobs(team: &str, count: usize) -> impl Iterator<Item = Manifest> {
    (0..count).map(move |at| job(&format!("{team}/{team}{at}"), 1))
}

#[test]
fn guarantees_go_first_and_then_the_lowest_share_whatever_the_priority() {
    let queues = [queue("a"), queue("b").guaranteed(2), queue("c").weighing(2), gpu_node("n", 64)];
    let pods = jobs("a", 3).map(|it| it.priority(99)).chain(jobs("b", 3)).chain(jobs("c", 3));
    let cluster = given(profile(), queues.into_iter().chain(pods));
    assert_eq!(cluster.server.bound, ["b0", "b1", "a0", "c0", "b2", "c1", "a1", "c2", "a2"]);
}

#[test]
fn inside_a_queue_priority_goes_first_and_then_age_in_any_profile() {
    let created = |name, second| {
        job(name, 1).metadata(json!({"creationTimestamp": format!("2025-01-01T00:00:0{second}Z")}))
    };
    let mut cluster = given(profile(), [queue("a"), gpu_node("n", 8)]);
    cluster.set_profile(&Manifest(json!({"schedulerName": "second"})));
    cluster.apply([
        created("a/young", 3),
        created("a/old", 1).scheduled_by("second"),
        created("a/urgent", 5).priority(1),
    ]);
    assert_eq!(cluster.server.bound, ["urgent", "old", "young"]);
}

#[test]
fn room_that_comes_free_goes_to_the_lowest_share_even_during_its_backoff() {
    let safe = |it: Manifest| it.spec(json!({"minRuntime": "1h"}));
    let mut cluster = given(profile(), [safe(queue("a")), queue("b"), gpu_node("n", 2)]);
    cluster.apply((0..2).map(|at| job(&format!("a/runs{at}"), 1).running("n", 0)));
    cluster
        .apply(jobs("a", 200))
        .wait_secs(60)
        .when(job("b/single", 1))
        .then(Pending("Insufficient"));
    cluster.delete(pod("a/runs0")).expect("b/single", Bound);
}

#[test]
fn a_flood_of_pods_that_fit_nowhere_keeps_nobody_waiting() {
    let mut cluster =
        given(profile(), [queue("a"), queue("b"), gpu_node("n", 8), job("b/runs", 1).on("n")]);
    cluster.apply((0..400).map(|at| job(&format!("a/stuck{at}"), 1).selecting("pool=x")));
    // The node wakes them all, and has no room for any.
    cluster.server.apply(gpu_node("x", 0).labelled("pool=x"));
    cluster.server.apply(job("b/new", 1));
    cluster.exchange();
    let turns =
        (1..).find(|_| cluster.step() && cluster.exchange() && !cluster.server.bound.is_empty());
    assert_eq!(turns, Some(101));
}

#[test]
fn pods_in_no_queue_go_by_priority_and_take_turns_with_equals() {
    let pods = jobs("a", 2)
        .chain(jobs("x", 2))
        .chain([job("x/urgent", 1).priority(1), job("x/last", 1).priority(-1)]);
    let cluster = given(profile(), [queue("a"), gpu_node("n", 8)].into_iter().chain(pods));
    assert_eq!(cluster.server.bound, ["urgent", "a0", "x0", "a1", "x1", "last"]);
}

#[test]
fn shares_decide_who_is_next_at_an_extender() {
    let extender = json!({"urlPrefix": "http://127.0.0.1:9", "filterVerb": "filter"});
    let mut cluster =
        given(profile().pushing("extenders", extender), [queue("a"), queue("b"), gpu_node("n", 6)]);
    cluster.server.extenders = Some(Box::new(|call| {
        let Question::Filter(nodes) = &call.question else { return Err("it only filters".into()) };
        let kept = nodes.iter().map(ToString::to_string).collect();
        Ok(Reply::Filter { kept, failed: BTreeMap::new(), unresolvable: BTreeMap::new() })
    }));
    let replies = Lane::Answers(Verb::Consult(0));
    cluster.hold(replies).apply(jobs("a", 6)).apply(jobs("b", 6)).release(replies);
    assert_eq!(cluster.server.bound, ["a0", "b0", "a1", "b1", "a2", "b2"]);
    assert_eq!(cluster.server.evicted, [""; 0]);
}
