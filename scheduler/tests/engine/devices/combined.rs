//! Claims that the scheduler makes, together with gangs, volumes, extenders, preemption and crashes.

use berth_scheduler::Outcome;

use super::*;

const READY: &[&str] = &["Attached", "Warm"];

fn with_gangs() -> Manifest {
    profile().enabling("Coscheduling")
}

fn gang(members: impl IntoIterator<Item = Manifest>) -> Vec<Manifest> {
    let members = members.into_iter().map(|it| it.labelled("scheduling.x-k8s.io/pod-group=job"));
    let mut objects: Vec<_> = members.collect();
    objects.push(object(Kind::PodGroup, "default/job").spec(json!({"minMember": objects.len()})));
    objects
}

/// A pod that waits at PreBind until the test binds its volume claim.
fn with_volume(pod: Manifest) -> [Manifest; 3] {
    let late =
        json!({"provisioner": "disk.example.com", "volumeBindingMode": "WaitForFirstConsumer"});
    let mount = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    [
        object(Kind::StorageClass, "late").merged(late),
        object(Kind::PersistentVolumeClaim, "default/data")
            .spec(json!({"storageClassName": "late"})),
        pod.pushing("spec.volumes", mount),
    ]
}

fn provision(cluster: &mut Cluster) -> &mut Cluster {
    let owner = json!({"claimRef": {"namespace": "default", "name": "data"}});
    let completed = json!({"annotations": {"pv.kubernetes.io/bind-completed": "yes"}});
    cluster
        .when(object(Kind::PersistentVolume, "made").spec(owner))
        .edit(object(Kind::PersistentVolumeClaim, "default/data"), |claim| {
            claim.metadata(completed).spec(json!({"volumeName": "made"}))
        })
}

#[test]
fn a_large_gang_starts_soon_after_a_crash_that_left_a_claim_of_each_member() {
    let mut cluster = given(with_gangs(), [node("n"), slice("n", &[0; 24]), backing()]);
    cluster.hold(BINDS).apply(gang((0..24).map(|at| gpus(&format!("p{at}"), 1))));
    assert_eq!(cluster.claims().len(), 24);
    cluster.crash(&with_gangs()).release(BINDS).wait_secs(15);
    assert_eq!((cluster.server.bound.len(), cluster.claims().len()), (24, 24));
}

#[test]
fn all_members_of_a_gang_soon_give_up_devices_that_have_failed() {
    let names: Vec<_> = (0..12).map(|at| format!("p{at}")).collect();
    let supply = [node("n"), class(), offering(vec![slow(); 12])];
    let mut cluster =
        given(with_gangs(), supply.into_iter().chain(names.iter().map(|it| one_gpu(it))));
    cluster.apply(gang(names.iter().map(|it| pod(it).claiming(it))));
    cluster.when(slice("n", &[0; 12]).named("quick").in_pool("z", 1));
    cluster.report_on_all_claims(&["Lost"]).wait_secs(15);
    assert_eq!(cluster.server.bound.len(), 12);
}

#[test]
fn no_member_is_bound_until_the_devices_of_all_are_ready() {
    let mut cluster = given(with_gangs(), [node("n"), offering([json!({}), slow()]), backing()]);
    cluster.apply(gang([gpus("a", 1), gpus("b", 1)])).wait_secs(59);
    assert_eq!((cluster.server.bound.len(), cluster.claims().len()), (0, 2));
    cluster.wait_secs(1).expect("a", Pending("was not ready to be bound in time"));
    assert_eq!(cluster.claims().len(), 0);
    cluster.wait_secs(10).report_on_all_claims(READY);
    assert_eq!((cluster.server.bound.len(), cluster.claims().len()), (2, 2));
}

#[test]
fn a_pod_that_waits_for_its_volume_keeps_its_devices() {
    let mut cluster = given(profile(), [node("n"), slice("n", &[0]), backing()]);
    cluster.apply(with_volume(gpus("p", 1))).expect("p", Untouched);
    cluster.when(gpus("late", 1)).then(Pending(NO_DEVICES));
    provision(&mut cluster).expect("p", Bound);
    assert_eq!(cluster.claims()[0].consumers(), ["p"]);
}

#[test]
fn a_pod_is_not_bound_to_a_node_that_withdrew_its_resource_while_it_waited() {
    let mut cluster = given(profile(), [node("n").with(&format!("{GPU}=1")), backing()]);
    cluster.apply(with_volume(gpus("p", 1))).when(node("n").with(&format!("{GPU}=0")));
    provision(&mut cluster).expect("p", Pending("node n no longer offers vendor.io/gpu"));
}

#[test]
fn from_1_36_a_victim_that_waits_for_its_device_gives_it_back() {
    let mut cluster = given(profile(), [node("n"), offering([slow()]), backing()]);
    cluster.upgrade_to(Release::V1_36).when(gpus("low", 1).requesting("cpu=4")).then(Untouched);
    cluster.when(pod("high").requesting("cpu=4").priority(1)).wait_secs(10).then(Bound);
    cluster.expect("low", Pending("Insufficient cpu"));
    assert_eq!(cluster.claims().len(), 0);
}

#[test]
fn an_extender_binds_only_after_the_claim_is_named_and_its_refusal_deletes_the_claim() {
    let extender = json!({"urlPrefix": "http://127.0.0.1:1", "bindVerb": "bind"});
    let objects = [node("n"), slice("n", &[0]), backing()];
    let mut cluster = given(profile().pushing("extenders", extender), objects);
    let lane = Lane::Requests(Verb::BindThrough);
    cluster.hold(lane).when(gpus("p", 1));
    assert_eq!(cluster.claim_status("p")["resourceClaimName"], cluster.claims()[0].name());
    cluster.refuse_next(Verb::BindThrough, Outcome::Failed("denied".into())).release(lane);
    assert_eq!(cluster.then(Pending("denied")).claims().len(), 0);
    cluster.wait_secs(2).then(Bound);
    assert_eq!(cluster.claim_status("p")["resourceClaimName"], cluster.claims()[0].name());
}

#[test]
fn advice_names_the_claim_that_an_attempt_has_made() {
    let mut cluster = given(profile(), [node("n"), offering([slow()]), backing()]);
    cluster.when(gpus("p", 1)).crash(&profile()).hold(Lane::Requests(Verb::Write)).settle();
    let advice = cluster.report().diagnostics.remove(0).advice;
    let start = format!("Claim default/{} was made for", cluster.claims()[0].name());
    assert!(matches!(&advice[..], [only] if only.starts_with(&start)), "{advice:?}");
}

#[test]
fn a_gangs_advice_and_records_count_each_device_once() {
    let member = |name: &str| pod(name).labelled("scheduling.x-k8s.io/pod-group=g").claiming(name);
    let objects = [
        class(),
        node("a"),
        slice("a", &[0]),
        node("b").tainted("spot:NoSchedule"),
        slice("b", &[0]),
        object(Kind::PodGroup, "default/g").spec(json!({"minMember": 2})),
        one_gpu("p"),
        one_gpu("q"),
        member("p"),
        member("q"),
    ];
    let mut cluster = given(profile().enabling("Coscheduling").explaining(), objects);
    assert_eq!(cluster.advice()[0], "Tolerating spot:NoSchedule would let gang default/g start.");
    cluster.apply([node("b")]).wait_secs(20);
    let mut feasible = ["p", "q"].map(|name| cluster.record(name).unwrap().feasible);
    feasible.sort_unstable();
    assert_eq!(feasible, [Some(1), Some(2)]);
}
