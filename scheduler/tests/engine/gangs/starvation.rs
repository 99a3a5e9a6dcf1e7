//! A gang that has waited long keeps the room that comes free.

use berth_scheduler::Registry;

use super::*;
use crate::{
    budget::with_turns_of,
    support::{
        cluster::start,
        generator::{Dice, for_seeds},
        manifest::{SCHEDULER, ZONE},
    },
};

const HELD: &str = "room is held for it as it comes free";

fn impatient() -> Manifest {
    gangs().configuring("Coscheduling", json!({"starvationTimeoutSeconds": 60}))
}

/// The pod `on{node}`, which fills that node and has been running from the start.
fn busy(node: usize) -> Manifest {
    pod(&format!("on{node}")).requesting("cpu=4").created_at(0).on(&format!("n{node}"))
}

/// So many full nodes, and a gang of two that was created at second 10 and has just begun to starve.
fn starving(node_count: usize, edit: impl Fn(Manifest) -> Manifest) -> Cluster {
    let mut cluster = given(impatient(), nodes(node_count).chain((0..node_count).map(busy)));
    cluster.wait_secs(10).apply(gang_with("g", 2, |member| edit(member.created_at(10))));
    cluster.wait_secs(60);
    cluster
}

impl Cluster {
    fn seconds(&self) -> usize {
        self.now.since(start()).as_secs() as usize
    }

    /// Creates a pod with the present time.
    fn arrive(&mut self, pod: Manifest) -> &mut Self {
        self.when(pod.created_at(self.seconds()))
    }

    /// The nodes to which pending pods are nominated, sorted.
    fn held(&self) -> Vec<&str> {
        let pending = self.server.list(Kind::Pod).filter(|pod| pod.node_name().is_none());
        let mut nodes: Vec<_> = pending.filter_map(Manifest::nominated_node).collect();
        nodes.sort_unstable();
        nodes
    }
}

fn small(name: &str) -> Manifest {
    pod(name).requesting("cpu=1")
}

#[test]
fn room_is_held_from_the_timeout_on_and_only_if_there_is_one() {
    for (profile, waited, expected) in [
        (impatient(), 59, Bound),
        (impatient(), 60, Pending("Insufficient")),
        (gangs(), 9999, Bound),
    ] {
        given(profile, nodes(2).chain([busy(0)]).chain(gang("g", 2)))
            .wait_secs(waited)
            .arrive(small("p"))
            .then(expected);
    }
}

#[test]
fn a_starving_gang_evicts_nobody_says_so_and_starts_once_the_pods_in_its_way_have_ended() {
    let never = |member: Manifest| member.spec(json!({"priority": 9, "preemptionPolicy": "Never"}));
    for mut cluster in [starving(2, |member| member), starving(2, never)] {
        let member = cluster.expect("g0", Pending(HELD)).pod("g0").decode();
        let about = cluster.engine.explain(cluster.now, SCHEDULER, member.as_pod().unwrap());
        assert!(about.unwrap().gang.unwrap().contains(HELD));
        cluster.arrive(small("p")).delete(busy(0)).then(Pending("Insufficient"));
        cluster.delete(busy(1)).expect_bound("g", 2);
        assert_eq!(cluster.server.evicted, [""; 0]);
    }
}

#[test]
fn a_native_gang_starves_under_such_a_profile_too() {
    let objects = nodes(2).chain([busy(0), native_group("g", 2)]).chain(native_members("g", 2));
    assert_eq!(given(impatient(), objects).wait_secs(60).held(), ["n0", "n1"]);
}

#[test]
fn held_room_is_kept_from_the_pods_that_come_after_the_gang_in_priority_and_then_in_age() {
    for (priority, created, expected) in [
        (1, 70, Bound),
        (0, 9, Bound),
        (0, 10, Pending("Insufficient")),
        (-1, 9, Pending("Insufficient")),
    ] {
        let pod = small("p").priority(priority).created_at(created);
        let pod = pod.spec(json!({"preemptionPolicy": "Never"}));
        starving(2, |member| member).delete(busy(0)).when(pod).then(expected);
    }
}

#[test]
fn a_gang_holds_only_what_its_minimum_needs() {
    let mut cluster = starving(3, |member| member.requesting("cpu=3"));
    cluster.arrive(member("g", 2)).arrive(member("g", 3));
    let held: Vec<_> = cluster.held().into_iter().map(String::from).collect();
    assert_eq!(held.len(), 2);
    cluster
        .delete(pod(&held[0].replace('n', "on")))
        .arrive(small("beside"))
        .then(BoundTo(&held[0]));
    cluster.arrive(small("one too many")).then(Pending("Insufficient"));
}

#[test]
fn a_gang_moves_its_hold_to_a_node_that_comes_free_before_another_pod_gets_it() {
    let mut cluster = starving(4, |member| member);
    let others: Vec<_> =
        (0..4).filter(|it| !cluster.held().contains(&&*format!("n{it}"))).collect();
    cluster.arrive(small("p")).wait_secs(30).delete(busy(others[0]));
    // This one is new when the room comes free, while the gang has just failed and backs off.
    cluster.server.apply(small("q").created_at(100));
    cluster.delete(busy(others[1])).expect_bound("g", 2);
}

