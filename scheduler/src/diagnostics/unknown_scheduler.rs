//! Finds the pods that wait for a scheduler that does not exist, because its name is misspelt.

use std::{sync::Arc, time::Duration};

use berth_crds::shared::DEFAULT_SCHEDULER;

use crate::{Pod, Symbol, state::State};

/// A scheduler that runs elsewhere would have bound or marked its pod by then.
const GRACE_PERIOD: Duration = Duration::from_secs(3);

/// Each near miss of a scheduler's name that nobody serves, with the pods that ask for it.
pub(super) fn near_misses<'a>(
    meant: &'a str,
    state: &'a State,
) -> impl Iterator<Item = (&'a Symbol, Vec<&'a Arc<Pod>>)> {
    let is_unserved =
        |name: &Symbol| state.schedulers.get(name).is_none() && *name != *DEFAULT_SCHEDULER;
    let is_untouched = |pod: &&Arc<Pod>| {
        pod.unscheduled.is_none()
            && pod.created.is_none_or(|at| state.now.since(at) >= GRACE_PERIOD)
    };
    let names = state.pods.scheduler_names();
    names.filter(move |name| is_unserved(name) && is_near_miss(name, meant)).map(move |name| {
        let pods = state.pods.unbound(name).into_iter().map(|known| &known.pod);
        (name, pods.filter(is_untouched).collect())
    })
}

/// Whether no other profile that advises owners has a better claim to have been meant. A pod is to
/// get one such Event, and not one from each.
pub(super) fn is_nearest(meant: &Symbol, written: &str, state: &State) -> bool {
    let advising = state.schedulers.iter().filter(|(_, it)| it.framework.profile.explain.advice);
    let near = advising.map(|(name, _)| name).filter(|name| is_near_miss(written, name));
    near.min_by_key(|name| strsim::osa_distance(written, name)) == Some(meant)
}

fn is_near_miss(written: &str, meant: &str) -> bool {
    let slips = if meant.len() < 6 { 1 } else { 2 };
    written.len().abs_diff(meant.len()) <= slips && strsim::osa_distance(written, meant) <= slips
}
