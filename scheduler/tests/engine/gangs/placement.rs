//! When and where a gang starts, and what it is told when it does not.

use berth_scheduler::{Registry, Simulation};

use super::*;
use crate::support::{cluster::resolve, manifest::HOSTNAME};

fn rack(name: &'static str, size: usize) -> impl Iterator<Item = Manifest> {
    (0..size).map(move |index| node(&format!("{name}{index}")).labelled(&format!("rack={name}")))
}

fn in_one_rack(group: Manifest, how: &str) -> Manifest {
    group.metadata(json!({"annotations": {format!("scheduling.berth.dev/{how}-topology"): "rack"}}))
}

#[test]
fn a_gang_waits_for_its_pod_group_and_its_last_member() {
    given(gangs(), nodes(3))
        .when(member("g", 0))
        .then(Pending("gang default/g: PodGroup not found."))
        .apply([group("g", 3), member("g", 1)])
        .then(Pending("waiting until it has 3 members"))
        .when(member("g", 2).spec(json!({"schedulingGates": [{"name": "quota"}]})))
        .expect_bound("g", 0)
        .edit(member("g", 2), |it| it.spec(json!({"schedulingGates": null})))
        .expect_bound("g", 3);
}

#[test]
fn without_the_plugin_members_are_ordinary_pods_and_no_status_is_written() {
    let mut cluster = given(profile(), nodes(2).chain(gang("g", 3)));
    assert!(cluster.expect_bound("g", 2).wait_secs(5).server.writes.is_empty());
}

#[test]
fn a_gang_that_does_not_fit_is_told_what_is_missing() {
    let gpu_nodes = |count| nodes(count).map(|it| it.with("nvidia.com/gpu=8")).collect::<Vec<_>>();
    for (nodes, size, requests, message) in [
        (
            gpu_nodes(6),
            8,
            "cpu=1,nvidia.com/gpu=8",
            "6 of 8 fit; 2 more nodes with 8 nvidia.com/gpu free are needed.",
        ),
        (gpu_nodes(1), 3, "cpu=1500m", "2 of 3 fit; 1 more node with 1500m cpu free is needed."),
        (gpu_nodes(1), 2, "memory=6Gi", "1 more node with 4 cpu and 6Gi memory free is needed."),
        (vec![node("n").cordoned()], 2, "", "0 of 2 fit; 2 more nodes are needed."),
        (vec![node("n").cordoned()], 2, "", "1 node(s) were unschedulable"),
    ] {
        let mut cluster = given(gangs(), nodes);
        cluster.apply(gang_with("g", size, |it| it.requesting(requests)));
        for name in (0..size).map(|index| format!("g{index}")) {
            let condition =
                cluster.expect(&name, Pending(message)).pod(&name).condition("PodScheduled");
            assert_eq!(condition.unwrap()["reason"], "Unschedulable");
        }
        assert_eq!(cluster.report().diagnostics[0].count as usize, size);
    }
}

#[test]
fn a_gang_that_does_not_fit_holds_no_room() {
    given(gangs(), nodes(2).chain(gang("g", 3)))
        .when(pod("single").requesting("cpu=4"))
        .then(Bound)
        .when(node("third"))
        .expect_bound("g", 0)
        .delete(pod("single"))
        .expect_bound("g", 3);
}

#[test]
fn interleaved_gangs_do_not_deadlock() {
    let pairs = gang("a", 3).into_iter().zip(gang("b", 3));
    let mut cluster = given(gangs(), nodes(4).chain(pairs.flat_map(<[_; 2]>::from)));
    cluster.expect_bound("a", 3).expect_bound("b", 0);
    cluster.delete(pod("a0")).delete(pod("a1")).expect_bound("b", 3);
}

#[test]
fn a_gang_is_tried_once_for_each_cure_and_its_trial_wakes_nobody() {
    let mut cluster =
        given(gangs(), nodes(2).chain([pod("huge").requesting("cpu=4").selecting("a=b")]));
    let before = cluster.attempts;
    assert_eq!(cluster.apply(gang("g", 10)).attempts, before + 1);
    assert_eq!(cluster.apply([node("small").with("cpu=1")]).wait_secs(60).attempts, before + 1);
    assert_eq!(cluster.apply([node("n2")]).wait_secs(60).attempts, before + 2);
    cluster.expect("g9", Pending("3 of 10 fit"));
}

#[test]
fn members_that_arrive_one_by_one_do_not_disturb_the_earlier_ones() {
    let mut cluster = given(gangs(), nodes(1).chain([group("g", 10)]));
    (0..9).for_each(|index| _ = cluster.when(member("g", index)));
    assert_eq!((cluster.failures("g0"), cluster.attempts), (1, 9));
}

