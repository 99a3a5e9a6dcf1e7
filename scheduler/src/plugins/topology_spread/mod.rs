//! PodTopologySpread: keeps the pods of a group evenly spread over topology domains.

mod advice;
mod constraints;
mod preference;

use self::{
    constraints::{Defaults, ResolvedConstraint},
    preference::Preference,
};
use super::domain_counts::DomainCounts;
use crate::{
    Advice, Change, Kind, Node, NodeId, NodeSet, Plugin, PluginError, Pod, PreFilter, PreScore,
    Profile, Scores, Severity, Sieve, View,
};

const SKEWED: &str = "node(s) didn't match pod topology spread constraints";

pub(super) struct TopologySpread {
    defaults: Defaults,
    hard_constraints: Vec<HardConstraint>,
    preference: Preference,
}

/// A hard constraint, with the pods that it counts.
struct HardConstraint {
    resolved: ResolvedConstraint,
    /// The nodes whose pods count, and whose domains take part.
    counted_nodes: NodeSet,
    pods: DomainCounts,
    /// The two emptiest domains with their counts, which is enough to know the minimum after any one
    /// domain has changed. `None` when too few take part, and the minimum is 0.
    emptiest: Option<[(i64, usize); 2]>,
}

impl HardConstraint {
    fn new(
        resolved: ResolvedConstraint,
        pod: &Pod,
        view: View<'_>,
        with_all_keys: &NodeSet,
    ) -> Result<Self, PluginError> {
        let counted_nodes = resolved.included_nodes(pod, view, with_all_keys);
        let mut pods = DomainCounts::new(view, &resolved.constraint.topology_key);
        let counts_all = counted_nodes == pods.domains.nodes;
        resolved.count(view, |counts| {
            view.cluster.budget.record(pods.steps(counts));
            pods.add_among(counts, &counted_nodes);
        })?;
        view.charge(2 * view.cluster.blocks + pods.counts.len() / 2)?;

        let mut takes_part = vec![counts_all; pods.counts.len()];
        if !counts_all {
            for (domain, members) in pods.domains.iter() {
                takes_part[domain] = members.overlaps(&counted_nodes);
            }
        }
        let (mut emptiest, mut domain_count) = ([(i64::from(i32::MAX), 0); 2], 0);
        for (domain, count) in
            pods.counts.iter().enumerate().skip(1).filter(|(domain, _)| takes_part[*domain])
        {
            domain_count += 1;
            if *count < emptiest[1].0 {
                emptiest[1] = (*count, domain);
                emptiest.sort_unstable();
            }
        }
        let emptiest =
            (domain_count >= resolved.constraint.min_domains.unwrap_or(1)).then_some(emptiest);
        Ok(Self { resolved, counted_nodes, pods, emptiest })
    }

    fn keep_within_skew(&self, pod: &Pod, view: View<'_>, nodes: &mut NodeSet) {
        let allowed =
            i64::from(self.resolved.constraint.max_skew) - i64::from(self.resolved.selects(pod));
        let Some(overlay) =
            view.overlay.filter(|overlay| self.counted_nodes.contains(overlay.node))
        else {
            let most = self.emptiest.map_or(0, |[(least, _), _]| least) + allowed;
            return self.pods.keep(..=most, nodes);
        };
        // Here kube-scheduler also counts terminating pods, and pods under an empty selector.
        let count = self.pods.at(overlay.node)
            + i64::from(overlay.shift(|other| self.resolved.selects(other)));
        if count - self.minimum_if(overlay.node, count) > allowed {
            nodes.clear();
        }
    }

    /// The lowest count of all domains if the domain of `node` had `count`.
    fn minimum_if(&self, node: NodeId, count: i64) -> i64 {
        let Some([(least, domain), (next, _)]) = self.emptiest else { return 0 };
        count.min(if domain == self.pods.domains.of(node) { next } else { least })
    }
}

impl TopologySpread {
    pub(super) fn new(profile: &Profile) -> Result<Self, PluginError> {
        Ok(Self {
            defaults: Defaults::new(&profile.args.spread_defaults)?,
            hard_constraints: Vec::new(),
            preference: Preference::new(),
        })
    }
}

