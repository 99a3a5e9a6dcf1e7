//! Which nodes the volume plugins reject, in which words, and what changes their minds.

use berth_scheduler::Release;

use super::*;
use crate::support::{cluster::Expected, manifest::ZONE};

const BETA_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
const OUT_OF_REACH: &str = "node(s) didn't match PersistentVolume's node affinity";
const IMMEDIATE: &str = "pod has unbound immediate PersistentVolumeClaims";
const WRONG_ZONE: &str = "node(s) had no available volume zone";
const NO_CAPACITY: &str = "node(s) did not have enough free storage";
const TOO_MANY: &str = "node(s) exceed max volume count";
const IN_USE: &str = "ReadWriteOncePod access mode already in-use by another pod";

fn user() -> Manifest {
    pod("p").mounting("data")
}

/// Checks what becomes of a pod beside node `a`, once the volume controller has done its part.
#[track_caller]
fn check(objects: Vec<Manifest>, pod: Manifest, expected: Expected<'_>) {
    given(profile(), [node("a")]).apply(objects).when(pod).bind_claims().then(expected);
}

fn ebs(id: &str) -> Value {
    json!({"name": "disk", "awsElasticBlockStore": {"volumeID": id}})
}

/// Node `a` with one slot, which `other` has filled with the volume `held`.
fn full_node(more: impl IntoIterator<Item = Manifest>) -> Vec<Manifest> {
    let mut objects = vec![csi_node("a", DRIVER, 1), pod("other").mounting("held").on("a")];
    objects.extend(["held", "data"].into_iter().flat_map(|it| [bound_claim(it), bound_volume(it)]));
    objects.extend(more);
    objects
}

