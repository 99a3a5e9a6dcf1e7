//! Whom a pod evicts, and how its room is held.

use berth_scheduler::{Kind, Outcome};

use crate::support::{manifest::object, *};

fn running(name: &str, node: &str, priority: i32, cpu: u32) -> Manifest {
    pod(name).on(node).priority(priority).requesting(&format!("cpu={cpu}"))
}

fn started(pod: Manifest, second: u32) -> Manifest {
    pod.status(json!({"startTime": format!("2025-01-01T00:00:{second:02}Z")}))
}

fn urgent(cpu: u32) -> Manifest {
    pod("urgent").priority(100).requesting(&format!("cpu={cpu}"))
}

fn budget(selector: serde_json::Value, allowed: i32) -> Manifest {
    let budget = object(Kind::PodDisruptionBudget, "default/budget");
    budget.spec(json!({"selector": selector})).status(json!({"disruptionsAllowed": allowed}))
}

fn guarding(allowed: i32) -> Manifest {
    budget(json!({"matchLabels": {"guarded": "yes"}}), allowed)
}

fn guarded(pod: Manifest) -> Manifest {
    pod.labelled("guarded=yes")
}

/// One full node, whose pod has been evicted for `urgent` and is still terminating.
fn preempting() -> Cluster {
    let mut cluster = given(profile(), [node("n"), running("victim", "n", 0, 4).lingering()]);
    cluster.when(urgent(3)).then(NominatedTo("n"));
    cluster
}

#[test]
fn victims_on_a_node_are_those_that_the_reprieve_cannot_spare() {
    let on = |name, priority, cpu| running(name, "n", priority, cpu);
    for (present, cpu, victims) in [
        (vec![on("low", 1, 2), on("high", 2, 2)], 2, &["low"][..]),
        (vec![on("low", 1, 2), on("high", 2, 2)], 3, &["high", "low"]),
        (vec![on("low", 1, 1), on("high", 2, 3)], 2, &["high"]),
        (vec![started(on("young", 1, 2), 9), started(on("old", 1, 2), 1)], 2, &["young"]),
        (vec![on("unstarted", 1, 2), started(on("old", 1, 2), 1)], 2, &["unstarted"]),
        (vec![on("equal", 100, 2), on("low", 1, 2)], 3, &[]),
        (vec![guarded(on("low", 1, 2)), on("high", 2, 2), guarding(0)], 2, &["high"]),
        (vec![guarded(on("low", 1, 2)), on("high", 2, 2), guarding(1)], 2, &["low"]),
        (vec![guarded(on("only", 1, 4)), guarding(0)], 2, &["only"]),
    ] {
        let mut cluster = given(profile(), present.into_iter().chain([node("n")]));
        assert_eq!(cluster.when(urgent(cpu)).server.evicted, victims);
        cluster.then(if victims.is_empty() { Pending("Insufficient cpu") } else { BoundTo("n") });
    }
}

#[test]
fn a_port_that_a_victim_shares_is_not_blamed_beside_another_fault_nor_taken_for_free() {
    let port = |pod: Manifest| pod.container(json!({"ports": [{"hostPort": 80}]}));
    for (cpu, reason) in [
        (3, "preemption: 0/1 nodes are available: 1 Insufficient cpu."),
        (1, "preemption: 0/1 nodes are available: 1 node(s) didn't have free ports"),
    ] {
        let holders = [running("low", "n", 1, 1), running("high", "n", 200, 2)].map(port);
        let mut cluster = given(profile(), holders.into_iter().chain([node("n")]));
        assert!(cluster.when(port(urgent(cpu))).server.evicted.is_empty());
        cluster.then(Pending(reason));
    }
}

#[test]
fn the_node_is_the_one_where_evicting_does_the_least_harm() {
    let (a, b) = (
        |name, priority, cpu| running(name, "a", priority, cpu),
        |name, priority, cpu| running(name, "b", priority, cpu),
    );
    let elsewhere = |pod: Manifest| pod.metadata(json!({"namespace": "other"}));
    for (rule, present) in [
        ("budgets", vec![a("x", 9, 4), guarded(b("y", 1, 4)), guarding(0)]),
        ("an empty selector", vec![elsewhere(a("x", 9, 4)), b("y", 1, 4), budget(json!({}), 0)]),
        ("the highest priority", vec![a("x", 1, 2), a("y", 1, 2), b("z", 2, 4)]),
        ("the number", vec![a("x", -5, 4), b("y", -5, 2), b("z", -9, 2)]),
        ("the sum", vec![a("w", 5, 2), a("x", 1, 2), b("y", 5, 2), b("z", 2, 2)]),
        ("the start", vec![started(a("x", 1, 4), 9), started(b("y", 1, 4), 1)]),
    ] {
        for seed in 0..4 {
            let objects = present.iter().cloned().chain([node("a"), node("b"), urgent(4)]);
            let cluster = Cluster::new(Default::default(), seed).given(profile(), objects);
            assert_eq!(cluster.pod("urgent").node_name(), Some("a"), "by {rule}");
        }
    }
}

