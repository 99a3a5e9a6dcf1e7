//! Pods with volumes. The tests play the volume controller and the provisioner.

use berth_e2e::objects::{HOSTNAME, ZONE, node, object, plugin_args, pod};
use berth_e2e::{Object, World};
use serde_json::{Value, json};

use crate::serve;

pub(crate) const DRIVER: &str = "disk.example.com";
pub(crate) const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

pub(crate) fn storage(kind: &str, name: &str) -> Object {
    object("storage.k8s.io/v1", kind, name)
}

/// A class that waits for a pod.
pub(crate) fn class(name: &str, provisioner: &str) -> Object {
    storage("StorageClass", name)
        .with(json!({"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}))
}

pub(crate) fn claim(name: &str, class: &str, size: &str) -> Object {
    object("v1", "PersistentVolumeClaim", name).within("default").spec(json!({
        "storageClassName": class,
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": size}},
    }))
}

pub(crate) fn volume(name: &str, class: &str, size: &str) -> Object {
    object("v1", "PersistentVolume", name).status(json!({"phase": "Available"})).spec(json!({
        "storageClassName": class,
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": size},
        "csi": {"driver": DRIVER, "volumeHandle": name},
    }))
}

/// The part of a volume's spec that limits it to the nodes with this label.
pub(crate) fn reachable_from(key: &str, value: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
    json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}})
}

/// A claim's patch that binds it.
pub(crate) fn bound_to(volume: &str) -> Value {
    json!({
        "metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"volumeName": volume},
    })
}

/// A volume's spec that gives it to a claim.
pub(crate) fn claimed_by(claim: &Object) -> Value {
    let metadata = &claim["metadata"];
    json!({"claimRef": {"namespace": metadata["namespace"], "name": claim.name(), "uid": metadata["uid"]}})
}

pub(crate) fn mount(claim: &str) -> Value {
    json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}})
}

pub(crate) fn capacity(name: &str, class: &str, size: &str, node_labels: Value) -> Object {
    let nodes = json!({"matchLabels": node_labels});
    storage("CSIStorageCapacity", name)
        .within("default")
        .with(json!({"storageClassName": class, "capacity": size, "nodeTopology": nodes}))
}

pub(crate) fn attachment(volume: &str, node: &str) -> Object {
    let source = json!({"persistentVolumeName": volume});
    storage("VolumeAttachment", &format!("{volume}-{node}"))
        .spec(json!({"attacher": DRIVER, "nodeName": node, "source": source}))
}

/// Does for a claim what the volume controller and a provisioner would, if a scheduler has asked for
/// anything. Returns the volume if it made one.
pub(crate) fn bind_claim(world: &World, claim: &Object) -> Option<Object> {
    let claim = world.read(claim);
    if !claim["spec"]["volumeName"].is_null() {
        return None;
    }
    if let Some(node) = selected_node(&claim) {
        let made = volume(&format!("made-{}", claim.name()), "", "1Ti");
        let made = world.add(made.spec(reachable_from(HOSTNAME, node)).spec(claimed_by(&claim)));
        world.patch(&claim, bound_to(made.name()));
        return Some(made);
    }
    let volumes = world.api().list("/api/v1/persistentvolumes").unwrap();
    let taken = volumes.iter().find(|it| it["spec"]["claimRef"]["uid"] == claim["metadata"]["uid"]);
    world.patch(&claim, bound_to(taken?.name()));
    None
}

fn selected_node(claim: &Object) -> Option<&str> {
    claim["metadata"]["annotations"][SELECTED_NODE].as_str()
}

fn user(name: &str, claim: &str) -> Object {
    pod(name).spec(json!({"volumes": [mount(claim)]}))
}

fn add_bound(world: &World, name: &str, spec: Value) {
    let claim = world.add(claim(name, "", "1Gi").with(bound_to(name)).spec(spec.clone()));
    world.add(volume(name, "", "1Gi").spec(claimed_by(&claim)).spec(spec));
}

#[test]
fn the_smallest_volume_goes_to_one_claim_and_its_pod_is_bound_after_that() {
    let world = World::new();
    world.add_all([node("a"), node("b"), class("local", NO_PROVISIONER)]);
    let local = |name, size| volume(name, "local", size).spec(reachable_from(HOSTNAME, "a"));
    let snug = world.add(local("snug", "6Gi"));
    let large = local("large", "50Gi");
    world.add(local("small", "1Gi"));
    let claims = ["first", "second"].map(|name| world.add(claim(name, "local", "5Gi")));
    let (_operator, _) = serve(&world, json!({}));

    let first = world.add(user("first", "first"));
    let snug = world.wait_for(&snug, "it is claimed", |it| !it["spec"]["claimRef"].is_null());
    assert_eq!(snug["spec"]["claimRef"]["uid"], claims[0]["metadata"]["uid"]);
    assert_eq!(snug["metadata"]["annotations"]["pv.kubernetes.io/bound-by-controller"], "yes");
    let second = world.add(user("second", "second"));
    world.pending(&second, "2 node(s) didn't find available persistent volumes to bind");
    assert_eq!(world.read(&first).node_name(), None);
    bind_claim(&world, &claims[0]);
    assert_eq!(world.placed(&first), "a");

    world.wait_for(&world.add(large), "it is claimed", |it| {
        it["spec"]["claimRef"]["name"] == "second"
    });
    bind_claim(&world, &claims[1]);
    assert_eq!(world.placed(&second), "a");
}

