//! Rules: filters and scores that a profile writes as CEL expressions over the pod and the node.
//!
//! What an expression reads decides everything else: what it is shown, when its results can be used
//! again, and which changes can cure its rejections.

mod projection;
mod rule;

use std::rc::Rc;

use self::rule::{NodeResults, Rule};
use crate::{
    Advice, Change, NodeSet, Plugin, PluginError, Pod, PreFilter, PreScore, Profile, Scores,
    Severity, Sieve, View,
    text::{counted, listed},
};

pub(super) struct Rules {
    /// The filters, then the scores.
    rules: Vec<Rule>,
    /// For each rule, what it says of the pod being tried.
    results: Vec<Rc<NodeResults>>,
}

impl Rules {
    pub(super) fn new(profile: &Profile) -> Result<Self, PluginError> {
        let args = &profile.args.rules;
        let rules =
            args.filters.iter().map(Rule::filter).chain(args.scores.iter().map(Rule::score));
        Ok(Self { rules: rules.collect::<Result<_, _>>()?, results: Vec::new() })
    }

    fn evaluate(&mut self, pod: &Pod, view: View<'_>) -> Result<(), PluginError> {
        // The old references are dropped first. While they exist, a rule would have to copy its
        // results to update them.
        self.results.clear();
        for rule in &mut self.rules {
            self.results.push(rule.evaluate_all(pod, view)?);
        }
        Ok(())
    }

    fn with_results(&self) -> impl Iterator<Item = (&Rule, &NodeResults)> {
        self.rules.iter().zip(self.results.iter().map(Rc::as_ref))
    }
}

impl Plugin for Rules {
    fn pre_filter(&mut self, pod: &Pod, view: View<'_>) -> Result<PreFilter, PluginError> {
        self.evaluate(pod, view)?;
        Ok(if self.rules.is_empty() { PreFilter::Skip } else { PreFilter::Run })
    }

    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        for (rule, known) in self.with_results() {
            let severity =
                if rule.reads_pods() { Severity::Resolvable } else { Severity::Unresolvable };
            let tried = view
                .overlay
                .filter(|_| rule.reads_pods())
                .map(|it| rule.evaluate_on(pod, view, it.node))
                .transpose()?;
            let NodeResults { rejected, failing, .. } = tried.as_ref().unwrap_or(known);
            sieve.narrow(severity, &rule.message, |nodes| nodes.subtract(rejected));
            for (error, failing) in failing {
                let reason = format_args!("node(s) made rule {:?} fail: {error}", rule.name);
                sieve.narrow(severity, reason, |nodes| nodes.subtract(failing));
            }
        }
        Ok(())
    }

    fn pre_score(
        &mut self,
        pod: &Pod,
        view: View<'_>,
        _: &NodeSet,
    ) -> Result<PreScore, PluginError> {
        if self.rules.iter().all(|rule| rule.weight == 0) {
            return Ok(PreScore::Skip);
        }
        self.evaluate(pod, view)?;
        Ok(PreScore::Run)
    }

    /// Each rule's numbers are stretched over 0 to 100, and the rules averaged by their weights.
    fn score(&self, _: &Pod, _: View<'_>, scores: &mut Scores<'_>) -> Result<(), PluginError> {
        let total_weight: f64 = self.rules.iter().map(|rule| f64::from(rule.weight)).sum();
        let terms = self.with_results().filter(|(rule, _)| rule.weight > 0).filter_map(
            |(rule, results)| {
                let (lowest, highest) = results.range(scores.nodes())?;
                Some((
                    &results.numbers,
                    lowest,
                    highest - lowest,
                    f64::from(rule.weight) * 100.0 / total_weight,
                ))
            },
        );
        let terms: Vec<_> = terms.collect();
        if !terms.is_empty() {
            scores.set_each(|node| {
                // A node without a number, which only a disabled filter lets through, counts as the lowest.
                let shares = terms.iter().map(|(numbers, lowest, span, most)| {
                    ((numbers[node] - lowest) / span).max(0.0) * most
                });
                shares.sum::<f64>().round().min(100.0) as i32
            });
        }
        Ok(())
    }

    fn advise(&self, _: &Pod, _: View<'_>, advice: &mut Advice<'_>) {
        advice.share_with_owner();
        if !advice.passes_all_else() {
            return;
        }
        let mut left = advice.nodes().clone();
        let in_the_way = self.with_results().filter(|(_, results)| {
            let before = left.len();
            results
                .failing
                .values()
                .chain([&results.rejected])
                .for_each(|nodes| left.subtract(nodes));
            left.len() < before
        });
        let names = listed(in_the_way.map(|(rule, _)| format!("{:?}", rule.name)));
        let nodes = counted(advice.nodes().len(), "node");
        advice.note(format!(
            "Only the profile's rule {names} keeps the pod off {nodes}. Autoscalers cannot see rules, so they will add no node for it."
        ));
    }

    fn heeds(&self, change: &Change<'_>) -> bool {
        match change {
            Change::NodeAdded { .. } | Change::OwnUpdate { .. } => true,
            Change::NodeUpdated { old, new, .. } => {
                self.rules.iter().any(|rule| rule.tells_nodes_apart(old, new))
            }
            Change::PodAdded { .. } | Change::PodUpdated { .. } | Change::PodRemoved { .. } => {
                self.rules.iter().any(Rule::reads_pods)
            }
            Change::NodeRemoved { .. } | Change::Object { .. } | Change::DevicesFreed => false,
        }
    }

    fn may_be_cured_by(&self, pod: &Pod, view: View<'_>, change: &Change<'_>) -> bool {
        let node = match *change {
            Change::OwnUpdate { old } => {
                return self.rules.iter().any(|rule| rule.tells_pods_apart(old, pod));
            }
            Change::NodeAdded { id: node, .. }
            | Change::NodeUpdated { id: node, .. }
            | Change::PodAdded { node, .. }
            | Change::PodUpdated { node, .. }
            | Change::PodRemoved { node, .. } => node,
            Change::NodeRemoved { .. } | Change::Object { .. } | Change::DevicesFreed => {
                return false;
            }
        };
        let could_preempt = view.cluster.lowest_priority[node] < pod.priority();
        self.rules
            .iter()
            .all(|rule| rule.reads_pods() && could_preempt || rule.may_accept(pod, view, node))
    }
}
