//! Holds pods to their node selector and node affinity, and to the affinity that the profile adds.

mod advice;

use crate::{
    Advice, Change, Node, NodeSet, Plugin, PluginError, Pod, PreFilter, PreScore, Profile, Reads,
    Scores, Severity, Sieve, Symbol, View,
    object::{self, NodeSelector, Operator},
};

pub(super) struct NodeAffinity {
    added: object::NodeAffinity,
}

impl NodeAffinity {
    pub(super) fn new(profile: &Profile) -> Result<Self, PluginError> {
        let added: Option<_> = super::as_record("addedAffinity", &profile.args.added_affinity)?;
        Ok(Self { added: added.unwrap_or_default() })
    }

    fn passes(&self, pod: &Pod, node: &Node) -> bool {
        self.added.required.as_ref().is_none_or(|added| added.matches(node))
            && pod.shape.selects(node)
    }
}

/// The nodes that the terms name, if every term names some, as a DaemonSet's do.
fn named_nodes(required: &NodeSelector) -> Option<Vec<&Symbol>> {
    let mut names = Vec::new();
    for term in &required.terms {
        let mut lists = term.on_name.iter().filter(|it| it.operator == Operator::In);
        let mut common: Vec<_> = lists.next()?.values.iter().collect();
        lists.for_each(|list| common.retain(|name| list.values.contains(name)));
        names.append(&mut common);
    }
    (!required.terms.is_empty()).then_some(names)
}

impl Plugin for NodeAffinity {
    fn reads(&self) -> Reads {
        Reads::OneNodeToFilter
    }

    fn filter_reads_pods(&self) -> bool {
        false
    }

    fn pre_filter(&mut self, pod: &Pod, view: View<'_>) -> Result<PreFilter, PluginError> {
        let required = pod.shape.node_affinity.required.as_ref();
        if required.is_none() && self.added.required.is_none() && pod.shape.node_selector.is_empty()
        {
            return Ok(PreFilter::Skip);
        }
        Ok(match required.and_then(named_nodes) {
            None => PreFilter::Run,
            Some(names) if names.is_empty() => {
                PreFilter::Reject(Severity::Unresolvable, "pod affinity terms conflict".into())
            }
            Some(names) => PreFilter::Only(
                names.into_iter().filter_map(|name| view.cluster.id(name)).collect(),
            ),
        })
    }

    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        if let Some(added) = &self.added.required {
            sieve.narrow(
                Severity::Unresolvable,
                "node(s) didn't match scheduler-enforced node affinity",
                |nodes| {
                    view.keep_matching(added, nodes);
                },
            );
        }
        sieve.narrow(
            Severity::Unresolvable,
            "node(s) didn't match Pod's node affinity/selector",
            |nodes| {
                view.keep_selected_by(&pod.shape, nodes);
            },
        );
        Ok(())
    }

    fn pre_score(&mut self, pod: &Pod, _: View<'_>, _: &NodeSet) -> Result<PreScore, PluginError> {
        let preferred = &pod.shape.node_affinity.preferred;
        for (at, preference) in preferred.iter().enumerate() {
            if let Some(flaw) = &preference.term.flaw {
                return Err(PluginError::new(format!("[{at}].{flaw}")));
            }
        }
        Ok(if preferred.is_empty() && self.added.preferred.is_empty() {
            PreScore::Skip
        } else {
            PreScore::Run
        })
    }

    fn score(&self, pod: &Pod, view: View<'_>, scores: &mut Scores<'_>) -> Result<(), PluginError> {
        let mut matching = NodeSet::new();
        for preference in pod.shape.node_affinity.preferred.iter().chain(&self.added.preferred) {
            matching.clone_from(scores.nodes());
            view.keep_matching_term(&preference.term, &mut matching);
            view.charge(matching.len() / 8)?;
            scores.add(&matching, preference.weight);
        }
        scores.normalize();
        Ok(())
    }

    fn advise(&self, pod: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
        advice.share_with_owner();
        advice::advise(self.added.required.as_ref(), pod, view, advice);
    }

    fn heeds(&self, change: &Change<'_>) -> bool {
        change.is_of_node_or_self()
    }

    fn may_be_cured_by(&self, pod: &Pod, _: View<'_>, change: &Change<'_>) -> bool {
        match change {
            Change::OwnUpdate { old } => {
                old.shape.node_selector != pod.shape.node_selector
                    || old.shape.node_affinity != pod.shape.node_affinity
            }
            _ => change.opens_node(|node| self.passes(pod, node)),
        }
    }
}
