//! What a profile can forbid preemption to do.

use berth_scheduler::Kind;
use serde_json::Value;

use crate::support::{manifest::object, *};

const PROTECTED: &str = "1 node(s) could be freed only by evicting protected pods";
const OVER_BUDGET: &str = "could be freed only by breaking a disruption budget";

fn restrained(args: Value) -> Manifest {
    profile().pushing("pluginConfig", json!({"name": "DefaultPreemption", "args": args}))
}

fn budget(allowed: i32) -> Manifest {
    object(Kind::PodDisruptionBudget, "default/db")
        .spec(json!({"selector": {"matchLabels": {"app": "db"}}}))
        .status(json!({"disruptionsAllowed": allowed}))
}

fn urgent(name: &str, cpu: &str) -> Manifest {
    pod(name).requesting(&format!("cpu={cpu}")).priority(10)
}

#[test]
fn a_protected_pod_is_never_a_victim_and_the_waiting_pod_is_told() {
    let daemon =
        json!({"ownerReferences": [{"kind": "DaemonSet", "name": "agent", "controller": true}]});
    for (protected, kept) in [
        (json!({"daemonSets": true}), pod("kept").metadata(daemon)),
        (json!({"selector": {"matchLabels": {"keep": "yes"}}}), pod("kept").labelled("keep=yes")),
    ] {
        let objects = [
            node("a"),
            kept.requesting("cpu=2").on("a"),
            pod("dearer").requesting("cpu=2").priority(1).on("a"),
        ];
        assert_eq!(
            given(profile(), objects.clone()).when(urgent("p", "2")).server.evicted,
            ["kept"]
        );

        let mut cluster = given(restrained(json!({"protectedPods": protected})), objects);
        cluster.when(urgent("whole", "4")).then(Pending(PROTECTED)).delete(pod("whole"));
        cluster.when(urgent("p", "2")).then(Bound);
        assert_eq!(cluster.server.evicted, ["dearer"]);
    }
}

#[test]
fn taking_the_protecting_label_off_wakes_the_pod() {
    let profile =
        restrained(json!({"protectedPods": {"selector": {"matchLabels": {"keep": "yes"}}}}));
    given(profile, [node("a"), pod("kept").labelled("keep=yes").requesting("cpu=4").on("a")])
        .when(urgent("p", "4"))
        .then(Pending(PROTECTED))
        .edit(pod("kept"), |it| it.labelled("keep=no"))
        .then(Bound);
}

#[test]
fn an_enforced_budget_is_not_spent_twice_while_its_status_lags() {
    let replica =
        |node: &str| pod(&format!("db-{node}")).labelled("app=db").requesting("cpu=4").on(node);
    let objects = [node("a"), node("b"), replica("a"), replica("b"), budget(0)];
    given(profile(), objects.clone()).when(urgent("p", "4")).then(Bound);

    let mut cluster = given(restrained(json!({"enforceDisruptionBudgets": true})), objects);
    cluster.apply([urgent("p", "4"), urgent("q", "4")]).expect("p", Pending(OVER_BUDGET));
    for (allowed, evicted) in [(1, 1), (0, 1), (1, 2)] {
        assert_eq!(cluster.apply([budget(allowed)]).server.evicted.len(), evicted);
    }
    cluster.expect("p", Bound).expect("q", Bound);
}

#[test]
fn a_budget_that_allows_one_disruption_allows_any_one_victim() {
    let replica = |name: &str, cpu: &str| pod(name).labelled("app=db").requesting(cpu).on("a");
    let objects =
        [node("a"), replica("small", "cpu=500m").priority(1), replica("large", "cpu=3"), budget(1)];
    let mut cluster = given(restrained(json!({"enforceDisruptionBudgets": true})), objects);
    cluster.when(urgent("p", "3")).then(Bound);
    assert_eq!(cluster.server.evicted, ["large"]);
}
