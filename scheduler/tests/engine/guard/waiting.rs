//! The room of a pod that waits to be bound, which the other scheduler cannot see.

use super::*;

/// `ours` has taken 3 of the node's 4 CPUs, and waits for a minute.
fn with_waiting_pod() -> Guarded {
    guarded(profile(), [node("n"), pod("ours").requesting("cpu=3").labelled("waits=60")])
}

/// Whether a pod that is refused at first is admitted at its next attempt.
fn gets_in(it: &mut Guarded, pod: &Manifest) -> bool {
    assert!(it.review(pod, "n").contains("too little cpu"));
    it.cluster.settle().apply([failed(pod.clone())]).wait_secs(10);
    it.review(pod, "n") == "Admitted"
}

#[test]
fn it_goes_to_a_higher_priority_or_after_a_long_wait_and_is_not_handed_out_twice() {
    for (priority, waited, cpu, is_given) in
        [(0, 29, 2, false), (0, 30, 2, true), (-1, 30, 2, true), (1, 0, 2, true), (1, 30, 5, false)]
    {
        let other = theirs("p", &format!("cpu={cpu}")).priority(priority);
        let mut it = with_waiting_pod();
        it.cluster.wait_secs(waited);
        assert_eq!(gets_in(&mut it, &other), is_given, "{priority}, after {waited} s");

        it.cluster.apply([if is_given { other.on("n") } else { other.terminating() }]);
        it.cluster
            .wait_secs(70)
            .expect("ours", if is_given { Pending("cpu") } else { BoundTo("n") });
        assert_eq!(it.cluster.metric("berth_overfilled_nodes_total"), 0.0);
    }
}

#[test]
fn a_wait_that_ends_while_the_room_is_kept_for_another_pod_binds_nothing() {
    let mut it = with_waiting_pod();
    it.cluster.wait_secs(55);
    assert!(gets_in(&mut it, &theirs("p", "cpu=2")));
    it.cluster.settle().expect("ours", Pending("cpu"));
}

#[test]
fn only_as_many_pods_get_it_as_fit() {
    let mut it = with_waiting_pod();
    let pods = ["a", "b", "c"].map(|name| theirs(name, "cpu=2").priority(1));
    let attempt = |it: &Guarded| pods.each_ref().map(|pod| it.review(pod, "n") == "Admitted");
    assert_eq!(attempt(&it), [false; 3]);
    it.cluster.settle();
    assert_eq!(attempt(&it), [true, true, false]);
}

#[test]
fn the_waiting_pod_keeps_it_if_the_other_does_not_come_back() {
    let mut it = with_waiting_pod();
    assert!(it.review(&theirs("p", "cpu=2").priority(1), "n").contains("too little cpu"));
    it.cluster.settle().wait_secs(60).expect("ours", BoundTo("n"));
}

#[test]
fn a_binding_that_has_been_sent_never_gives_way() {
    let mut it = with_waiting_pod();
    it.cluster.hold(Lane::Requests(Verb::Bind)).wait_secs(60);
    assert!(!gets_in(&mut it, &theirs("p", "cpu=2").priority(1)));
}
