//! The report names the claim that keeps a pod waiting, and why.

use super::*;

#[test]
fn the_claim_in_the_way_is_named_with_its_cause() {
    let immediate = class().merged(json!({"volumeBindingMode": "Immediate"}));
    let cases: [(Vec<Manifest>, &[&str]); _] = [
        (vec![], &["Claim data does not exist in namespace default."]),
        (vec![claim("data")], &["Claim data is unbound: its StorageClass late does not exist."]),
        (
            vec![claim("data"), immediate],
            &[
                "Claim data is unbound: disk.example.com, the provisioner of class late, has made no volume for it.",
            ],
        ),
        (
            vec![claim("data"), manual_class(), volume("small").sized("1Gi")],
            &[
                "Claim data is unbound: class late has no provisioner, and no free volume of the claim's size, modes and labels.",
            ],
        ),
        (
            vec![claim("data"), manual_class(), volume("far").local_to("b")],
            &[
                "Claim data is unbound: class late has no provisioner, and the volumes that suit it, such as far, are on other nodes.",
            ],
        ),
        (
            vec![claim("data"), zonal_class("rack", "1")],
            &["Claim data is unbound: class late provisions only for nodes with rack=1."],
        ),
        (
            vec![claim("data"), class(), tracking_driver()],
            &[
                "Claim data is unbound: class late has published too little capacity for it on 1 node.",
            ],
        ),
        (
            vec![claim("data"), claim("fine"), manual_class(), volume("fine")],
            &["Claims fine and data can each be met, but there are too few volumes for all."],
        ),
        (vec![bound_claim("data")], &["Claim data has lost its volume data."]),
        (
            vec![bound_claim("data"), bound_volume("data").local_to("b")],
            &[
                "Claim data is bound to volume data, which needs a node with kubernetes.io/hostname=b.",
            ],
        ),
        (
            vec![bound_claim("data"), bound_volume("data").in_zone("west")],
            &["Claim data is bound to volume data, which is in topology.kubernetes.io/zone=west."],
        ),
        (
            vec![bound_claim("data"), bound_volume("data"), csi_node("a", DRIVER, 1)],
            &["Attaching 2 more volumes would pass the limit of disk.example.com on 1 node."],
        ),
        (
            vec![sole_claim("data"), bound_volume("data"), pod("x").mounting("data").on("a")],
            &[
                "Claim data is ReadWriteOncePod, and pod default/x uses it.",
                "Removing pod default/x would open 1 node.",
            ],
        ),
    ];
    for (objects, expected) in cases {
        let mut cluster = given(
            profile(),
            [node("a").in_zone("east"), bound_claim("fine"), bound_volume("fine")],
        );
        let report =
            cluster.apply(objects).when(pod("p").mounting("fine").mounting("data")).report();
        assert_eq!(report.diagnostics[0].advice, expected);
    }
}

#[test]
fn a_replica_is_not_told_to_remove_the_one_that_has_its_claim() {
    let replica = |name| pod(name).mounting("data").controlled_by("ReplicaSet", "web");
    let objects = [node("a"), sole_claim("data"), bound_volume("data"), replica("first").on("a")];
    assert_eq!(
        given(profile(), objects).when(replica("p")).advice(),
        [
            "Claim data is ReadWriteOncePod, and pod default/first uses it. Replicas cannot share it: each needs a claim of its own, and a rollout must stop the old pod first."
        ]
    );
}

#[test]
fn the_record_of_a_decision_waits_with_its_pod_for_the_volume() {
    let objects =
        [node("a"), node("b"), manual_class(), volume("near").local_to("b"), claim("data")];
    let mut cluster = given(profile().explaining(), objects);
    assert_eq!(cluster.when(pod("p").mounting("data")).record("p"), None);
    let record = cluster.bind_claims().then(BoundTo("b")).record("p").unwrap();
    assert_eq!((record.nodes, record.feasible), (2, Some(1)));
}
