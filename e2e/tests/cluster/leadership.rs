//! Two replicas, of which one is stopped, killed or frozen.

use std::collections::BTreeMap;

use anyhow::Result;
use berth_e2e::{
    Scheduler, Signal, World,
    objects::{SCHEDULER, node, pod, profile},
};
use serde_json::json;

use crate::berth;

const NODES: usize = 10;
const PER_NODE: usize = 10;

pub(crate) fn leads(replica: &Scheduler) -> bool {
    replica
        .metrics()
        .is_ok_and(|metrics| metrics.sum("leader_election_master_status", &[]) == Some(1.0))
}

/// A leader and a standby, on nodes that are empty.
fn two_replicas(world: &World, lease_seconds: u32) -> Result<(Scheduler, Scheduler)> {
    world.add(profile(SCHEDULER, json!({})));
    world.add_all((0..NODES).map(|number| node(&format!("n{number}"))));
    let replica = berth().electing().flag(format!("--lease-seconds={lease_seconds}"));
    // Slow enough to be caught in the middle of a backlog.
    let leader = replica.clone().flag("--max-writes-per-second=30").start(world)?;
    world.eventually("the first replica leads", || leads(&leader));
    let standby = replica.start(world)?;
    assert!(!leads(&standby));
    Ok((leader, standby))
}

fn bound_per_node(world: &World) -> Vec<usize> {
    let mut counts = BTreeMap::new();
    for pod in world.api().list("/api/v1/pods").unwrap() {
        if let Some(node) = pod.node_name() {
            *counts.entry(node.to_owned()).or_default() += 1;
        }
    }
    counts.into_values().collect()
}

/// Adds more pods than fit, and returns once some are bound.
fn begin_a_backlog(world: &World) {
    world.add_all((0..NODES * PER_NODE + 10).map(|number| pod(&format!("p{number}")).cpu("400m")));
    world.eventually("binding has begun", || !bound_per_node(world).is_empty());
}

fn expect_exactly_full(world: &World) {
    world.eventually("the nodes are full", || {
        bound_per_node(world).iter().sum::<usize>() >= NODES * PER_NODE
    });
    world.consistently("every node is exactly full", || bound_per_node(world) == [PER_NODE; NODES]);
}

#[test]
fn a_leader_that_stops_hands_over_without_waiting_for_the_lease() -> Result<()> {
    let world = World::new();
    let (mut leader, standby) = two_replicas(&world, 3600)?;
    world.placed(&world.add(pod("before")));
    leader.signal(Signal::Terminate)?;
    assert!(leader.wait()?.success(), "{}", leader.log());
    world.placed(&world.add(pod("after")));
    let lists = standby.metrics()?.sum("berth_lists_total", &[("resource", "nodes")]);
    assert_eq!(lists, Some(1.0), "the standby was not warm");
    Ok(())
}

#[test]
fn the_standby_finishes_the_backlog_of_a_leader_that_was_killed() -> Result<()> {
    let world = World::new();
    let (mut leader, _standby) = two_replicas(&world, 6)?;
    begin_a_backlog(&world);
    leader.kill();
    expect_exactly_full(&world);
    Ok(())
}

#[test]
fn a_frozen_leader_stands_by_when_it_wakes_and_can_lead_again() -> Result<()> {
    let world = World::new();
    let (mut leader, mut standby) = two_replicas(&world, 6)?;
    begin_a_backlog(&world);
    leader.signal(Signal::Freeze)?;
    expect_exactly_full(&world);
    leader.signal(Signal::Thaw)?;
    expect_exactly_full(&world);
    world.eventually("only the standby leads", || !leads(&leader) && leads(&standby));
    let refused =
        leader.metrics()?.sum("rest_client_requests_total", &[("code", "409"), ("method", "POST")]);
    // It may have frozen between checking the lease and sending one request.
    assert!(refused <= Some(1.0), "it sent the bindings that it had queued");

    standby.kill();
    world.placed(&world.add(pod("later")));
    Ok(())
}