#[test]
fn members_beyond_the_minimum_are_placed_singly() {
    let members = (0..5).map(|index| member("g", index));
    given(gangs(), nodes(1).chain([group("g", 2)]).chain(members))
        .expect_bound("g", 0)
        .apply(nodes(3))
        .expect_bound("g", 3)
        .apply(nodes(4))
        .expect_bound("g", 4);
}

#[test]
fn an_edited_pod_group_is_followed() {
    given(gangs(), nodes(2).chain(gang("g", 3))).when(group("g", 2)).expect_bound("g", 2);
}

#[test]
fn members_see_each_other_in_a_trial() {
    let term = |labels| json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": labels}}]});
    let apart = json!({"affinity": {"podAntiAffinity": term(json!({MEMBER_LABEL: "g"}))}});
    given(gangs(), nodes(2))
        .apply(gang_with("g", 3, |it| it.requesting("cpu=1").spec(apart.clone())))
        .expect("g0", Pending("2 of 3 fit"));

    let beside_leader = json!({"affinity": {"podAffinity": term(json!({"role": "leader"}))}});
    let follower = member("g", 0).requesting("cpu=3").spec(beside_leader);
    let leader = member("g", 1).requesting("cpu=1").labelled("role=leader");
    given(gangs(), nodes(2)).apply([group("g", 2), follower, leader]).expect_bound("g", 2);
}

#[test]
fn a_member_with_one_possible_node_is_not_crowded_out_by_a_larger_one() {
    let nodes = [node("special").with("cpu=5").labelled("disk=ssd"), node("plain")];
    let picky = member("g", 1).requesting("cpu=2").selecting("disk=ssd");
    given(gangs(), nodes)
        .apply([group("g", 2), member("g", 0), picky])
        .expect("g0", BoundTo("plain"));
}

#[test]
fn a_finished_member_counts_only_if_it_succeeded() {
    for (phase, expected) in [("Succeeded", Bound), ("Failed", Pending("waiting until it has 2"))] {
        let finished = member("g", 0).on("n0").status(json!({"phase": phase}));
        given(gangs(), nodes(2).chain([group("g", 2), finished]))
            .when(member("g", 1))
            .then(expected);
    }
}

#[test]
fn a_member_that_another_scheduler_binds_counts() {
    given(gangs(), nodes(2).chain([group("g", 2), member("g", 0).scheduled_by("another")]))
        .when(member("g", 1))
        .expect_bound("g", 0)
        .edit(pod("g0"), |it| it.on("n0"))
        .then(BoundTo("n1"));
}

#[test]
fn min_resources_hold_a_gang_back_until_the_cluster_has_them() {
    let driver = || member("g", 0).requesting("cpu=1");
    let group = || group("g", 1).spec(json!({"minResources": {"cpu": "7", "memory": "1Gi"}}));
    let filler = || pod("filler").requesting("cpu=2").on("n0");
    given(gangs(), nodes(2).chain([group(), filler()]))
        .when(driver())
        .then(Pending("the cluster is 1 cpu short of its minResources"))
        .delete(filler())
        .then(Bound);
    // What it could take by preemption counts as free.
    given(gangs(), nodes(2).chain([group(), filler()])).when(driver().priority(1)).then(Bound);
}

#[test]
fn a_gang_that_did_not_fit_rests_for_its_backoff() {
    let config =
        json!({"pluginConfig": [{"name": "Coscheduling", "args": {"podGroupBackoffSeconds": 20}}]});
    given(gangs().merged(config), nodes(1).chain(gang("g", 2)))
        .apply(nodes(2))
        .wait_secs(19)
        .expect_bound("g", 0)
        .wait_secs(1)
        .expect_bound("g", 2);
}

#[test]
fn an_invalid_pod_group_is_named_on_its_members() {
    for (spec, message) in [
        (json!({"minMember": "two"}), "is invalid: spec.minMember"),
        (json!({"minMember": -1}), "is invalid: spec.minMember"),
        (json!({"minResources": {"cpu": "much"}}), "is invalid: spec.minResources"),
    ] {
        given(gangs(), nodes(1).chain([group("g", 1).spec(spec)]))
            .when(member("g", 0))
            .then(Pending(message));
    }
}

