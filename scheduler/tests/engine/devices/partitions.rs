//! Devices that consume their pool's counters.

use super::*;

fn part(memory: &str) -> Value {
    json!({"consumesCounters": [{"counterSet": "card", "counters": {"memory": {"value": memory}}}]})
}

fn card() -> Value {
    json!({"sharedCounters": [{"name": "card", "counters": {"memory": {"value": "40Gi"}}}]})
}

/// The counters in a slice of their own, as from Kubernetes 1.35.
fn apart(devices: Manifest) -> Vec<Manifest> {
    vec![devices.in_pool("n", 2), offering([]).named("card").in_pool("n", 2).spec(card())]
}

#[test]
fn partitions_fit_while_no_counter_goes_negative() {
    let devices = || offering(["20Gi", "40Gi", "30Gi", "10Gi"].map(part));
    let whole = json!({"allocationMode": "All"});
    for (taken, requests, expected) in [
        (None, json!([{"count": 2}]), Ok("g0 g3")),
        (None, json!([{}, {}]), Ok("g0 g3")),
        (None, json!([{"count": 3}]), Err(NO_DEVICES)),
        (None, json!([whole]), Err(NO_DEVICES)),
        (Some("g0"), json!([{}]), Ok("g3")),
        (Some("g3"), json!([{}]), Ok("g0")),
        (Some("g1"), json!([{}]), Err(NO_DEVICES)),
    ] {
        let other = taken.map(|device| one_gpu("other").allocated("n", device));
        let claims = Vec::from_iter(other.into_iter().chain([claim("c", requests)]));
        check_on(Release::V1_34, [vec![devices().spec(card())], claims.clone()].concat(), expected);
        check_on(Release::V1_35, [apart(devices()), claims].concat(), expected);
    }
}

#[test]
fn a_counter_that_does_not_exist_or_exists_twice_makes_the_pool_invalid() {
    let consuming = |set: &str, counter: &str| {
        let counters = json!({counter: {"value": "1"}});
        offering([
            json!({}),
            json!({"consumesCounters": [{"counterSet": set, "counters": counters}]}),
        ])
    };
    for slices in [
        apart(consuming("other", "memory")),
        apart(consuming("card", "cores")),
        apart(consuming("card", "memory").spec(card())),
    ] {
        let objects = [slices, vec![one_gpu("c")]].concat();
        check_on(Release::V1_35, objects, Err("invalid resource pools were encountered"));
    }
}

#[test]
fn a_partition_on_one_node_takes_counters_from_another() {
    let on = |node: &str| Manifest(part("40Gi")).merged(json!({"nodeName": node})).0;
    let per_device = json!({"nodeName": null, "perDeviceNodeSelection": true});
    let slices = apart(offering([on("m"), on("n")]).spec(per_device));
    let objects = [node("m"), node("n"), class(), one_gpu("c"), one_gpu("d")];
    let mut cluster = given(profile(), objects.into_iter().chain(slices));
    let held_to = |name: &str, node: &str| {
        pod(name).spec(json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": only(node)}}}))
    };
    cluster.upgrade_to(Release::V1_36).when(held_to("first", "n").claiming("c")).then(BoundTo("n"));
    assert_eq!(cluster.resource_claim("c").devices(), ["n/g1"]);
    assert_eq!(cluster.resource_claim("c").0["status"]["allocation"]["nodeSelector"], only("n"));
    cluster.when(held_to("second", "m").claiming("d")).then(Pending(NO_DEVICES));
    cluster.delete(one_gpu("c")).then(BoundTo("m"));
    assert_eq!(cluster.resource_claim("d").devices(), ["n/g0"]);
}

#[test]
fn the_shares_of_a_partition_take_its_counters_once() {
    let shared = Manifest(part("40Gi")).merged(json!({"allowMultipleAllocations": true})).0;
    let claims = [claim("c", json!([{}, {}])), one_gpu("d"), claim("e", json!([{"count": 2}]))];
    let supply = [node("n"), class(), offering([shared, part("1Gi")]).spec(card())];
    let mut cluster = given(profile(), supply.into_iter().chain(claims));
    cluster.when(pod("p").claiming("c")).then(Bound).when(pod("q").claiming("d")).then(Bound);
    assert_eq!(cluster.resource_claim("c").devices(), ["n/g0", "n/g0"]);
    cluster.when(pod("r").claiming("e")).then(Pending(NO_DEVICES));
}
