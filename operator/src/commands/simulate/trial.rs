//! Runs the simulation under one profile.

use std::{collections::BTreeMap, error::Error};

use berth_scheduler::{Consolidated, ObjectKey, Pod, Profile, Registry, Simulation};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use super::replay::{self, History};
use crate::files::cluster::Cluster;

#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub(super) seed: u64,
    pub(super) replays: bool,
    pub(super) consolidates: bool,
}

/// What became of the pods.
#[derive(Default)]
pub(super) struct Outcome {
    /// The node of each pod that was placed, before any move.
    pub(super) bound: BTreeMap<ObjectKey, String>,
    /// The node that each victim was on.
    pub(super) evicted: BTreeMap<ObjectKey, String>,
    /// Why each pending pod could not be placed.
    pub(super) messages: BTreeMap<ObjectKey, String>,
    pub(super) history: Option<History>,
    pub(super) consolidated: Option<Consolidated>,
}

pub(super) fn run(
    cluster: &Cluster,
    registry: &Registry,
    name: &str,
    profile: &Profile,
    settings: Settings,
) -> Result<Outcome, Box<dyn Error>> {
    let mut simulation = Simulation::new(registry.clone(), profile, settings.seed)?;
    if settings.replays {
        simulation = simulation.starting_at(replay::start_of(cluster));
    }
    simulation.set_release(cluster.release);
    cluster.objects.iter().for_each(|object| simulation.add(object.clone()));
    let waiting = cluster.pods.iter().filter(|member| member.pod.node_name().is_none());
    let bar = progress_bar(name, waiting.count() as u64);

    let history =
        settings.replays.then(|| replay::run(cluster, &mut simulation, &bar)).transpose()?;
    if history.is_none() {
        cluster.pods.iter().for_each(|member| simulation.add(member.object.clone()));
        // A pod that preempts or is requeued takes several steps, so there can be more steps than pods.
        // The bar must not run past its end.
        while simulation.step() {
            if Some(bar.position()) < bar.length() {
                bar.inc(1);
            }
        }
    }

    let with_node = |pod: &Pod| Some((pod.key().clone(), pod.node_name()?.to_owned()));
    let lives = history.iter().flat_map(|history| &history.lives);
    let ended = lives.filter_map(|(pod, life)| Some((pod.clone(), life.bound.as_ref()?.1.clone())));
    let mut outcome = Outcome {
        bound: simulation.placed().filter_map(|pod| with_node(pod)).chain(ended).collect(),
        evicted: simulation.evicted().iter().filter_map(|(victim, _)| with_node(victim)).collect(),
        messages: (simulation.pending())
            .filter_map(|(pod, message)| Some((pod.key().clone(), message?.to_owned())))
            .collect(),
        history,
        consolidated: None,
    };
    outcome.consolidated = settings.consolidates.then(|| simulation.consolidate()).transpose()?;
    Ok(outcome)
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