#[test]
fn a_gang_stays_in_one_domain_if_it_must_or_can() {
    for (how, sizes, member_nodes) in [
        ("required", [2, 3], &["b0", "b1", "b2"][..]),
        ("required", [2, 2], &[]),
        ("preferred", [2, 3], &["b0", "b1", "b2"]),
        ("preferred", [2, 1], &["a0", "a1", "b0"]),
    ] {
        let mut cluster = given(gangs(), rack("a", sizes[0]).chain(rack("b", sizes[1])));
        cluster.apply(gang("g", 3).into_iter().chain([in_one_rack(group("g", 3), how)]));
        assert_eq!(cluster.member_nodes("g"), member_nodes, "{how} {sizes:?}");
    }
}

#[test]
fn a_gang_that_fits_in_no_domain_is_told_of_the_best_and_woken_by_a_label() {
    given(gangs(), rack("a", 1).chain(rack("b", 2)).chain([node("loose")]))
        .apply(gang("g", 3).into_iter().chain([in_one_rack(group("g", 3), "required")]))
        .expect("g0", Pending("2 of 3 fit; 1 more node with 4 cpu free is needed in rack=b."))
        .when(node("loose").labelled("rack=b"))
        .expect_bound("g", 3);
    given(gangs(), nodes(1).chain([in_one_rack(group("g", 1), "required")]))
        .when(member("g", 0))
        .then(Pending("with the label rack, which no node has"));
}

#[test]
fn later_members_follow_their_gang() {
    for (how, overflow) in [("required", Pending("Coscheduling")), ("preferred", BoundTo("b0"))] {
        let roomy = rack("b", 1).map(|it| it.with("cpu=64"));
        let start = [in_one_rack(group("g", 1), how), member("g", 0).on("a0")];
        given(gangs(), rack("a", 2).chain(roomy).chain(start))
            .when(member("g", 1))
            .then(BoundTo("a1"))
            .when(member("g", 2))
            .then(overflow);
    }
}

#[test]
fn an_explanation_speaks_of_the_gang_and_changes_nothing() {
    let mut cluster = given(gangs(), nodes(2).chain(gang("g", 3)));
    let (pod, attempts) = (cluster.pod("g0").decode(), cluster.attempts);
    let about = cluster.engine.explain(cluster.now, "berth", pod.as_pod().unwrap()).unwrap();
    assert!(about.gang.unwrap().contains("2 of 3 fit; 1 more node with 4 cpu free is needed."));
    assert_eq!(about.message.as_deref(), cluster.message("g0"));
    assert_eq!(cluster.settle().attempts, attempts);
    cluster.apply(nodes(3)).expect_bound("g", 3);
}

#[test]
fn a_simulation_places_whole_gangs() {
    let profile = resolve(&gangs(), &Registry::default());
    let mut simulation = Simulation::new(Registry::default(), &profile, 0).unwrap();
    let low = pod("low").requesting("cpu=4").priority(-1).on("n0");
    let objects = nodes(3).chain([low]).chain(gang("big", 4)).chain(gang("small", 3));
    objects.for_each(|object| simulation.add(object.decode()));
    while simulation.step() {}
    let placed: Vec<_> = simulation.placed().map(|pod| pod.name()).collect();
    assert_eq!(placed, ["small0", "small1", "small2"]);
    assert!(simulation.pending().all(|(_, message)| message.unwrap().contains("of 4 fit")));
}

#[test]
fn members_do_not_count_on_the_same_volume_and_a_failed_trial_takes_none() {
    let storage = json!({"storageClassName": "local", "accessModes": ["ReadWriteOnce"]});
    let class = object(Kind::StorageClass, "local").merged(
        json!({"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}),
    );
    let volume = |name| {
        let volume = object(Kind::PersistentVolume, name).status(json!({"phase": "Available"}));
        volume.spec(storage.clone()).spec(json!({"capacity": {"storage": "1Gi"}}))
    };
    let claims = ["default/g0", "default/g1"].map(|name| {
        let claim = object(Kind::PersistentVolumeClaim, name).spec(storage.clone());
        claim.spec(json!({"resources": {"requests": {"storage": "1Gi"}}}))
    });
    let members = gang_with("g", 2, |member| {
        let mount = json!({"name": "data", "persistentVolumeClaim": {"claimName": member.name()}});
        member.pushing("spec.volumes", mount)
    });
    let mut cluster = given(gangs(), nodes(2).chain([class, volume("one")]).chain(claims));
    assert_eq!(
        cluster.apply(members).wait_secs(60).expect("g0", Pending("1 of 2 fit")).attempts,
        1
    );
    let is_taken = |volume: &&Manifest| !volume.0["spec"]["claimRef"].is_null();
    let taken =
        |cluster: &Cluster| cluster.server.list(Kind::PersistentVolume).filter(is_taken).count();
    assert_eq!(taken(&cluster), 0);
    assert_eq!(taken(cluster.when(volume("two"))), 2);
}
