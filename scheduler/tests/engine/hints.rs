//! Queueing hints: a waiting pod is woken by every cure, and by little else.

use berth_scheduler::Kind;

use crate::support::{
    manifest::{HOSTNAME, ZONE, object},
    rules::{apart_from, beside, spread},
    *,
};

fn tainted(name: &str) -> Manifest {
    node(name).tainted("team=ml:NoSchedule")
}

/// Makes a change while `job` waits, and returns whether that had it tried again.
#[track_caller]
fn is_woken_by(present: &[Manifest], job: &Manifest, change: Manifest) -> bool {
    let mut cluster = given(profile(), present.to_vec());
    let attempts = cluster.when(job.clone()).then(Pending("0/")).attempts;
    cluster.when(change).wait_secs(60).attempts > attempts
}

#[test]
fn taint_toleration_wakes_a_pod_only_when_it_may_now_tolerate_a_node() {
    let job = pod("job").tolerating("spot");
    for (change, wakes) in [
        (node("new"), true),
        (node("new").tainted("spot:NoSchedule"), true),
        (node("n"), true),
        (node("n").tainted("team=ml:PreferNoSchedule"), true),
        (job.clone().tolerating("team"), true),
        (tainted("new"), false),
        (tainted("n").tainted("spot:NoSchedule"), false),
        (node("n").tainted("team=web:NoSchedule"), false),
        (tainted("n").labelled("disk=ssd").with("cpu=64"), false),
        (job.clone().labelled("app=web"), false),
        (pod("other").on("n"), false),
    ] {
        assert_eq!(is_woken_by(&[tainted("n")], &job, change.clone()), wakes, "{}", change.0);
    }
}

#[test]
fn each_plugin_wakes_a_pod_for_its_own_cure_and_not_for_noise() {
    let port = |pod: Manifest| pod.container(json!({"ports": [{"hostPort": 80}]}));
    let finished = |pod: Manifest| pod.status(json!({"phase": "Succeeded"}));
    let web = |name| pod(name).labelled("app=web");
    let full = || pod("old").requesting("cpu=4").on("n");
    let zones = [node("a").in_zone("a"), node("b").in_zone("b").with("pods=0"), web("old").on("a")];
    for (present, job, cure, noise) in [
        (&[node("n").cordoned()][..], pod("job"), node("n"), node("new").cordoned()),
        (
            &[node("n")],
            pod("job").selecting("disk=ssd"),
            node("n").labelled("disk=ssd"),
            node("new"),
        ),
        (
            &[node("n"), port(pod("old")).on("n")],
            port(pod("job")),
            finished(pod("old")),
            pod("new").on("n"),
        ),
        (
            &[node("n"), full()],
            pod("job").requesting("cpu=1"),
            full().requesting("cpu=3"),
            full().requesting("cpu=3500m"),
        ),
        (
            &[node("n")],
            pod("job").requesting("cpu=5"),
            node("n").with("cpu=5"),
            node("new").with("memory=1Ti"),
        ),
        (
            &[node("n")],
            pod("job").requesting("cpu=5"),
            pod("job").requesting("cpu=4"),
            pod("job").requesting("cpu=6"),
        ),
        (
            &[node("n")],
            beside(pod("job"), "app=web", HOSTNAME),
            web("new").on("n"),
            pod("new").on("n"),
        ),
        (
            &[node("n"), web("old").on("n")],
            apart_from(pod("job"), "app=web", HOSTNAME),
            pod("old").on("n"),
            web("new").on("n"),
        ),
        (&zones, spread(web("job"), json!({})), web("new").on("b"), web("other/new").on("b")),
    ] {
        assert!(!is_woken_by(present, &job, noise.clone()), "{} woke {}", noise.0, job.0);
        given(profile(), present.to_vec()).when(job).when(cure).expect("job", Bound);
    }
}

#[test]
fn a_heartbeat_and_the_schedulers_own_status_patch_wake_nobody() {
    let beat =
        json!({"type": "Ready", "status": "True", "lastHeartbeatTime": "2026-01-01T00:00:40Z"});
    let mut cluster = given(profile(), [node("n")]);
    cluster
        .when(beside(pod("job"), "app=web", HOSTNAME))
        .edit(node("n"), |it| it.with_condition(beat));
    assert_eq!(cluster.relist(Kind::Node).relist(Kind::Pod).wait_secs(60).attempts, 1);
}

#[test]
fn any_plugin_that_rejected_a_pod_can_wake_it() {
    for cure in [node("tainted"), node("small"), node("closed")] {
        given(
            profile(),
            [tainted("tainted"), node("small").with("cpu=1"), node("closed").cordoned()],
        )
        .when(pod("job").requesting("cpu=2"))
        .when(cure.clone())
        .then(BoundTo(cure.name()));
    }
}

#[test]
fn a_node_that_appears_unfit_for_another_reason_is_not_missed_once_it_is_relabelled() {
    given(profile(), [tainted("old").labelled("disk=ssd")])
        .when(pod("job").selecting("disk=ssd"))
        .when(node("new"))
        .then(Pending("0/2 nodes"))
        .when(node("new").labelled("disk=ssd"))
        .then(BoundTo("new"));
}

#[test]
fn cures_that_kube_scheduler_leaves_to_its_flush_wake_a_pod_at_once() {
    let web = |name| pod(name).labelled("app=web");
    let hermit = apart_from(pod("hermit"), "app=web", HOSTNAME).on("n");
    given(profile(), [node("n"), hermit]).when(web("job")).delete(pod("hermit")).then(Bound);

    let zones = [node("a").in_zone("a"), node("b").in_zone("b").with("pods=0"), web("old").on("a")];
    let mut cluster = given(profile(), zones);
    cluster.when(spread(web("job"), json!({}))).then(Pending("topology spread"));
    cluster.edit(pod("old"), Manifest::terminating).then(BoundTo("a"));

    let term = json!({"topologyKey": ZONE, "labelSelector": {}, "namespaceSelector": {"matchLabels": {"team": "ml"}}});
    given(profile(), [node("n").in_zone("a"), pod("other/partner").on("n")])
        .when(rules::requiring(pod("job"), "podAffinity", term))
        .then(Pending("pod affinity rules"))
        .when(object(Kind::Namespace, "other").labelled("team=ml"))
        .then(Bound);
}

#[test]
fn a_failed_binding_wakes_the_pods_that_lacked_its_room() {
    given(profile(), [node("n")])
        .hold(Lane::Requests(Verb::Bind))
        .when(pod("first").requesting("cpu=3"))
        .when(pod("second").requesting("cpu=3"))
        .refuse_next(Verb::Bind, berth_scheduler::Outcome::Failed("denied".into()))
        .release(Lane::Requests(Verb::Bind))
        .then(BoundTo("n"));
}
