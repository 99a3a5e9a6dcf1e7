//! What a pod is taken to need, and which of that a profile may ignore.

use berth_scheduler::Kind;
use serde_json::Value;

use crate::support::{manifest::pairs, *};

fn ignoring(args: Value) -> Manifest {
    profile().configuring("NodeResourcesFit", args)
}

fn container(name: &str, requests: &str) -> Value {
    json!({"name": name, "resources": {"requests": pairs(requests)}})
}

fn with_init(pod: Manifest, requests: &str) -> Manifest {
    pod.pushing("spec.initContainers", container("init", requests))
}

fn with_sidecar(pod: Manifest, requests: &str) -> Manifest {
    let sidecar =
        Manifest(container("sidecar", requests)).merged(json!({"restartPolicy": "Always"}));
    pod.pushing("spec.initContainers", sidecar.0)
}

#[test]
fn an_ignored_group_exempts_only_its_own_extended_resources() {
    for (group, request, expected) in [
        ("example.com", "example.com/fpga=1", BoundTo("n")),
        ("example.com", "example.com/fpga=1,example.com/gpu=9", BoundTo("n")),
        ("example.com", "example.com/fpga=1,cpu=8", Pending("available: 1 Insufficient cpu.")),
        ("example.com", "example.org/fpga=1", Pending("Insufficient example.org/fpga")),
        ("example.com", "sub.example.com/fpga=1", Pending("Insufficient sub.example.com/fpga")),
        ("example.com", "example.com.au/fpga=1", Pending("Insufficient example.com.au/fpga")),
        ("fpga", "example.com/fpga=1", Pending("Insufficient example.com/fpga")),
        ("cpu", "cpu=8", Pending("Insufficient cpu")),
        ("hugepages-2Mi", "hugepages-2Mi=2Mi", Pending("Insufficient hugepages-2Mi")),
        ("kubernetes.io", "kubernetes.io/bus=1", Pending("Insufficient kubernetes.io/bus")),
    ] {
        given(ignoring(json!({"ignoredResourceGroups": [group]})), [node("n")])
            .when(pod("job").requesting(request))
            .then(expected);
    }
}

#[test]
fn an_ignored_resource_exempts_only_itself_and_only_if_it_is_extended() {
    for (resource, request, expected) in [
        ("example.com/fpga", "example.com/fpga=1", BoundTo("n")),
        ("example.com/fpga", "example.com/gpu=1", Pending("Insufficient example.com/gpu")),
        ("memory", "memory=9Gi", Pending("Insufficient memory")),
    ] {
        given(ignoring(json!({"ignoredResources": [resource]})), [node("n")])
            .when(pod("job").requesting(request))
            .then(expected);
    }
}

#[test]
fn an_ignored_resource_still_counts_for_scoring() {
    for (strategy, chosen) in [("LeastAllocated", "idle"), ("MostAllocated", "busy")] {
        let scoring =
            json!({"type": strategy, "resources": [{"name": "example.com/gpu", "weight": 1}]});
        let args = json!({"ignoredResourceGroups": ["example.com"], "scoringStrategy": scoring});
        let mut cluster = given(ignoring(args), [node("busy").with("example.com/gpu=4")]);
        cluster.when(pod("greedy").requesting("example.com/gpu=9")).then(BoundTo("busy"));
        cluster.when(node("idle").with("example.com/gpu=4"));
        cluster.when(pod("job").requesting("example.com/gpu=1")).then(BoundTo(chosen));
    }
}

#[test]
fn an_ignored_resource_still_counts_for_other_profiles() {
    let lenient = ignoring(json!({"ignoredResourceGroups": ["example.com"]}));
    given(lenient, [node("n").with("example.com/gpu=1")])
        .set_profile(&profile().merged(json!({"schedulerName": "strict"})))
        .when(pod("first").requesting("example.com/gpu=1"))
        .when(pod("second").requesting("example.com/gpu=1").scheduled_by("strict"))
        .then(Pending("Insufficient example.com/gpu"));
}

#[test]
fn checking_ignored_groups_allocates_nothing() {
    let allocations = |resources: usize| {
        let groups = json!({"ignoredResourceGroups": ["example.org", "example.com"]});
        let mut cluster = given(ignoring(groups), [node("a"), node("b")]);
        let names = (0..resources).map(|at| format!("example.com/device-{at}=1"));
        cluster.server.apply(pod("job").requesting(&names.collect::<Vec<_>>().join(",")));
        cluster.exchange();
        let counted = allocation_counter::measure(|| assert!(cluster.step()));
        cluster.settle().expect("job", Bound);
        counted.count_total
    };
    // The first run also pays for what the process sets up once.
    let [_, few, many] = [1, 1, 100].map(allocations);
    assert_eq!(few, many);
}

