//! berth with a filter and a PostFilter of its own.
//!
//! `TeamLimit` lets a node run only so many pods of one team. When no node is left for a pod, it
//! evicts lesser pods, but only those of the pod's own team.
//!
//! ```yaml
//! spec:
//!   plugins:
//!     multiPoint:
//!       enabled: [{name: TeamLimit}]
//!       disabled: [{name: DefaultPreemption}]
//!   pluginConfig:
//!     - name: TeamLimit
//!       args: {custom: {podsPerNode: 2}}
//! ```

use std::process::ExitCode;

use berth_scheduler::{
    Attempt, Change, ExtensionPoint, Plugin, PluginError, Pod, PostFilter, PreFilter, Profile,
    Registry, Severity, Sieve, View,
    preemption::{Candidate, Search, find_candidates},
};
use serde::Deserialize;

const NAME: &str = "TeamLimit";

fn main() -> ExitCode {
    berth::main(registry())
}

fn registry() -> Registry {
    let points = [ExtensionPoint::PreFilter, ExtensionPoint::Filter, ExtensionPoint::PostFilter];
    let mut registry = Registry::default();
    registry.add(NAME, &points, TeamLimit::new);
    registry
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct TeamLimit {
    pods_per_node: usize,
}

impl TeamLimit {
    fn new(profile: &Profile) -> Result<Self, PluginError> {
        let args = profile
            .args
            .custom
            .get(NAME)
            .ok_or_else(|| PluginError::new("args.custom is required"))?;
        Self::deserialize(args).map_err(|error| PluginError::new(format!("args.custom: {error}")))
    }
}

fn team(pod: &Pod) -> Option<&str> {
    pod.labels().get("team")
}

impl Plugin for TeamLimit {
    fn pre_filter(&mut self, pod: &Pod, _: View<'_>) -> Result<PreFilter, PluginError> {
        Ok(if team(pod).is_some() { PreFilter::Run } else { PreFilter::Skip })
    }

    /// Reading pods through `view` makes this right in a preemption dry run too.
    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        sieve.reject_if(Severity::Resolvable, "node(s) had too many pods of this team", |node| {
            view.pods_on(node).filter(|other| team(other) == team(pod)).count()
                >= self.pods_per_node
        });
        Ok(())
    }

    fn post_filter(&self, attempt: &Attempt<'_>) -> Result<PostFilter, PluginError> {
        let own = team(attempt.pod());
        let stays_in_team = |plan: &&Candidate| {
            plan.victims().iter().all(|victim| own.is_some() && team(victim) == own)
        };
        let survey = find_candidates(attempt, Search::EXHAUSTIVE);
        Ok(
            match survey.candidates().filter(stays_in_team).min_by_key(|plan| plan.victims().len())
            {
                Some(plan) => PostFilter::Preempt(plan.clone()),
                None => PostFilter::PassAndRelease(
                    "evicting pods of its own team would not help".into(),
                ),
            },
        )
    }

    fn may_be_cured_by(&self, pod: &Pod, _: View<'_>, change: &Change<'_>) -> bool {
        match change {
            Change::PodRemoved { pod: old, .. } | Change::PodUpdated { old, .. } => {
                team(old) == team(pod)
            }
            Change::OwnUpdate { old } => team(old) != team(pod),
            _ => matches!(change, Change::NodeAdded { .. }),
        }
    }
}

#[test]
fn a_pod_over_its_teams_limit_evicts_only_a_lesser_pod_of_that_team() {
    use berth_scheduler::{Kind, Simulation};
    use serde::de::DeserializeSeed;
    use serde_json::json;

    let spec = json!({
        "plugins": {"multiPoint": {"enabled": [{"name": NAME}], "disabled": [{"name": "DefaultPreemption"}]}},
        "pluginConfig": [{"name": NAME, "args": {"custom": {"podsPerNode": 1}}}],
    });
    let profile = berth_crds::resolve_json("teams", &spec, &registry().catalog()).profile.unwrap();
    let mut simulation = Simulation::new(registry(), &profile, 0).unwrap();
    let node = json!({"metadata": {"name": "a"}, "status": {"allocatable": {"pods": 2}}});
    simulation.add(Kind::Node.deserialize(node).unwrap());
    for (name, team, priority, node) in [
        ("red", "red", 0, "a"),
        ("blue", "blue", 0, "a"),
        ("urgent", "blue", 1, ""),
        ("green", "green", 1, ""),
    ] {
        let pod = json!({"metadata": {"name": name, "labels": {"team": team}}, "spec": {"priority": priority, "nodeName": node}});
        simulation.add(Kind::Pod.deserialize(pod).unwrap());
    }
    while simulation.step() {}

    let evicted: Vec<_> =
        simulation.evicted().iter().map(|(victim, by)| (victim.name(), by.name())).collect();
    assert_eq!(evicted, [("blue", "urgent")]);
    assert_eq!(simulation.pending().map(|(pod, _)| pod.name()).collect::<Vec<_>>(), ["green"]);
}
