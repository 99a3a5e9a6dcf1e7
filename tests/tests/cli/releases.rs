//! `berth simulate` decides as the snapshot's release does, and reads what that release added.

use serde_json::Value;

use crate::{berth, node, pod, simulation};

fn snapshot_of(version: &str) -> String {
    format!("---\n{{apiVersion: v1, kind: List, kubernetesVersion: {version}, items: []}}\n")
}

#[test]
fn the_release_is_the_flags_or_else_the_snapshots_or_else_the_oldest() {
    for (flags, snapshot, release) in [
        ("", String::new(), "1.34"),
        ("", snapshot_of("v1.36.2-eks-4f1a2b"), "1.36"),
        ("", snapshot_of("v1.40.0"), "1.37"),
        ("--kubernetes-version=1.35", snapshot_of("v1.36.2"), "1.35"),
    ] {
        let output = simulation(flags, &[snapshot, node("a", 1), pod("p", 1, "")]).succeeded();
        let report: Value = serde_json::from_str(&output.stdout).unwrap();
        assert_eq!(report["kubernetesVersion"], release);
    }
}

#[test]
fn what_is_no_version_is_refused_where_it_stands() {
    simulation("", &[snapshot_of("latest"), node("a", 1)])
        .refused("c.yaml:2: kubernetesVersion: \"latest\" is not a version of Kubernetes");
    simulation("", &[snapshot_of("1.36"), node("a", 1)])
        .refused("kubernetesVersion: must be a string");
    let output = berth::<&str>("simulate c.yaml --kubernetes-version=36", &[]);
    assert_eq!(output.said("\"36\" is not a version of Kubernetes").code, 2);
}