#[test]
fn an_ephemeral_volume_is_provisioned_where_there_is_capacity_also_after_a_refusal() {
    let world = World::new();
    let room = |node| capacity(node, "fast", "10Gi", json!({HOSTNAME: node}));
    let driver = storage("CSIDriver", DRIVER).spec(json!({"storageCapacity": true}));
    world.add_all([node("a"), node("b"), class("fast", DRIVER), driver, room("a")]);
    let probe = world.add_all([claim("probe", "probe", "1Gi"), class("probe", DRIVER)]).remove(0);
    let (_operator, _) = serve(&world, json!({}));

    let template = json!({"volumeClaimTemplate": {"spec": claim("", "fast", "5Gi")["spec"]}});
    let pod =
        world.add(pod("p").spec(json!({"volumes": [{"name": "tmp", "ephemeral": template}]})));
    world.pending(&pod, "waiting for ephemeral volume controller");
    let claim = world.add(claim("p-tmp", "fast", "5Gi").owned_by(&pod));
    world.wait_for(&claim, "it is sent to a", |claim| selected_node(claim) == Some("a"));

    world.delete(&room("a"));
    // If the operator saw the refusal before this deletion, it would rightly choose `a` again.
    // Capacities arrive in order, so it has seen the deletion once it uses a later capacity.
    world.add_all([
        capacity("probe", "probe", "1Gi", json!({HOSTNAME: "b"})),
        user("probe", "probe"),
    ]);
    world.wait_for(&probe, "it is sent to b", |claim| selected_node(claim) == Some("b"));
    world.patch(&claim, json!({"metadata": {"annotations": {SELECTED_NODE: null}}}));
    world.pending(&pod, "2 node(s) did not have enough free storage");
    world.add(room("b"));
    world.wait_for(&claim, "it is sent to b", |claim| selected_node(claim) == Some("b"));
    bind_claim(&world, &claim);
    assert_eq!(world.placed(&pod), "b");
}

#[test]
fn a_claim_that_is_not_bound_in_time_fails_the_attempt_and_keeps_its_node_over_a_restart() {
    let world = World::new();
    world.add_all([node("a"), class("slow", DRIVER)]);
    let claim = world.add(claim("data", "slow", "1Gi"));
    let (mut operator, _) =
        serve(&world, plugin_args("VolumeBinding", json!({"bindTimeoutSeconds": 1})));
    let pod = world.add(user("p", "data").cpu("1"));
    assert_eq!(
        world.event(&pod, "FailedScheduling")["note"],
        r#"running PreBind plugin "VolumeBinding": binding volumes: context deadline exceeded"#
    );

    // On a busy machine the timeout can pass before the selected node has been written.
    world.wait_for(&claim, "it is sent to a", |claim| selected_node(claim) == Some("a"));

    operator.kill();
    world.add(node("roomier").offering("cpu", "64"));
    let _operator = crate::berth().start(&world).unwrap();
    world.stays_unbound(&pod);
    bind_claim(&world, &claim);
    assert_eq!(world.placed(&pod), "a");
}

#[test]
fn a_pod_waits_in_its_volumes_zone_until_an_attachment_is_gone() {
    let world = World::new();
    let one_slot =
        json!({"drivers": [{"name": DRIVER, "nodeID": "a", "allocatable": {"count": 1}}]});
    world.add_all([node("a").label(ZONE, "east"), node("b").label(ZONE, "west")]);
    world.add(storage("CSINode", "a").spec(one_slot));
    ["data", "left"].into_iter().for_each(|name| add_bound(&world, name, json!({})));
    world.patch(&volume("data", "", ""), json!({"metadata": {"labels": {ZONE: "east"}}}));
    let attachment = world.add(attachment("left", "a"));
    let (_operator, _) = serve(&world, json!({}));

    let pod = world.add(user("p", "data"));
    world
        .pending(&pod, "1 node(s) exceed max volume count, 1 node(s) had no available volume zone");
    world.delete(&attachment);
    assert_eq!(world.placed(&pod), "a");
}

#[test]
fn a_claim_for_one_pod_changes_hands_by_preemption() {
    let world = World::new();
    world.add_all([node("a"), node("b")]);
    add_bound(&world, "data", json!({"accessModes": ["ReadWriteOncePod"]}));
    let holder = world.add(user("holder", "data").on("a"));
    let bystander = world.add(pod("bystander").on("a"));
    let (_operator, _) = serve(&world, json!({}));

    assert_eq!(world.placed(&world.add(user("p", "data").priority(100))), "a");
    assert_eq!([world.is_deleted(&holder), world.is_deleted(&bystander)], [true, false]);
}
