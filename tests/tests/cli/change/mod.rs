//! `simulate --base`. A base of manifests is scheduled first, so most tests give the old workload
//! without its pods.

mod edits;
mod output;
mod rollouts;

use serde_json::Value;

use crate::{Output, berth, object, pod_spec};

/// A workload whose pods have the label `app: NAME`.
fn workload(kind: &str, name: &str, spec: &str, cpu: u32, pods: &str) -> String {
    let (labels, pods) = (format!("{{app: {name}}}"), pod_spec(cpu, pods));
    let template = format!("template: {{metadata: {{labels: {labels}}}, {pods}}}");
    object(
        kind,
        name,
        &format!("spec: {{selector: {{matchLabels: {labels}}}, {template}, {spec}}}"),
    )
}

fn deployment(spec: &str, cpu: u32) -> String {
    workload("apps/v1/Deployment", "web", spec, cpu, "")
}

fn judge(flags: &str, base: &str, change: &str) -> Output {
    berth(&format!("simulate --base=base change {flags}"), &[("base", base), ("change", change)])
}

#[track_caller]
fn report(flags: &str, base: &str, change: &str) -> Value {
    serde_json::from_str(&judge(&format!("-o json {flags}"), base, change).succeeded().stdout)
        .unwrap()
}

/// How many pods the change places, and how many it leaves pending.
#[track_caller]
fn counts(base: &str, change: &str) -> [u64; 2] {
    let report = report("", base, change);
    ["placed", "pending"].map(|count| report["runs"][0][count].as_u64().unwrap())
}
