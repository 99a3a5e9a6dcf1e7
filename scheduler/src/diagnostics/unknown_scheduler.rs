//! Finds the pods that wait for a scheduler that does not exist, because its name is misspelt.

use std::time::Duration;

use crate::{Pod, Symbol, state::State};

/// A scheduler that runs elsewhere would have bound or marked its pod by then.
const GRACE_PERIOD: Duration = Duration::from_secs(3);

/// Each near miss of a scheduler's name that nobody serves, with the pods that ask for it.
pub(super) fn near_misses<'a>(
    meant: &'a str,
    state: &'a State,
) -> impl Iterator<Item = (&'a Symbol, Vec<&'a Pod>)> {
    let is_unserved =
        |name: &Symbol| state.schedulers.get(name).is_none() && *name != *"default-scheduler";
    let is_untouched = |pod: &&Pod| {
        pod.unscheduled.is_none()
            && pod.created.is_none_or(|at| state.now.since(at) >= GRACE_PERIOD)
    };
    let names = state.pods.scheduler_names();
    names.filter(move |name| is_unserved(name) && is_near_miss(name, meant)).map(move |name| {
        let pods = state.pods.unbound(name).into_iter().map(|known| &*known.pod);
        (name, pods.filter(is_untouched).collect())
    })
}

fn is_near_miss(written: &str, meant: &str) -> bool {
    let slips = if meant.len() < 6 { 1 } else { 2 };
    written.len().abs_diff(meant.len()) <= slips && strsim::osa_distance(written, meant) <= slips
}
