//! What extenders have said during one attempt, checked against what they were offered.
//!
//! It holds names, never a [`NodeId`](crate::NodeId), since it outlives changes to the cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::Severity;
use crate::{
    Pod, Symbol,
    extender::{Extender, Plan, Question, Reply},
    intern::Map,
};

/// An extender's 10 is worth a plugin's 100.
const SCORE_SCALE: i64 = 10;
/// A pod's message lists every reason, and an extender may have another one for each node.
const MAX_REASONS: usize = 32;
const MAX_TEXT_BYTES: usize = 256;

/// Why an extender rejected a node.
pub(super) type Objection = (Severity, Arc<str>);

#[derive(Default)]
pub(crate) struct Transcript {
    /// Those that look after the pod, in the order in which they are called.
    pub(crate) extenders: Vec<Arc<Extender>>,
    /// Of the nodes that were last offered, those that no extender has rejected so far.
    pub(super) standing: Vec<Symbol>,
    pub(super) rejected: Map<Symbol, Objection>,
    reasons: BTreeSet<Arc<str>>,
    /// Weighted, and summed over the extenders.
    pub(super) scores: Map<Symbol, i64>,
    /// The evictions that are still allowed, or why none is, once an extender has been asked.
    pub(super) evictions: Option<Result<Vec<Plan>, String>>,
    /// For each verb, how many of `extenders` are done with.
    filtered: usize,
    prioritized: usize,
    preempted: usize,
}

/// Whether an extender is called for a pod.
pub(super) fn looks_after(extender: &Extender, pod: &Pod) -> bool {
    let (managed, named) = (&extender.managed_resources, &pod.shape.requests.extended);
    managed.is_empty() || named.iter().any(|name| managed.iter().any(|it| it == name.as_str()))
}

impl Transcript {
    pub(super) fn new(extenders: Vec<Arc<Extender>>) -> Self {
        Self { extenders, ..Self::default() }
    }

    pub(crate) fn next_to_filter(&self) -> Option<usize> {
        (self.filtered..self.extenders.len()).find(|at| self.extenders[*at].filter_verb.is_some())
    }

    pub(super) fn next_to_prioritize(&self) -> Option<usize> {
        (self.prioritized..self.extenders.len())
            .find(|at| self.extenders[*at].prioritize_verb.is_some())
    }

    pub(super) fn next_to_preempt(&self) -> Option<usize> {
        (self.preempted..self.extenders.len()).find(|at| self.extenders[*at].preempt_verb.is_some())
    }

    /// Whether another answer from an extender might have got the pod further.
    pub(crate) fn has_objections(&self) -> bool {
        !self.rejected.is_empty() || self.evictions.is_some()
    }

    /// Whether an extender failed to say whom the pod may evict.
    pub(crate) fn has_fault(&self) -> bool {
        matches!(self.evictions, Some(Err(_)))
    }

    /// Takes in what came of asking `extenders[at]`. An error ends the attempt.
    pub(crate) fn hear(
        &mut self,
        at: usize,
        question: Question,
        reply: Result<Reply, String>,
    ) -> Result<(), String> {
        let extender = self.extenders[at].clone();
        match question {
            Question::Filter(offered) => {
                self.standing = match reply.and_then(|it| self.sift(&extender, &offered, it)) {
                    Ok(kept) => kept,
                    Err(_) if extender.ignorable => offered,
                    Err(error) => return Err(error),
                };
                // Other nodes, if there are any, start again with the first extender.
                self.filtered = if self.standing.is_empty() { 0 } else { at + 1 };
            }
            Question::Prioritize(offered) => {
                // Scores are advice, so the pod is placed without those that do not come.
                if let Ok(Reply::Prioritize(scores)) = reply {
                    self.add_scores(&extender, &offered, scores);
                }
                (self.standing, self.prioritized) = (offered, at + 1);
            }
            Question::Preempt(offered) => {
                self.evictions =
                    Some(match reply.and_then(|it| allowed(&extender, &offered, it)) {
                        Err(_) if extender.ignorable => Ok(offered),
                        other => other,
                    });
                self.preempted = at + 1;
            }
        }
        Ok(())
    }

