//! Failed bindings, restarts, and members that are slow to be bound.

use std::time::Duration;

use berth_scheduler::{
    ExtensionPoint, Halt, Outcome, Placement, Plugin, Progress, Registry, Release, Resumed,
};

use super::*;

/// Keeps a pod with the label `slow` waiting until its node has the label `ready`.
struct Slow;

impl Plugin for Slow {
    fn permit(&mut self, placement: &mut Placement<'_>, _: Resumed) -> Result<Progress, Halt> {
        let (view, is_slow) = (placement.view(), placement.pod().labels().get("slow").is_some());
        let node = view.find_node(placement.node_name()).map(|node| view.node(node));
        let is_ready = node.is_some_and(|node| node.labels().get("ready").is_some());
        Ok(if is_slow && !is_ready {
            Progress::Wait(Duration::from_secs(600))
        } else {
            Progress::Done
        })
    }
}

pub(super) fn with_slow_plugin(seed: u64, objects: impl IntoIterator<Item = Manifest>) -> Cluster {
    let mut registry = Registry::default();
    registry.add("Slow", &[ExtensionPoint::Permit], |_| Ok(Slow));
    let profile = gangs().pushing("plugins.multiPoint.enabled", json!({"name": "Slow"}));
    Cluster::new(registry, seed).given(profile, objects)
}

fn with_a_slow_member() -> Cluster {
    let group = group("g", 2).spec(json!({"scheduleTimeoutSeconds": 30}));
    with_slow_plugin(0, nodes(2).chain([group, member("g", 0), member("g", 1).labelled("slow")]))
}

/// Rejects the pods with the label `unlicensed` at Reserve.
struct Licences;

impl Plugin for Licences {
    fn reserve(&mut self, placement: &mut Placement<'_>) -> Result<(), Halt> {
        match placement.pod().labels().get("unlicensed") {
            Some(_) => Err(Halt::Rejected("no licence is left".into())),
            None => Ok(()),
        }
    }
}

#[test]
fn a_gang_asks_for_no_nodes_that_would_not_help() {
    const REJECTED: &str = "1 member is rejected for another reason than a lack of nodes.";
    let mount = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    for (odd_one, message) in [
        (
            member("g", 2).labelled("unlicensed"),
            format!(
                "2 of 3 fit; {REJECTED} For pod g2, Reserve plugin \"Licences\" says: no licence is left."
            ),
        ),
        (
            member("g", 2).pushing("spec.volumes", mount),
            format!(
                "2 of 3 fit; {REJECTED} For pod g2, 0/3 nodes are available: persistentvolumeclaim"
            ),
        ),
    ] {
        let mut registry = Registry::default();
        registry.add("Licences", &[ExtensionPoint::Reserve], |_| Ok(Licences));
        Cluster::new(registry, 0)
            .given(gangs().enabling("Licences"), nodes(3))
            .apply([group("g", 3), member("g", 0), member("g", 1), odd_one])
            .expect("g0", Pending(&message));
    }
}

#[test]
fn no_member_is_bound_until_all_are_ready() {
    with_a_slow_member()
        .wait_secs(29)
        .expect_bound("g", 0)
        .apply(nodes(2).map(|it| it.labelled("ready")))
        .expect_bound("g", 2);
}

#[test]
fn from_1_35_members_show_their_nodes_only_while_they_wait_for_each_other() {
    let shown =
        |cluster: &Cluster| ["g0", "g1"].map(|it| cluster.pod(it).nominated_node().is_some());
    let mut cluster = with_slow_plugin(0, nodes(2));
    cluster.upgrade_to(Release::V1_35).hold(Lane::Requests(Verb::Bind)).apply(gang("g", 2));
    assert_eq!(shown(&cluster), [false; 2]);

    let mut cluster = with_slow_plugin(0, nodes(2));
    let members = [member("g", 0), member("g", 1).labelled("slow")];
    cluster.upgrade_to(Release::V1_35).when(group("g", 2)).apply(members);
    assert_eq!(shown(&cluster), [true; 2]);
    assert_eq!(cluster.delete(pod("g1")).pod("g0").nominated_node(), None);
}

