//! How claims are waited for, reserved, shared and given back.

use berth_scheduler::Outcome;

use super::*;

const CLAIMS: Lane = Lane::Watch(Kind::ResourceClaim);
const WRITES: Lane = Lane::Requests(Verb::Write);

/// A node with one device, and the claims `c` and `d` for one each.
fn one_device() -> Cluster {
    given(profile(), [node("n"), class(), slice("n", &[0]), one_gpu("c"), one_gpu("d")])
}

/// A claim that needs only one write to be allocated.
fn protected(name: &str) -> Manifest {
    one_gpu(name).metadata(json!({"finalizers": ["resource.kubernetes.io/delete-protection"]}))
}

fn denied() -> Outcome {
    Outcome::Failed("denied".into())
}

#[test]
fn a_claim_is_protected_allocated_and_reserved_before_the_binding() {
    let mut cluster = one_device();
    cluster.when(one_gpu("c").metadata(json!({"finalizers": ["example.com/own"]})));
    cluster.hold(Lane::Requests(Verb::Bind)).when(pod("p").claiming("c").claiming("c"));
    let (claim, uid) = (cluster.resource_claim("c"), cluster.pod("p").text("/metadata/uid"));
    assert_eq!(
        claim.0["metadata"]["finalizers"],
        json!(["example.com/own", "resource.kubernetes.io/delete-protection"])
    );
    assert_eq!(
        claim.0["status"]["reservedFor"],
        json!([{"resource": "pods", "name": "p", "uid": uid}])
    );
    assert_eq!(claim.devices(), ["n/g0"]);
    cluster.release(Lane::Requests(Verb::Bind)).then(BoundTo("n"));
}

#[test]
fn only_a_pod_with_claims_hears_about_them() {
    let mut cluster = given(profile(), [node("n"), class(), one_gpu("c")]);
    cluster.when(pod("plain").requesting("cpu=9")).then(Pending("1 Insufficient cpu. preemption:"));
    cluster.when(pod("p").claiming("c")).then(Pending(
        "0/1 nodes are available: 1 cannot allocate all claims. still not schedulable, \
         preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling.",
    ));
    cluster.when(class().metadata(json!({"name": "other"}))).delete(class()).wait_secs(301);
    cluster.then(Pending("does not exist. no new claims to deallocate, preemption:"));
}

#[test]
fn a_pod_is_gated_until_its_claims_can_be_used() {
    let templated = || {
        let reference = json!({"name": "gpu", "resourceClaimTemplateName": "one"});
        pod("p").metadata(json!({"uid": "mine"})).pushing("spec.resourceClaims", reference)
    };
    let made = |status: Value| templated().status(json!({"resourceClaimStatuses": [status]}));
    let generated = || made(json!({"name": "gpu", "resourceClaimName": "e"}));
    let owned = |uid: &str| {
        one_gpu("e").metadata(json!({"ownerReferences": [{"uid": uid, "controller": true}]}))
    };
    for (claim, pod, reason, cure) in [
        (
            one_gpu("c"),
            pod("p").claiming("e"),
            "could not find ResourceClaim \"default/e\"",
            one_gpu("e"),
        ),
        (
            one_gpu("e").terminating(),
            pod("p").claiming("e"),
            "resourceclaim \"e\" is being deleted",
            one_gpu("e"),
        ),
        (
            owned("mine"),
            templated(),
            "pod \"default/p\": ResourceClaim not created yet",
            generated(),
        ),
        (one_gpu("c"), templated(), "not created yet", made(json!({"name": "gpu"}))),
        (
            owned("theirs"),
            generated(),
            "default/e was not created for pod default/p",
            owned("mine"),
        ),
    ] {
        let mut cluster = one_device();
        cluster.when(claim).when(pod).then(Untouched);
        let report = format!("{:?}", cluster.report());
        assert!(report.contains(&reason.replace('"', "\\\"")), "{report}");
        cluster.when(cure).then(Bound);
    }
}