impl Plugin for TopologySpread {
    fn pre_filter(&mut self, pod: &Pod, view: View<'_>) -> Result<PreFilter, PluginError> {
        let constraints = self.defaults.resolve(pod, view, true);
        if constraints.is_empty() {
            return Ok(PreFilter::Skip);
        }
        let with_all_keys = constraints::nodes_with_keys(&constraints, view);
        self.hard_constraints = constraints
            .into_iter()
            .map(|resolved| HardConstraint::new(resolved, pod, view, &with_all_keys))
            .collect::<Result<_, _>>()?;
        Ok(PreFilter::Run)
    }

    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        let moved = view.overlay.map_or(0, |overlay| overlay.added.len() + overlay.removed.len());
        for hard in &self.hard_constraints {
            view.charge((1 + moved) * hard.resolved.steps() + 2 * sieve.nodes().blocks().len())?;
            sieve.narrow(
                Severity::Unresolvable,
                format_args!("{SKEWED} (missing required label)"),
                |nodes| {
                    nodes.intersect(&hard.pods.domains.nodes);
                },
            );
            sieve.narrow(Severity::Resolvable, SKEWED, |nodes| {
                hard.keep_within_skew(pod, view, nodes)
            });
        }
        Ok(())
    }

    fn pre_score(
        &mut self,
        pod: &Pod,
        view: View<'_>,
        nodes: &NodeSet,
    ) -> Result<PreScore, PluginError> {
        let constraints = self.defaults.resolve(pod, view, false);
        if constraints.is_empty() {
            return Ok(PreScore::Skip);
        }
        // The system's defaults must go on spreading over hosts in clusters that have no zones.
        let needs_all_keys = !(self.defaults.are_system_defaults && pod.shape.spread.is_empty());
        self.preference.prepare(&constraints, needs_all_keys, pod, view, nodes)?;
        Ok(PreScore::Run)
    }

    fn score(&self, _: &Pod, _: View<'_>, scores: &mut Scores<'_>) -> Result<(), PluginError> {
        self.preference.score(scores);
        Ok(())
    }

    fn advise(&self, pod: &Pod, _: View<'_>, advice: &mut Advice<'_>) {
        advice.share_with_owner();
        advice::advise(&self.hard_constraints, pod, advice);
    }

    fn heeds(&self, change: &Change<'_>) -> bool {
        match change {
            Change::NodeUpdated { old, new, .. } => {
                old.labels != new.labels || old.taints != new.taints
            }
            Change::PodUpdated { old, new, .. } => {
                old.labels != new.labels || old.terminating != new.terminating
            }
            Change::Object { kind, .. } => {
                matches!(
                    kind,
                    Kind::Service
                        | Kind::ReplicaSet
                        | Kind::StatefulSet
                        | Kind::ReplicationController
                )
            }
            Change::DevicesFreed => false,
            _ => true,
        }
    }

    fn may_be_cured_by(&self, pod: &Pod, view: View<'_>, change: &Change<'_>) -> bool {
        // A pod that comes raises the minimum, and one that goes lowers its domain's count.
        let counts = |other: &Pod| {
            other.key.namespace == pod.key.namespace && self.defaults.may_count(pod, other, view)
        };
        let has_keys = |node: &Node| {
            self.defaults.of(pod, true).all(|it| node.labels.value(&it.topology_key).is_some())
        };
        match change {
            Change::PodAdded { pod: other, .. } | Change::PodRemoved { pod: other, .. } => {
                counts(other)
            }
            Change::PodUpdated { old, new, .. } => counts(old) || counts(new),
            Change::NodeAdded { node, .. } | Change::NodeRemoved { node } => has_keys(node),
            Change::NodeUpdated { old, new, .. } => has_keys(old) || has_keys(new),
            Change::Object { key, .. } => {
                pod.shape.spread.is_empty() && key.namespace == pod.key.namespace
            }
            Change::OwnUpdate { old } => !old.schedules_like(pod),
            Change::DevicesFreed => false,
        }
    }
}
