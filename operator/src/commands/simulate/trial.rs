//! Runs the simulation under one profile.

use std::collections::BTreeMap;

use berth_scheduler::{ObjectKey, Pod, Profile, ProfileError, Registry, Simulation};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::files::cluster::Cluster;

/// What became of the pods.
#[derive(Default)]
pub(super) struct Outcome {
    /// The node of each pod that was placed.
    pub(super) bound: BTreeMap<ObjectKey, String>,
    /// The node that each victim was on.
    pub(super) evicted: BTreeMap<ObjectKey, String>,
    /// Why each pending pod could not be placed.
    pub(super) messages: BTreeMap<ObjectKey, String>,
}

pub(super) fn run(
    cluster: &Cluster,
    registry: &Registry,
    name: &str,
    profile: &Profile,
    seed: u64,
) -> Result<Outcome, ProfileError> {
    let mut simulation = Simulation::new(registry.clone(), profile, seed)?;
    simulation.set_release(cluster.release);
    let pods = cluster.pods.iter().map(|member| &member.object);
    cluster.objects.iter().chain(pods).for_each(|object| simulation.add(object.clone()));

    // A pod that preempts or is requeued takes several steps, so there can be more steps than pods.
    // The bar must not run past its end.
    let bar = progress_bar(name, simulation.pending().len() as u64);
    while simulation.step() {
        if Some(bar.position()) < bar.length() {
            bar.inc(1);
        }
    }

    let with_node = |pod: &Pod| Some((pod.key().clone(), pod.node_name()?.to_owned()));
    Ok(Outcome {
        bound: simulation.placed().filter_map(|pod| with_node(pod)).collect(),
        evicted: simulation.evicted().iter().filter_map(|(victim, _)| with_node(victim)).collect(),
        messages: (simulation.pending())
            .filter_map(|(pod, message)| Some((pod.key().clone(), message?.to_owned())))
            .collect(),
    })
}

/// Drawn on standard error if that is a terminal, and gone once it is dropped.
pub(super) fn progress_bar(name: &str, pods: u64) -> ProgressBar {
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {human_pos}/{human_len} pods, {eta}");
    ProgressBar::with_draw_target(Some(pods), ProgressDrawTarget::stderr())
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_message(name.to_owned())
        .with_finish(ProgressFinish::AndClear)
}
