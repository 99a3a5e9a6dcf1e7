//! What to tell a pod that asks for a scheduler which does not seem to run.

use std::collections::BTreeSet;

use berth_crds::{Suggestion, shared::DEFAULT_SCHEDULER};
use berth_scheduler::listed;

const NAMES_SHOWN: usize = 5;

/// Points to the nearest of the names that are `served`, or else lists some.
pub(super) fn advice<'a>(written: &str, served: impl IntoIterator<Item = &'a str>) -> String {
    let served: BTreeSet<_> = served.into_iter().chain([DEFAULT_SCHEDULER]).collect();
    match Suggestion::nearest(written, served.iter().copied()) {
        Suggestion(Some(meant)) => if_meant(written, &meant),
        Suggestion(None) => {
            let names = listed(served.iter().take(NAMES_SHOWN).map(|name| format!("{name:?}")));
            format!(
                "Start a scheduler called {written:?}, or recreate the pod with another schedulerName. Those in use include {names}."
            )
        }
    }
}

pub(super) fn if_meant(written: &str, meant: &str) -> String {
    format!("If {meant:?} was meant and not {written:?}, recreate the pod with that schedulerName.")
}
