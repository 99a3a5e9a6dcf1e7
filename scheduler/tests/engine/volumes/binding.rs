//! What is written for a claim that waits for its pod, and what happens when that goes wrong.

use berth_scheduler::{Outcome, Registry, Simulation};

use super::*;
use crate::support::{cluster::resolve, manifest::ZONE};

fn volume_of<'a>(cluster: &'a Cluster, claim: &str) -> &'a str {
    cluster.stored_claim(claim).text("/spec/volumeName")
}

/// The only volume, `v`, is assumed for pod `p`, and `rival` wants it too.
fn contest(prepare: impl FnOnce(&mut Cluster) -> &mut Cluster) -> Cluster {
    let objects = [node("a"), node("b"), manual_class(), volume("v"), claim("data"), claim("its")];
    let mut cluster = given(profile(), objects);
    prepare(&mut cluster)
        .when(pod("p").mounting("data").selecting(&format!("{HOSTNAME}=a")))
        .when(pod("rival").mounting("its"));
    cluster
}

#[test]
fn the_smallest_volume_is_claimed_and_the_pod_is_bound_only_after_the_claim() {
    let sizes = [("small", "1Gi"), ("large", "50Gi"), ("snug", "6Gi")];
    let mut cluster = given(profile(), sizes.map(|(name, size)| volume(name).sized(size)));
    let version =
        cluster.find(Kind::PersistentVolume, "snug").unwrap().0["metadata"]["resourceVersion"]
            .clone();
    cluster.apply([node("a"), manual_class(), claim("data")]);
    let stored = cluster.stored_claim("data").0["metadata"].clone();
    cluster.when(pod("p").mounting("data")).wait_secs(60).then(Untouched);

    let [write] = &cluster.server.writes[..] else { panic!("{:?}", cluster.server.writes) };
    assert_eq!(write.path, "/api/v1/persistentvolumes/snug");
    let annotations = json!({"pv.kubernetes.io/bound-by-controller": "yes"});
    let owner =
        Manifest(stored).merged(json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim"}));
    assert_eq!(
        write.body,
        json!({
            "metadata": {"resourceVersion": version, "annotations": annotations},
            "spec": {"claimRef": owner.0},
        })
    );
    cluster.when(pod("unrelated")).then(Bound).bind_claims().expect("p", BoundTo("a"));
}

#[test]
fn a_pods_claims_choose_from_small_to_large_and_what_is_left_over_is_provisioned() {
    let claims = [claim("large").sized("9Gi"), claim("medium"), claim("small").sized("1Gi")];
    let mut cluster =
        given(profile(), [node("a"), class(), volume("five"), volume("nine").sized("9Gi")]);
    let pod = pod("p").mounting("large").mounting("medium").mounting("small").mounting("small");
    cluster.apply(claims).when(pod).bind_claims().then(Bound);
    assert_eq!(
        ["small", "medium", "large"].map(|claim| volume_of(&cluster, claim)),
        ["five", "nine", "made-large"]
    );
}

#[test]
fn a_pre_bound_volume_wins_and_is_not_marked_as_bound_by_the_controller() {
    let pre_bound = volume("large").sized("50Gi").pre_bound("data", "");
    let mut cluster =
        given(profile(), [node("a"), class(), volume("snug"), pre_bound, claim("data")]);
    cluster.when(pod("p").mounting("data")).bind_claims().then(Bound);
    assert_eq!(volume_of(&cluster, "data"), "large");
    assert_eq!(cluster.server.writes[0].body["metadata"]["annotations"], Value::Null);
}

#[test]
fn pods_that_share_a_claim_follow_its_assumed_binding_in_every_profile() {
    for supply in [
        vec![class()],
        vec![manual_class(), volume("va").local_to("a"), volume("vb").local_to("b")],
    ] {
        let mut cluster = given(profile(), [node("a"), node("b").with("cpu=64"), claim("data")]);
        cluster.apply(supply).set_profile(&profile().merged(json!({"schedulerName": "second"})));
        cluster
            .hold(Lane::Requests(Verb::Write))
            .when(pod("first").mounting("data").selecting(&format!("{HOSTNAME}=a")))
            .when(pod("second").mounting("data").scheduled_by("second"))
            .release(Lane::Requests(Verb::Write))
            .bind_claims();
        for pod in ["first", "second"] {
            assert_eq!(cluster.expect(pod, BoundTo("a")).failures(pod), 0);
        }
    }
}

#[test]
fn an_assumed_volume_goes_to_the_next_pod_however_the_attempt_ends() {
    let endings: [fn(&mut Cluster) -> &mut Cluster; _] = [
        |cluster| cluster.delete(pod("p")),
        |cluster| cluster.edit(pod("p"), Manifest::terminating),
        |cluster| cluster.edit(pod("p"), |pod| pod.on("a")),
        |cluster| cluster.delete(node("a")),
        |cluster| cluster.delete(claim("data")),
        |cluster| cluster,
    ];
    for end in endings {
        let mut cluster = contest(|it| it.hold(Lane::Requests(Verb::Write)));
        end(cluster.then(Pending(NO_VOLUME)))
            .refuse_next(Verb::Write, Outcome::Failed("denied".into()))
            .release(Lane::Requests(Verb::Write))
            .bind_claims()
            .then(Bound);
    }
}

#[test]
fn a_conflict_is_resolved_by_what_the_watch_then_shows() {
    let lane = Lane::Watch(Kind::PersistentVolume);
    let mut cluster = contest(|it| it.hold(lane).apply([volume("v").labelled("a=b")]));
    cluster.wait_secs(5).release(lane).bind_claims().expect("p", Bound);
    assert_eq!((cluster.server.writes.len(), cluster.failures("p")), (2, 0));

    let mut cluster = contest(|it| it.hold(lane).apply([volume("v").pre_bound("thief", "uid")]));
    cluster.release(lane).expect("p", Pending(r#"binding volumes: pv "v" is no longer available"#));
    assert_eq!(cluster.server.writes.len(), 1);
}

#[test]
fn a_volume_stays_assumed_until_its_own_watch_shows_it_taken() {
    let lane = Lane::Watch(Kind::PersistentVolume);
    let mut cluster = contest(|it| it.hold(lane));
    cluster.bind_claims().release(lane).expect("p", Bound).then(Pending(NO_VOLUME));
    assert_eq!(cluster.server.writes.len(), 1);
}

#[test]
fn a_binding_that_is_undone_fails_with_its_cause_and_frees_the_room() {
    let made = volume("made").local_to("b").pre_bound("data", "");
    for (supply, undoing, cause) in [
        (class(), vec![claim("data")], r#"selectedNode annotation reset for PVC "data""#),
        (class(), vec![claim("data").noting("a=b")], r#"provisioning failed for PVC "data""#),
        (volume("v"), vec![volume("v")], r#"ClaimRef got reset for pv "v""#),
        (
            class(),
            vec![made, claim("data").bound_to("made")],
            r#"pv "made" node affinity doesn't match node "a": no matching NodeSelectorTerms"#,
        ),
        (
            class(),
            vec![claim("data").metadata(json!({"uid": "new"}))],
            r#"persistentvolumeclaim "data" not found"#,
        ),
    ] {
        let message =
            format!(r#"running PreBind plugin "VolumeBinding": binding volumes: {cause}"#);
        given(profile(), [node("a"), class(), supply, claim("data")])
            .when(pod("p").mounting("data").requesting("cpu=4"))
            .when(pod("next").requesting("cpu=4"))
            .then(Pending("Insufficient cpu"))
            .apply(undoing)
            .expect("p", Pending(&message))
            .then(Bound);
    }
}

#[test]
fn the_wait_ends_after_the_profiles_timeout() {
    let impatient = json!({"name": "VolumeBinding", "args": {"bindTimeoutSeconds": 30}});
    given(profile().pushing("pluginConfig", impatient), [node("a"), class(), claim("data")])
        .when(pod("p").mounting("data"))
        .wait_secs(29)
        .then(Untouched)
        .wait_secs(1)
        .then(Pending("binding volumes: context deadline exceeded"))
        .wait_secs(5)
        .bind_claims()
        .then(Bound);
}

#[test]
fn a_simulation_binds_and_provisions_volumes_by_itself() {
    let registry = Registry::default();
    let mut simulation =
        Simulation::new(registry.clone(), &resolve(&profile(), &registry), 0).unwrap();
    let zonal = object(Kind::CSINode, "a")
        .pushing("spec.drivers", json!({"name": DRIVER, "topologyKeys": [ZONE]}));
    let local = json!({"storageClassName": "local"});
    for object in [
        node("a").in_zone("east"),
        node("b").in_zone("west"),
        zonal,
        class(),
        manual_class().metadata(json!({"name": "local"})),
        volume("v").local_to("b").spec(local.clone()).merged(json!({"status": null})),
        claim("static").spec(local.clone()),
        claim("too-late").spec(local),
        claim("new"),
        pod("p1").mounting("static"),
        pod("p2").mounting("too-late"),
        pod("p3").mounting("new").selecting(&format!("{ZONE}=east")),
        pod("p4").mounting("new").selecting(&format!("{ZONE}=west")),
    ] {
        simulation.add(object.decode());
    }
    while simulation.step() {}
    let placed: Vec<_> = simulation.placed().map(|pod| (pod.name(), pod.node_name())).collect();
    assert_eq!(placed, [("p1", Some("b")), ("p3", Some("a"))]);
    let messages: Vec<_> = simulation.pending().filter_map(|(_, message)| message).collect();
    assert!(messages[0].contains(NO_VOLUME), "{messages:?}");
    assert!(messages[1].contains("PersistentVolume's node affinity"), "{messages:?}");
}

#[test]
fn a_gangs_member_yields_the_node_to_which_anothers_volume_is_tied() {
    let gangs = json!({"plugins": {"multiPoint": {"enabled": [{"name": "Coscheduling"}]}}});
    let member = |name| {
        pod(name).labelled("scheduling.x-k8s.io/pod-group=g").requesting("cpu=4").mounting(name)
    };
    given(profile().merged(gangs), [node("roomy").with("cpu=7"), node("tight")])
        .apply([
            bound_claim("free"),
            bound_volume("free"),
            bound_claim("tied"),
            bound_volume("tied").local_to("roomy"),
        ])
        .apply([member("free"), member("tied")])
        .when(object(Kind::PodGroup, "default/g").spec(json!({"minMember": 2})))
        .expect("free", BoundTo("tight"))
        .expect("tied", BoundTo("roomy"));
}
