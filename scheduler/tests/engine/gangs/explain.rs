//! `explain` and advice say of a member what its own attempt says.

use super::*;
use crate::support::manifest::SCHEDULER;

/// A gang that has started in a rack, which it fills, and a further member that waits.
fn beside_a_full_rack(outside: Manifest) -> Cluster {
    let in_one_rack = json!({"annotations": {"scheduling.berth.dev/required-topology": "rack"}});
    let objects = [
        node("inside").labelled("rack=1"),
        outside.labelled("rack=2"),
        group("g", 1).metadata(in_one_rack),
        member("g", 0).on("inside"),
    ];
    let mut cluster = given(gangs(), objects);
    cluster.when(member("g", 1)).then(Pending("0/2 nodes are available"));
    cluster
}

#[test]
fn a_free_node_outside_the_gangs_domain_does_not_fit() {
    let mut cluster = beside_a_full_rack(node("outside"));
    let pod = cluster.pod("g1").decode();
    let about = cluster.engine.explain(cluster.now, SCHEDULER, pod.as_pod().unwrap()).unwrap();
    assert_eq!(about.ranking, []);
    assert_eq!(about.message.as_deref(), cluster.message("g1"));
    let outside = about.rejected.iter().find(|group| group.nodes == ["outside"]).unwrap();
    assert_eq!(outside.reasons.iter().map(|it| it.plugin()).collect::<Vec<_>>(), ["Coscheduling"]);
}

#[test]
fn advice_promises_no_node_outside_the_gangs_domain() {
    let mut cluster = beside_a_full_rack(node("outside").tainted("gpu:NoSchedule"));
    let advice = cluster.report().diagnostics.remove(0).advice;
    assert!(!advice.iter().any(|line| line.contains("would open")), "{advice:#?}");
    let note = "Gang default/g must stay in rack=1, where its other members are.";
    assert!(advice.iter().any(|line| line == note), "{advice:#?}");
}
