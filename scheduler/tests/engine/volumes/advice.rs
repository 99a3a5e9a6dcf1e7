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
