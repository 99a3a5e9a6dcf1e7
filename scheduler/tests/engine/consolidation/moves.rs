//! Carrying a plan out, and giving it up.

use berth_scheduler::Outcome;

use super::*;

const GIVEN_UP: &str = "berth_consolidation_given_up_nodes_total";

/// n0 is to be emptied, since n1 has a pod that cannot be moved.
fn two_nodes(profile: Manifest, template: Manifest) -> World {
    let mut world = World::new(profile, 2).with(template, &[0, 1]);
    world.cluster.when(pod("bare").on("n1"));
    world
}

#[test]
fn replacements_go_where_room_is_held_although_the_scores_prefer_an_empty_node() {
    for kind in ["ReplicaSet", "StatefulSet"] {
        let template =
            replica("web", 1).metadata(json!({"ownerReferences": []})).controlled_by(kind, "web");
        let mut world = World::new(evicting(), 5).with(template, &[0, 1, 2, 3]);
        world.run(200);
        assert_eq!((world.nodes_in_use().len(), world.evictions()), (1, 3), "{kind}");
        assert_eq!(world.cluster.metric("berth_consolidation_emptied_nodes_total"), 3.0);
        assert!(world.cluster.events("web-0", "Consolidated")[0].contains("to empty node n0"));
        assert_eq!(world.status().freeable_nodes, 0);
    }
}

#[test]
fn new_pods_keep_off_the_held_room_and_off_the_node_unless_nothing_else_fits() {
    let mut world = two_nodes(evicting(), replica("web", 1));
    world.run_until_evicted(1).cluster.when(pod("small").requesting("cpu=2")).then(BoundTo("n1"));
    world.cluster.when(pod("late").requesting("cpu=1")).then(BoundTo("n0"));
    let status = world.run(1).status();
    let message = "Emptying node n0 was given up, since pod default/late has been placed there.";
    assert_eq!((status.message.as_deref(), status.emptying.len()), (Some(message), 0));
}

#[test]
fn a_replacement_waits_for_the_old_pod_if_that_is_in_its_way() {
    let mut world = World::new(evicting(), 0);
    let nodes = [("n0", "x"), ("n1", "y"), ("n2", "x"), ("n3", "z")];
    world.cluster.apply(nodes.map(|(name, zone)| node(name).in_zone(zone)));
    let mut world =
        world.with(replica("web", 1).shunning("app=web", "topology.kubernetes.io/zone"), &[0, 1]);
    world.cluster.apply(["n1", "n2"].map(|node| pod(&format!("bare-{node}")).on(node)));
    world.run(100);
    assert_eq!((world.nodes_in_use(), world.evictions()), (["n1", "n2"].into(), 1));
    let mut notes = world.cluster.server.notes.iter();
    assert!(
        notes.any(|note| note.message.starts_with("The pod replaces web-0, and waits on node n2"))
    );
}

#[test]
fn a_replacement_that_is_not_ready_in_time_keeps_the_other_replicas_where_they_are() {
    let profile = consolidating("Evict", json!({"timeout": "20s"}));
    let mut world = World::new(profile, 2).with(replica("web", 1), &[0, 0, 1]);
    world.cluster.when(pod("bare").on("n1"));
    world.starts_pods = false;
    let message = world.run_until_evicted(1).run(21).status().message.unwrap();
    assert!(message.ends_with("had no Ready replacement in time."), "{message}");
    assert_eq!(world.cluster.metric(GIVEN_UP), 1.0);
    world
        .cluster
        .when(pod("other").requesting("cpu=2").selecting("kubernetes.io/hostname=n1"))
        .then(Bound);
    world.cluster.delete(pod("other"));
    let reason = |world: &mut World| world.run(100).status().blocked[0].reason.clone();
    assert!(reason(&mut world).contains("last replacement was not Ready in time"));
    world.cluster.restart_with(&evicting());
    assert!(reason(&mut world).contains("has a replica which is not Ready"));
    assert_eq!(world.evictions(), 1);
    world.starts_pods = true;
    world.run_until_evicted(2);
}

