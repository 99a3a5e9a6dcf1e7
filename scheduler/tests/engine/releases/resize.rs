//! What a running pod holds of its node.

use berth_scheduler::Release;
use serde_json::Value;

use crate::support::*;

fn cpu(amount: u32) -> Value {
    json!({"cpu": amount})
}

/// The whole CPUs that a pod takes of its node, before 1.37 and from then on.
#[track_caller]
fn held(pod: Manifest) -> [i64; 2] {
    let mut cluster = given(profile(), [node("n").with("cpu=100"), pod.clone().on("n")]);
    let mut held_under = |release| {
        let view = cluster.upgrade_to(release).engine.view();
        100 - view.free(view.find_node("n").unwrap(), &"cpu".into()) / 1000
    };
    let [before, after, back] =
        [Release::V1_36, Release::V1_37, Release::V1_36].map(&mut held_under);
    assert_eq!(back, before, "a downgrade restores the sum");

    let mut late = given(profile(), [node("n").with("cpu=100")]);
    let view = late.upgrade_to(Release::V1_37).when(pod.on("n")).engine.view();
    let free = view.free(view.find_node("n").unwrap(), &"cpu".into());
    assert_eq!(100 - free / 1000, after, "a pod that comes after the upgrade counts the same");
    [before, after]
}

impl Manifest {
    /// Adds a container with its stated, allocated and enacted CPUs. A reported 0 is left out.
    fn resizing(self, list: &str, name: &str, [spec, allocated, enacted]: [u32; 3]) -> Self {
        let statuses =
            if list == "containers" { "containerStatuses" } else { "initContainerStatuses" };
        let status = json!({
            "name": name,
            "allocatedResources": (allocated > 0).then(|| cpu(allocated)),
            "resources": (enacted > 0).then(|| json!({"requests": cpu(enacted)})),
        });
        self.pushing(
            &format!("spec.{list}"),
            json!({"name": name, "resources": {"requests": cpu(spec)}}),
        )
        .pushing(&format!("status.{statuses}"), status)
    }

    fn with_totals(self, allocated: u32, enacted: u32) -> Self {
        self.status(
            json!({"allocatedResources": cpu(allocated), "resources": {"requests": cpu(enacted)}}),
        )
    }

    fn infeasible(self) -> Self {
        self.with_condition(
            json!({"type": "PodResizePending", "status": "True", "reason": "Infeasible"}),
        )
    }
}

#[test]
fn from_1_37_totals_are_compared_and_not_containers() {
    let with = |sizes| pod("p").resizing("containers", "a", sizes);
    for (case, pod, expected) in [
        ("at rest", with([2, 2, 2]), [2, 2]),
        (
            "one grows as the other shrinks",
            with([4, 1, 1]).resizing("containers", "b", [1, 4, 4]),
            [8, 5],
        ),
        ("nothing is enacted yet", with([1, 3, 0]), [1, 3]),
        ("nothing is reported", with([4, 0, 0]).resizing("containers", "b", [1, 2, 2]), [6, 6]),
        (
            "an init container shrinks",
            with([1, 1, 1]).resizing("initContainers", "i", [2, 6, 6]),
            [2, 6],
        ),
        ("it is refused", with([9, 2, 1]).infeasible(), [2, 2]),
        ("the kubelet reports totals", with([1, 9, 9]).with_totals(3, 4), [9, 4]),
    ] {
        assert_eq!(held(pod), expected, "{case}");
    }
}

#[test]
fn a_pod_that_is_resized_as_a_whole_holds_the_largest_size() {
    let whole = |spec| pod("p").spec(json!({"resources": {"requests": cpu(spec)}}));
    for (pod, expected) in [
        (whole(2), 2),
        (whole(2).with_totals(5, 3), 5),
        (whole(2).with_totals(3, 5), 5),
        (whole(7).with_totals(3, 3), 7),
        (whole(7).with_totals(3, 3).infeasible(), 3),
    ] {
        assert_eq!(held(pod), [expected; 2]);
    }
}

#[test]
fn until_1_37_a_pods_own_status_counts_only_for_what_it_requests_as_a_whole() {
    let with = |sizes| {
        let of_memory = json!({"resources": {"requests": {"memory": "1Gi"}}});
        pod("p").spec(of_memory).resizing("containers", "a", sizes)
    };
    let enacted = json!({"resources": {"requests": cpu(3)}});
    for (case, pod, expected) in [
        ("a container grows", with([5, 2, 2]).with_totals(2, 2), [5, 2]),
        ("only the enacted total is reported", with([1, 1, 1]).status(enacted), [1, 3]),
    ] {
        assert_eq!(held(pod), expected, "{case}");
    }
}

#[test]
fn what_a_pods_devices_take_of_the_node_counts() {
    let overhead = json!([{"name": "cpu", "perPod": 1, "perContainer": 2}]);
    for (usage, expected) in [
        (json!({"resources": cpu(3)}), 4),
        (json!({"mapping": [{"name": "cpu", "quantity": 3}]}), 4),
        (json!({"containers": ["a", "b"], "overhead": overhead}), 6),
    ] {
        let pod = pod("p").requesting("cpu=1");
        assert_eq!(
            held(pod.pushing("status.nodeAllocatableResourceClaimStatuses", usage)),
            [expected; 2]
        );
    }
}

#[test]
fn room_that_an_upgrade_frees_is_used() {
    let swapping =
        pod("old").resizing("containers", "a", [2, 1, 1]).resizing("containers", "b", [1, 2, 2]);
    let mut cluster = given(profile(), [node("n"), swapping.on("n")]);
    cluster.when(pod("new").requesting("cpu=1")).then(Pending("Insufficient cpu"));
    cluster.upgrade_to(Release::V1_37).then(Bound);
    cluster.delete(pod("old")).when(pod("rest").requesting("cpu=3")).then(Bound);
    cluster.when(pod("more").requesting("cpu=1m")).then(Pending("Insufficient cpu"));
}