    /// Records why nodes were rejected, and returns the others.
    fn sift(
        &mut self,
        extender: &Extender,
        offered: &[Symbol],
        reply: Reply,
    ) -> Result<Vec<Symbol>, String> {
        let url = &extender.url_prefix;
        let Reply::Filter { kept, failed, unresolvable } = reply else {
            return Err(format!("extender {url:?} answered another question"));
        };
        let names: BTreeSet<_> = offered.iter().map(Symbol::as_str).collect();
        if let Some(stranger) = kept.iter().find(|name| !names.contains(name.as_str())) {
            return Err(format!(
                "extender {url:?} claims a filtered node {:?} which is not found in the input node list",
                clipped(stranger)
            ));
        }

        let kept: BTreeSet<_> = kept.iter().map(String::as_str).collect();
        let (kept, dropped): (Vec<_>, Vec<_>) =
            offered.iter().cloned().partition(|node| kept.contains(node.as_str()));
        let unspecific: Arc<str> = format!("node(s) were rejected by extender {url}").into();
        for node in dropped {
            let (severity, reason) =
                match (unresolvable.get(node.as_str()), failed.get(node.as_str())) {
                    (None, Some(reason)) => (Severity::Resolvable, Some(reason)),
                    (reason, _) => (Severity::Unresolvable, reason),
                };
            let reason = reason.and_then(|reason| self.admit(reason));
            self.rejected.insert(node, (severity, reason.unwrap_or_else(|| unspecific.clone())));
        }
        Ok(kept)
    }

    /// A reason as the pod will show it, unless it is empty or one too many.
    fn admit(&mut self, reason: &str) -> Option<Arc<str>> {
        let reason = clipped(reason);
        if !reason.is_empty() && self.reasons.len() < MAX_REASONS {
            self.reasons.insert(reason.into());
        }
        self.reasons.get(reason).cloned()
    }

    fn add_scores(&mut self, extender: &Extender, offered: &[Symbol], scores: Vec<(String, i64)>) {
        let offered: BTreeMap<_, _> = offered.iter().map(|node| (node.as_str(), node)).collect();
        let weight = i64::from(extender.weight) * SCORE_SCALE;
        for (name, score) in scores {
            if let Some(node) = offered.get(name.as_str()) {
                let total = self.scores.entry(Symbol::clone(node)).or_default();
                *total = total.saturating_add(score.saturating_mul(weight));
            }
        }
    }
}

/// The evictions that a reply leaves. It may spare nodes and victims, and add neither.
fn allowed(extender: &Extender, offered: &[Plan], reply: Reply) -> Result<Vec<Plan>, String> {
    let url = &extender.url_prefix;
    let Reply::Preempt(mut chosen) = reply else {
        return Err(format!("extender {url:?} answered another question"));
    };
    let mut allowed = Vec::new();
    for Plan { node, victims, .. } in offered {
        let Some((uids, budget_violations)) = chosen.remove(node.as_str()) else { continue };
        if let Some(uid) = uids.iter().find(|uid| victims.iter().all(|pod| pod.uid() != *uid)) {
            return Err(format!(
                "extender {url:?} claims a victim with UID {:?} on node {node:?} which it was not offered",
                clipped(uid)
            ));
        }
        let victims: Vec<_> =
            victims.iter().filter(|pod| uids.iter().any(|uid| uid == pod.uid())).cloned().collect();
        if !victims.is_empty() {
            allowed.push(Plan { node: node.clone(), victims, budget_violations });
        } else if !extender.ignorable {
            return Err(format!("expected at least one victim pod on node {node:?}"));
        }
    }
    match chosen.into_keys().next() {
        Some(stranger) => Err(format!(
            "extender {url:?} claims victims on node {:?} which it was not offered",
            clipped(&stranger)
        )),
        None => Ok(allowed),
    }
}

fn clipped(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}
