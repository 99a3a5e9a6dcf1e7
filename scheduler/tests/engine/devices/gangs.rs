//! Gangs whose members have claims.

use super::*;
use crate::support::{generator::for_seeds, manifest::ZONE};

fn gang(size: usize, edit: impl Fn(Manifest) -> Manifest) -> Vec<Manifest> {
    let group = object(Kind::PodGroup, "default/g").spec(json!({"minMember": size}));
    let members =
        (0..size).map(|at| pod(&format!("g{at}")).labelled("scheduling.x-k8s.io/pod-group=g"));
    members.map(edit).chain([group]).collect()
}

fn in_zone(zone: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]});
    json!({"nodeSelectorTerms": [term]})
}

/// Zones of two, two and three nodes, each with one device that all its nodes reach.
fn fabrics() -> impl Iterator<Item = Manifest> {
    [("a", 2), ("b", 2), ("c", 3)].into_iter().flat_map(|(zone, size)| {
        let fabric =
            slice(zone, &[0]).spec(json!({"nodeName": null, "nodeSelector": in_zone(zone)}));
        (0..size).map(move |it| node(&format!("{zone}{it}")).in_zone(zone)).chain([fabric])
    })
}

#[test]
fn a_shared_claim_gets_the_device_that_enough_nodes_reach() {
    let left_over = (one_gpu("fabric").allocated("a", "g0"))
        .status(json!({"allocation": {"nodeSelector": in_zone("a")}}));
    for claim in [one_gpu("fabric"), left_over] {
        for_seeds(6, |seed| {
            let members = gang(3, |member| member.requesting("cpu=4").claiming("fabric"));
            let objects = fabrics().chain([class(), claim.clone()]).chain(members);
            let spec = profile().enabling("Coscheduling");
            let cluster = Cluster::new(Registry::default(), seed).given(spec, objects);
            assert_eq!(
                cluster.find(Kind::ResourceClaim, "default/fabric").unwrap().devices(),
                ["c/g0"]
            );
            assert_eq!(cluster.server.bound.len(), 3);
        });
    }
}

#[test]
fn devices_that_come_free_are_kept_for_a_gang_that_starves() {
    const HELD: &str = "devices held for another pod";
    let claiming = |pod: Manifest| pod.clone().claiming(pod.name());
    let extended = |pod: Manifest| pod.requesting(&format!("{GPU}=1"));
    for with_gpu in [&claiming as &dyn Fn(Manifest) -> Manifest, &extended] {
        let spec = (profile().enabling("Coscheduling"))
            .configuring("Coscheduling", json!({"starvationTimeoutSeconds": 60}));
        let claims = ["old0", "old1", "g0", "g1", "young"].map(one_gpu);
        let mut cluster = given(spec, [node("n"), slice("n", &[0, 0]), backing()]);
        cluster.apply(claims).apply(["old0", "old1"].map(|name| with_gpu(pod(name))));
        cluster.apply(gang(2, with_gpu)).wait_secs(60).expect("g0", NominatedTo("n"));

        let end = |cluster: &mut Cluster, name: &str| {
            let own = cluster.claims().into_iter().find(|it| it.consumers() == [name]).cloned();
            cluster.delete(pod(name)).wait_secs(1).delete(own.unwrap());
        };
        end(&mut cluster, "old0");
        cluster.when(with_gpu(pod("young"))).then(Pending(HELD)).when(pod("plain")).then(Bound);
        end(&mut cluster, "old1");
        cluster.expect("g0", Bound).expect("g1", Bound).expect("young", Pending(NO_DEVICES));
    }
}
