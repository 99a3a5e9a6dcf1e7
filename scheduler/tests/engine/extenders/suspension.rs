//! What happens between a question and its reply, and after a rejection.

use std::{cell::Cell, rc::Rc, time::Duration};

use super::*;

type Event = fn(&mut Cluster) -> &mut Cluster;

fn annotated(object: Manifest) -> Manifest {
    object.metadata(json!({"annotations": {"dongles": "1"}}))
}

#[test]
fn the_node_is_checked_again_when_the_reply_comes() {
    let events: [Event; 4] = [
        |it| it.apply([pod("thief").requesting("cpu=4").on("a")]),
        |it| it.edit(node("a"), Manifest::cordoned),
        |it| it.delete(node("a")),
        // Another node takes the deleted one's index.
        |it| it.delete(node("a")).apply([node("z")]),
    ];
    for event in events {
        // As extenders do that choose the node themselves.
        let mut cluster = playing(extended([dongle_filter()]), ["a", "b"].map(node), |call| {
            keeping(call, |node| node == offered(call)[0])
        });
        cluster.hold(REPLIES).when(with_dongle("job").requesting("cpu=1"));
        event(&mut cluster).release(REPLIES).then(BoundTo("b"));
        assert_eq!(cluster.failures("job"), 0);
    }
}

#[test]
fn a_node_that_opens_during_the_call_is_offered_too() {
    let mut cluster =
        playing(extended([filter()]), [node("a")], |call| keeping(call, |node| node == "b"));
    cluster.hold(REPLIES).when(pod("job")).apply([node("b")]).release(REPLIES).then(BoundTo("b"));
    assert_eq!(calls(&cluster), ["job: a", "job: b"]);
}

#[test]
fn nobody_is_evicted_under_a_plan_that_has_stopped_working() {
    let cases: [(Event, _, &[&str]); 3] = [
        (|it| it, Bound, &["old"]),
        (|it| it.delete(pod("old")), Bound, &[]),
        (
            |it| it.apply([pod("late").requesting("cpu=1").on("n")]),
            Pending("no candidate node for preemption"),
            &[],
        ),
    ];
    for (event, expected, victims) in cases {
        let objects = [node("n"), pod("old").requesting("cpu=3").on("n")];
        let mut cluster = playing(extended([json!({"preemptVerb": "p"})]), objects, agreeing);
        cluster.hold(REPLIES).when(pod("job").requesting("cpu=4").priority(9));
        event(&mut cluster).release(REPLIES).then(expected);
        assert_eq!(cluster.server.evicted, victims);
        cluster.wait_secs(1).then(Bound);
    }
}

#[test]
fn any_change_wakes_a_rejected_pod_even_if_it_came_during_the_call() {
    let cases: [(Event, _); 7] = [
        (|it| it, Pending("no free dongle")),
        (|it| it.apply([pod("unbound").scheduled_by("another")]), Pending("no free dongle")),
        (|it| it.edit(node("n"), annotated), Bound),
        (|it| it.edit(pod("old"), annotated), Bound),
        (|it| it.edit(pod("job"), annotated), Bound),
        (|it| it.edit(pod("job"), |job| job.labelled("a=b")), Bound),
        (|it| it.delete(pod("old")), Bound),
    ];
    for (event, expected) in cases {
        for is_during_the_call in [false, true] {
            let is_first = Cell::new(true);
            let objects = [node("n"), pod("old").on("n")];
            let mut cluster = playing(extended([filter()]), objects, move |call| {
                keeping(call, |_| !is_first.replace(false))
            });
            if is_during_the_call {
                cluster.hold(REPLIES);
            }
            event(cluster.when(pod("job"))).release(REPLIES).wait_secs(10).then(expected);
        }
    }
}

#[test]
fn changes_without_end_bring_calls_no_faster_than_the_backoff() {
    let mut cluster = playing(extended([filter()]), [node("n")], |call| keeping(call, |_| false));
    cluster.when(pod("job"));
    for _ in 0..600 {
        cluster.edit(node("n"), annotated).wait(Duration::from_millis(100));
    }
    // At 0, 1, 3, 7, 15, 25, 35, 45 and 55 seconds.
    assert_eq!(calls(&cluster).len(), 9);
}

#[test]
fn a_pod_is_tried_again_until_its_extender_is_back() {
    for verb in ["filterVerb", "preemptVerb"] {
        let is_up = Rc::new(Cell::new(false));
        let seen = is_up.clone();
        let objects = [node("n"), pod("old").requesting("cpu=3").on("n")];
        let mut cluster = playing(extended([json!({verb: "x"})]), objects, move |call| {
            if seen.get() { agreeing(call) } else { Err("it is down".into()) }
        });
        let cpu = if verb == "filterVerb" { "cpu=1" } else { "cpu=4" };
        cluster.when(pod("job").requesting(cpu).priority(9)).wait_secs(6).then(Pending("is down"));
        assert_eq!(calls(&cluster).len(), 3);
        is_up.set(true);
        cluster.wait_secs(1).then(Bound);
    }
}

#[test]
fn the_reply_to_an_attempt_that_has_ended_is_ignored() {
    let events: [Event; 4] = [
        |it| it.delete(pod("job")).apply([pod("job")]),
        |it| it.set_profile(&extended([json!({"filterVerb": "another"})])),
        |it| {
            it.engine.remove_profile(it.now, "berth");
            it.set_profile(&extended([filter()]))
        },
        |it| {
            it.engine.stand_by(it.now);
            it.settle()
        },
    ];
    for event in events {
        let mut wishes = ["a", "b", "b"].into_iter();
        let mut cluster = playing(extended([filter()]), ["a", "b"].map(node), move |call| {
            let wish = wishes.next();
            keeping(call, |node| Some(node) == wish)
        });
        cluster.hold(REPLIES).when(pod("job")).apply([pod("in-line")]);
        event(&mut cluster).release(REPLIES).then(BoundTo("b")).expect("in-line", BoundTo("b"));
    }
}

#[test]
fn removing_a_stalled_extender_frees_its_pods_at_once() {
    playing(extended([filter()]), [node("n")], agreeing)
        .hold(REPLIES)
        .apply([pod("asking"), pod("in-line")])
        .expect("asking", Untouched)
        .set_profile(&profile())
        .expect("asking", Bound)
        .expect("in-line", Bound);
}
