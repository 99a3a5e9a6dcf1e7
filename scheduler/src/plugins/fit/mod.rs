//! NodeResourcesFit: keeps pods off nodes that lack the room, and ranks nodes by how full they would be.

mod advice;
mod score;

use berth_crds::resolved::FitArgs;
use multiversion::multiversion;

pub(crate) use self::advice::written;
use self::score::{Curve, Term};
pub(super) use self::score::{interpolate, scored_column};
use crate::{
    Advice, Change, NodeId, NodeSet, Plugin, PluginError, Pod, Reads, Scores, Severity, Sieve,
    Symbol, View,
    cluster::{PerNode, lanes_where},
    object::is_extended,
};

pub(super) struct Fit {
    ignored_resources: Vec<Symbol>,
    ignored_groups: Vec<String>,
    curve: Curve,
    scored: Vec<(Symbol, f64)>,
}

impl Fit {
    pub(super) fn new(args: &FitArgs) -> Self {
        Self {
            ignored_resources: args
                .ignored_resources
                .iter()
                .map(|name| name.as_str().into())
                .collect(),
            ignored_groups: args.ignored_resource_groups.clone(),
            curve: Curve::new(&args.strategy),
            scored: args
                .resources
                .iter()
                .map(|(name, weight)| (name.as_str().into(), f64::from(*weight)))
                .collect(),
        }
    }

    fn ignores(&self, resource: &Symbol) -> bool {
        let in_group =
            |group: &String| resource.split_once('/').is_some_and(|(prefix, _)| prefix == group);
        (self.ignored_resources.contains(resource) || self.ignored_groups.iter().any(in_group))
            && is_extended(resource)
    }

    /// The requests that a node must have room for.
    fn checked<'a>(&self, pod: &'a Pod) -> impl Iterator<Item = (&'a Symbol, i64)> {
        pod.shape.requests.actual.iter().filter(|(resource, _)| !self.ignores(resource))
    }

    /// Whether a node has room for the pod, or might once pods of lower priority are evicted.
    fn might_take(&self, pod: &Pod, view: View<'_>, node: NodeId) -> bool {
        if view.cluster.lowest_priority[node] < pod.priority() {
            self.checked(pod)
                .all(|(resource, amount)| view.node(node).allocatable.get(resource) >= amount)
        } else {
            view.free_pod_slots(node) > 0
                && self.checked(pod).all(|(resource, amount)| view.free(node, resource) >= amount)
        }
    }
}

#[multiversion(targets("x86_64+avx+avx2"))]
fn keep_at_least(amounts: &PerNode<i64>, least: i64, nodes: &mut NodeSet) {
    nodes.mask(
        #[inline(always)]
        |block| lanes_where(amounts.block(block.index), |amount| amount >= least),
    );
}

impl Plugin for Fit {
    fn reads(&self) -> Reads {
        Reads::OneNode
    }

    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        let resources = &view.cluster.resources;
        sieve.narrow_also(Severity::Resolvable, "Too many pods", |nodes| match view.overlay {
            Some(_) => nodes.retain(|node| view.free_pod_slots(node) > 0),
            None => keep_at_least(&resources.pods.free, 1, nodes),
        });
        for (resource, amount) in self.checked(pod) {
            let reason = format_args!("Insufficient {resource}");
            let Some(column) = resources.column(resource) else {
                sieve.narrow_also(Severity::Unresolvable, reason, NodeSet::clear);
                continue;
            };
            sieve.narrow_also(Severity::Resolvable, reason, |nodes| match view.overlay {
                Some(_) => nodes.retain(|node| view.free(node, resource) >= amount),
                None => keep_at_least(&column.free, amount, nodes),
            });
            if sieve.wants_reasons() {
                // These are among the nodes just rejected, and would be too small even if empty.
                sieve.narrow_also(Severity::Unresolvable, reason, |nodes| {
                    keep_at_least(&column.allocatable, amount, nodes)
                });
            }
        }
        Ok(())
    }

    fn score(&self, pod: &Pod, view: View<'_>, scores: &mut Scores<'_>) -> Result<(), PluginError> {
        let terms = self.scored.iter().filter_map(|(resource, weight)| {
            let (column, request) =
                scored_column(view, resource, &pod.shape.requests.scored_as_incoming)?;
            Some(Term { column, request, weight: *weight })
        });
        let (nodes, values) = scores.blocks();
        score::by_curve(&self.curve, &terms.collect::<smallvec::SmallVec<[_; 4]>>(), nodes, values);
        Ok(())
    }

    fn advise(&self, pod: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
        self.advise_on_resources(pod, view, advice);
    }

    fn heeds(&self, change: &Change<'_>) -> bool {
        match change {
            Change::NodeAdded { .. } | Change::PodRemoved { .. } | Change::OwnUpdate { .. } => true,
            Change::NodeUpdated { old, new, .. } => {
                new.allocatable.exceeds(&old.allocatable) || new.max_pods > old.max_pods
            }
            Change::PodUpdated { old, new, .. } => {
                old.shape.requests.actual.exceeds(&new.shape.requests.actual)
            }
            _ => false,
        }
    }

    fn may_be_cured_by(&self, pod: &Pod, view: View<'_>, change: &Change<'_>) -> bool {
        match *change {
            Change::NodeAdded { id: node, .. }
            | Change::NodeUpdated { id: node, .. }
            | Change::PodUpdated { node, .. }
            | Change::PodRemoved { node, .. } => self.might_take(pod, view, node),
            Change::OwnUpdate { old } => {
                old.shape.requests.actual.exceeds(&pod.shape.requests.actual)
            }
            _ => false,
        }
    }
}