#[test]
fn a_pod_needs_the_most_that_it_uses_at_any_moment() {
    let job = || pod("job").requesting("cpu=1");
    let pod_level = |requests| json!({"resources": {"requests": pairs(requests)}});
    let overhead = json!({"overhead": {"cpu": "250m"}});
    for (pod, millicores) in [
        (job(), 1000),
        (job().pushing("spec.containers", container("second", "cpu=500m")), 1500),
        (with_init(job(), "cpu=500m"), 1000),
        (with_init(with_init(job(), "cpu=3"), "cpu=2"), 3000),
        (with_sidecar(job(), "cpu=500m"), 1500),
        (with_init(with_sidecar(job(), "cpu=500m"), "cpu=2"), 2500),
        (with_sidecar(with_init(job(), "cpu=2"), "cpu=500m"), 2000),
        (with_init(job(), "cpu=2").spec(overhead.clone()), 2250),
        (job().spec(pod_level("cpu=3")), 3000),
        (job().spec(pod_level("memory=1Gi")), 1000),
        (job().spec(pod_level("cpu=3")).spec(overhead), 3250),
        (job().requesting("cpu=0.0004"), 1),
    ] {
        for (offered, expected) in
            [(millicores, Bound), (millicores - 1, Pending("Insufficient cpu"))]
        {
            given(profile(), [node("n").with(&format!("cpu={offered}m"))])
                .when(pod.clone())
                .then(expected);
        }
    }
}

#[test]
fn a_pod_that_is_being_resized_holds_the_larger_size() {
    for (spec, enacted, allocated, pending, held) in [
        ("3", "1", "1", "Deferred", 3000),
        ("1", "3", "1", "", 3000),
        ("1", "1", "2", "", 2000),
        ("9", "1", "1", "Infeasible", 1000),
    ] {
        let status = json!({
            "name": "main",
            "resources": {"requests": {"cpu": enacted}},
            "allocatedResources": {"cpu": allocated},
        });
        let resized = pod("resized").requesting(&format!("cpu={spec}")).on("n");
        let resized = resized.pushing("status.containerStatuses", status).with_condition(
            json!({"type": "PodResizePending", "status": "True", "reason": pending}),
        );
        given(profile(), [node("n"), resized])
            .when(pod("too-large").requesting(&format!("cpu={}m", 4001 - held)))
            .then(Pending("Insufficient cpu"))
            .when(pod("just-right").requesting(&format!("cpu={}m", 4000 - held)))
            .then(Bound);
    }
}

#[test]
fn a_pod_holds_its_room_until_it_has_finished_or_is_gone() {
    let old = || pod("old").requesting("cpu=4").on("n");
    for (old, expected) in [
        (old().scheduled_by("another"), Pending("Insufficient cpu")),
        (old().terminating(), Pending("Insufficient cpu")),
        (old().status(json!({"phase": "Succeeded"})), Bound),
        (old().status(json!({"phase": "Failed"})), Bound),
    ] {
        given(profile(), [node("n"), old]).when(pod("job").requesting("cpu=1")).then(expected);
    }
}

#[test]
fn pods_that_are_seen_before_their_node_count_once_it_appears() {
    let mut cluster = given(profile(), []);
    cluster
        .hold(Lane::Watch(Kind::Node))
        .apply([node("n"), pod("old").requesting("cpu=4").on("n")]);
    cluster.when(pod("job").requesting("cpu=1")).then(Pending("no nodes available"));
    cluster.release(Lane::Watch(Kind::Node)).then(Pending("Insufficient cpu"));
}

#[test]
fn extreme_amounts_neither_overflow_nor_fit() {
    let huge = |name| pod(name).requesting("memory=7Ei");
    given(profile(), [node("n").with("memory=1e30"), huge("a").on("n"), huge("b").on("n")])
        .when(pod("small").requesting("memory=1"))
        .then(Pending("Insufficient memory"))
        .when(pod("modest").requesting("memory=0"))
        .then(Bound)
        .when(node("empty").with("memory=1e30"))
        .when(pod("uncountable").requesting("memory=1e30"))
        .then(Pending("2 Insufficient memory"));
}