#[test]
fn every_cure_wakes_the_pod() {
    let east = json!({"matchExpressions": [{"key": "zone", "operator": "Exists"}]});
    let zonal = json!({"nodeName": null, "nodeSelector": {"nodeSelectorTerms": [east]}});
    let newer = || {
        slice("n", &[]).metadata(json!({"name": "newer"})).spec(json!({"pool": {"generation": 2}}))
    };
    let taken = || one_gpu("d").allocated("n", "g0");
    type Cure = Box<dyn Fn(&mut Cluster) -> &mut Cluster>;
    let apply = |object: Manifest| -> Cure { Box::new(move |it| it.apply([object.clone()])) };
    let delete = |object: Manifest| -> Cure { Box::new(move |it| it.delete(object.clone())) };
    for (obstacle, cure) in [
        (slice("n", &[]), apply(slice("n", &[0]))),
        (slice("n", &[0]).spec(json!({"nodeName": "m"})), apply(node("m"))),
        (slice("n", &[0]).spec(zonal), apply(node("n").labelled("zone=east"))),
        (newer(), delete(newer())),
        (class().spec(json!({"selectors": cel("false")})), apply(class())),
        (claim("c", json!([{"count": 2}])), apply(one_gpu("c").metadata(json!({"uid": "new"})))),
        (taken(), apply(one_gpu("d"))),
        (taken(), delete(taken())),
    ] {
        let mut cluster = one_device();
        cluster.when(obstacle).when(pod("p").claiming("c")).then(Pending(NO_DEVICES));
        cure(&mut cluster).then(Bound);
    }
}

#[test]
fn what_frees_no_device_wakes_nobody() {
    let mut cluster = one_device();
    cluster.when(pod("first").claiming("d")).when(pod("p").claiming("c"));
    cluster.when(one_gpu("e")).when(pod("sharer").claiming("d")).then(Bound);
    cluster.when(node("n").with("cpu=8")).when(slice("n", &[0])).delete(pod("first")).wait_secs(60);
    assert_eq!(cluster.failures("p"), 1);
}

#[test]
fn pods_that_share_a_claim_follow_it_even_before_it_is_written() {
    let objects = [node("a"), node("b"), class(), slice("a", &[0]), slice("b", &[0]), one_gpu("c")];
    let mut cluster = given(profile(), objects);
    let pods = ["x", "y", "z"].map(|name| pod(name).requesting("cpu=2").claiming("c"));
    cluster.hold(WRITES).apply(pods).release(WRITES);
    let node = cluster.pod("x").node_name().unwrap().to_owned();
    cluster.expect("y", BoundTo(&node));
    cluster
        .expect("z", Pending("1 resourceclaim not available on the node. still not schedulable"));
    assert_eq!(cluster.resource_claim("c").consumers(), ["x", "y"]);
    assert_eq!(cluster.server.writes.len(), 3, "no write met a conflict");
}

#[test]
fn an_allocation_that_only_hinders_is_given_up() {
    let for_other = json!({"reservedFor": [{"resource": "pods", "name": "other", "uid": "other"}]});
    let for_self = json!({"reservedFor": [{"resource": "pods", "name": "p", "uid": "p"}]});
    for (status, expected, device) in [
        (json!({}), BoundTo("b"), "b/g0"),
        (for_self, BoundTo("b"), "b/g0"),
        (for_other, Pending("still not schedulable"), "a/g0"),
    ] {
        let stale = one_gpu("c").allocated("a", "g0").status(status);
        let objects = [node("a").cordoned(), node("b"), class(), slice("b", &[0]), stale];
        let mut cluster = given(profile(), objects);
        cluster.when(pod("p").metadata(json!({"uid": "p"})).claiming("c")).then(expected);
        assert_eq!(cluster.resource_claim("c").devices(), [device]);
        let said = cluster.events("p", "FailedScheduling")[0];
        assert_eq!(said.contains("deallocation of ResourceClaim completed"), device == "b/g0");
    }
}

#[test]
fn a_failed_write_frees_the_device_for_a_pod_that_waited() {
    one_device()
        .hold(WRITES)
        .when(pod("first").claiming("c"))
        .when(pod("second").claiming("d"))
        .then(Pending(NO_DEVICES))
        .refuse_next(Verb::Write, denied())
        .release(WRITES)
        .then(Bound)
        .expect(
            "first",
            Pending("PreBind plugin \"DynamicResources\": reserving claim default/c: denied"),
        );
}