#[test]
fn the_message_accounts_for_every_node_when_there_is_no_candidate() {
    let mut cluster = given(profile(), ["equal", "mixed"].map(node));
    cluster.apply([node("tainted").tainted("team:NoSchedule"), node("tiny").with("cpu=1")]);
    cluster.apply([
        running("a", "equal", 100, 4),
        running("b", "mixed", 100, 3),
        running("c", "mixed", 0, 1),
    ]);
    let expected = "0/4 nodes are available: 1 node(s) had untolerated taint(s), 3 Insufficient cpu. \
        preemption: 0/4 nodes are available: 1 Insufficient cpu, \
        1 No preemption victims found for incoming pod, 2 Preemption is not helpful for scheduling.";
    assert_eq!(cluster.when(urgent(2)).message("urgent"), Some(expected));
}

#[test]
fn nobody_is_evicted_for_a_pod_or_a_profile_that_does_not_preempt() {
    let never = urgent(2).spec(json!({"preemptionPolicy": "Never"}));
    for (profile, pod, message) in [
        (profile(), never, "preemption: not eligible due to preemptionPolicy=Never."),
        (profile().disabling("postFilter", "*"), urgent(2), "1 Insufficient cpu."),
    ] {
        let mut cluster = given(profile, [node("n"), running("low", "n", 0, 4)]);
        cluster.when(pod).then(Pending(message)).expect("low", BoundTo("n"));
    }
}

#[test]
fn a_nomination_holds_its_room_against_all_but_higher_priorities() {
    for (priority, expected) in
        [(99, Pending("Insufficient cpu")), (100, Pending("Insufficient cpu")), (101, Bound)]
    {
        let present = [node("n"), running("victim", "n", 0, 2).lingering()];
        let rival = pod("rival").priority(priority).requesting("cpu=2");
        given(profile(), present)
            .when(urgent(3))
            .when(rival.spec(json!({"preemptionPolicy": "Never"})))
            .then(expected);
    }
}

#[test]
fn a_nomination_is_rebuilt_from_the_status_after_a_restart() {
    let nominated = urgent(3).status(json!({"nominatedNodeName": "n"}));
    let leaving = running("victim", "n", 0, 2).terminating().with_condition(
        json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}),
    );
    given(profile(), [node("n"), leaving, nominated])
        .expect("urgent", Pending("not eligible due to a terminating pod on the nominated node"))
        .when(pod("rival").requesting("cpu=2"))
        .then(Pending("Insufficient cpu"))
        .delete(pod("urgent"))
        .then(Bound);
}

#[test]
fn a_preemptor_evicts_nobody_else_while_its_victims_are_leaving() {
    let mut cluster = preempting();
    cluster.apply([node("other"), running("bystander", "other", 0, 4)]).wait_secs(600);
    assert_eq!(cluster.server.evicted, ["victim"]);
    cluster.delete(pod("victim")).then(BoundTo("n"));
}

#[test]
fn a_preemptor_evicts_nobody_else_while_the_watch_has_not_shown_its_victims_leaving() {
    let mut cluster = given(profile(), [node("n"), running("victim", "n", 5, 4)]);
    cluster.server.apply(running("bystander", "other", 0, 4));
    cluster.hold(Lane::Requests(Verb::Evict)).when(urgent(3)).when(node("other")).wait_secs(60);
    cluster.release(Lane::Requests(Verb::Evict)).then(BoundTo("n"));
    assert_eq!(cluster.server.evicted, ["victim"]);
}

#[test]
fn a_preemptor_takes_room_that_opens_elsewhere_and_gives_up_its_nomination() {
    preempting()
        .when(node("other").with("cpu=3"))
        .then(BoundTo("other"))
        .delete(pod("victim"))
        .when(pod("next").requesting("cpu=4"))
        .then(BoundTo("n"));
}

#[test]
fn a_preemptor_looks_elsewhere_when_its_node_goes_or_closes() {
    let changes: [fn(&mut Cluster) -> &mut Cluster; 2] =
        [|it| it.delete(node("n")), |it| it.edit(node("n"), Manifest::cordoned)];
    for change in changes {
        let mut cluster = preempting();
        cluster.apply([node("other"), running("bystander", "other", 0, 4)]);
        change(&mut cluster).then(BoundTo("other"));
    }
}

#[test]
fn a_higher_preemptor_clears_the_nomination_of_a_lower_one() {
    let mut cluster = given(
        profile(),
        [node("n"), running("a", "n", 0, 2).lingering(), running("b", "n", 1, 2).lingering()],
    );
    cluster
        .when(urgent(2))
        .when(pod("vital").priority(200).requesting("cpu=4"))
        .then(NominatedTo("n"));
    assert_eq!(cluster.pod("urgent").nominated_node(), None);
    assert_eq!(cluster.server.evicted, ["a", "b"], "a victim that is leaving is not evicted again");
}

