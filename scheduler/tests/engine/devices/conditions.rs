//! A pod is bound only once its devices have met their binding conditions.

use berth_scheduler::Simulation;

use super::*;

const PENDING: &str = "BindingConditionsPending";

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
fn each_claim_has_its_own_time() {
    let profile = profile().configuring("DynamicResources", json!({"bindingTimeout": "100s"}));
    for is_first_ready in [true, false] {
        let objects = [node("n"), class(), offering([slow(), slow()]), one_gpu("c"), one_gpu("d")];
        let mut cluster = given(profile.clone(), objects);
        cluster.when(pod("early").claiming("c")).wait_secs(70).delete(pod("early"));
        cluster.when(pod("p").claiming("c").claiming("d"));
        let allocation = |it: &Cluster| it.resource_claim("d").0["status"]["allocation"].clone();
        let second = allocation(&cluster);
        if is_first_ready {
            cluster.edit(one_gpu("c"), |it| it.reporting(&["Attached", "Warm"]));
        }
        cluster.wait_secs(60);
        assert!(second.is_object() && allocation(&cluster) == second, "{is_first_ready}");
        assert!(is_first_ready || cluster.events("p", "FailedScheduling")[0].ends_with("claim=c"));
        cluster.report_on_all_claims(&["Attached", "Warm"]).wait_secs(10).then(Bound);
    }
}

#[test]
fn waits_are_counted_by_how_they_end_until_their_profile_is_removed() {
    type Ending = fn(&mut Cluster) -> &mut Cluster;
    let endings: [(Ending, _, _); 4] = [
        (|it| it.report_on_all_claims(&["Attached", "Warm"]), "success", 7.0),
        (|it| it.report_on_all_claims(&["Lost"]), "failure", 7.0),
        (|it| it.wait_secs(93), "timeout", 100.0),
        (|it| it.delete(pod("p")), "error", 7.0),
    ];
    for (end, status, seconds) in endings {
        let labels = format!(r#"{{driver="{DRIVER}",profile="berth",status="{status}"}}"#);
        let read = |cluster: &Cluster| {
            ["allocations_total", "wait_duration_seconds_sum"].map(|name| {
                cluster.metric(&format!("scheduler_dra_bindingconditions_{name}{labels}"))
            })
        };
        let mut cluster = waiting();
        assert_eq!(read(end(cluster.wait_secs(7))), [1.0, seconds], "{status}");
        cluster.engine.remove_profile(cluster.now, "berth");
        assert_eq!(read(&cluster), [0.0, 0.0], "{status}");
    }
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