#[test]
fn a_victim_that_waits_for_the_rest_of_its_gang_is_requeued_and_not_deleted() {
    let mut cluster = with_slow_plugin(0, nodes(2).map(|it| it.clone().labelled(it.name())));
    let pinned = |pod: Manifest, node: &str| pod.spec(json!({"nodeSelector": {node: ""}}));
    let members = [pinned(member("g", 0), "n0"), member("g", 1).labelled("slow")];
    cluster.when(group("g", 2)).apply(members);
    cluster.when(pinned(pod("urgent").requesting("cpu=4").priority(9), "n0")).then(BoundTo("n0"));
    assert_eq!(cluster.events("g0", "Preempted").len(), 1);
    cluster.wait_secs(10).expect("g0", Pending("gang default/g"));
    cluster.when(pod("single").requesting("cpu=4")).then(BoundTo("n1"));
}

#[test]
fn a_gang_gives_its_room_back_after_its_timeout() {
    with_a_slow_member()
        .when(pod("single").requesting("cpu=4"))
        .wait_secs(29)
        .then(Pending("Insufficient cpu"))
        .wait_secs(1)
        .then(Bound)
        .expect("g0", Pending("pod g1 was not ready to be bound in time"));
}

#[test]
fn a_gang_that_loses_a_member_or_a_node_on_the_way_binds_nobody() {
    for lost in [pod("g0"), pod("g1"), node("n0"), node("n1"), group("g", 2)] {
        let mut cluster = with_a_slow_member();
        let left: Vec<_> = nodes(2).filter(|it| it.name() != lost.name()).collect();
        cluster.delete(lost).apply(left.into_iter().map(|it| it.labelled("ready")));
        cluster.expect_bound("g", 0).when(pod("single").requesting("cpu=4")).then(Bound);
    }
}

#[test]
fn a_member_whose_binding_fails_keeps_its_node_and_is_bound_later() {
    given(gangs(), nodes(3))
        .refuse_next(Verb::Bind, Outcome::Failed("denied".into()))
        .apply(gang("g", 3))
        .expect_bound("g", 2)
        .when(pod("thief").requesting("cpu=4"))
        .then(Pending("Insufficient cpu"))
        .wait_secs(1)
        .expect_bound("g", 3);
}

#[test]
fn bindings_that_keep_failing_are_reported_and_stop_holding_room() {
    let mut cluster = given(gangs(), nodes(1));
    (0..10).for_each(|_| _ = cluster.refuse_next(Verb::Bind, Outcome::Failed("denied".into())));
    cluster.apply(gang("g", 1));
    let status = cluster.group_status("g");
    assert!(status["message"].as_str().unwrap().contains("denied"), "{status}");
    assert!(cluster.pod("g0").nominated_node().is_some());
    assert!(
        cluster.wait_secs(70).expect("g0", Pending("denied")).pod("g0").nominated_node().is_none()
    );
}

#[test]
fn after_a_restart_the_rest_of_a_gang_goes_first() {
    let older = pod("older").requesting("cpu=4");
    let cut = [group("g", 2), member("g", 0).on("n0"), member("g", 1)];
    given(gangs(), nodes(2).chain([older]).chain(cut)).expect_bound("g", 2);
}

#[test]
fn a_gang_that_cannot_be_completed_says_what_is_missing() {
    let mut cluster =
        given(gangs(), nodes(1).chain([group("g", 2), member("g", 0).on("n0"), member("g", 1)]));
    let status = cluster.group_status("g");
    let expected = "1 of 2 members are bound. 1 of 2 fit; 1 more node with 4 cpu free is needed.";
    assert!(status["message"].as_str().unwrap().starts_with(expected), "{status}");
}

#[test]
fn a_leader_that_stood_by_completes_the_gang() {
    let mut cluster = given(gangs(), nodes(3));
    cluster.hold(Lane::Requests(Verb::Bind)).apply(gang("g", 3));
    cluster.outbox.truncate(1);
    cluster.release(Lane::Requests(Verb::Bind)).expect_bound("g", 1);
    cluster.engine.stand_by(cluster.now);
    cluster.settle().expect_bound("g", 3);
}

#[test]
fn a_relist_forgets_a_finished_member_whose_deletion_was_missed() {
    let done = member("g", 0).on("n0").status(json!({"phase": "Succeeded"}));
    given(gangs(), nodes(1).chain([group("g", 2), done]))
        .hold(Lane::Watch(Kind::Pod))
        .delete(pod("g0"))
        .relist(Kind::Pod)
        .release(Lane::Watch(Kind::Pod))
        .when(member("g", 1))
        .then(Pending("waiting until it has 2"));
}
