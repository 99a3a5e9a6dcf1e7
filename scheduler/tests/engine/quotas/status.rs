//! What a queue's status, its metrics and its waiting pods show.

use berth_scheduler::Outcome;

use super::*;

fn status_writes(cluster: &Cluster) -> usize {
    cluster.server.writes.iter().filter(|it| it.path.contains("schedulerqueues")).count()
}

#[test]
fn the_status_and_the_metrics_show_use_share_and_waiting_pods() {
    let spec = queue("a").guaranteed(format!("{GPU}=4,memory=1Gi")).limited(12).weighing(2);
    let mut teams = Teams::new([spec.metadata(json!({"generation": 3})), gpu_node("n", 8)]);
    teams.add(12, job("a/p", 1).requesting("memory=64Mi")).settle(0, &[8]);
    let mut status = teams.cluster.queue_status("a");
    assert_eq!(status["conditions"].take().as_array().map(Vec::len), Some(2));
    let summary = json!({
        "used": "memory=512Mi,vendor.io/gpu=8",
        "guaranteed": "memory=1Gi,vendor.io/gpu=4",
        "limit": "vendor.io/gpu=12",
    });
    assert_eq!(
        status,
        json!({
            "observedGeneration": 3, "share": "0.250", "pendingPods": 4, "summary": summary, "conditions": null,
            "used": {GPU: "8", "memory": "512Mi"}, "borrowed": {GPU: "4", "memory": "0"},
        })
    );
    for (series, value) in [
        (r#"berth_queue_used{queue="a",resource="vendor.io/gpu"}"#, 8.0),
        (r#"berth_queue_guaranteed{queue="a",resource="vendor.io/gpu"}"#, 4.0),
        (r#"berth_queue_limit{queue="a",resource="vendor.io/gpu"}"#, 12.0),
        (r#"berth_queue_share{queue="a"}"#, 0.25),
        (r#"berth_queue_pending_pods{queue="a"}"#, 4.0),
        (r#"berth_queue_wait_seconds_count{queue="a"}"#, 8.0),
    ] {
        assert_eq!(teams.cluster.metric(series), value, "{series}");
    }
    let mut text = String::new();
    teams.cluster.delete(queue("a")).engine.encode_metrics(&mut text);
    assert!(!text.contains(r#"queue="a""#), "{text}");
}

#[test]
fn what_is_no_longer_counted_leaves_the_status() {
    let mut cluster =
        given(profile(), [queue("a").limited("cpu=8"), gpu_node("n", 8), job("a/p", 1)]);
    assert_eq!(cluster.queue_status("a")["used"], json!({"cpu": "0"}));
    cluster.edit(queue("a"), |it| it.spec(json!({"limit": null})).guaranteed(2));
    let status = cluster.queue_status("a");
    assert_eq!((&status["used"], &status["summary"]["limit"]), (&json!({GPU: "1"}), &Value::Null));
}

#[test]
fn a_condition_says_when_the_guarantees_exceed_the_cluster() {
    let mut cluster =
        given(profile(), [queue("a").guaranteed(6), queue("b").guaranteed(4), gpu_node("n", 7)]);
    let condition = cluster.queue_status("b")["conditions"][1].take();
    assert_eq!([&condition["type"], &condition["status"]], ["Overcommitted", "True"]);
    assert_eq!(
        condition["message"],
        "The guarantees of all queues add up to 10 vendor.io/gpu, and the cluster has 7."
    );
    assert_eq!(
        cluster.when(gpu_node("more", 3)).queue_status("b")["conditions"][1]["status"],
        "False"
    );
}

#[test]
fn a_status_is_written_only_when_it_changes_and_again_after_a_failure() {
    let mut cluster = given(profile(), [gpu_node("n", 8)]);
    cluster
        .refuse_next(Verb::Write, Outcome::Failed("no".into()))
        .apply([queue("a"), job("a/p", 9)]);
    assert_eq!(status_writes(cluster.wait_secs(9)), 0);
    assert_eq!(cluster.queue_status("a")["pendingPods"], 1);
    assert_eq!(status_writes(cluster.wait_secs(900).restart_with(&profile()).wait_secs(900)), 1);
}

#[test]
fn a_status_that_has_long_been_right_follows_the_next_pod() {
    let mut cluster = given(profile(), [gpu_node("n", 8), queue("a").guaranteed(1)]);
    cluster.wait_secs(5).when(job("a/runs", 2).on("n"));
    assert_eq!(cluster.queue_status("a")["used"][GPU], "2");
    cluster.wait_secs(5).when(job("a/waits", 9));
    assert_eq!(cluster.queue_status("a")["pendingPods"], 1);
}

#[test]
fn many_statuses_are_written_a_few_at_a_time() {
    let mut cluster = given(profile(), (0..50).map(|at| queue(&format!("q{at}"))));
    assert_eq!([0, 1, 1].map(|seconds| status_writes(cluster.wait_secs(seconds))), [20, 40, 50]);
}

#[test]
fn a_waiting_pod_is_told_who_is_ahead() {
    let queues = [queue("a").guaranteed(1).limited(9), queue("b"), gpu_node("n", 2)];
    let mut cluster = given(profile(), queues.into_iter().chain([job("a/runs", 2).on("n")]));
    cluster
        .when(job("b/p", 3))
        .then(Pending("Queue b uses 0 vendor.io/gpu. No other queue is ahead of it."));
    cluster.when(job("a/p", 1)).then(Pending(
        "Queue a uses 2 vendor.io/gpu (guaranteed 1, limit 9). Queue b has a lower share, and is ahead of it.",
    ));
}

#[test]
fn who_is_ahead_follows_each_new_queue_that_waits_and_each_change_of_a_share() {
    let teams = ["a", "b", "c", "d", "e", "f"];
    let running =
        teams.iter().zip(1..).map(|(team, gpus)| job(&format!("{team}/runs"), gpus).on("n"));
    let objects = teams.map(queue).into_iter().chain([gpu_node("n", 30)]).chain(running);
    let mut cluster = given(profile(), objects);
    for (at, (team, ahead)) in [
        ("f", "No other queue is"),
        ("e", "No other queue is"),
        ("f", "Queue e has"),
        ("d", "No other queue is"),
        ("c", "No other queue is"),
        ("f", "Queues c, d and e have"),
        ("b", "No other queue is"),
        ("a", "No other queue is"),
        ("f", "Queues a, b, c and others have"),
        ("c", "Queues a and b have"),
    ]
    .into_iter()
    .enumerate()
    {
        cluster.when(job(&format!("{team}/p{at}"), 99)).then(Pending(ahead));
    }
    cluster.when(job("a/more", 9).on("n"));
    cluster.when(job("f/last", 99)).then(Pending("Queues b, c, d and others have"));
}

#[test]
fn without_queues_nothing_is_written_and_no_timer_runs() {
    let cluster = given(profile(), [gpu_node("n", 8), job("a/p", 1)]);
    assert_eq!((cluster.server.writes.len(), cluster.engine.next_wakeup()), (0, None));
}
