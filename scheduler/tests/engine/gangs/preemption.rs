//! Whom a gang evicts, and who evicts a gang.

use super::*;

fn low(index: usize) -> Manifest {
    pod(&format!("low{index}")).requesting("cpu=4").on(&format!("n{index}"))
}

fn urgent(size: usize) -> Vec<Manifest> {
    gang_with("g", size, |it| it.priority(100))
}

#[test]
fn a_gang_evicts_only_when_all_of_it_then_fits() {
    let mut cluster = given(gangs(), nodes(3).chain([low(0), low(1), low(2).priority(1000)]));
    cluster.apply(urgent(3)).wait_secs(600).expect("g0", Pending("counts on evicting 2 pods"));
    assert!(cluster.server.evicted.is_empty());
    cluster.delete(low(2)).expect_bound("g", 3).expect("low0", Gone).expect("low1", Gone);
}

#[test]
fn a_gang_holds_all_its_nodes_and_evicts_no_more_while_its_victims_leave() {
    let mut cluster = given(gangs(), nodes(6).chain((1..6).map(|index| low(index).lingering())));
    cluster.apply(urgent(3)).when(pod("thief").requesting("cpu=4")).then(Pending("Insufficient"));
    let victims = cluster.server.evicted.clone();
    assert_eq!(victims.len(), 2);
    cluster.delete(pod(&victims[0])).wait_secs(600).expect_bound("g", 0);
    cluster.then(Pending("Insufficient")).delete(pod(&victims[1])).expect_bound("g", 3);
    assert_eq!(cluster.server.evicted, victims);
}

#[test]
fn a_gang_chooses_no_new_victims_while_its_evictions_are_under_way() {
    let mut cluster = given(gangs(), nodes(6).chain((1..6).map(low)));
    cluster.hold(Lane::Requests(Verb::Evict)).apply(urgent(3)).when(member("g", 3).priority(0));
    cluster.wait_secs(5).release(Lane::Requests(Verb::Evict)).expect_bound("g", 3);
    assert_eq!(cluster.server.evicted.len(), 2);
}

#[test]
fn a_gang_that_no_longer_fits_gives_up_the_nodes_that_were_held() {
    given(gangs(), nodes(2).chain([low(1).lingering()]))
        .apply(urgent(2))
        .when(pod("small").requesting("cpu=1"))
        .then(Pending("Insufficient"))
        .delete(node("n1"))
        .then(BoundTo("n0"));
}

#[test]
fn a_gang_that_may_not_preempt_does_not() {
    let never = json!({"priority": 100, "preemptionPolicy": "Never"});
    given(gangs(), nodes(2).chain([low(0)]))
        .apply(gang_with("g", 2, |it| it.spec(never.clone())))
        .expect("g0", Pending("1 of 2 fit"))
        .expect("low0", Bound);
}

#[test]
fn a_preemptors_replica_also_spares_a_running_gang() {
    let members = (0..2).map(|index| member("g", index).on(&format!("n{index}")));
    let others = [group("g", 2), low(2).priority(5), low(3).priority(6)];
    let mut cluster = given(gangs(), nodes(4).chain(members).chain(others));
    for name in ["first", "second"] {
        cluster.when(pod(name).requesting("cpu=4").priority(100)).then(Bound);
    }
    assert_eq!(cluster.server.evicted, ["low2", "low3"]);
}

#[test]
fn victims_are_preferred_whose_loss_breaks_no_running_gang() {
    let running = |min| [group("r", min), member("r", 0).on("n0"), member("r", 1).on("n1")];
    for (min_member, preemptors, victim) in [
        (2, urgent(1), "low2"),
        (2, vec![pod("g0").requesting("cpu=4").priority(100)], "low2"),
        // With a member to spare, the lowest priority goes as usual.
        (1, urgent(1), "r"),
    ] {
        let mut cluster = given(gangs(), nodes(3).chain(running(min_member)));
        cluster.when(low(2).priority(50)).apply(preemptors).expect("g0", Bound);
        assert!(matches!(&cluster.server.evicted[..], [name] if name.starts_with(victim)));
    }
}

#[test]
fn a_gang_that_must_break_another_breaks_only_one() {
    let running = |name, first: usize| {
        let on = move |index| member(name, index).on(&format!("n{}", first + index));
        [group(name, 3)].into_iter().chain((0..3).map(on))
    };
    let mut cluster = given(gangs(), nodes(6).chain(running("a", 0)).chain(running("b", 3)));
    cluster.apply(urgent(3)).expect_bound("g", 3);
    assert_eq!(cluster.member_nodes("a").len().abs_diff(cluster.member_nodes("b").len()), 3);
}

