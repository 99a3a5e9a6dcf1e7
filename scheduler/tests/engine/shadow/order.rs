//! A difference that the order of events explains is counted apart, and no other is.

use super::*;

/// The counts after these events, on two empty nodes.
fn on_two_nodes(events: impl IntoIterator<Item = Shown>) -> String {
    shadowing(&profile(), [node("a"), node("b")]).show(events).counts()
}

#[test]
fn bindings_that_overtook_each_other_are_compared_in_the_queues_order() {
    let created = ["p1", "p2", "p3"].map(|name| Applied(sized(name, 1)));
    let bind = |name, node| Applied(sized(name, 1).on(node));
    for (bindings, expected) in [
        (vec![bind("p1", "a"), bind("p2", "b"), bind("p3", "a")], "agreed=3"),
        (vec![bind("p1", "a"), bind("p3", "a"), bind("p2", "b")], "agreed=2 outOfOrder=1"),
        (vec![bind("p3", "a"), bind("p1", "a"), bind("p2", "b")], "agreed=2 outOfOrder=1"),
        // Some order would explain these too, but not the queue's.
        (vec![bind("p1", "a"), bind("p2", "a"), bind("p3", "b")], "agreed=2 rankedLower=1"),
        (
            vec![bind("p1", "a"), bind("p3", "a"), Pause(2500), bind("p2", "b")],
            "agreed=2 rankedLower=1",
        ),
    ] {
        assert_eq!(on_two_nodes([&created[..], &bindings].concat()), expected, "{bindings:?}");
    }
}

#[test]
fn a_pod_may_have_lost_its_room_to_a_later_one_of_higher_priority() {
    for (priority, expected) in [(1, "agreed=1 outOfOrder=1"), (0, "agreed=1 wouldPlace=1")] {
        let (first, second) = (sized("first", 4), sized("second", 4).priority(priority));
        let events = [first.clone(), second.clone(), unschedulable(first), second.on("a")];
        let counts = shadowing(&profile(), [node("a")]).show(events.map(Applied)).counts();
        assert_eq!(counts, expected);
    }
}

#[test]
fn only_a_change_between_a_pods_arrival_and_its_binding_explains_a_difference() {
    let (arrives, is_bound) = (Applied(sized("p", 1)), Applied(sized("p", 1).on("a")));
    let foreign = sized("foreign", 3).scheduled_by("another").on("a");
    for (change, difference) in [
        (Deleted(sized("large", 2).on("b")), "rankedLower=1"),
        (Applied(node("new")), "rankedLower=1"),
        (Applied(node("a").cordoned()), "refused=1"),
        (Deleted(node("a")), "refused=1"),
        (Applied(foreign), "refused=1"),
    ] {
        let (arrives, is_bound) = (arrives.clone(), is_bound.clone());
        for (events, expected) in [
            (vec![arrives.clone(), change.clone(), is_bound.clone()], "outOfOrder=1"),
            (vec![change.clone(), Pause(300), arrives.clone(), is_bound.clone()], difference),
            (vec![arrives, change, LONG_PAUSE, is_bound], difference),
        ] {
            let objects =
                [node("a"), node("b"), sized("small", 1).on("a"), sized("large", 2).on("b")];
            let counts = shadowing(&profile(), objects).show(events.clone()).counts();
            assert_eq!(counts, expected, "{events:?}");
        }
    }
}

#[test]
fn the_watch_of_nodes_may_be_a_little_behind_that_of_pods() {
    for (lag, expected) in [(200, "outOfOrder=1"), (300, "refused=1")] {
        let events = [bound(pod("p"), "new"), vec![Pause(lag), Applied(node("new"))]].concat();
        assert_eq!(on_two_nodes(events), expected);
    }
}

#[test]
fn a_node_that_may_have_fitted_is_not_reported_as_refused() {
    let events = [sized("p", 1), node("busy").cordoned(), sized("p", 1).on("busy")];
    let counts = shadowing(&profile(), busy_and_idle()).show(events.map(Applied)).counts();
    assert_eq!(counts, "rankedLower=1");
}
