//! Beside a scheduler that sees neither the engine's assumed pods nor its nominations.

use berth_scheduler::Kind;

use crate::support::*;

fn foreign(name: &str, cpu: u32) -> Manifest {
    pod(name).scheduled_by("default-scheduler").requesting(&format!("cpu={cpu}")).on("n")
}

/// For this long the other scheduler fills the node again whenever it is free.
fn contested(seconds: u64) -> Cluster {
    let mut cluster = given(profile(), [node("n"), foreign("filler", 4).lingering()]);
    cluster.when(pod("urgent").priority(100).requesting("cpu=4"));
    for _ in 0..seconds {
        if cluster.wait_secs(1).pod("filler").is_terminating() {
            cluster.server.delete(Kind::Pod, &pod("filler").key());
            cluster.apply([foreign("filler", 4).lingering()]);
        }
    }
    cluster
}

#[test]
fn a_preemptor_whose_room_keeps_being_taken_is_slowed_and_says_why() {
    const WHY: &str = "another scheduler filled the room that was freed on node n";
    for (seconds, evictions) in [(4, 1), (30, 3), (1000, 9)] {
        let mut cluster = contested(seconds);
        assert_eq!(cluster.then(Pending(WHY)).server.evicted.len(), evictions, "in {seconds} s");
        assert!(cluster.report().diagnostics[0].message.contains(WHY));
    }
}

#[test]
fn a_slowed_preemptor_still_takes_free_room_at_once() {
    contested(100).delete(pod("filler")).then(BoundTo("n"));
}

#[test]
fn a_node_that_is_overfilled_in_a_race_is_reported_once() {
    for (cpu, seconds_later, reports) in [(2, 0, 1), (1, 0, 0), (2, 60, 0)] {
        let mut cluster = given(profile(), [node("n"), pod("ours").requesting("cpu=3")]);
        cluster.wait_secs(seconds_later).when(foreign("theirs", cpu)).relist(Kind::Pod);
        assert_eq!(cluster.events("ours", "NodeOverfilled").len(), reports);
        assert_eq!(cluster.metric("berth_overfilled_nodes_total"), reports as f64);
    }
}
