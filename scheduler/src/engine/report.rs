//! A profile's pending pods, grouped by what keeps them waiting.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use berth_crds::{Diagnostic, DiagnosticCause};

use super::{Engine, queue::Entry};
use crate::{Rejection, Symbol, Time, framework::Diagnosis};

const MAX_GROUPS: usize = 20;
const MAX_CAUSES: usize = 10;
const MAX_EXAMPLES: usize = 5;
const MAX_TEXT_BYTES: usize = 1024;
/// Of all groups together, as JSON.
const MAX_BYTES: usize = 20 * 1024;

/// How one profile's pods stand.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// How many of its pods are neither bound nor being bound.
    pub pending_pods: u32,
    /// Those that wait for a reason, the largest group first. At most 20 groups and 20 KiB.
    pub diagnostics: Vec<Diagnostic>,
}

/// Why a pod's latest attempt failed, or why it is gated.
pub(super) struct Cause {
    pub(super) message: Arc<str>,
    /// Sorted. Pods for which these are equal form a group, whatever the numbers of nodes.
    pub(super) rejections: Box<[Rejection]>,
    node_counts: Box<[u32]>,
}

impl Cause {
    pub(super) fn of(diagnosis: &Diagnosis, message: Arc<str>) -> Self {
        let node_counts = diagnosis.rejections.values().map(|nodes| nodes.len() as u32).collect();
        Self { message, rejections: diagnosis.rejections.keys().cloned().collect(), node_counts }
    }

    pub(super) fn without_nodes(plugin: &Symbol, reason: &str, message: Arc<str>) -> Self {
        Self {
            message,
            rejections: [Rejection { plugin: plugin.clone(), reason: reason.into() }].into(),
            node_counts: [0].into(),
        }
    }
}

impl Engine {
    /// How the pods of the profile with this scheduler name stand. It changes only when they do.
    pub fn report(&mut self, now: Time, scheduler_name: &str) -> Report {
        self.now = now;
        let Some(scheduler) = self.schedulers.get(&scheduler_name.into()) else {
            return Report::default();
        };
        let mut groups: BTreeMap<&[Rejection], Vec<(&Entry, &Cause)>> = BTreeMap::new();
        let mut pending_pods = 0;
        for entry in
            scheduler.queue.entries().filter(|entry| !self.flights.is_binding(&entry.pod.key))
        {
            pending_pods += 1;
            if let Some(cause) = entry.cause.as_ref().filter(|_| !self.flights.has(&entry.pod.key))
            {
                groups.entry(&cause.rejections).or_default().push((entry, cause));
            }
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|group| Reverse(group.len()));

        let mut bytes = 0;
        let fits = |diagnostic: &Diagnostic| {
            bytes += serde_json::to_vec(diagnostic).map_or(MAX_BYTES, |json| json.len() + 1);
            bytes < MAX_BYTES
        };
        let diagnostics = groups
            .iter()
            .take(MAX_GROUPS)
            .filter_map(|group| describe(group))
            .take_while(fits)
            .collect();
        Report { pending_pods, diagnostics }
    }
}

fn describe(group: &[(&Entry, &Cause)]) -> Option<Diagnostic> {
    let entries = || group.iter().map(|(entry, _)| entry);
    let (_, latest) = group.iter().max_by_key(|(entry, _)| entry.stamp())?;
    // Taken from the pods where possible, so that a restart does not move it.
    let waiting_since = |entry: &&Entry| {
        entry
            .condition
            .as_ref()
            .map(|it| it.last_transition)
            .or(entry.pod.created)
            .unwrap_or(entry.arrived)
    };
    let mut causes: Vec<_> = latest.rejections.iter().zip(&latest.node_counts).collect();
    causes.sort_by_key(|(_, nodes)| Reverse(**nodes));
    let workloads = entries().filter_map(|entry| {
        entry.pod.owner.as_ref().map(|it| (&it.kind, &entry.pod.key.namespace, &it.name))
    });
    Some(Diagnostic {
        count: group.len() as u32,
        since: entries().map(waiting_since).min()?.to_timestamp().into(),
        message: clipped(&latest.message),
        causes: (causes.into_iter().take(MAX_CAUSES))
            .map(|(it, nodes)| DiagnosticCause {
                plugin: it.plugin().into(),
                reason: clipped(it.reason()),
                nodes: *nodes,
            })
            .collect(),
        example_pods: first_few(entries().map(|entry| &entry.pod.key))
            .map(ToString::to_string)
            .collect(),
        workloads: first_few(workloads)
            .map(|(kind, namespace, name)| clipped(&format!("{kind} {namespace}/{name}")))
            .collect(),
        advice: Vec::new(),
    })
}

/// The lowest few distinct items, so that the choice does not change from one report to the next.
fn first_few<T: Ord>(items: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    let mut lowest = BTreeSet::new();
    for item in items {
        if lowest.insert(item) && lowest.len() > MAX_EXAMPLES {
            lowest.pop_last();
        }
    }
    lowest.into_iter()
}

fn clipped(text: &str) -> String {
    const MARK: &str = " ...";
    if text.len() <= MAX_TEXT_BYTES {
        return text.into();
    }
    format!("{}{MARK}", &text[..text.floor_char_boundary(MAX_TEXT_BYTES - MARK.len())])
}
