//! Who may evict whom, and who goes first.

use berth_scheduler::Outcome;

use super::*;

/// Pods of one GPU on a node, each of which started a second after the one before.
fn running(team: &str, node: &str, count: u64) -> impl Iterator<Item = Manifest> {
    (0..count).map(move |at| job(&format!("{team}/{team}{at}-{node}"), 1).running(node, at))
}

#[test]
fn a_victim_is_told_which_right_was_used() {
    for (claimant, reason, right, text) in [
        (job("b/p", 1), "Reclaimed", "guarantee", "queue b needs it within its guarantee"),
        (job("c/p", 1), "Reclaimed", "fair_share", "queue c needs it for its fair share"),
        (job("a/p", 1).priority(1), "PreemptedInQueue", "priority", "in the same queue, a,"),
    ] {
        let queues = [queue("a"), queue("b").guaranteed(1), queue("c"), gpu_node("n", 4)];
        let mut cluster = given(profile(), queues.into_iter().chain(running("a", "n", 4)));
        cluster.when(claimant).then(Bound);
        assert_eq!(cluster.server.evicted, ["a3-n"]);
        assert!(cluster.events("a3-n", reason)[0].contains(text));
        let series = format!(r#"berth_queue_evicted_pods_total{{queue="a",right="{right}"}}"#);
        assert_eq!(cluster.metric(&series), 1.0);
    }
}

#[test]
fn priority_between_a_queue_and_pods_in_none() {
    for (holder, claimant, is_evicted) in [
        (job("a/p", 1), job("b/q", 1).priority(99), false),
        (job("a/p", 1), job("none/q", 1).priority(1), true),
        (job("a/p", 1), job("none/q", 1), false),
        (job("none/p", 1), job("a/q", 1).priority(99), false),
        (job("none/placeholder", 1).priority(-1), job("a/q", 1), true),
        (job("a/p", 1).priority(-9), job("none/placeholder", 1).priority(-1), false),
        (job("none/p", 1), job("none/q", 1).priority(1), true),
    ] {
        let queues = [queue("a").guaranteed(1), queue("b").guaranteed(1)];
        let mut cluster =
            given(profile(), queues.into_iter().chain([gpu_node("n", 1), holder.on("n")]));
        cluster.when(claimant).then(if is_evicted { Bound } else { Pending("Insufficient") });
    }
}

#[test]
fn a_claimant_that_would_borrow_leaves_its_own_guaranteed_pods_alone() {
    let held = [job("a/low", 2).running("n", 0), gpu_node("n", 4)];
    let mut cluster = given(profile(), held.into_iter().chain([queue("a").guaranteed(3)]));
    cluster.when(job("a/large", 4).priority(1)).then(Pending("Insufficient"));
    cluster.when(job("a/covered", 3).priority(1)).then(Bound);
}

#[test]
fn victims_break_no_gang_and_then_have_the_highest_share_the_lowest_priority_and_the_least_age() {
    let mut objects = vec![queue("a"), queue("b"), queue("c").guaranteed(9), group("a/g", 2)];
    let pods = [
        job("a/member0", 1).in_gang("g").priority(-5),
        job("a/member1", 1).in_gang("g").priority(-5),
        job("a/low", 1).priority(1),
        job("a/old", 1).priority(2),
        job("a/new", 1).priority(2),
        job("b/modest", 1).priority(-9),
    ];
    for (pod, at) in pods.into_iter().zip(0..) {
        objects.extend([gpu_node(&format!("n{at}"), 1), pod.running(&format!("n{at}"), at)]);
    }
    let mut cluster = given(gangs(), objects);
    (0..5).for_each(|at| _ = cluster.when(job(&format!("c/p{at}"), 1)).then(Bound));
    cluster.server.evicted[4..].sort();
    assert_eq!(cluster.server.evicted, ["low", "new", "old", "modest", "member0", "member1"]);
}

#[test]
fn the_highest_share_is_found_among_more_nodes_than_a_search_examines() {
    let mut objects = vec![queue("many").weighing(1000), queue("few"), queue("c").guaranteed(1)];
    for at in 0..400 {
        let (name, team) = (format!("n{at}"), if at == 123 { "few" } else { "many" });
        objects.extend([gpu_node(&name, 1), job(&format!("{team}/p{at}"), 1).running(&name, 0)]);
    }
    given(profile(), objects).when(job("c/p", 1)).then(BoundTo("n123"));
}

#[test]
fn victims_are_taken_from_several_queues_where_one_alone_would_fall_too_low() {
    let queues = [queue("a"), queue("b"), queue("c"), gpu_node("n", 6)];
    let mut cluster = given(
        profile(),
        queues.into_iter().chain(running("a", "n", 3)).chain(running("b", "n", 3)),
    );
    cluster.when(job("c/p", 2)).then(Bound).server.evicted.sort();
    assert_eq!(cluster.server.evicted, ["a2-n", "b2-n"]);
}

#[test]
fn a_broken_gang_spares_the_victims_that_its_room_makes_needless() {
    let members = (0..2).map(|at| job(&format!("a/member{at}"), 1).in_gang("g").running("n", 0));
    let objects = [queue("a"), queue("b").guaranteed(2), gpu_node("n", 3), group("a/g", 2)];
    let mut cluster =
        given(gangs(), objects.into_iter().chain(members).chain(running("a", "n", 1)));
    cluster.when(job("b/p", 2)).then(Bound).expect("a/a0-n", Bound);
}

#[test]
fn freed_room_is_held_against_any_priority_of_another_queue() {
    let objects = [
        queue("a"),
        queue("b").guaranteed(1),
        gpu_node("n", 1),
        job("a/old", 1).priority(99).on("n").lingering(),
    ];
    let mut cluster = given(profile(), objects);
    cluster.when(job("b/p", 1)).then(NominatedTo("n")).when(job("a/new", 1).priority(99));
    cluster.restart_with(&profile()).delete(pod("a/old")).expect("b/p", Bound);
    assert_eq!(cluster.server.evicted, ["old"]);
}

#[test]
fn claimants_count_each_others_evictions_before_the_watch_shows_them() {
    let queues = [queue("a").guaranteed(1), queue("b").guaranteed(1)];
    let nodes = (0..8).flat_map(|at| {
        [gpu_node(&format!("n{at}"), 1), job(&format!("a/p{at}"), 1).on(&format!("n{at}"))]
    });
    let mut cluster = given(profile(), queues.into_iter().chain(nodes));
    cluster.hold(Lane::Watch(Kind::Pod));
    (0..8).for_each(|at| cluster.server.apply(job(&format!("b/q{at}"), 1)));
    (0..8).for_each(|_| _ = cluster.pass_next(Lane::Watch(Kind::Pod)));
    assert_eq!(cluster.wait_secs(30).server.evicted.len(), 4);
}

#[test]
fn a_pod_that_is_terminating_anyway_is_waited_for_and_not_evicted() {
    let pods = [job("a/runs", 1).on("n0"), job("a/ends", 1).on("n1").terminating()];
    let objects = [queue("a"), queue("b").guaranteed(1), gpu_node("n0", 1), gpu_node("n1", 1)];
    let mut cluster = given(profile(), objects.into_iter().chain(pods));
    cluster
        .when(job("b/p", 1))
        .wait_secs(30)
        .then(NominatedTo("n1"))
        .delete(pod("a/ends"))
        .then(Bound);
    assert_eq!(cluster.server.evicted, [""; 0]);
}

#[test]
fn a_refused_eviction_tells_the_victim_nothing_and_another_is_chosen() {
    let objects = [queue("a"), queue("b").guaranteed(1), gpu_node("n", 2)];
    let mut cluster = given(profile(), objects.into_iter().chain(running("a", "n", 2)));
    cluster.refuse_next(Verb::Evict, Outcome::Failed("no".into())).when(job("b/p", 1));
    cluster.wait_secs(5).then(Bound).expect("a/a1-n", Bound);
    assert_eq!(cluster.events("a1-n", "Reclaimed"), [""; 0]);
}

#[test]
fn a_minimum_runtime_ends_without_any_other_event() {
    let lender = queue("a").spec(json!({"minRuntime": "10m"}));
    for claimant in [vec![job("b/p", 1)], vec![group("b/g", 1), job("b/p", 1).in_gang("g")]] {
        let objects = [
            lender.clone(),
            queue("b").guaranteed(1),
            gpu_node("n", 1),
            job("a/p", 1).running("n", 0),
        ];
        let mut cluster = given(gangs(), objects);
        cluster.wait_secs(67).apply(claimant).wait_secs(532).expect("a/p", Bound);
        cluster.wait_secs(2).expect("a/p", Gone).expect("b/p", Bound);
    }
}

#[test]
fn a_right_that_a_change_on_another_node_brings_is_used() {
    let objects =
        [queue("a"), queue("b"), gpu_node("wanted", 1).labelled("pool=x"), gpu_node("other", 4)];
    let mut cluster = given(profile(), objects.into_iter().chain(running("a", "wanted", 1)));
    cluster.when(job("b/p", 1).selecting("pool=x")).wait_secs(20).then(Pending("Insufficient"));
    cluster.apply(running("a", "other", 1)).wait_secs(2).expect("b/p", BoundTo("wanted"));
}

#[test]
fn what_a_profile_or_a_pod_forbids_also_holds_for_reclaiming() {
    let protecting = json!({"protectedPods": {"selector": {"matchLabels": {"keep": "me"}}}});
    for (profile, claimant) in [
        (profile().configuring("DefaultPreemption", protecting), job("b/p", 1)),
        (profile().disabling("postFilter", "DefaultPreemption"), job("b/p", 1)),
        (profile(), job("b/p", 1).spec(json!({"preemptionPolicy": "Never"}))),
    ] {
        let objects = [
            queue("a"),
            queue("b").guaranteed(1),
            gpu_node("n", 1),
            job("a/p", 1).labelled("keep=me").on("n"),
        ];
        given(profile, objects).when(claimant).wait_secs(30).then(Pending("Insufficient"));
    }
}

#[test]
fn a_native_gang_reclaims_and_is_reclaimed_whatever_its_priority() {
    let gang = |team: &str, priority: i32| {
        let spec = json!({"schedulingPolicy": {"gang": {"minCount": 2}}, "priority": priority});
        let member = |at| {
            job(&format!("{team}/{team}{at}"), 1)
                .priority(priority)
                .spec(json!({"schedulingGroup": {"podGroupName": "g"}}))
        };
        [object(Kind::NativePodGroup, &format!("{team}/g")).spec(spec), member(0), member(1)]
    };
    let mut cluster = given(profile(), [queue("a"), queue("b").guaranteed(2), gpu_node("n", 3)]);
    cluster.apply(gang("a", 99)).apply(gang("b", 0)).wait_secs(2);
    cluster.expect("b/b0", Bound).expect("b/b1", Bound).expect("a/a0", Gone).expect("a/a1", Gone);
}

#[test]
fn a_gang_that_is_tied_to_one_zone_reclaims_in_the_zone_that_is_large_enough() {
    let term = json!({"topologyKey": "topology.kubernetes.io/zone", "labelSelector": {"matchLabels": {MEMBER_LABEL: "g"}}});
    let affinity =
        json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    crate::support::generator::for_seeds(8, |seed| {
        let mut objects = vec![queue("a").guaranteed(3), queue("b"), group("a/g", 3)];
        for (at, zone) in "xxyyzzz".chars().enumerate() {
            let name = format!("n{at}");
            objects.push(gpu_node(&name, 1).in_zone(&zone.to_string()));
            objects.push(job(&format!("b/b{at}"), 1).running(&name, 0));
        }
        let member =
            |at| job(&format!("a/g{at}"), 1).in_gang("g").spec(json!({"affinity": affinity}));
        objects.extend((0..3).map(member));
        let mut cluster = Cluster::new(Default::default(), seed).given(gangs(), objects);
        cluster.wait_secs(11).server.evicted.sort();
        assert_eq!(cluster.server.evicted, ["b4", "b5", "b6"]);
    });
}

#[test]
fn a_queue_for_everyone_else_leaves_critical_pods_out() {
    let rest = object(Kind::SchedulerQueue, "rest").spec(json!({"namespaceSelector": {}}));
    let critical = job("drivers/plugin", 1).priority(2_000_001_000);
    let objects = [rest, queue("a").guaranteed(1), gpu_node("n", 1), job("a/p", 1).running("n", 0)];
    let mut cluster = given(profile(), objects);
    cluster.when(critical).wait_secs(11).expect("drivers/plugin", Bound);
    cluster.when(job("a/again", 1)).wait_secs(11).expect("a/again", Pending("Insufficient"));
}