#[test]
fn a_gang_that_could_never_fit_holds_nothing() {
    let daemon = small("daemon").owned_by("DaemonSet", "d").on("n1");
    for objects in [
        vec![node("n0"), busy(0)],
        vec![node("n0"), busy(0), node("n1").with("cpu=3")],
        vec![node("n0"), busy(0), node("n1").tainted("a=b:NoSchedule")],
        vec![node("n0"), busy(0), node("n1"), daemon],
    ] {
        let mut cluster = given(impatient(), objects.into_iter().chain(gang("g", 2)));
        assert_eq!(cluster.wait_secs(61).held(), [""; 0]);
        assert_eq!(cluster.when(node("new")).wait_secs(60).held(), ["n0", "new"]);
    }
}

#[test]
fn room_is_not_held_for_ever_behind_a_pod_that_never_ends() {
    let mut cluster = starving(2, |member| member);
    cluster.delete(busy(0)).arrive(small("p")).wait_secs(179).then(Pending("Insufficient"));
    cluster.wait_secs(1).then(Bound);
    for _ in 0..100 {
        assert_eq!(cluster.wait_secs(50).held(), [""; 0]);
    }
    // When it does end after all, the gang has its turn again.
    cluster.delete(busy(1)).wait_secs(60).arrive(small("q")).then(Pending("Insufficient"));
    cluster.delete(pod("p")).expect_bound("g", 2);
}

#[test]
fn a_gang_waits_for_jobs_rather_than_for_services() {
    for_seeds(5, |seed| {
        let services = (0..4).map(|it| busy(it).owned_by("ReplicaSet", "r"));
        let objects = nodes(6).chain(services).chain([busy(4), busy(5)]).chain(gang("g", 2));
        let mut cluster = Cluster::new(Registry::default(), seed).given(impatient(), objects);
        assert_eq!(cluster.wait_secs(60).held(), ["n4", "n5"]);
    });
}

#[test]
fn held_room_lies_in_one_domain_if_the_gang_must() {
    let annotations = json!({"annotations": {"scheduling.berth.dev/required-topology": ZONE}});
    let together = |member: Manifest| member.following(&format!("{MEMBER_LABEL}=g"), ZONE);
    let annotated = gang("g", 2).into_iter().chain([group("g", 2).metadata(annotations)]);
    for gang in [annotated.collect(), gang_with("g", 2, together)] {
        let zones = nodes(3).zip(["a", "b", "b"]).map(|(node, zone)| node.in_zone(zone));
        let mut cluster = given(impatient(), zones.chain([busy(1), busy(2)]).chain(gang));
        assert_eq!(cluster.wait_secs(60).held(), ["n1", "n2"]);
    }
}

#[test]
fn a_gang_that_no_longer_starves_gives_the_room_back() {
    let changes: [fn(&mut Cluster) -> &mut Cluster; 4] = [
        |cluster| cluster.delete(pod("g1")),
        |cluster| cluster.delete(group("g", 2)),
        |cluster| cluster.set_profile(&gangs()),
        |cluster| cluster.apply([group("g", 1)]),
    ];
    for change in changes {
        let mut cluster = starving(2, |member| member.spec(json!({"preemptionPolicy": "Never"})));
        assert_eq!(cluster.delete(busy(0)).held().len(), 2);
        assert_eq!(change(&mut cluster).held(), [""; 0]);
    }
}

#[test]
fn a_new_leader_keeps_holding_the_same_nodes() {
    let mut cluster = starving(5, |member| member);
    let held = cluster.held().join(" ");
    cluster.engine.stand_by(cluster.now);
    assert_eq!(cluster.wait_secs(10).held().join(" "), held);
}

/// Pods of one CPU keep every node full, and run for up to `longest` seconds each.
#[test]
fn gangs_start_in_bounded_time_under_an_endless_stream_of_small_pods() {
    const STEP: usize = 20;
    for_seeds(12, |seed| {
        let dice = &mut Dice::new(seed, 0);
        let (node_count, longest) = (dice.within(2..4), dice.one_of([100, 300, 900]));
        let steps = dice.one_of([u64::MAX, 20_000]);
        let mut cluster =
            with_turns_of(steps, Registry::default(), seed).given(impatient(), nodes(node_count));
        let (mut ends, mut serial) = (Vec::<(usize, Manifest)>::new(), 0);
        let mut gangs = vec![("a", dice.within(1..node_count + 1)), ("b", node_count)];

        while ["a", "b"].iter().any(|it| !cluster.server.bound.contains(&format!("{it}0"))) {
            let now = cluster.seconds();
            assert!(
                now < 8 * longest + 600,
                "{:?}, {:?}",
                cluster.message("a0"),
                cluster.message("b0")
            );
            while cluster.server.list(Kind::Pod).filter(|it| it.name().starts_with('s')).count()
                < 4 * node_count + 2
            {
                serial += 1;
                cluster.arrive(small(&format!("s{serial}")));
            }
            if let Some((name, size)) = gangs.pop() {
                cluster.apply(gang_with(name, size, |member| member.created_at(now)));
            }
            let is_new = |pod: &&Manifest| {
                pod.node_name().is_some() && pod.text("/status/startTime").is_empty()
            };
            for pod in cluster.server.list(Kind::Pod).filter(is_new).cloned().collect::<Vec<_>>() {
                cluster.when(pod.clone().status(json!({"startTime": cluster.now.to_timestamp()})));
                ends.push((now + dice.within(longest / 2..longest), pod));
            }
            cluster.wait_secs(STEP as u64);
            for (_, pod) in ends.extract_if(.., |(end, _)| *end <= now + STEP) {
                cluster.delete(pod);
            }
        }
        assert_eq!(cluster.server.evicted, [""; 0]);
    });
}
