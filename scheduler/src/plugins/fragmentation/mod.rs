//! Puts a pod where it takes the least from what other pods could use of an extended resource.
//!
//! | File | Its part |
//! |---|---|
//! | `mix`, `kind_set` | The kinds of pods that ask for the resource, and which of them fit in some room. |
//! | `rooms` | What each node has left, kept up to date. |
//! | `loss` | Weighs the kinds, and scores what they lose. |
//!
//! All of it follows from the pods and nodes that exist, so a restart changes no score.

mod kind_set;
mod loss;
mod mix;
mod rooms;

use self::loss::Losses;
use super::dynamic_resources::allocates_in;
use crate::{NodeId, NodeSet, Plugin, PluginError, Pod, PreScore, Profile, Scores, View};

pub(super) struct Fragmentation {
    /// Each resource with its weight, and whether some node has any of it free.
    resources: Vec<(Losses, i32, bool)>,
    allocates_devices: bool,
}

impl Fragmentation {
    pub(super) fn new(profile: &Profile) -> Self {
        let resources = profile.args.fragmentation_resources.iter();
        let resources =
            resources.map(|(name, weight)| (Losses::new(name), (*weight).into(), false));
        Self { resources: resources.collect(), allocates_devices: allocates_in(profile) }
    }

    fn at_stake(&self) -> impl Iterator<Item = (&Losses, i32)> {
        self.resources.iter().filter(|(.., is_free)| *is_free).map(|(it, weight, _)| (it, *weight))
    }
}

impl Plugin for Fragmentation {
    fn pre_score(&mut self, _: &Pod, view: View<'_>, _: &NodeSet) -> Result<PreScore, PluginError> {
        for (losses, _, is_free) in &mut self.resources {
            *is_free = losses.prepare(self.allocates_devices, view)?;
        }
        Ok(if self.at_stake().next().is_some() { PreScore::Run } else { PreScore::Skip })
    }

    fn score(&self, pod: &Pod, view: View<'_>, scores: &mut Scores<'_>) -> Result<(), PluginError> {
        let nodes = scores.nodes();
        let scorers = self.at_stake().map(|(it, weight)| (it.scores(pod, nodes, view), weight));
        match &*Vec::from_iter(scorers) {
            [(only, _)] => scores.set_each(only),
            all => {
                let weights: i32 = all.iter().map(|(_, weight)| weight).sum();
                let sum = |node| all.iter().map(|(it, weight)| it(node) * weight).sum::<i32>();
                scores.set_each(|node| sum(node) / weights.max(1));
            }
        }
        Ok(())
    }

    fn describe_score(&self, pod: &Pod, view: View<'_>, node: NodeId) -> Option<String> {
        let sentences = self.at_stake().map(|(losses, _)| losses.describe(pod, node, view));
        Some(Vec::from_iter(sentences).join(" "))
    }
}
