//! One gang of alike members, which is a single decision.

use berth_scheduler::Kind;
use serde_json::json;

use crate::{
    driver::Driver,
    workloads::{BASIC, ClusterSize, Expected, Pod, Workload, small},
};

pub(crate) const SPEC: &str = r#"{"plugins":{"multiPoint":{"enabled":[{"name":"Coscheduling"}]}}}"#;
const MEMBERS: usize = 1024;
const PODS_PER_APP: usize = 20;
const APPS_PER_NAMESPACE: usize = 10;

/// Four members fit on a node.
pub(crate) const FITTING: Workload = Workload {
    name: "gang",
    spec: SPEC,
    objects: |_, driver| declare_group(driver),
    pod: |_| {
        let metadata = r#","labels":{"scheduling.x-k8s.io/pod-group":"train"}"#.into();
        Pod { millicores: 1000, priority: 100, metadata, ..small() }
    },
    members: MEMBERS,
    ..BASIC
};

/// Each member evicts one of a node's four.
pub(crate) const PREEMPTING: Workload = Workload {
    name: "gang-preemption",
    present_count: |size| 4 * size.nodes,
    present: Some(|at| {
        let app = at / PODS_PER_APP;
        let metadata = format!(r#","labels":{{"app":"app-{app}"}}"#);
        Pod { millicores: 900, namespace: Some(namespace_of(app)), metadata, ..small() }
    }),
    expected: Expected { victims: MEMBERS, ..BASIC.expected },
    ..FITTING
};

/// Every app has a disruption budget. Those of the pods that would go first allow no eviction.
pub(crate) const UNDER_BUDGETS: Workload = Workload {
    name: "gang-budgets",
    objects: |size, driver| {
        declare_group(driver);
        for app in 0..4 * size.nodes / PODS_PER_APP {
            let name = format!("app-{app}");
            let allowed = if may_go(app * PODS_PER_APP, size) { 18 } else { 0 };
            let budget = json!({"metadata": {"namespace": namespace_of(app), "name": name},
                "spec": {"selector": {"matchLabels": {"app": name}}},
                "status": {"disruptionsAllowed": allowed}});
            driver.create(Kind::PodDisruptionBudget, budget);
        }
    },
    expected: Expected { may_go, ..PREEMPTING.expected },
    ..PREEMPTING
};

fn may_go(pod: usize, size: ClusterSize) -> bool {
    pod < 3 * size.nodes
}

fn namespace_of(app: usize) -> String {
    format!("team-{}", app / APPS_PER_NAMESPACE)
}

fn declare_group(driver: &mut Driver) {
    let metadata = json!({"namespace": "default", "name": "train"});
    driver.create(Kind::PodGroup, json!({"metadata": metadata, "spec": {"minMember": MEMBERS}}));
}
