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

#[test]
fn explanations_and_trials_that_are_rolled_back_do_not_change_who_is_evicted() {
    let victims_after = |look: fn(&mut Cluster)| {
        let equals = ["a", "b"].map(|name| pod(name).requesting("cpu=2").on("n0"));
        let mut cluster = given(gangs(), nodes(1).chain(equals));
        look(&mut cluster);
        cluster.when(pod("urgent").priority(9).requesting("cpu=2")).then(Bound);
        cluster.server.evicted
    };
    let looks: [fn(&mut Cluster); 2] = [
        |it| _ = it.engine.explain(it.now, SCHEDULER, it.pod("a").decode().as_pod().unwrap()),
        |it| {
            let too_large = |pod: Manifest| pod.priority(5).requesting("cpu=2");
            it.apply(gang_with("g", 3, too_large)).expect("g0", Pending("2 of 3 fit"));
        },
    ];
    for look in looks {
        assert_eq!(victims_after(look), victims_after(|_| ()));
    }
}

#[test]
fn a_nomination_does_not_let_a_member_leave_the_gangs_domain() {
    beside_a_full_rack(node("outside"))
        .when(member("g", 2).status(json!({"nominatedNodeName": "outside"})))
        .then(Pending("1 node(s) didn't satisfy plugin(s) [Coscheduling]"));
}

#[test]
fn a_members_failure_is_shown_beside_a_gang_that_fits_only_if_the_gang_starts_without_it() {
    let near_leader =
        json!({"topologyKey": "rack", "labelSelector": {"matchLabels": {"leader": ""}}});
    let objects = [
        node("a").labelled("rack=1").with("cpu=8"),
        group("g", 2),
        member("g", 0).labelled("leader"),
        member("g", 1).pushing(
            "spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution",
            near_leader,
        ),
        member("g", 2).requesting("cpu=9"),
    ];
    let mut cluster = given(gangs(), []);
    objects.into_iter().for_each(|object| cluster.server.apply(object));
    cluster.exchange();
    let mut explain = |name| {
        let pod = cluster.pod(name).decode();
        cluster.engine.explain(cluster.now, SCHEDULER, pod.as_pod().unwrap()).unwrap()
    };

    let follower = explain("g1");
    assert_eq!(follower.gang.as_deref(), Some("gang default/g: 2 of 2 fit."));
    assert_eq!((follower.message, follower.rejected, follower.advice), (None, vec![], vec![]));
    let spare = explain("g2");
    assert_eq!(spare.gang.as_deref(), Some("gang default/g: 2 of 2 fit without this pod."));
    assert!(spare.message.unwrap().contains("Insufficient cpu"));
}
