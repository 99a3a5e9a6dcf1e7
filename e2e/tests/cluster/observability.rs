//! What the operator says about itself: the status, metrics, logs and its exit.

use std::collections::BTreeSet;
use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant, UNIX_EPOCH};

use berth_e2e::objects::{SCHEDULER, node, pod, queue};
use berth_e2e::programs::run;
use berth_e2e::{Object, Signal, World, manifests};
use serde_json::{Value, json};

use crate::serve;

fn group_sizes(profile: &Object) -> Vec<u64> {
    let groups = profile["status"]["diagnostics"].as_array().into_iter().flatten();
    groups.filter_map(|group| group["count"].as_u64()).collect()
}

#[test]
fn diagnostics_group_pods_by_cause_and_empty_when_they_are_placed_or_deleted() {
    let world = World::new();
    world.add(node("a"));
    let large = world.add_all((0..12).map(|index| pod(&format!("large-{index}")).cpu("9")));
    world.add(pod("choosy").spec(json!({"nodeSelector": {"disk": "fast"}})));
    let (_operator, profile) = serve(&world, json!({}));

    let status =
        world.wait_for(&profile, "there are two groups", |profile| group_sizes(profile) == [12, 1])
            ["status"]
            .clone();
    assert_eq!(status["pendingPods"], 13);
    assert_eq!(
        status["diagnostics"][0]["causes"],
        json!([{"plugin": "NodeResourcesFit", "reason": "Insufficient cpu", "nodes": 1}])
    );
    assert_eq!(status["diagnostics"][0]["message"], world.pending(&large[0], ""));
    assert_eq!(status["diagnostics"][1]["examplePods"], json!(["default/choosy"]));
    let described =
        run(world.kubectl().unwrap().args(["describe", "schedulerprofile", SCHEDULER])).unwrap();
    assert!(described.contains("Insufficient cpu"), "{described}");

    world.api().delete_all(&large).unwrap();
    world.add(node("b").label("disk", "fast"));
    world.wait_for(&profile, "nothing waits", |profile| {
        profile["status"]["pendingPods"] == 0 && group_sizes(profile).is_empty()
    });
}

#[test]
fn the_status_is_small_and_written_at_most_once_a_second_and_only_when_it_changes() {
    const PODS: usize = 200;
    let world = World::new();
    world.add(node("a"));
    let (_operator, profile) = serve(&world, json!({}));
    // Unlike a watch, the API server's metric also shows the writes that change nothing.
    let writes = || {
        let status = [("resource", "schedulerprofiles"), ("subresource", "status")];
        berth_e2e::Metrics(world.api().text("/metrics").unwrap())
            .sum("apiserver_request_total", &status)
            .unwrap_or(0.0)
    };
    // A write can be read before the server has counted it.
    world.eventually("the first write is counted", || writes() > 0.0);

    let (began, before) = (Instant::now(), writes());
    for index in 0..PODS {
        let long = "x".repeat(60);
        world.add(
            pod(&format!("{long}.{long}.{index}"))
                .requesting(&format!("{long}.vendor-{index}.example/{long}"), "1"),
        );
        sleep(Duration::from_millis(10));
    }
    let full = world.wait_for(&profile, "every pod is counted", |profile| {
        profile["status"]["pendingPods"] == PODS
    });
    let written = writes() - before;
    assert!(
        written <= began.elapsed().as_secs_f64() + 2.0,
        "{written} writes in {:?}",
        began.elapsed()
    );
    assert!(
        !group_sizes(&full).is_empty() && full["status"].to_string().len() < 32 * 1024,
        "{:#}",
        full["status"]
    );

    world.eventually("the writes stop", || {
        let before = writes();
        sleep(Duration::from_millis(2500));
        writes() == before
    });
}

#[test]
fn metrics_count_attempts_and_pending_pods_and_forget_a_deleted_profile() {
    let world = World::new();
    world.add(node("a"));
    let (operator, profile) = serve(&world, json!({}));
    world.add_all([pod("fits"), pod("fits-too"), pod("too-large").cpu("9")]);

    let own = ("profile", SCHEDULER);
    for (name, labels, value) in [
        ("scheduler_schedule_attempts_total", &[own, ("result", "scheduled")][..], 2.0),
        ("scheduler_schedule_attempts_total", &[own, ("result", "unschedulable")], 1.0),
        ("scheduler_pending_pods", &[("queue", "unschedulable")], 1.0),
        ("scheduler_unschedulable_pods", &[own, ("plugin", "NodeResourcesFit")], 1.0),
    ] {
        world.eventually(&format!("{name}{labels:?} is {value}"), || {
            operator.metrics().unwrap().sum(name, labels) == Some(value)
        });
    }
    world.delete(&profile);
    world.eventually("no series names the profile", || {
        !operator.metrics().unwrap().0.contains(SCHEDULER)
    });
}

