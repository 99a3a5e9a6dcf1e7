//! No binding passes a limit, and autoscalers see only the pods that it admits.

use berth_scheduler::Outcome;

use super::*;

const LIMIT: &str = "QueueLimit";
const ROOM: &str = "Unschedulable";

#[test]
fn a_pod_over_the_limit_is_told_what_is_used_of_what_and_starts_when_another_ends() {
    let mut cluster = given(profile(), [queue("a").guaranteed(2).limited(4), gpu_node("n", 8)]);
    cluster.when(job("a/first", 4)).then(Bound).when(job("a/second", 1)).then(Pending(
        "The pod asks for 1 vendor.io/gpu, which would take queue a over its limit. Queue a uses 4 \
         vendor.io/gpu (guaranteed 2, limit 4).",
    ));
    assert_eq!(cluster.reasons(), [LIMIT]);
    assert_eq!(
        cluster.report().diagnostics[0].advice,
        ["Queue a would need a limit of vendor.io/gpu=5 to take the pod as well."]
    );
    cluster.when(pod("a/without-gpus")).then(Bound);
    cluster.delete(pod("a/first")).expect("a/second", Bound);
}

#[test]
fn every_sort_of_resource_can_be_limited() {
    for (limit, request, bound) in [
        ("cpu=1500m", "cpu=500m", 3),
        ("memory=1Gi", "memory=512Mi", 2),
        ("pods=4", "", 4),
        ("vendor.io/gpu=0", "vendor.io/gpu=1", 0),
        ("vendor.io/gpu=0", "cpu=1", 5),
    ] {
        let mut teams = Teams::new([queue("a").limited(limit), gpu_node("n", 8)]);
        teams.add(5, pod("a/p").requesting(request)).settle(0, &[bound]);
    }
}

#[test]
fn bindings_in_flight_terminating_pods_and_other_schedulers_pods_count() {
    let mut cluster = given(profile(), [queue("a").limited(3), gpu_node("n", 8)]);
    cluster.apply([
        job("a/foreign", 1).scheduled_by("other").on("n"),
        job("a/ending", 1).on("n").terminating(),
    ]);
    cluster.hold(Lane::Requests(Verb::Bind)).when(job("a/first", 1));
    cluster.when(job("a/second", 1)).then(Pending("over its limit"));
    cluster
        .refuse_next(Verb::Bind, Outcome::Failed("no".into()))
        .release(Lane::Requests(Verb::Bind));
    cluster.expect("a/second", Bound).wait_secs(5).expect("a/first", Pending("over its limit"));
    cluster.delete(pod("a/ending")).expect("a/first", Bound);
}

#[test]
fn a_lowered_limit_starts_and_evicts_nothing() {
    let mut teams = Teams::new([queue("a").limited(8), gpu_node("n", 16)]);
    teams.add(9, job("a/p", 1)).settle(0, &[8]).cluster.apply([queue("a").limited(4)]);
    let condition = &teams.settle(0, &[8]).cluster.queue_status("a")["conditions"][0];
    assert_eq!([&condition["type"], &condition["status"]], ["OverLimit", "True"]);
    teams.cluster.delete(queue("a"));
    teams.settle(0, &[9]);
}

#[test]
fn a_more_important_pod_preempts_in_its_queue_to_get_under_the_limit() {
    let mut cluster = given(profile(), [queue("a").limited(2), gpu_node("n", 8)]);
    cluster.apply((0..2).map(|at| job(&format!("a/low{at}"), 1).running("n", at).lingering()));
    cluster.when(job("a/high", 1).priority(5)).then(NominatedTo("n"));
    cluster.when(job("a/replacement", 1)).wait_secs(30).expect("a/high", NominatedTo("n"));
    assert_eq!(cluster.server.evicted, ["low1"]);
    cluster.delete(pod("a/low1")).expect("a/high", Bound).expect("a/replacement", Pending("limit"));
}