#[test]
fn a_claim_that_no_node_can_help_is_named() {
    for (objects, reason) in [
        (vec![], r#"available: persistentvolumeclaim "data" not found."#),
        (vec![claim("data").terminating()], r#"persistentvolumeclaim "data" is being deleted"#),
        (
            vec![bound_claim("data").status(json!({"phase": "Lost"}))],
            r#"persistentvolumeclaim "data" bound to non-existent persistentvolume "data""#,
        ),
        (vec![bound_claim("data")], r#"available: persistentvolume "data" not found."#),
        (vec![claim("data")], IMMEDIATE),
        (vec![claim("data"), class().merged(json!({"volumeBindingMode": "Immediate"}))], IMMEDIATE),
        (
            vec![class(), claim("data").noting("volume.beta.kubernetes.io/storage-class=")],
            IMMEDIATE,
        ),
        (
            vec![
                class(),
                bound_volume("data"),
                claim("data").spec(json!({"volumeName": "data"})).status(json!({"phase": "Bound"})),
            ],
            IMMEDIATE,
        ),
    ] {
        check(objects, user(), Pending(reason));
    }
}

#[test]
fn an_ephemeral_volume_needs_the_claim_that_was_made_for_its_pod() {
    let owned = |claim: Manifest, uid| {
        claim.pushing("metadata.ownerReferences", json!({"uid": uid, "controller": true}))
    };
    for (objects, expected) in [
        (vec![], Pending(r#"controller to create the persistentvolumeclaim "p-tmp""#)),
        (vec![claim("p-tmp")], Pending("PVC default/p-tmp was not created for pod default/p")),
        (vec![class(), owned(claim("p-tmp"), "another")], Pending("(pod is not owner)")),
        (vec![class(), owned(claim("p-tmp"), "mine")], Bound),
        (vec![owned(bound_claim("p-tmp"), "mine")], Pending("pvc(s) bound to non-existent pv(s)")),
    ] {
        let pod = pod("p").metadata(json!({"uid": "mine"}));
        check(objects, pod.mounting_inline(json!({"name": "tmp", "ephemeral": {}})), expected);
    }
}

#[test]
fn a_bound_volume_holds_its_pod_to_its_affinity_and_zone() {
    let data = || bound_volume("data");
    let by_name =
        json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["b"]}]});
    let beta = |object: Manifest, zone| object.labelled(&format!("{BETA_ZONE}={zone}"));
    for (node, volume, expected) in [
        (node("a"), data().local_to("a"), Bound),
        (node("a"), data().local_to("b"), Pending(OUT_OF_REACH)),
        (node("a"), data().local_to("b").local_to("a"), Bound),
        (node("a"), data().pushing("spec.nodeAffinity.required.nodeSelectorTerms", by_name), Bound),
        (node("a").in_zone("east"), data().in_zone("east"), Bound),
        (node("a").in_zone("east"), data().in_zone("west"), Pending(WRONG_ZONE)),
        (node("a").in_zone("east"), data().in_zone("west__east"), Bound),
        (node("a").in_zone("east"), data().in_zone("west____north"), Bound),
        (node("a"), data().in_zone("west"), Bound),
        (
            node("a").labelled("topology.kubernetes.io/region=r"),
            data().in_zone("west"),
            Pending(WRONG_ZONE),
        ),
        (node("a").in_zone("east"), beta(data(), "east"), Bound),
        (beta(node("a"), "west").in_zone("east"), beta(data(), "east"), Pending(WRONG_ZONE)),
        (beta(node("a"), "east"), data().in_zone("east"), Pending(WRONG_ZONE)),
    ] {
        check(vec![node, volume, bound_claim("data")], user(), expected);
    }
}

#[test]
fn an_in_tree_volume_asks_for_its_drivers_zone_label_where_it_is_migrated() {
    let in_tree = || bound_volume("data").spec(json!({"csi": null})).spec(ebs("vol-1"));
    let migrated = || {
        object(Kind::CSINode, "a")
            .noting("storage.alpha.kubernetes.io/migrated-plugins=kubernetes.io/aws-ebs")
    };
    let plain = || object(Kind::CSINode, "a");
    for (csi_node, volume, expected) in [
        (migrated(), in_tree().reachable_from(ZONE, "east"), Bound),
        (plain(), in_tree().reachable_from(ZONE, "east"), Pending(OUT_OF_REACH)),
        (migrated(), in_tree().in_zone("west"), Pending(OUT_OF_REACH)),
        (plain(), in_tree().in_zone("west"), Bound),
    ] {
        let node = node("a").labelled("topology.ebs.csi.aws.com/zone=east");
        check(vec![node, csi_node, volume, bound_claim("data")], user(), expected);
    }
}

#[test]
fn a_waiting_claim_takes_only_a_volume_that_suits_it() {
    let (data, free) = (|| claim("data"), || volume("v"));
    let picky = || data().spec(json!({"selector": {"matchLabels": {"tier": "gold"}}}));
    for (claim, volume, suits) in [
        (data(), free(), true),
        (data(), free().sized("4Gi"), false),
        (data(), free().local_to("b"), false),
        (data(), free().spec(json!({"storageClassName": "other"})), false),
        (data(), free().spec(json!({"volumeMode": "Block"})), false),
        (data(), free().spec(json!({"volumeMode": "Filesystem"})), true),
        (data(), free().spec(json!({"volumeAttributesClassName": "fast"})), false),
        (data(), free().spec(json!({"accessModes": ["ReadOnlyMany"]})), false),
        (data(), free().status(json!({"phase": "Released"})), false),
        (data(), free().terminating(), false),
        (data(), free().pre_bound("other", ""), false),
        (data(), free().pre_bound("data", "an-earlier-claim"), false),
        (picky(), free(), false),
        (picky(), free().labelled("tier=gold"), true),
        (picky(), free().pre_bound("data", "").status(json!({"phase": "Pending"})), true),
    ] {
        let expected = if suits { Bound } else { Pending(NO_VOLUME) };
        check(vec![manual_class(), claim, volume], user(), expected);
    }
}

#[test]
fn a_volume_is_provisioned_only_where_its_class_and_the_capacity_allow() {
    let tracked = |capacity| vec![class(), tracking_driver(), capacity];
    let roomy = || capacity("a", "5Gi");
    for (mut objects, expected) in [
        (vec![class()], Bound),
        (vec![zonal_class(HOSTNAME, "a")], Bound),
        (vec![zonal_class(HOSTNAME, "b")], Pending(NO_VOLUME)),
        (vec![class(), capacity("a", "1Gi")], Bound),
        (tracked(roomy()), Bound),
        (tracked(capacity("a", "1Gi")), Pending(NO_CAPACITY)),
        (tracked(capacity("b", "5Gi")), Pending(NO_CAPACITY)),
        (tracked(roomy().merged(json!({"maximumVolumeSize": "1Gi"}))), Pending(NO_CAPACITY)),
        (tracked(roomy().merged(json!({"storageClassName": "other"}))), Pending(NO_CAPACITY)),
        (tracked(roomy().merged(json!({"nodeTopology": null}))), Pending(NO_CAPACITY)),
        (tracked(roomy().merged(json!({"nodeTopology": {"matchLabels": null}}))), Bound),
        (tracked(volume("existing")), Bound),
    ] {
        objects.push(claim("data"));
        check(objects, user(), expected);
    }
}

#[test]
fn a_node_gives_one_reason_for_its_bound_claims_and_one_for_the_others() {
    let objects =
        vec![manual_class(), claim("data"), bound_claim("far"), bound_volume("far").local_to("b")];
    let both = format!("available: 1 {NO_VOLUME}, 1 {OUT_OF_REACH}. preemption:");
    check(objects, user().mounting("far"), Pending(&both));
}

#[test]
fn two_pods_of_a_node_share_an_inline_disk_only_to_read_it() {
    let gce =
        |name, only_reads| json!({"gcePersistentDisk": {"pdName": name, "readOnly": only_reads}});
    let iscsi = |only_reads| json!({"iscsi": {"iqn": "iqn.1", "readOnly": only_reads}});
    let rbd = |monitors: &[&str], pool| json!({"rbd": {"monitors": monitors, "pool": pool, "image": "i"}});
    let read_ebs = || json!({"awsElasticBlockStore": {"volumeID": "v", "readOnly": true}});
    for (theirs, ours, clashes) in [
        (gce("d", true), gce("d", true), false),
        (gce("d", true), gce("d", false), true),
        (gce("d", false), gce("e", false), false),
        (gce("v", false), ebs("v"), false),
        (read_ebs(), read_ebs(), true),
        (iscsi(true), iscsi(true), false),
        (iscsi(false), iscsi(true), true),
        (rbd(&["m1", "m2"], "p"), rbd(&["m2"], "p"), true),
        (rbd(&["m1"], "p"), rbd(&["m2"], "p"), false),
        (rbd(&["m1"], "p"), rbd(&["m1"], "q"), false),
    ] {
        let expected = if clashes { Pending("1 node(s) had no available disk") } else { Bound };
        let other = pod("other").mounting_inline(theirs).on("a");
        check(vec![other], pod("p").mounting_inline(ours), expected);
    }
}

#[test]
fn a_drivers_limit_counts_each_disk_once() {
    let two_slots = || csi_node("a", DRIVER, 2);
    let same_handle = bound_volume("data").spec(json!({"csi": {"volumeHandle": "held"}}));
    let other_driver = bound_volume("data").spec(json!({"csi": {"driver": "other.example.com"}}));
    let amazon = |limit| csi_node("a", "ebs.csi.aws.com", limit);
    let inline = || pod("p").mounting_inline(ebs("aws://east/vol-1"));
    let neighbour = |id| pod("other").mounting_inline(ebs(id)).on("a");
    let portworx = || pod("p").mounting_inline(json!({"portworxVolume": {"volumeID": "v"}}));
    let no_portworx = || csi_node("a", "pxd.portworx.com", 0);
    let migrated = "storage.alpha.kubernetes.io/migrated-plugins=kubernetes.io/portworx-volume";
    for (objects, pod, fits) in [
        (full_node([]), user(), false),
        (full_node([two_slots()]), user(), true),
        (full_node([csi_node("a", DRIVER, 0)]), pod("p").mounting("held"), true),
        (full_node([same_handle]), user(), true),
        (full_node([other_driver]), user(), true),
        (full_node([class(), claim("data")]), user(), false),
        (full_node([two_slots(), attachment("held", "a")]), user(), true),
        (full_node([two_slots(), bound_volume("left"), attachment("left", "a")]), user(), false),
        (full_node([two_slots(), bound_volume("left"), attachment("left", "b")]), user(), true),
        (full_node([two_slots(), attachment("data", "a")]), user(), false),
        (vec![amazon(1), neighbour("vol-2")], inline(), false),
        (vec![amazon(1), neighbour("vol-1")], inline(), true),
        (vec![no_portworx()], portworx(), true),
        (vec![no_portworx().noting(migrated)], portworx(), false),
    ] {
        check(objects, pod, if fits { Bound } else { Pending(TOO_MANY) });
    }
}

#[test]
fn from_1_36_portworx_volumes_count_on_a_node_that_does_not_call_them_migrated() {
    let user = |name| pod(name).mounting_inline(json!({"portworxVolume": {"volumeID": name}}));
    given(profile(), [node("a"), csi_node("a", "pxd.portworx.com", 1), user("first").on("a")])
        .when(user("second"))
        .then(Bound)
        // The node's disks are counted for this pod, which the next filter rejects.
        .apply([bound_claim("data"), bound_volume("data").local_to("b")])
        .when(pod("elsewhere").mounting("data"))
        .then(Pending(OUT_OF_REACH))
        .upgrade_to(Release::V1_36)
        .when(user("third"))
        .then(Pending(TOO_MANY));
}

#[test]
fn preemption_evicts_just_those_who_hold_what_the_pod_needs() {
    let holder = || pod("other").mounting("data").on("a");
    let sharer = |priority| pod("sharer").mounting("held").on("a").priority(priority);
    for (objects, pod, victims) in [
        (vec![sole_claim("data"), bound_volume("data"), holder()], user(), &["other"][..]),
        (
            vec![pod("other").mounting_inline(ebs("v")).on("a")],
            pod("p").mounting_inline(ebs("v")),
            &["other"],
        ),
        (full_node([]), user(), &["other"]),
        (full_node([sharer(1)]), user(), &["sharer", "other"]),
        (full_node([sharer(100)]), user(), &[]),
        (full_node([attachment("held", "a")]), user(), &[]),
        (vec![bound_claim("data"), bound_volume("data").local_to("b"), holder()], user(), &[]),
    ] {
        let mut cluster = given(profile(), [node("a"), self::pod("bystander").on("a")]);
        cluster.apply(objects).when(pod.priority(10));
        assert_eq!(cluster.server.evicted, victims);
        cluster.then(if victims.is_empty() { Pending("preemption: 0/1") } else { Bound });
    }
}

#[test]
fn a_nominated_pods_disks_hold_their_slots() {
    let big = pod("big").requesting("cpu=3").on("a").lingering();
    let objects = ["data", "late"].into_iter().flat_map(|it| [bound_claim(it), bound_volume(it)]);
    given(profile(), [node("a"), csi_node("a", DRIVER, 1), big])
        .apply(objects)
        .when(user().requesting("cpu=2").priority(10))
        .then(NominatedTo("a"))
        .when(pod("small").mounting("late"))
        .then(Pending(TOO_MANY))
        .delete(pod("p"))
        .then(Bound);
}

#[test]
fn every_cure_wakes_the_pod_at_once() {
    enum Cure {
        Apply(Manifest),
        Delete(Manifest),
    }
    use Cure::{Apply, Delete};
    let far = || vec![bound_claim("data"), bound_volume("data").reachable_from("rack", "1")];
    let west = || {
        vec![node("a").in_zone("east"), bound_claim("data"), bound_volume("data").in_zone("west")]
    };
    let manual = || vec![manual_class(), claim("data")];
    let cramped = || vec![class(), claim("data"), tracking_driver(), capacity("a", "1Gi")];
    let held = || {
        vec![
            node("b"),
            sole_claim("data"),
            bound_volume("data"),
            pod("other").mounting("data").on("b"),
        ]
    };
    let pre_bound = || {
        [manual(), vec![volume("v"), volume("far").local_to("b").pre_bound("data", "")]].concat()
    };
    let attached =
        || full_node([csi_node("a", DRIVER, 2), bound_volume("left"), attachment("left", "a")]);
    // The claim's future disk and the attached one turn out to be the same.
    let counted_twice =
        full_node([csi_node("a", DRIVER, 2), class(), claim("held"), attachment("held", "a")]);
    for (objects, reason, cure) in [
        (vec![class()], "not found", Apply(claim("data"))),
        (vec![claim("data")], IMMEDIATE, Apply(class())),
        (vec![claim("data"), bound_volume("data")], IMMEDIATE, Apply(bound_claim("data"))),
        (vec![bound_claim("data")], "not found", Apply(bound_volume("data"))),
        (far(), OUT_OF_REACH, Apply(node("a").labelled("rack=1"))),
        (far(), OUT_OF_REACH, Apply(node("b").labelled("rack=1"))),
        (west(), WRONG_ZONE, Apply(node("a"))),
        (west(), WRONG_ZONE, Apply(bound_volume("data"))),
        (manual(), NO_VOLUME, Apply(volume("v"))),
        (manual(), NO_VOLUME, Apply(volume("v").pre_bound("data", ""))),
        (manual(), NO_VOLUME, Apply(class())),
        (pre_bound(), NO_VOLUME, Delete(volume("far"))),
        (pre_bound(), NO_VOLUME, Apply(volume("far").pre_bound("another", ""))),
        (
            vec![class(), claim("data").noting(&format!("{SELECTED_NODE}=gone"))],
            NO_VOLUME,
            Apply(claim("data")),
        ),
        (cramped(), NO_CAPACITY, Apply(capacity("a", "5Gi"))),
        (cramped(), NO_CAPACITY, Delete(tracking_driver())),
        (held(), IN_USE, Delete(pod("other"))),
        (held(), IN_USE, Delete(node("b"))),
        (full_node([]), TOO_MANY, Delete(pod("other"))),
        (full_node([]), TOO_MANY, Apply(csi_node("a", DRIVER, 2))),
        (full_node([]), TOO_MANY, Delete(csi_node("a", DRIVER, 1))),
        (full_node([]), TOO_MANY, Delete(claim("held"))),
        (full_node([]), TOO_MANY, Apply(pod("sharer").mounting("data").on("a"))),
        (attached(), TOO_MANY, Delete(attachment("left", "a"))),
        (attached(), TOO_MANY, Delete(volume("left"))),
        (counted_twice, TOO_MANY, Apply(bound_claim("held"))),
    ] {
        let mut cluster = given(profile(), [node("a")]);
        cluster.apply(objects).when(user()).then(Pending(reason));
        match cure {
            Apply(object) => cluster.apply([object]),
            Delete(object) => cluster.delete(object),
        };
        cluster.bind_claims().then(Bound);
    }
}

#[test]
fn other_pods_storage_does_not_wake_a_waiting_pod() {
    let mut cluster = given(profile(), [node("a"), manual_class(), claim("data"), user()]);
    cluster.apply([volume("small").sized("1Gi"), claim("tiny").sized("1Gi"), capacity("a", "1Gi")]);
    cluster.when(pod("other").mounting("tiny")).bind_claims().then(Bound).delete(pod("other"));
    assert_eq!(cluster.wait_secs(60).failures("p"), 1);
}

#[test]
fn a_driver_can_keep_pods_off_the_nodes_that_lack_it() {
    const MISSING: &str = "2 disk.example.com CSI driver is not installed on the node";
    let driver =
        |prevents: bool| tracking_driver().spec(json!({"preventPodSchedulingIfMissing": prevents}));
    for (cure, expected) in [(csi_node("b", DRIVER, 9), BoundTo("b")), (driver(false), Bound)] {
        let nodes = [node("a"), node("b"), csi_node("a", "other.example.com", 9)];
        let storage = [driver(true), bound_volume("data"), bound_claim("data")];
        let mut cluster = given(profile(), nodes.into_iter().chain(storage));
        cluster.when(pod("plain")).then(Bound);
        cluster.when(pod("p").mounting("data")).then(Pending(MISSING));
        let advice = cluster.report().diagnostics.remove(0).advice;
        assert_eq!(advice, ["The driver disk.example.com has not registered on 2 nodes."]);
        cluster.when(cure).then(expected);
    }
}

#[test]
fn an_in_tree_volume_needs_its_driver_on_a_node_without_a_csi_node_too() {
    let driver = tracking_driver()
        .metadata(json!({"name": "ebs.csi.aws.com"}))
        .spec(json!({"preventPodSchedulingIfMissing": true}));
    let missing = Pending("ebs.csi.aws.com CSI driver is not installed");
    check(vec![driver], pod("p").mounting_inline(ebs("v")), missing);
}
