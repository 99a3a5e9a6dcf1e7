//! What extenders have said during one attempt, checked against what they were offered.
//!
//! It holds names, never a [`NodeId`](crate::NodeId), since it outlives changes to the cluster.

use std::{
    cmp::Reverse,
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

/// A question for one of the extenders of an attempt.
#[derive(Clone)]
pub(crate) struct Ask {
    /// The extender's place in [`Replies::extenders`].
    pub(crate) extender: usize,
    pub(crate) question: Question,
}

/// Why a call to an extender gave no usable reply.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum ExtenderError {
    /// The call itself failed, as the engine's driver put it.
    #[error("{0}")]
    Call(String),
    #[error("extender {url:?} answered another question")]
    WrongVerb { url: String },
    #[error(
        "extender {url:?} claims a filtered node {node:?} which is not found in the input node list"
    )]
    UnofferedNode { url: String, node: String },
    #[error(
        "extender {url:?} claims a victim with UID {uid:?} on node {node:?} which the pod may not evict"
    )]
    UnofferedVictim { url: String, uid: String, node: Symbol },
    #[error("extender {url:?} claims victims on node {node:?} which it was not offered")]
    UnofferedCandidate { url: String, node: String },
    #[error("expected at least one victim pod on node {0:?}")]
    NoVictims(Symbol),
}

#[derive(Clone, Default)]
pub(crate) struct Replies {
    /// Those that manage the pod, in the order in which they are called.
    extenders: Vec<Arc<Extender>>,
    kept: Vec<Symbol>,
    rejected: Map<Symbol, (Severity, Arc<str>)>,
    reasons: BTreeSet<Arc<str>>,
    /// Weighted, and summed over the extenders.
    scores: Map<Symbol, i64>,
    preemptions: Option<Result<Vec<Plan>, ExtenderError>>,
    /// For each verb, how many of `extenders` are done with.
    filtered: usize,
    prioritized: usize,
    preempted: usize,
}

/// Whether an extender is called for a pod.
pub(super) fn is_interested(extender: &Extender, pod: &Pod) -> bool {
    let (managed, named) = (&extender.managed_resources, &pod.shape.requests.extended);
    managed.is_empty() || named.iter().any(|name| managed.iter().any(|it| it == name.as_str()))
}

impl Replies {
    pub(super) fn new(extenders: Vec<Arc<Extender>>) -> Self {
        Self { extenders, ..Self::default() }
    }

    pub(crate) fn extenders(&self) -> &[Arc<Extender>] {
        &self.extenders
    }

    /// The question for the next extender that has yet to filter, if there is one.
    pub(crate) fn ask_to_filter(&self, nodes: impl FnOnce() -> Vec<Symbol>) -> Option<Ask> {
        let extender = self.next(self.filtered, |it| it.filter_verb.is_some())?;
        Some(Ask { extender, question: Question::Filter(nodes()) })
    }

    pub(super) fn ask_to_prioritize(&self, nodes: impl FnOnce() -> Vec<Symbol>) -> Option<Ask> {
        let extender = self.next(self.prioritized, |it| it.prioritize_verb.is_some())?;
        Some(Ask { extender, question: Question::Prioritize(nodes()) })
    }

    /// The first extender is offered `candidates`, and each later one what those before it have left.
    pub(super) fn ask_to_preempt(&self, candidates: impl FnOnce() -> Vec<Plan>) -> Option<Ask> {
        let extender = self.next(self.preempted, |it| it.preempt_verb.is_some())?;
        let offered = match &self.preemptions {
            None => candidates(),
            Some(Ok(left)) if !left.is_empty() => left.clone(),
            Some(_) => return None,
        };
        Some(Ask { extender, question: Question::Preempt(offered) })
    }

    fn next(&self, done: usize, has_verb: impl Fn(&Extender) -> bool) -> Option<usize> {
        (done..self.extenders.len()).find(|at| has_verb(&self.extenders[*at]))
    }

    /// Of the nodes that were last offered, those that no extender has rejected so far.
    pub(crate) fn kept(&self) -> &[Symbol] {
        &self.kept
    }

    pub(crate) fn rejection(&self, node: &Symbol) -> Option<&(Severity, Arc<str>)> {
        self.rejected.get(node)
    }

    pub(crate) fn rejected_count(&self) -> usize {
        self.rejected.len()
    }

    pub(super) fn has_scores(&self) -> bool {
        !self.scores.is_empty()
    }

    pub(super) fn score(&self, node: &Symbol) -> i64 {
        self.scores.get(node).copied().unwrap_or(0)
    }

