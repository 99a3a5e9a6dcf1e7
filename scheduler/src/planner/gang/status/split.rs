//! Says when some members of a gang have gone to a scheduler that does not plan them with the rest.

use std::collections::BTreeSet;

use crate::{
    object::GangKey,
    planner::gang::members::timing,
    state::State,
    text::{counted, listed},
};

const NAMES_SHOWN: usize = 3;

/// A status's message, with a sentence before it if the gang is split.
pub(super) fn noted(message: Option<String>, gang: &GangKey, state: &State) -> Option<String> {
    let members = state.cluster.gangs.members(gang).pods.values();
    let live = members.filter(|pod| !pod.finished && !pod.terminating);
    let others: Vec<_> = live.filter(|pod| timing(pod, &state.schedulers).is_none()).collect();
    if others.is_empty() {
        return message;
    }
    let names: BTreeSet<_> = others.iter().map(|pod| pod.scheduler_name()).collect();
    let rest = (names.len() > NAMES_SHOWN).then(|| "others".to_owned());
    let names = names.iter().take(NAMES_SHOWN).map(|name| format!("{name:?}")).chain(rest);
    let (count, names) = (counted(others.len(), "member"), listed(names));
    let split = format!("The gang is split: {count} went to {names}.");
    Some(match message {
        Some(message) => format!("{split} {message}"),
        None => split,
    })
}