#[test]
fn the_process_is_measured_in_seconds_and_bytes() {
    let now = || UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let world = World::new();
    let began = now();
    let (operator, _) = serve(&world, json!({}));
    let metrics = operator.metrics().unwrap();
    let value = |name| metrics.sum(name, &[]).unwrap_or_else(|| panic!("{name} is not served"));
    let cpu_limit = (now() - began) * value("process_threads");
    for (name, plausible) in [
        // The times of the boot and of the start are both rounded down to seconds.
        ("process_start_time_seconds", began - 3.0..=now()),
        ("process_cpu_seconds_total", 0.0..=cpu_limit),
        ("process_resident_memory_bytes", 1e6..=value("process_virtual_memory_bytes")),
        ("process_open_fds", 4.0..=value("process_max_fds")),
    ] {
        assert!(plausible.contains(&value(name)), "{name} is {}, not {plausible:?}", value(name));
    }
}

#[test]
fn a_scorer_that_skips_shows_in_the_metrics_and_does_not_run() {
    const TIMINGS: &str = "scheduler_plugin_execution_duration_seconds_count";
    let world = World::new();
    world.add_all([node("a"), node("b")]);
    let (operator, _) = serve(&world, json!({}));
    let count = |plugin, point, status| {
        operator
            .metrics()
            .unwrap()
            .sum(TIMINGS, &[("plugin", plugin), ("extension_point", point), ("status", status)])
    };
    // Only some attempts are timed.
    let mut pods = (0..200).map(|index| pod(&format!("p-{index}")));
    while count("TaintToleration", "Score", "Success").unwrap_or(0.0) == 0.0 {
        world.placed(&world.add(pods.next().expect("none of 200 attempts was timed")));
    }
    assert!(count("NodeAffinity", "PreScore", "Skip") >= Some(1.0));
    assert_eq!(count("NodeAffinity", "Score", "Success").unwrap_or(0.0), 0.0);
}

#[test]
fn the_dashboard_and_the_alerts_name_only_metrics_and_labels_that_are_served() {
    let world = World::new();
    let queue = queue("all", json!({"namespaceSelector": {}, "guaranteed": {"cpu": "4"}}));
    world.add_all([queue, node("a"), pod("victim").cpu("4").on("a")]);
    let (operator, _) = serve(&world, json!({}));
    world.pending(&world.add(pod("too-large").cpu("9")), "");
    world.placed(&world.add(pod("preemptor").cpu("4").priority(10)));

    let dashboard: Value = serde_json::from_slice(
        &fs::read(manifests::path("manifests/monitoring/dashboard.json")).unwrap(),
    )
    .unwrap();
    let alerts = manifests::read("manifests/monitoring/alerts.yaml").unwrap();
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|panel| panel["type"] != "row")
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    let queries = targets
        .chain(alerts[0]["groups"][0]["rules"].as_array().unwrap())
        .map(|query| query["expr"].as_str().unwrap());
    let wanted: BTreeSet<_> = queries.flat_map(series_in).collect();
    assert!(wanted.contains(&("scheduler_schedule_attempts_total", "result")), "{wanted:?}");

    for (name, label) in wanted {
        world.eventually(&format!("{name} is served with the label {label}"), || {
            let served = operator.metrics().unwrap();
            let mut series =
                served.0.lines().filter(|line| line.split(['{', ' ']).next() == Some(name));
            // Prometheus adds the job.
            series.any(|line| label == "job" || line.contains(&format!("{label}=\"")))
        });
    }
}

/// Each metric in a query, with each label that selects it or by which the query groups.
fn series_in(query: &str) -> Vec<(&str, &str)> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let grouping =
        query.split(" by (").skip(1).flat_map(|rest| rest.split(')').next().unwrap().split(", "));
    let mut series = Vec::new();
    for (before, matchers) in query.split('}').filter_map(|part| part.split_once('{')) {
        let name = before.rsplit(|c| !is_name(c)).next().unwrap();
        let selecting =
            matchers.split(", ").map(|matcher| matcher.split(|c| !is_name(c)).next().unwrap());
        series.extend(selecting.chain(grouping.clone()).map(|label| (name, label)));
    }
    assert!(!series.is_empty(), "{query} does not select by job");
    series
}

#[test]
fn it_logs_json_and_stops_cleanly_on_sigterm() {
    let world = World::new();
    world.add(node("a"));
    let (mut operator, _) = serve(&world, json!({}));
    let pod = world.add(pod("p"));
    world.placed(&pod);
    operator.fetch("/healthz").unwrap();

    operator.signal(Signal::Terminate).unwrap();
    assert_eq!(operator.wait().unwrap().code(), Some(0));
    world.event(&pod, "Scheduled");
    let log = operator.log();
    assert!(log.contains(SCHEDULER), "the log does not mention the profile:\n{log}");
    for line in log.lines() {
        let entry: Value =
            serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        assert!(!["WARN", "ERROR"].contains(&entry["level"].as_str().unwrap()), "{line}");
    }
}
