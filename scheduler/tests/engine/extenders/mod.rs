//! Extenders, played by a function.

mod gangs;
mod records;
mod replies;
mod suspension;
mod turns;

use std::collections::BTreeMap;

use berth_scheduler::{
    Registry,
    extender::{Call, Question, Reply},
};
use serde_json::Value;

use crate::support::*;

const DONGLE: &str = "example.com/dongle";
/// Holding this keeps the first extender's replies from the engine.
const REPLIES: Lane = Lane::Answers(Verb::Consult(0));

/// A profile with extenders that have these fields, each at a URL of its own.
fn extended<const N: usize>(extenders: [Value; N]) -> Manifest {
    extenders.into_iter().enumerate().fold(profile(), |profile, (index, mut fields)| {
        fields["urlPrefix"] = format!("http://127.0.0.1:9/{index}").into();
        profile.pushing("extenders", fields)
    })
}

fn filter() -> Value {
    json!({"filterVerb": "filter"})
}

/// An extender that filters only the pods of [`with_dongle`].
fn dongle_filter() -> Value {
    json!({"filterVerb": "filter", "managedResources": [{"name": DONGLE, "ignoredByScheduler": true}]})
}

fn with_dongle(name: &str) -> Manifest {
    pod(name).requesting(&format!("{DONGLE}=1"))
}

fn playing(
    profile: Manifest,
    objects: impl IntoIterator<Item = Manifest>,
    script: impl FnMut(&Call) -> Result<Reply, String> + 'static,
) -> Cluster {
    let mut cluster = Cluster::new(Registry::default(), 0);
    cluster.server.extenders = Some(Box::new(script));
    cluster.given(profile, objects)
}

/// The nodes that a call is about, sorted.
fn offered(call: &Call) -> Vec<String> {
    let mut nodes: Vec<_> = match &call.question {
        Question::Filter(nodes) | Question::Prioritize(nodes) => {
            nodes.iter().map(ToString::to_string).collect()
        }
        Question::Preempt(plans) => plans.iter().map(|plan| plan.node.to_string()).collect(),
    };
    nodes.sort();
    nodes
}

/// Each call so far, as `pod: node node`.
fn calls(cluster: &Cluster) -> Vec<String> {
    let describe = |call: &Call| format!("{}: {}", call.pod.name(), offered(call).join(" "));
    cluster.server.calls.iter().map(describe).collect()
}

/// Keeps the nodes that it `wants`, and says that no eviction would open the others.
fn keeping(call: &Call, wants: impl Fn(&str) -> bool) -> Result<Reply, String> {
    let (kept, others): (Vec<_>, Vec<_>) = offered(call).into_iter().partition(|it| wants(it));
    let unresolvable = others.into_iter().map(|node| (node, "no free dongle".into())).collect();
    Ok(Reply::Filter { kept, failed: BTreeMap::new(), unresolvable })
}

/// Objects to nothing.
fn agreeing(call: &Call) -> Result<Reply, String> {
    match &call.question {
        Question::Filter(_) => keeping(call, |_| true),
        Question::Prioritize(_) => Ok(Reply::Prioritize(Vec::new())),
        Question::Preempt(plans) => Ok(Reply::Preempt(
            (plans.iter())
                .map(|plan| {
                    let uids = plan.victims.iter().map(|victim| victim.uid().into()).collect();
                    (plan.node.to_string(), (uids, plan.budget_violations))
                })
                .collect(),
        )),
    }
}
