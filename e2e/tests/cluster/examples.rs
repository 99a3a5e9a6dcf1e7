//! Each example profile does what its comment says.
//!
//! The pods belong to a ReplicaSet, as real ones do: default topology spreading applies to those alone.

use std::collections::BTreeMap;

use berth_e2e::objects::{ZONE, node, pod, profile, replica_set};
use berth_e2e::{Object, World, manifests};
use serde_json::json;

use crate::berth;

const GPU: &str = "nvidia.com/gpu";

/// Replicas per node.
type Placements = BTreeMap<String, usize>;

/// Places replicas with an example, and with the default profile to show that the example matters.
fn place(
    example: &str,
    cluster: Vec<Object>,
    replica: Object,
    count: usize,
) -> (Placements, Placements) {
    let world = World::new();
    world.add_all(cluster);
    let owner = world.add(replica_set("app"));
    let profiles = [read(example), profile("plain", json!({}))].map(|profile| world.add(profile));
    let _operator = berth().start(&world).unwrap();

    let placements = profiles.map(|profile| {
        let status = world.reports(&profile, "Ready", "True")["status"].clone();
        assert!(status["warnings"].is_null(), "{}", status["warnings"]);
        let replica =
            replica.clone().label("app", "app").owned_by(&owner).scheduled_by(profile.name());
        let pods = world.add_all(
            (0..count).map(|index| replica.clone().named(&format!("{}-{index}", profile.name()))),
        );
        let mut placements = Placements::new();
        for pod in &pods {
            let decided =
                |pod: &Object| pod.node_name().is_some() || pod.unschedulable_message().is_some();
            let pod = world.wait_for(pod, "the pod is decided", decided);
            *placements.entry(pod.node_name().unwrap_or("nowhere").to_owned()).or_default() += 1;
        }
        world.api().delete_all(&pods).unwrap();
        placements
    });
    placements.into()
}

fn read(example: &str) -> Object {
    manifests::read(&format!("manifests/examples/{example}.yaml")).unwrap().remove(0)
}

fn on(placements: &[(&str, usize)]) -> Placements {
    placements.iter().map(|&(node, count)| (node.to_owned(), count)).collect()
}

fn three_zones() -> Vec<Object> {
    ["a", "b", "c"].map(|name| node(name).label(ZONE, name)).into()
}

#[test]
fn every_example_has_a_test() {
    let tests = include_str!("examples.rs");
    for example in manifests::read("manifests/examples").unwrap() {
        assert!(
            tests.contains(&format!("place(\"{}\"", example.name())),
            "{} has none",
            example.name()
        );
    }
}

#[test]
fn bin_packing_fills_one_node() {
    let (packed, plain) = place("bin-packing", three_zones(), pod("").cpu("500m"), 6);
    assert_eq!((packed.len(), plain.len()), (1, 3));
}

#[test]
fn gpu_packing_gives_small_pods_the_gpus_that_have_few_cpus_left() {
    let mut cluster: Vec<_> =
        three_zones().into_iter().map(|node| node.offering(GPU, "8")).collect();
    cluster
        .extend([pod("uses-gpus").requesting(GPU, "4").on("a"), pod("uses-cpus").cpu("3").on("b")]);
    let (packed, plain) =
        place("gpu-packing", cluster, pod("").cpu("100m").requesting(GPU, "1"), 4);
    assert_eq!(packed, on(&[("b", 4)]));
    assert!(!plain.contains_key("b"), "{plain:?}");
}

#[test]
fn spreading_gives_even_a_busy_node_its_share() {
    let busy = pod("busy").cpu("3900m").requesting("memory", "15Gi").on("c");
    let cluster = vec![node("a"), node("b"), node("c"), busy];
    let (spread, plain) = place("spreading", cluster, pod("").cpu("10m"), 6);
    assert_eq!(spread, on(&[("a", 2), ("b", 2), ("c", 2)]));
    assert_ne!(plain, spread);
}

#[test]
fn zone_spreading_lets_a_replica_wait_rather_than_tip_the_balance() {
    let cluster = vec![
        node("large").label(ZONE, "east"),
        node("small").label(ZONE, "west").offering("cpu", "500m"),
    ];
    let (spread, plain) = place("zone-spreading", cluster, pod("").cpu("500m"), 4);
    assert_eq!(spread.get("small"), Some(&1));
    assert!(spread["large"] <= 2 && spread.contains_key("nowhere"), "{spread:?}");
    assert!(!plain.contains_key("nowhere"), "{plain:?}");
}

#[test]
fn ignored_vendor_resources_need_not_be_on_the_node() {
    let replica =
        pod("").requesting("vendor.example/card", "1").requesting("example.com/licence", "1");
    let placements = place("ignore-vendor-resources", vec![node("a")], replica, 2);
    assert_eq!(placements, (on(&[("a", 2)]), on(&[("nowhere", 2)])));
}

#[test]
fn a_dedicated_pool_does_not_spill_over() {
    let cluster = vec![node("inside").label("pool", "batch"), node("outside")];
    let placements = place("dedicated-pool", cluster, pod("").cpu("2"), 4);
    assert_eq!(
        placements,
        (on(&[("inside", 2), ("nowhere", 2)]), on(&[("inside", 2), ("outside", 2)]))
    );
}

/// The module `gangs` tests what happens once the PodGroup exists.
#[test]
fn members_of_a_gang_wait_for_their_pod_group() {
    let member = pod("").label("scheduling.x-k8s.io/pod-group", "not-yet-there");
    let placements = place("gangs", vec![node("a")], member, 2);
    assert_eq!(placements, (on(&[("nowhere", 2)]), on(&[("a", 2)])));
}

#[test]
fn rules_keep_off_gpu_nodes_and_prefer_the_cheapest() {
    let priced = |name, price: &str| {
        node(name).with(json!({"metadata": {"annotations": {"example.com/price": price}}}))
    };
    let cluster =
        vec![priced("gpu", "0.1").offering(GPU, "1"), priced("cheap", "0.5"), priced("dear", "2")];
    let (ruled, plain) = place("rules", cluster, pod("").cpu("500m"), 6);
    assert_eq!((ruled, plain.len()), (on(&[("cheap", 6)]), 3));
}
