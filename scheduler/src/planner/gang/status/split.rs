//! Says when members of a gang have gone to a scheduler that does not plan them with the rest.

use std::collections::BTreeSet;

use crate::{
    object::GangKey,
    planner::gang::members::timing,
    state::State,
    text::{counted, listed},
};

const NAMES_SHOWN: usize = 3;
const SPLIT: &str = "The gang is split:";

/// A status's message, with a sentence before it if some members have gone to such a scheduler.
pub(super) fn noted(message: Option<String>, gang: &GangKey, state: &State) -> Option<String> {
    let members = state.cluster.gangs.members(gang);
    let live = members.pods.values().filter(|pod| !pod.finished && !pod.terminating);
    let (ours, others): (Vec<_>, Vec<_>) =
        live.partition(|pod| timing(pod, &state.schedulers).is_some());
    if others.is_empty() {
        return message;
    }
    let names: BTreeSet<_> = others.iter().map(|pod| pod.scheduler_name()).collect();
    let rest = (names.len() > NAMES_SHOWN).then(|| "others".to_owned());
    let names = names.iter().take(NAMES_SHOWN).map(|name| format!("{name:?}")).chain(rest);
    let went = format!("{} went to {}.", counted(others.len(), "member"), listed(names));

    let min_member = state.cluster.gang(gang).map_or(0, |spec| spec.min_member);
    let is_split = !ours.is_empty() || (1..min_member).contains(&members.bound());
    let parts = [is_split.then(|| SPLIT.to_owned()), Some(went), message];
    Some(Vec::from_iter(parts.into_iter().flatten()).join(" "))
}

/// Whether a message begins by saying that its gang is split.
pub(super) fn is_noted_in(message: &str) -> bool {
    message.starts_with(SPLIT)
}