#[test]
fn replacements_that_are_not_ready_in_time_stop_other_workloads_for_a_minute_and_then_for_two() {
    let profile = consolidating("Evict", json!({"timeout": "20s", "maxNodes": 1}));
    let workloads = ["a", "b", "c"].into_iter().enumerate();
    let mut world = workloads
        .fold(World::new(profile, 4), |it, (node, app)| it.with(replica(app, 0), &[node, 3]));
    world.cluster.when(pod("bare").on("n3"));
    world.starts_pods = false;
    world.run_until_evicted(1);
    for (given_up, pause) in [(1, 60), (2, 120)] {
        assert_eq!(world.run(20).cluster.metric(GIVEN_UP), given_up as f64);
        assert_eq!(world.run(pause - 2).evictions(), given_up);
        assert_eq!(world.run(2).evictions(), given_up + 1);
    }
}

#[test]
fn a_controller_that_names_the_node_loses_one_pod_and_no_more() {
    let mut world = two_nodes(evicting(), replica("web", 1).on("n0"));
    world.run_until_evicted(1).run(10).cluster.wait_secs(48 * 3600);
    assert!(world.run(100).status().blocked[0].reason.contains("named its own node"));
    assert_eq!(world.evictions(), 1);
}

#[test]
fn a_pod_that_waits_at_its_queues_limit_does_not_take_the_place_of_a_moved_one() {
    for kind in ["ReplicaSet", "StatefulSet"] {
        let template =
            replica("db", 1).metadata(json!({"ownerReferences": []})).controlled_by(kind, "db");
        let mut world = World::new(evicting(), 2).with(template, &[0, 1]);
        world.cluster.when(crate::quotas::queue("default").limited("cpu=2"));
        world.cluster.when(pod("batch").requesting("cpu=1")).then(Pending("limit"));
        world.run_until_evicted(1).run(30).cluster.expect("batch", Pending("limit"));
        assert_eq!((world.status().message, world.nodes_in_use().len()), (None, 1), "{kind}");
    }
}

#[test]
fn whatever_ends_a_plan_frees_its_room() {
    let endings: [&dyn Fn(&mut Cluster); 3] = [
        &|cluster| _ = cluster.set_profile(&profile()),
        &|cluster| _ = cluster.restart_with(&evicting()),
        &|cluster| cluster.engine.stand_by(cluster.now),
    ];
    for end in endings {
        let mut world = two_nodes(evicting(), replica("web", 2));
        let pinned = pod("p").requesting("cpu=2").selecting("kubernetes.io/hostname=n1");
        world.run_until_evicted(1).cluster.when(pinned).then(Pending("Insufficient cpu"));
        end(&mut world.cluster);
        world.cluster.wait_secs(11).expect("p", Bound);
    }
}

#[test]
fn a_refused_eviction_is_reported_and_not_repeated_at_once() {
    let mut world = two_nodes(evicting(), replica("web", 1));
    world.cluster.refuse_next(Verb::Write, Outcome::Failed("429: the budget is spent".into()));
    let message = world.run(50).status().message.unwrap();
    assert!(
        message.ends_with("evicting pod default/web-0 failed: 429: the budget is spent."),
        "{message}"
    );
    assert_eq!((world.evictions(), world.run(60).evictions()), (0, 1));
}

#[test]
fn a_queue_at_its_limit_can_be_moved() {
    let mut world = World::new(evicting(), 3).with(replica("web", 1), &[0, 1, 2]);
    world.cluster.when(crate::quotas::queue("default").limited("cpu=3"));
    assert_eq!((world.run(200).nodes_in_use().len(), world.evictions()), (1, 2));
}

#[test]
fn a_preemptor_may_take_held_room_and_the_plan_is_then_given_up() {
    let mut world = two_nodes(evicting(), replica("web", 2));
    let urgent =
        pod("urgent").priority(10).requesting("cpu=2").selecting("kubernetes.io/hostname=n1");
    world.run_until_evicted(1).cluster.when(urgent).wait_secs(11).expect("urgent", Bound);
    let message = world.run(30).status().message.unwrap();
    let cause = "the replacement of pod default/web-0 does not fit on node n1";
    assert_eq!(message, format!("Emptying node n0 was given up, since {cause}."));
    assert!(world.pods().all(|pod| pod.node_name().is_some()));
}