#[test]
fn a_failed_binding_takes_the_reservation_back_and_keeps_the_allocation() {
    let mut cluster = one_device();
    cluster.when(pod("other").claiming("c")).refuse_next(Verb::Bind, denied());
    cluster.when(pod("p").claiming("c")).then(Pending("denied"));
    assert_eq!(cluster.resource_claim("c").consumers(), ["other"]);
    assert_eq!(cluster.resource_claim("c").devices(), ["n/g0"]);
    cluster.wait_secs(1).then(Bound);
    assert_eq!(cluster.resource_claim("c").consumers(), ["other", "p"]);
}

#[test]
fn a_claim_that_changes_under_a_write_is_read_again() {
    for (change, expected) in [
        (one_gpu("c").labelled("edited=yes"), Bound),
        (one_gpu("c").allocated("n", "g0"), Bound),
        (
            one_gpu("c").allocated("m", "g0"),
            Pending("default/c got allocated elsewhere in the meantime"),
        ),
        (one_gpu("c").terminating(), Pending("claim default/c got deleted in the meantime")),
    ] {
        one_device()
            .hold(WRITES)
            .when(pod("p").claiming("c"))
            .when(change)
            .release(WRITES)
            .then(expected);
    }
}

#[test]
fn a_device_stays_taken_while_the_write_of_a_deleted_pod_may_land() {
    for (refusal, expected) in [(None, Pending(NO_DEVICES)), (Some(denied()), Bound)] {
        let mut cluster = one_device();
        cluster
            .when(protected("c"))
            .hold(WRITES)
            .when(pod("gone").claiming("c"))
            .delete(pod("gone"));
        cluster.when(pod("p").claiming("d")).then(Pending(NO_DEVICES));
        if let Some(refusal) = refusal {
            cluster.refuse_next(Verb::Write, refusal);
        }
        cluster.release(WRITES).then(expected);
    }
}

#[test]
fn a_silent_watch_ends_the_attempt_and_frees_nothing_that_was_written() {
    let mut cluster = one_device();
    cluster.when(protected("c")).hold(CLAIMS).when(pod("p").claiming("c"));
    cluster.wait_secs(30).then(Pending("the watch has not shown the write in time"));
    cluster.when(pod("rival").claiming("d")).then(Pending(NO_DEVICES));
    cluster.release(CLAIMS).wait_secs(10).expect("p", Bound).then(Pending(NO_DEVICES));
}

#[test]
fn standing_by_forgets_what_was_not_written() {
    let mut cluster = one_device();
    cluster.hold(WRITES).when(pod("gone").claiming("c")).delete(pod("gone"));
    cluster.engine.stand_by(cluster.now);
    cluster.outbox.clear();
    cluster.release(WRITES).when(pod("p").claiming("d")).then(Bound);
}

#[test]
fn a_gang_takes_all_of_its_devices_or_none() {
    let plugins = json!({"plugins": {"multiPoint": {"enabled": [{"name": "Coscheduling"}]}}});
    let member =
        |name, claim| pod(name).labelled("scheduling.x-k8s.io/pod-group=job").claiming(claim);
    let mut cluster = one_device();
    cluster.set_profile(&profile().merged(plugins)).apply([
        object(Kind::PodGroup, "default/job").spec(json!({"minMember": 3})),
        one_gpu("c").allocated("gone", "g0"),
        member("x", "c"),
        member("y", "c"),
        member("z", "d"),
    ]);
    cluster.wait_secs(10).expect("x", Pending("gang default/job"));
    assert!(["c", "d"].iter().all(|claim| cluster.resource_claim(claim).devices().is_empty()));
    cluster.when(slice("n", &[0, 0])).wait_secs(10);
    cluster.expect("x", Bound).expect("y", Bound).expect("z", Bound);
}

#[test]
fn advice_says_how_many_devices_are_free() {
    let mut cluster = one_device();
    cluster.when(claim("e", json!([{"count": 2}]))).when(pod("p").claiming("e")).wait_secs(10);
    let report = format!("{:?}", cluster.report());
    let advice = "Request r0 of claim default/e asks for 2 devices; the most that match and are free \
                  on a node that passes all else is 1.";
    assert!(report.contains(advice), "{report}");
}
