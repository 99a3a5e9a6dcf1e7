//! A turn that needs more work than its budget ends with a message, and leaves nothing behind.

use berth_scheduler::{Kind, Options, Registry};

use crate::support::{manifest::object, *};

const GIVEN_UP: &str = "the search was given up after 500 steps";

/// Twenty nodes, which a cycle can filter but a preemption cannot examine within the budget.
fn with_a_small_budget() -> Cluster {
    let mut options = Options::default();
    options.steps_per_turn = Some(500);
    let nodes = (0..20)
        .map(|at| format!("n{at}"))
        .flat_map(|name| [node(&name), pod(&format!("on-{name}")).requesting("cpu=2").on(&name)]);
    Cluster::with_options(Registry::default(), options)
        .given(profile().enabling("Coscheduling"), nodes)
}

#[test]
fn a_preemption_that_runs_out_evicts_nobody() {
    let mut cluster = with_a_small_budget();
    cluster.when(pod("large").priority(9).requesting("cpu=4")).then(Pending(GIVEN_UP));
    assert_eq!(cluster.pod("large").condition("PodScheduled").unwrap()["reason"], "SchedulerError");
    assert_eq!(cluster.server.evicted, [""; 0]);
    cluster.when(pod("small").requesting("cpu=2")).then(Bound);
}

#[test]
fn a_gang_that_runs_out_holds_no_room() {
    let gang = |name: &str, size: usize| {
        let member = |at| {
            let label = format!("scheduling.x-k8s.io/pod-group={name}");
            pod(&format!("{name}{at}")).labelled(&label).requesting("cpu=1")
        };
        let group = object(Kind::PodGroup, &format!("default/{name}"));
        (0..size).map(member).chain([group.spec(json!({"minMember": size}))]).collect::<Vec<_>>()
    };
    let mut cluster = with_a_small_budget();
    cluster.apply(gang("large", 40)).expect("large0", Pending(GIVEN_UP));
    cluster.apply(gang("first", 20)).apply(gang("second", 20));
    assert_eq!(
        cluster.server.bound.len(),
        40,
        "all the room goes to the gangs that can be decided"
    );
}

#[test]
fn a_gang_evicts_nobody_while_there_is_free_room_that_it_had_no_steps_to_find() {
    let in_one_rack = json!({"annotations": {"scheduling.berth.dev/required-topology": "rack"}});
    let group = object(Kind::PodGroup, "default/g").spec(json!({"minMember": 2}));
    let member = |name| pod(name).labelled("scheduling.x-k8s.io/pod-group=g").priority(9);
    let mut objects = vec![
        node("a0").labelled("rack=a").with("cpu=6"),
        node("a1").labelled("rack=a"),
        pod("victim").requesting("cpu=4").on("a1"),
        group.metadata(in_one_rack),
    ];
    objects.extend((0..20).map(|at| node(&format!("b{at}")).labelled("rack=b")));
    objects.extend(["m0", "m1"].map(|name| member(name).requesting("cpu=4")));

    let bound = (100..500).step_by(10).map(|steps| {
        let mut options = Options::default();
        options.steps_per_turn = Some(steps);
        let cluster = Cluster::with_options(Registry::default(), options)
            .given(profile().enabling("Coscheduling"), objects.clone());
        assert_eq!(cluster.server.evicted, [""; 0], "with {steps} steps");
        cluster.server.bound.len()
    });
    let mut bound: Vec<_> = bound.collect();
    bound.dedup();
    assert_eq!(bound, [0, 2]);
}