    /// The preemptions that are still allowed, or why none is, once an extender has been asked.
    pub(crate) fn preemptions(&self) -> Option<&Result<Vec<Plan>, ExtenderError>> {
        self.preemptions.as_ref()
    }

    /// Whether another reply might have got the pod further.
    pub(crate) fn have_rejected(&self) -> bool {
        !self.rejected.is_empty() || self.preemptions.is_some()
    }

    /// Takes over the rejections of another round of calls.
    pub(crate) fn add_rejections(&mut self, other: Self) {
        self.rejected.extend(other.rejected);
    }

    /// Records what came of a question. An error ends the attempt.
    pub(crate) fn record(
        &mut self,
        Ask { extender: at, question }: Ask,
        reply: Result<Reply, ExtenderError>,
    ) -> Result<(), ExtenderError> {
        let extender = self.extenders[at].clone();
        match question {
            Question::Filter(offered) => {
                self.kept = match reply.and_then(|it| self.record_filter(&extender, &offered, it)) {
                    Ok(kept) => kept,
                    Err(_) if extender.ignorable => offered,
                    Err(error) => return Err(error),
                };
                // Other nodes, if there are any, start again with the first extender.
                self.filtered = if self.kept.is_empty() { 0 } else { at + 1 };
            }
            Question::Prioritize(offered) => {
                // Scores are advice, so the pod is placed without those that do not come.
                if let Ok(Reply::Prioritize(scores)) = reply {
                    self.add_scores(&extender, &offered, scores);
                }
                (self.kept, self.prioritized) = (offered, at + 1);
            }
            Question::Preempt(offered) => {
                self.preemptions =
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
    fn record_filter(
        &mut self,
        extender: &Extender,
        offered: &[Symbol],
        reply: Reply,
    ) -> Result<Vec<Symbol>, ExtenderError> {
        let url = &extender.url_prefix;
        let Reply::Filter { kept, failed, unresolvable } = reply else {
            return Err(ExtenderError::WrongVerb { url: url.clone() });
        };
        let names: BTreeSet<_> = offered.iter().map(Symbol::as_str).collect();
        if let Some(unoffered) = kept.iter().find(|name| !names.contains(name.as_str())) {
            return Err(ExtenderError::UnofferedNode {
                url: url.clone(),
                node: clipped(unoffered).into(),
            });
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
            let reason = reason.and_then(|reason| self.shown_reason(reason));
            self.rejected.insert(node, (severity, reason.unwrap_or_else(|| unspecific.clone())));
        }
        Ok(kept)
    }

    /// A reason as the pod will show it, unless it is empty or one too many.
    fn shown_reason(&mut self, reason: &str) -> Option<Arc<str>> {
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

/// The preemptions that a reply leaves. It may spare nodes and victims, and add only those
/// victims that its plan allows.
fn allowed(
    extender: &Extender,
    offered: &[Plan],
    reply: Reply,
) -> Result<Vec<Plan>, ExtenderError> {
    let url = &extender.url_prefix;
    let Reply::Preempt(mut chosen) = reply else {
        return Err(ExtenderError::WrongVerb { url: url.clone() });
    };
    let mut allowed = Vec::new();
    for plan in offered {
        let (node, evictable) = (&plan.node, || plan.victims.iter().chain(&plan.addable));
        let Some((uids, budget_violations)) = chosen.remove(node.as_str()) else { continue };
        if let Some(uid) = uids.iter().find(|uid| evictable().all(|pod| pod.uid() != *uid)) {
            let (url, uid, node) = (url.clone(), clipped(uid).into(), node.clone());
            return Err(ExtenderError::UnofferedVictim { url, uid, node });
        }
        let (mut victims, addable): (Vec<_>, Vec<_>) =
            evictable().cloned().partition(|pod| uids.iter().any(|uid| uid == pod.uid()));
        victims.sort_by_key(|victim| Reverse(victim.priority()));
        // A node that was offered without victims stays on offer, since a later extender may add some.
        if !victims.is_empty() || plan.victims.is_empty() {
            allowed.push(Plan { node: node.clone(), victims, budget_violations, addable });
        } else if !extender.ignorable {
            return Err(ExtenderError::NoVictims(node.clone()));
        }
    }
    match chosen.into_keys().next() {
        Some(unoffered) => Err(ExtenderError::UnofferedCandidate {
            url: url.clone(),
            node: clipped(&unoffered).into(),
        }),
        None => Ok(allowed),
    }
}

fn clipped(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}