#[test]
fn a_member_never_evicts_its_own_gang() {
    given(gangs(), nodes(1).chain([group("g", 2), member("g", 0).on("n0")]))
        .when(member("g", 1).priority(100))
        .then(Pending("1 of 2 fit"))
        .expect("g0", Bound);
}

#[test]
fn the_members_of_a_gang_draw_on_a_budget_together() {
    let budget = object(Kind::PodDisruptionBudget, "default/web")
        .spec(json!({"selector": {"matchLabels": {"app": "web"}}}))
        .status(json!({"disruptionsAllowed": 1}));
    let pods = [low(0).labelled("app=web"), low(1).labelled("app=web"), low(2).priority(50)];
    given(gangs(), nodes(3).chain(pods).chain([budget])).apply(urgent(2)).expect("low2", Gone);
}

#[test]
fn an_eviction_that_fails_is_tried_again() {
    given(gangs(), nodes(2).chain([low(0), low(1)]))
        .refuse_next(Verb::Evict, berth_scheduler::Outcome::Failed("denied".into()))
        .apply(urgent(2))
        .expect_bound("g", 0)
        .wait_secs(10)
        .expect_bound("g", 2);
}

fn evicting_whole() -> Manifest {
    gangs().configuring("Coscheduling", json!({"disruptionMode": "All"}))
}

/// The gang `r`, with members of one CPU on these nodes, the oldest first.
fn running(min_member: usize, nodes: &[usize]) -> Vec<Manifest> {
    let place = |(index, node)| {
        member("r", index).requesting("cpu=1").created_at(index).on(&format!("n{node}"))
    };
    nodes.iter().enumerate().map(place).chain([group("r", min_member)]).collect()
}

#[test]
fn with_the_mode_all_a_gang_loses_the_members_that_it_can_spare_or_else_all() {
    for (profile, min_member, cpu, victims) in [
        (gangs(), 5, "cpu=1", 1),
        (evicting_whole(), 5, "cpu=1", 5),
        (evicting_whole(), 4, "cpu=1", 1),
        (evicting_whole(), 3, "cpu=2", 2),
        (evicting_whole(), 4, "cpu=2", 5),
        // Once the gang goes, its spare member makes room too, so the single pod stays.
        (evicting_whole(), 4, "cpu=3", 5),
    ] {
        let single = pod("single").requesting("cpu=1").on("n0");
        let single = single.priority(if cpu == "cpu=3" { 0 } else { 200 });
        let objects = [node("n0"), node("n1").cordoned(), single];
        let mut cluster =
            given(profile, running(min_member, &[0, 0, 0, 1, 1]).into_iter().chain(objects));
        cluster.when(pod("p").requesting(cpu).priority(100)).then(Bound).expect("single", Bound);
        assert_eq!(cluster.server.evicted.len(), victims, "{min_member}, {cpu}");
    }
}

#[test]
fn with_the_mode_all_the_smaller_of_two_gangs_is_broken() {
    let on = |name, index, node: usize| member(name, index).on(&format!("n{node}"));
    let large = (0..4).map(|index| on("large", index, index));
    let small = (0..2).map(|index| on("small", index, 4 + index));
    let groups = [group("large", 4), group("small", 2)];
    let mut cluster = given(evicting_whole(), nodes(6).chain(groups).chain(large).chain(small));
    cluster.when(pod("p").requesting("cpu=1").priority(9)).then(Bound);
    cluster.expect_bound("large", 4).expect_bound("small", 0);
}

#[test]
fn the_mode_is_that_of_the_victims_profile_or_for_another_scheduler_that_of_all() {
    let named = |profile: Manifest| profile.merged(json!({"schedulerName": "second"}));
    for (own, second, scheduler, victims) in [
        (profile(), evicting_whole(), "second", 2),
        (evicting_whole(), gangs(), "second", 1),
        (evicting_whole(), profile(), "second", 1),
        (evicting_whole(), profile(), "another", 2),
        (evicting_whole(), gangs(), "another", 1),
    ] {
        let members =
            (0..2).map(|it| member("r", it).on(&format!("n{it}")).scheduled_by(scheduler));
        let mut cluster = given(own, nodes(2).chain([group("r", 2)]).chain(members));
        cluster.set_profile(&named(second)).when(pod("p").requesting("cpu=1").priority(9));
        assert_eq!(cluster.then(Bound).server.evicted.len(), victims);
    }
}
