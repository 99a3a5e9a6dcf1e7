//! However long a shadow runs, it keeps no more than the cluster holds and a fixed amount.

use berth_scheduler::Kind;

use super::*;
use crate::support::manifest::object;

/// A node, a gang and pods whose names have never been seen come, are decided in every way, and go.
fn lifetimes(watched: &mut Watched, round: usize) {
    let (host, space) = (format!("host-{round}"), format!("space-{round}"));
    let named = |role: &str, cpu| sized(&format!("{space}/{role}-{round}"), cpu);
    let member = named("member", 1).labelled("scheduling.x-k8s.io/pod-group=g");
    let (large, waiting, lost) = (named("large", 5), named("waiting", 1), named("lost", 1));
    let group = object(Kind::PodGroup, &format!("{space}/g")).spec(json!({"minMember": 1}));

    watched.show([node(&host), group.clone(), lost.clone(), lost.terminating()].map(Applied));
    watched.show([LONG_PAUSE]);
    watched.show(bound(member.clone(), &host)).show(given_up(waiting.clone()));
    watched.show(bound(large.clone(), &host)).show([Pause(1000)]);
    watched.show([member, large, waiting, group, node(&host)].map(Deleted));
    // The pod that is left is deleted while nobody watches.
    watched.handle(Input::ListStarted(Kind::Pod));
    watched.handle(Input::ListFinished(Kind::Pod));
    watched.show([LONG_PAUSE]);
}

#[test]
fn memory_stays_flat_over_hours_of_differences_in_ever_new_workloads() {
    /// Enough to fill the list of differences and the history.
    const WARM_UP: usize = 600;
    const ROUNDS: usize = 600;
    let mut watched = shadowing(&profile().enabling("Coscheduling"), []);
    (0..WARM_UP).for_each(|round| lifetimes(&mut watched, round));
    let growth = allocation_counter::measure(|| {
        (WARM_UP..WARM_UP + ROUNDS).for_each(|round| lifetimes(&mut watched, round));
    });
    // Strings that other tests share can be freed on their threads, but a leak costs each round.
    assert!(growth.count_current < ROUNDS as i64 / 2, "{growth:?}");
    assert_eq!(watched.counts(), "agreed=1200 refused=1200 wouldPlace=1200");
}

#[test]
fn a_full_list_of_differences_keeps_the_largest_workloads_and_counts_the_rest() {
    let owned = |name: String, job: &str| {
        let owner = json!({"kind": "Job", "name": job, "controller": true});
        bound(pod(&name).metadata(json!({"ownerReferences": [owner]})), "gone")
    };
    let mut watched = shadowing(&profile(), [node("a")]);
    watched.show((0..2).flat_map(|at| owned(format!("early-{at}"), "early")));
    watched.show((0..1100).flat_map(|at| bound(pod(&format!("single-{at}")), "gone")));
    watched.show((0..3).flat_map(|at| owned(format!("late-{at}"), "late")));

    let ShadowSummary { differences, unlisted_differences, refused, .. } = watched.finish();
    let largest = differences.iter().take(2).map(|it| (it.workload.as_str(), it.count));
    assert_eq!(Vec::from_iter(largest), [("default/Job/late", 3), ("default/Job/early", 2)]);
    assert_eq!((differences.len(), unlisted_differences, refused), (1000, 102, 1105));
}

#[test]
fn inputs_that_come_faster_than_they_can_be_held_are_due_at_once() {
    let (mut watched, node) = (shadowing(&profile(), []), node("a").decode());
    (0..10_000).for_each(|_| watched.handle(Input::Applied(node.clone())));
    assert!(watched.shadow.is_full());
    assert!(watched.shadow.step(watched.now));
    assert!(!watched.shadow.is_full() && !watched.shadow.step(watched.now));
}
