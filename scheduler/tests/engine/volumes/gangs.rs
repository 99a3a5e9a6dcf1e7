//! Members of a gang that share a claim which waits for its first consumer.

use super::*;
use crate::support::{generator::for_seeds, manifest::ZONE};

/// Three members of two CPUs, and the claim that they share.
fn gang(access_mode: &str) -> impl Iterator<Item = Manifest> {
    let policy = json!({"schedulingPolicy": {"gang": {"minCount": 3}}});
    let group = object(Kind::NativePodGroup, "default/g").spec(policy);
    let join = |pod: Manifest| pod.spec(json!({"schedulingGroup": {"podGroupName": "g"}}));
    let members = ["a", "b", "c"].map(|it| join(pod(it)).requesting("cpu=3").mounting("data"));
    [group, claim("data").spec(json!({"accessModes": [access_mode]}))].into_iter().chain(members)
}

/// The nodes `east0`, `west0`, `west1` and so on, whose driver has zones.
fn zones(east: usize, west: usize) -> impl Iterator<Item = Manifest> {
    let driver = json!({"name": DRIVER, "topologyKeys": [ZONE]});
    let names = [("east", east), ("west", west)].into_iter();
    names.flat_map(|(zone, size)| (0..size).map(move |it| (zone, format!("{zone}{it}")))).flat_map(
        move |(zone, name)| {
            let csi_node = object(Kind::CSINode, &name).pushing("spec.drivers", driver.clone());
            [node(&name).in_zone(zone), csi_node]
        },
    )
}

fn shared_volume(name: &str) -> Manifest {
    volume(name).spec(json!({"accessModes": ["ReadWriteMany"]}))
}

impl Cluster {
    fn provide(&mut self, volume: Manifest) -> &mut Self {
        let uid = self.stored_claim("data").text("/metadata/uid").to_owned();
        self.apply([volume.pre_bound("data", &uid)]).bind_claims()
    }
}

#[test]
fn it_is_provisioned_in_a_zone_that_holds_all_members_and_they_wait_for_it() {
    for_seeds(8, |seed| {
        let objects = zones(2, 3).chain([class()]).chain(gang("ReadWriteMany"));
        let mut cluster = Cluster::new(Registry::default(), seed).given(profile(), objects);
        assert!(cluster.stored_claim("data").selected_node().unwrap().starts_with("west"));
        assert_eq!(cluster.server.bound, [""; 0]);
        cluster.provide(shared_volume("made").reachable_from(ZONE, "west"));
        assert_eq!(cluster.server.bound.len(), 3);
    });
}

#[test]
fn members_that_need_several_zones_start_only_if_the_volume_turns_out_to_reach_them() {
    let zonal = shared_volume("made").reachable_from(ZONE, "west");
    for (made, expected) in [(shared_volume("made"), Bound), (zonal, Pending("2 of 3 fit"))] {
        let mut cluster =
            given(profile(), zones(2, 2).chain([class()]).chain(gang("ReadWriteMany")));
        cluster.provide(made).wait_secs(10);
        ["a", "b", "c"].into_iter().for_each(|name| _ = cluster.expect(name, expected));
    }
}

#[test]
fn it_gets_the_existing_volume_that_reaches_enough_nodes() {
    for_seeds(8, |seed| {
        let volumes = ["east", "west"].map(|zone| shared_volume(zone).reachable_from(ZONE, zone));
        let objects =
            zones(2, 3).chain([manual_class()]).chain(volumes).chain(gang("ReadWriteMany"));
        let mut cluster = Cluster::new(Registry::default(), seed).given(profile(), objects);
        assert_eq!(cluster.bind_claims().stored_claim("data").text("/spec/volumeName"), "west");
        assert_eq!(cluster.server.bound.len(), 3);
    });
}

#[test]
fn a_volume_for_one_node_takes_all_members_to_a_node_that_holds_them() {
    let nodes = [node("roomy").with("cpu=8,memory=64Gi"), node("large").with("cpu=15")];
    let busy = pod("busy").requesting("cpu=6,memory=6Gi").on("large");
    let mut cluster =
        given(profile(), nodes.into_iter().chain([class(), busy]).chain(gang("ReadWriteOnce")));
    cluster.bind_claims();
    ["a", "b", "c"].into_iter().for_each(|name| _ = cluster.expect(name, BoundTo("large")));
}