#[test]
fn autoscalers_see_only_as_many_pods_as_fit_the_limit_together() {
    let mut cluster = given(profile(), [queue("a").limited(16), node("no-gpus")]);
    cluster.apply((0..5).map(|at| job(&format!("a/p{at}"), 8)));
    assert_eq!(cluster.reasons(), [ROOM, ROOM, LIMIT, LIMIT, LIMIT]);
    assert_eq!(cluster.restart_with(&profile()).reasons(), [ROOM, ROOM, LIMIT, LIMIT, LIMIT]);
    assert_eq!(cluster.delete(pod("a/p0")).reasons(), [ROOM, ROOM, LIMIT, LIMIT]);
    assert_eq!(
        cluster.when(job("a/urgent", 8).priority(1)).reasons(),
        [ROOM, LIMIT, LIMIT, LIMIT, ROOM]
    );
    assert_eq!(cluster.when(gpu_node("n", 8)).reasons(), [ROOM, LIMIT, LIMIT, LIMIT]);
}

#[test]
fn without_any_node_one_pod_still_asks_for_one() {
    let mut cluster = given(profile(), [queue("a").limited(8)]);
    cluster.apply((0..3).map(|at| job(&format!("a/p{at}"), 8)));
    assert_eq!(cluster.reasons(), [ROOM, LIMIT, LIMIT]);
}

#[test]
fn a_pod_for_which_no_node_comes_gives_the_next_its_place() {
    let mut cluster = given(profile(), [queue("a").limited(8), node("no-gpus")]);
    cluster.apply([job("a/hopeless", 8).priority(9), job("a/next", 8)]);
    assert_eq!(cluster.wait_secs(14 * 60).reasons(), [ROOM, LIMIT]);
    assert_eq!(cluster.wait_secs(7 * 60).reasons(), [LIMIT, ROOM]);
}

#[test]
fn a_pod_that_autoscalers_do_not_see_still_takes_room_that_comes_free() {
    let mut cluster = given(profile(), [queue("a").limited(8), node("no-gpus")]);
    cluster.apply([job("a/hopeless", 8).selecting("no=where"), job("a/next", 8)]);
    cluster.when(gpu_node("n", 8)).expect("a/next", Bound);
    assert_eq!(cluster.reasons(), [LIMIT]);
}

#[test]
fn a_gang_is_shown_to_autoscalers_whole_or_not_at_all() {
    for (limit, reason, message) in
        [(24, ROOM, "gang a/train"), (16, LIMIT, "The gang asks for 24")]
    {
        let mut teams = Teams::new([queue("a").limited(limit), gpu_node("n", 8)]);
        teams.add_gang(3, job("a/train", 8)).settle(0, &[0]);
        assert_eq!(teams.cluster.reasons(), [reason; 3]);
        teams.cluster.expect("a/train-0003", Pending(message));
    }
}

#[test]
fn a_gang_over_its_limit_does_not_ask_for_nodes_and_starts_when_the_limit_allows() {
    let mut teams = Teams::new([queue("a").limited(3), gpu_node("n", 8), job("a/old", 1).on("n")]);
    teams.add_gang(3, job("a/train", 1)).settle(0, &[0]);
    let status = &teams.cluster.find(Kind::PodGroup, "a/train").unwrap().0["status"];
    assert!(status["message"].as_str().unwrap().contains("over its limit"), "{status}");
    teams.cluster.delete(pod("a/old"));
    teams.settle(0, &[3]);
}

#[test]
fn gated_pods_count_as_nothing() {
    let gated = job("a/gated", 8).pushing("spec.schedulingGates", json!({"name": "admission"}));
    let mut cluster =
        given(profile(), [queue("a").limited(8), node("no-gpus"), gated, job("a/open", 8)]);
    assert_eq!(cluster.reasons(), ["", ROOM]);
    assert_eq!(cluster.queue_status("a")["pendingPods"], 1);

    cluster.wait_secs(500).delete(pod("a/open")).when(gpu_node("n", 8));
    cluster
        .edit(pod("a/gated"), |it| it.spec(json!({"schedulingGates": null})))
        .expect("a/gated", Bound);
    assert_eq!(cluster.metric(r#"berth_queue_wait_seconds_bucket{queue="a",le="0.25"}"#), 1.0);
}
