//! Advice for a gang that has not started is about the gang.

use super::*;
use crate::support::manifest::HOSTNAME;

const STANDING: &str = "Gang default/g starts only with 4 members, and there is a place for 2.";

fn tainted(pool: &'static str, count: usize) -> impl Iterator<Item = Manifest> {
    (0..count).map(move |at| node(&format!("{pool}{at}")).tainted(&format!("{pool}:NoSchedule")))
}

#[test]
fn a_remedy_is_tried_on_all_members_and_said_with_how_far_it_gets_them() {
    let nodes = nodes(2).chain(tainted("few", 1)).chain(tainted("many", 2));
    let mut cluster = given(gangs().explaining(), nodes.chain(gang("g", 4)));
    let expected = [
        "Tolerating many:NoSchedule would let gang default/g start.",
        "Tolerating few:NoSchedule would make a place for 3 of the 4 that gang default/g needs.",
        STANDING,
        "With 2 members placed: The most cpu free on a node that passes all else is 0 (n0); the pod asks for 4.",
    ];
    assert_eq!(cluster.advice(), expected);
    cluster.report_for(1);
    for member in ["g0", "g3"] {
        assert_eq!(cluster.events(member, "SchedulingAdvice"), [expected.join("\n")]);
    }

    // Nothing of what was tried has stayed with the members.
    cluster.wait_secs(400).expect_bound("g", 0);
    cluster.apply(gang_with("g", 4, |it| it.tolerating("many"))).wait_secs(20).expect_bound("g", 4);
}

#[test]
fn a_smaller_request_is_only_for_the_members_that_are_alike() {
    let launcher = member("g", 0).requesting("cpu=1");
    let workers = (1..4).map(|at| member("g", at).requesting("cpu=6"));
    let objects = nodes(4).chain([group("g", 4), launcher]).chain(workers);
    assert_eq!(
        given(gangs(), objects).advice()[0],
        "For g1 and the members like it, requesting at most cpu=4 would let gang default/g start; they must be recreated for that."
    );
}

#[test]
fn a_remedy_may_open_another_domain_than_the_one_that_came_closest() {
    let in_one_rack = json!({"annotations": {"scheduling.berth.dev/required-topology": "rack"}});
    let racks = nodes(2)
        .map(|it| it.labelled("rack=1"))
        .chain(tainted("far", 4).map(|it| it.labelled("rack=2")));
    let members = (0..4).map(|at| member("g", at));
    let said =
        given(gangs(), racks.chain([group("g", 4).metadata(in_one_rack)]).chain(members)).advice();
    assert_eq!(said[..2], ["Tolerating far:NoSchedule would let gang default/g start.", STANDING]);
}

#[test]
fn members_that_shun_each_other_are_counted_once() {
    let apart =
        |it: Manifest| it.requesting("cpu=1").shunning(&format!("{MEMBER_LABEL}=g"), HOSTNAME);
    let said = given(gangs(), nodes(2).chain(gang_with("g", 4, apart))).advice();
    assert!(said[0].starts_with("4 replicas, 2 nodes: "), "{said:#?}");
}

#[test]
fn each_member_carries_the_record_of_the_trial_that_placed_it() {
    let cluster = given(gangs().explaining(), nodes(3).chain(gang("g", 3)));
    let feasible = ["g0", "g1", "g2"].map(|member| {
        let record = cluster.record(member).unwrap();
        assert_eq!(cluster.pod(member).node_name(), Some(&*record.ranking[0].node));
        record.feasible
    });
    assert_eq!(feasible, [Some(3), Some(2), Some(1)]);
}
