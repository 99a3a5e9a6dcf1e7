//! Where a pod goes, and what it is told when it goes nowhere.

use berth_scheduler::{Kind, Outcome, Registry};

use crate::support::*;

#[test]
fn a_pod_goes_only_where_every_filter_lets_it() {
    let job = || pod("job").requesting("cpu=1");
    for (node, pod, expected) in [
        (node("n"), job(), BoundTo("n")),
        (node("n").with("cpu=999m"), job(), Pending("1 Insufficient cpu")),
        (node("n").with("pods=0"), job(), Pending("1 Too many pods")),
        (node("n").cordoned(), job(), Pending("1 node(s) were unschedulable")),
        (node("n").cordoned(), job().tolerating("node.kubernetes.io/unschedulable"), Bound),
        (node("n").tainted("gpu=a100:NoSchedule"), job(), Pending("had untolerated taint")),
        (node("n").tainted("gpu=a100:NoSchedule"), job().tolerating("gpu"), Bound),
        (node("n").tainted("gpu=a100:PreferNoSchedule"), job(), Bound),
        (node("n"), job().selecting("disk=ssd"), Pending("Pod's node affinity/selector")),
        (node("n").labelled("disk=ssd"), job().selecting("disk=ssd"), Bound),
        (node("n"), job().scheduled_by("another"), Untouched),
    ] {
        given(profile(), [node]).when(pod).then(expected);
    }
}

#[test]
fn a_pod_that_names_its_node_also_hears_why_its_nominated_node_refuses() {
    let term =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["own"]}]});
    let required =
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
    let daemon =
        pod("daemon").requesting("cpu=2").spec(json!({"affinity": {"nodeAffinity": required}}));
    for (nominated, reasons) in [
        (None, "1 Insufficient cpu, 2 node(s) didn't satisfy plugin(s) [NodeAffinity]."),
        (
            Some("own"),
            "1 Insufficient cpu, 2 node(s) didn't satisfy plugin(s) [NodeAffinity NodeResourcesFit].",
        ),
        (
            Some("other"),
            "node affinity/selector, 1 node(s) didn't satisfy plugin(s) [NodeAffinity].",
        ),
    ] {
        given(profile(), [node("own").with("cpu=1"), node("other"), node("third")])
            .when(
                daemon
                    .clone()
                    .status(json!({"nominatedNodeName": nominated}))
                    .spec(json!({"preemptionPolicy": "Never"})),
            )
            .then(Pending(reasons));
    }
}

#[test]
fn room_is_taken_before_the_binding_is_confirmed() {
    Cluster::new(Registry::default(), 0)
        .given(profile(), [node("n")])
        .hold(Lane::Requests(Verb::Bind))
        .when(pod("first").requesting("cpu=3"))
        .when(pod("second").requesting("cpu=3"))
        .then(Pending("Insufficient cpu"))
        .release(Lane::Requests(Verb::Bind))
        .expect("first", BoundTo("n"));
}

#[test]
fn a_failed_binding_is_tried_again_after_the_backoff() {
    given(profile(), [node("n")])
        .refuse_next(Verb::Bind, Outcome::Failed("denied".into()))
        .when(pod("job"))
        .then(Pending("running Bind plugin \"DefaultBinder\": denied"))
        .wait_secs(1)
        .then(BoundTo("n"));
}

#[test]
fn a_relist_frees_the_room_of_a_pod_whose_deletion_was_missed() {
    let old: Manifest = pod("old").requesting("cpu=4").on("n");
    given(profile(), [node("n"), old.spec(json!({"priority": 1}))])
        .when(pod("job").requesting("cpu=1"))
        .hold(Lane::Watch(Kind::Pod))
        .delete(pod("old"))
        .relist(Kind::Pod)
        .then(Pending("Insufficient cpu"))
        .release(Lane::Watch(Kind::Pod))
        .then(BoundTo("n"));
}
