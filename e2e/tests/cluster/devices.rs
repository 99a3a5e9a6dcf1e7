//! Resource claims are allocated and reserved. The tests play the driver and the claim controller.

use std::collections::BTreeSet;

use berth_e2e::objects::{SCHEDULER, node, object, pod, profile};
use berth_e2e::{Object, World};
use serde_json::{Value, json};

use crate::serve;

pub(crate) const DRIVER: &str = "gpu.example.com";
pub(crate) const NO_DEVICES: &str = "cannot allocate all claims";

pub(crate) fn resource(kind: &str, name: &str, spec: Value) -> Object {
    object("resource.k8s.io/v1", kind, name).spec(spec)
}

pub(crate) fn cel(expression: &str) -> Value {
    json!([{"cel": {"expression": expression}}])
}

/// The class of all of a driver's devices.
pub(crate) fn class(name: &str, driver: &str) -> Object {
    resource(
        "DeviceClass",
        name,
        json!({"selectors": cel(&format!("device.driver == '{driver}'"))}),
    )
}

/// A whole pool, on the node of the same name.
pub(crate) fn slice(node: &str, devices: Vec<Value>) -> Object {
    let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
    let spec = json!({"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices});
    resource("ResourceSlice", node, spec)
}

pub(crate) fn claim(name: &str, devices: Value) -> Object {
    resource("ResourceClaim", name, json!({"devices": devices})).within("default")
}

pub(crate) fn claiming(name: &str, claim: &str) -> Object {
    pod(name).spec(json!({"resourceClaims": [{"name": "devices", "resourceClaimName": claim}]}))
}

fn gpus(memories: &[&str]) -> Vec<Value> {
    let gpu =
        |(at, memory)| json!({"name": format!("g{at}"), "capacity": {"memory": {"value": memory}}});
    memories.iter().enumerate().map(gpu).collect()
}

pub(crate) fn one_gpu(name: &str) -> Object {
    claim(name, json!({"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]}))
}

/// A cluster of a release that serves `resource.k8s.io/v1`, with these nodes and the class `gpu`.
fn world_of(nodes: &[&str]) -> World {
    let world = World::reference();
    world.add_all(nodes.iter().map(|name| node(name)).chain([class("gpu", DRIVER)]));
    world
}

/// The devices that are allocated to the claim, each as `pool/device`.
pub(crate) fn devices_of(world: &World, claim: &Object) -> Vec<String> {
    let claim = world.read(claim);
    let results = claim["status"]["allocation"]["devices"]["results"].as_array();
    let name = |it: &Value| format!("{}/{}", it["pool"], it["device"]).replace('"', "");
    results.into_iter().flatten().map(name).collect()
}

#[test]
fn a_claim_gets_the_device_that_it_selects_and_is_reserved_for_its_pod() {
    let world = world_of(&["a", "b"]);
    world.add_all([slice("a", gpus(&["40Gi"])), slice("b", gpus(&["40Gi", "80Gi"]))]);
    let large = format!("device.capacity['{DRIVER}'].memory.isGreaterThan(quantity('64Gi'))");
    let request =
        json!({"name": "gpu", "exactly": {"deviceClassName": "gpu", "selectors": cel(&large)}});
    let claim = world.add(claim("c", json!({"requests": [request]})));
    let (_operator, _) = serve(&world, json!({}));
    let pod = world.add(claiming("p", "c"));
    assert_eq!(world.placed(&pod), "b");
    assert_eq!(devices_of(&world, &claim), ["b/g1"]);
    let claim = world.read(&claim);
    assert_eq!(
        claim["metadata"]["finalizers"],
        json!(["resource.kubernetes.io/delete-protection"])
    );
    assert_eq!(
        claim["status"]["reservedFor"],
        json!([{"resource": "pods", "name": "p", "uid": pod["metadata"]["uid"]}])
    );
}

#[test]
fn two_profiles_never_hand_out_the_same_device() {
    let world = world_of(&["a", "b"]);
    world.add_all(["a", "b"].map(|node| slice(node, gpus(&["40Gi"; 4]))));
    let claims = world.add_all((0..12).map(|number| one_gpu(&format!("c{number}"))));
    let pods = world.add_all((0..12).map(|number| {
        claiming(&format!("p{number}"), &format!("c{number}"))
            .scheduled_by([SCHEDULER, "second"][number % 2])
    }));
    world.add(profile("second", json!({})));
    let (_operator, _) = serve(&world, json!({}));
    let bound = || pods.iter().filter(|pod| world.read(pod).node_name().is_some()).count();
    world.eventually("every device has a pod", || bound() == 8);
    world.consistently("no other pod is bound", || bound() == 8);
    let given: Vec<_> = claims.iter().flat_map(|claim| devices_of(&world, claim)).collect();
    assert_eq!((given.len(), BTreeSet::from_iter(&given).len()), (8, 8), "{given:?}");
}

#[test]
fn many_pods_share_one_claim() {
    let world = world_of(&["a", "b"]);
    world.add_all(["a", "b"].map(|node| slice(node, gpus(&["40Gi"]))));
    let claim = world.add(one_gpu("c"));
    let pods = world.add_all((0..10).map(|number| claiming(&format!("p{number}"), "c")));
    let (_operator, _) = serve(&world, json!({}));
    let nodes: BTreeSet<_> = pods.iter().map(|pod| world.placed(pod)).collect();
    assert_eq!(nodes.len(), 1);
    assert_eq!(world.read(&claim)["status"]["reservedFor"].as_array().map(Vec::len), Some(10));
}

#[test]
fn a_pod_waits_for_its_generated_claim_and_then_for_a_device() {
    let world = world_of(&["a"]);
    let (_operator, _) = serve(&world, json!({}));
    let reference = json!({"name": "gpu", "resourceClaimTemplateName": "one"});
    let pod = world.add(pod("p").spec(json!({"resourceClaims": [reference]})));
    world.add(one_gpu("p-gpu").owned_by(&pod));
    let status = json!({"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "p-gpu"}]});
    world.api().patch_status(&pod, status).unwrap();
    world.pending(&pod, NO_DEVICES);
    world.add(slice("a", gpus(&["40Gi"])));
    world.placed(&pod);
}

#[test]
fn a_device_that_is_given_back_goes_to_the_pod_that_waits() {
    let world = world_of(&["a"]);
    world.add(slice("a", gpus(&["40Gi"])));
    let claims = world.add_all(["c", "d"].map(one_gpu));
    let (_operator, _) = serve(&world, json!({}));
    let first = world.add(claiming("first", "c"));
    world.placed(&first);
    let second = world.add(claiming("second", "d"));
    world.pending(&second, NO_DEVICES);
    world.delete(&first);
    world.api().patch_status(&claims[0], json!({"allocation": null, "reservedFor": null})).unwrap();
    world.placed(&second);
}

#[test]
fn a_pod_that_cannot_be_bound_gives_its_claim_up_and_moves_it() {
    let world = world_of(&["a"]);
    world.add_all(["a", "b"].map(|node| slice(node, gpus(&["40Gi"]))));
    let (claim, policy) = (world.add(one_gpu("c")), "admissionregistration.k8s.io/v1");
    let bindings = json!({
        "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/binding"],
    });
    world.add(object(policy, "ValidatingAdmissionPolicy", "not-on-a").spec(json!({
        "matchConstraints": {"resourceRules": [bindings]},
        "validations": [{"expression": "!(object.metadata.name == 'unwelcome' && object.target.name == 'a')"}],
    })));
    world.add(
        object(policy, "ValidatingAdmissionPolicyBinding", "not-on-a")
            .spec(json!({"policyName": "not-on-a", "validationActions": ["Deny"]})),
    );
    let pod = world.add(claiming("unwelcome", "c"));
    let binding = json!({"metadata": {"name": "unwelcome"}, "target": {"name": "a"}});
    let dry_run = format!("{}/binding?dryRun=All", pod.path());
    world.eventually("the policy is in force", || {
        let answer = world.api().request(http::Method::POST, &dry_run, Some(&binding));
        answer.is_err_and(|error| format!("{error:#}").contains("not-on-a"))
    });

    let (_operator, _) = serve(&world, json!({}));
    world.event(&pod, "FailedScheduling");
    // Each new attempt reserves the claim again, so this state comes and goes.
    world.first_state(&claim, "the claim is allocated, but reserved for no pod", |claim| {
        claim["status"]["allocation"].is_object() && claim["status"]["reservedFor"].is_null()
    });
    world.patch(&node("a"), json!({"spec": {"unschedulable": true}}));
    world.add(node("b"));
    assert_eq!(world.placed(&pod), "b");
    assert_eq!(devices_of(&world, &claim), ["b/g0"]);
}
