//! When a pod is tried, and in which order.

use std::time::Duration;

use berth_scheduler::Outcome;

use crate::support::{manifest::SCHEDULER, *};

fn gated(pod: Manifest, gates: &[&str]) -> Manifest {
    pod.spec(json!({"schedulingGates": gates.iter().map(|name| json!({"name": name})).collect::<Vec<_>>()}))
}

fn named(scheduler_name: &str) -> Manifest {
    profile().merged(json!({"schedulerName": scheduler_name}))
}

#[test]
fn pods_are_tried_by_priority_and_then_in_the_order_of_their_arrival() {
    let pods = [("z", 0), ("low", -1), ("a", 0), ("high", 9), ("m", 0)];
    let mut cluster = given(profile(), [node("n")]);
    cluster.apply(pods.map(|(name, priority)| pod(name).priority(priority)));
    assert_eq!(cluster.server.bound, ["high", "z", "a", "m", "low"]);
}

#[test]
fn profiles_take_turns_among_pods_of_equal_priority() {
    let mut cluster = given(named("a"), [node("n")]);
    let pods = ["a1", "a2", "a3", "b1", "b2", "b3"].map(|name| pod(name).scheduled_by(&name[..1]));
    cluster
        .set_profile(&named("b"))
        .apply(pods.into_iter().chain([pod("first").scheduled_by("b").priority(1)]));
    assert_eq!(cluster.server.bound, ["first", "a1", "b1", "a2", "b2", "a3", "b3"]);
}

#[test]
fn two_profiles_never_hand_out_the_same_room() {
    let mut cluster = given(named("a"), [node("n")]);
    cluster.set_profile(&named("b")).hold(Lane::Requests(Verb::Bind));
    cluster.apply(["a", "b"].map(|name| pod(name).scheduled_by(name).requesting("cpu=3")));
    assert_eq!(cluster.release(Lane::Requests(Verb::Bind)).server.bound.len(), 1);
}

#[test]
fn a_gated_pod_is_not_tried_until_its_last_gate_is_removed() {
    let mut cluster = given(profile(), [node("n")]);
    cluster.when(gated(pod("job"), &["quota", "review"])).wait_secs(1000);
    cluster.when(gated(pod("job"), &["review"])).then(Untouched);
    assert_eq!(cluster.metric(r#"scheduler_pending_pods{queue="gated"}"#), 1.0);
    assert!(cluster.attempts == 0 && cluster.server.notes.is_empty());
    cluster.when(pod("job")).then(Bound);
}

#[test]
fn the_backoff_after_an_error_doubles_up_to_ten_seconds() {
    let mut cluster = given(profile(), [node("n")]);
    (0..6).for_each(|_| _ = cluster.refuse_next(Verb::Bind, Outcome::Failed("denied".into())));
    cluster.when(pod("job"));
    assert_eq!(cluster.pod("job").condition("PodScheduled").unwrap()["reason"], "SchedulerError");
    for (attempts, seconds) in (1..).zip([1, 2, 4, 8, 10, 10]) {
        assert_eq!(cluster.wait(Duration::from_millis(1000 * seconds - 1)).attempts, attempts);
        assert_eq!(cluster.wait(Duration::from_millis(1)).attempts, attempts + 1);
    }
    cluster.then(Bound);
}

#[test]
fn the_backoff_after_a_rejection_only_lets_other_pods_go_first() {
    for (seconds, order) in [(0, ["new", "woken"]), (1, ["woken", "new"])] {
        let mut cluster = given(profile(), [node("n").cordoned(), pod("woken").priority(9)]);
        assert_eq!(cluster.wait_secs(seconds).apply([node("n"), pod("new")]).server.bound, order);
    }
}

#[test]
fn a_pod_that_nothing_wakes_is_tried_again_after_five_minutes() {
    let mut cluster = given(profile(), [node("n").cordoned(), pod("job")]);
    let condition = cluster.pod("job").clone();
    assert_eq!(cluster.wait_secs(299).attempts, 1);
    assert_eq!(cluster.wait_secs(1).attempts, 2);
    assert_eq!(cluster.failures("job"), 2);
    assert_eq!(*cluster.pod("job"), condition, "an unchanged condition is not written again");
}

#[test]
fn a_condition_keeps_its_transition_time_when_its_message_changes() {
    let mut cluster = given(profile(), [pod("job").selecting("disk=ssd")]);
    cluster.wait_secs(100).when(node("n")).expect("job", Pending("0/1 nodes"));
    let condition = cluster.pod("job").condition("PodScheduled").unwrap();
    assert_eq!(condition["lastTransitionTime"], "2026-01-01T00:00:00Z");
    assert_eq!(condition["reason"], "Unschedulable");
}

#[test]
fn a_pod_that_is_being_deleted_is_not_placed() {
    given(profile(), [pod("early").terminating(), pod("late")])
        .edit(pod("late"), Manifest::terminating)
        .when(node("n"))
        .expect("early", Untouched)
        .expect("late", Pending("no nodes"));
}

#[test]
fn a_new_profile_takes_the_pods_that_waited_for_it() {
    given(profile(), [node("n")])
        .when(pod("job").scheduled_by("late"))
        .then(Untouched)
        .set_profile(&named("late"))
        .then(Bound);
}

#[test]
fn an_edit_has_the_pods_of_that_profile_alone_tried_again() {
    let stuck = |name| pod(name).requesting("example.com/fpga=1");
    let mut cluster =
        given(profile(), [node("n"), stuck("ours"), stuck("theirs").scheduled_by("other")]);
    assert_eq!(cluster.set_profile(&named("other")).set_profile(&profile()).attempts, 2);
    let lenient = json!({"ignoredResourceGroups": ["example.com"]});
    cluster.set_profile(&profile().configuring("NodeResourcesFit", lenient)).expect("ours", Bound);
    assert_eq!(cluster.failures("theirs"), 1);
}

#[test]
fn a_removed_profile_finishes_its_bindings_and_starts_no_more() {
    let mut cluster = given(profile(), [node("n")]);
    cluster.hold(Lane::Requests(Verb::Bind)).when(pod("under-way"));
    cluster.engine.remove_profile(cluster.now, SCHEDULER);
    cluster.release(Lane::Requests(Verb::Bind)).then(Bound).when(pod("late")).then(Untouched);
    assert_eq!(cluster.engine.next_wakeup(), None);
}