#[test]
fn a_failed_eviction_is_tried_again_after_the_backoff() {
    given(profile(), [node("n"), running("victim", "n", 0, 4)])
        .refuse_next(Verb::Evict, Outcome::Failed("denied".into()))
        .when(urgent(3))
        .expect("victim", BoundTo("n"))
        .wait_secs(2)
        .then(BoundTo("n"));
}

#[test]
fn a_victim_that_cannot_be_evicted_is_reported_and_passed_over() {
    let dearer_elsewhere =
        vec![node("b"), running("keep", "a", 0, 4), running("dearer", "b", 1, 4)];
    let dearer_beside_it = vec![running("keep", "a", 0, 2), running("dearer", "a", 1, 2)];
    for objects in [dearer_elsewhere, dearer_beside_it] {
        let mut cluster = given(profile(), [node("a")].into_iter().chain(objects));
        cluster.refuse_next(Verb::Evict, Outcome::Failed("denied".into()));
        cluster.when(urgent(2)).wait_secs(2).then(Bound);
        assert_eq!(cluster.server.evicted, ["dearer"]);
        let events = cluster.events("urgent", "FailedPreemption");
        assert_eq!(events, ["Evicting pod keep from node a failed: denied"]);
    }
}

#[test]
fn a_preemptor_whose_only_victim_stays_says_so_without_naming_another_namespaces_pod() {
    let mut cluster = given(profile(), [node("a"), running("other/secret", "a", 0, 4)]);
    (0..3)
        .for_each(|_| _ = cluster.refuse_next(Verb::Evict, Outcome::Failed("secret stays".into())));
    cluster.when(urgent(2)).wait_secs(2).then(Pending("an eviction on node a has failed"));
    assert!(cluster.server.notes.iter().all(|note| !note.message.contains("secret")));
    cluster.wait_secs(60).then(BoundTo("a"));
}

#[test]
fn a_victim_that_is_already_gone_does_not_hold_the_preemptor_up() {
    given(profile(), [node("n"), running("victim", "n", 0, 4)])
        .hold(Lane::Requests(Verb::Evict))
        .when(urgent(3))
        .delete(pod("victim"))
        .when(running("victim", "n", 0, 1))
        .release(Lane::Requests(Verb::Evict))
        .expect("urgent", BoundTo("n"))
        .expect("victim", BoundTo("n"));
}

#[test]
fn a_preemptor_waits_the_moment_that_a_victim_without_a_grace_period_takes_to_go() {
    let spreading = json!({
        "topologyKey": "topology.kubernetes.io/zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "db"}},
    });
    let member = |name| pod(name).labelled("app=db").requesting("cpu=4");
    let mut cluster = given(
        profile(),
        [
            node("freed").in_zone("a"),
            node("other").in_zone("a"),
            node("closed").in_zone("b").cordoned(),
            member("victim").lingering().on("freed"),
        ],
    );
    let mark =
        json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"});
    cluster.hold(Lane::Requests(Verb::Evict));
    cluster.when(member("p").priority(1).pushing("spec.topologySpreadConstraints", spreading));
    // Spreading no longer counts the victim, which opens the other node first.
    cluster.edit(pod("victim"), |it| {
        it.with_condition(mark).terminating().metadata(json!({"deletionGracePeriodSeconds": 0}))
    });
    cluster.then(NominatedTo("freed")).delete(pod("victim")).then(BoundTo("freed"));
}

#[test]
fn a_pod_that_has_not_started_is_the_newest_only_once_the_clock_has_passed_the_others_starts() {
    let half = |name: &str, node| pod(name).requesting("cpu=2").on(node);
    let start = json!({"startTime": "2026-01-01T00:00:10Z"});
    let on_a = [half("ahead", "a").status(start), half("unstarted", "a")];
    let on_b = [half("least", "b").priority(-1), half("anchor", "b").priority(100)];
    let mut cluster = given(profile(), ["a", "b"].map(node).into_iter().chain(on_a).chain(on_b));
    for name in ["first", "second"] {
        cluster.when(pod(name).requesting("cpu=2").priority(10)).then(Bound).wait_secs(20);
    }
    assert_eq!(cluster.server.evicted, ["least", "unstarted"]);
}

#[test]
fn an_eviction_that_fails_late_counts_against_a_node_that_a_replica_has_examined_meanwhile() {
    const EVICTIONS: Lane = Lane::Requests(Verb::Evict);
    let replica = |name: &str| urgent(4).metadata(json!({"name": name}));
    let objects = [node("a"), running("stuck", "a", 1, 4), node("c"), running("dear", "c", 2, 4)];
    let mut cluster = given(profile(), objects);
    cluster.hold(EVICTIONS).when(replica("first")).then(NominatedTo("a")).delete(pod("first"));
    cluster.apply([node("b"), running("cheap", "b", 0, 4)]).when(replica("second"));
    cluster.refuse_next(Verb::Evict, Outcome::Failed("denied".into())).release(EVICTIONS);
    cluster.then(BoundTo("b")).when(replica("third")).then(BoundTo("c"));
}
