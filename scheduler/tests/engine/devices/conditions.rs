//! A pod is bound only once its devices have met their binding conditions.

use berth_scheduler::{Registry, Simulation};

use super::*;
use crate::support::cluster::resolve;

const PENDING: &str = "BindingConditionsPending";

fn slow() -> Value {
    json!({
        "bindsToNode": true,
        "bindingConditions": ["Attached", "Warm"],
        "bindingFailureConditions": ["Lost"],
    })
}

fn supply() -> [Manifest; 4] {
    let everywhere = json!({"nodeName": null, "allNodes": true});
    [node("n"), class(), offering([slow()]).spec(everywhere), one_gpu("c")]
}

/// The pod `p` has been given the slow device, which may take 100 seconds.
fn waiting() -> Cluster {
    let profile = profile().configuring("DynamicResources", json!({"bindingTimeout": "100s"}));
    let mut cluster = given(profile, supply());
    cluster.when(pod("p").claiming("c")).then(Untouched);
    cluster
}

fn report<'a>(cluster: &'a mut Cluster, conditions: &[(&str, &str)]) -> &'a mut Cluster {
    let condition = |(name, status): &(&str, &str)| json!({"type": name, "status": status, "reason": "Bus", "message": "it is down"});
    let conditions: Vec<_> = conditions.iter().map(condition).collect();
    let status = json!({"driver": DRIVER, "pool": "n", "device": "g0", "conditions": conditions});
    cluster.edit(one_gpu("c"), |it| it.status(json!({"devices": [status]})))
}

#[test]
fn the_pod_waits_for_every_condition_and_holds_up_nobody() {
    let mut cluster = waiting();
    let allocation = &cluster.resource_claim("c").0["status"]["allocation"];
    assert_eq!(allocation["nodeSelector"], only("n"));
    assert_eq!(allocation["allocationTimestamp"], "2026-01-01T00:00:00Z");
    assert_eq!(allocation["devices"]["results"][0]["bindingFailureConditions"], json!(["Lost"]));

    cluster.apply([pod("bystander")]).expect("bystander", Bound).wait_secs(99);
    report(&mut cluster, &[("Attached", "True"), ("Warm", "False"), ("Lost", "False")])
        .then(Untouched);
    report(&mut cluster, &[("Attached", "True"), ("Warm", "True")]).then(BoundTo("n"));
    assert_eq!(
        cluster.events("p", PENDING),
        ["waiting for binding conditions for device on node n"]
    );
}

#[test]
fn a_failure_or_the_timeout_frees_the_claim_for_another_device() {
    type Ending = fn(&mut Cluster) -> &mut Cluster;
    let endings: [(Ending, _); 2] = [
        (
            |it| report(it, &[("Attached", "True"), ("Warm", "True"), ("Lost", "True")]),
            r#"device binding failed: claim=c, reason=Bus, message="it is down""#,
        ),
        (|it| it.wait_secs(100), "device binding timeout: claim=c"),
    ];
    for (end, message) in endings {
        let mut cluster = waiting();
        cluster.when(slice("n", &[0]).named("quick").in_pool("z", 1));
        end(&mut cluster).then(Pending(message)).wait_secs(10).then(BoundTo("n"));
        let second = cluster.events("p", "FailedScheduling")[1];
        assert!(second.contains("not available on the node. deallocation of"), "{second}");
        assert_eq!(cluster.resource_claim("c").devices(), ["z/g0"]);
    }
}

#[test]
fn the_timeout_runs_from_the_allocation_even_across_a_restart() {
    let mut first = waiting();
    first.wait_secs(70);
    let stored = [first.resource_claim("c").clone(), first.pod("p").clone()];
    let mut second = Cluster::new(Registry::default(), 0);
    second.now = first.now;
    let profile = profile().configuring("DynamicResources", json!({"bindingTimeout": "100s"}));
    let mut second = second.given(profile, supply().into_iter().chain(stored));
    second
        .wait_secs(29)
        .expect("p", Untouched)
        .wait_secs(1)
        .expect("p", Pending("binding timeout"));
}

#[test]
fn a_simulated_device_is_ready_at_once() {
    let registry = Registry::default();
    let mut simulation =
        Simulation::new(registry.clone(), &resolve(&profile(), &registry), 0).unwrap();
    supply().iter().chain([&pod("p").claiming("c")]).for_each(|it| simulation.add(it.decode()));
    while simulation.step() {}
    assert_eq!(simulation.placed().len(), 1);
}
