//! NodeResourcesFit: keeps pods off nodes that lack the room, and ranks nodes by how full they would be.

mod advice;
mod amounts;
mod backed;
mod domains;
mod score;

use multiversion::multiversion;

use self::score::{Curve, Term};
pub(crate) use self::{amounts::written, domains::DomainScorer};
pub(super) use self::{
    backed::{BackedColumn, BackedColumns},
    score::{interpolate, scored_column},
};
use super::dynamic_resources;
use crate::{
    Advice, Change, Kind, NodeId, NodeSet, Plugin, PluginError, Pod, PreScore, Profile, Reads,
    Scores, Severity, Sieve, Symbol, View,
    cluster::{PerNode, lanes_where},
    object::is_extended,
};

pub(super) struct Fit {
    ignored_resources: Vec<Symbol>,
    ignored_groups: Vec<String>,
    curve: Curve,
    scored: Vec<(Symbol, f64)>,
    /// Whether the profile finds devices for the resources that a class backs. Otherwise a pod would
    /// be placed without them.
    defers_to_devices: bool,
    backed: BackedColumns,
}

impl Fit {
    pub(super) fn new(profile: &Profile) -> Self {
        let args = &profile.args.fit;
        Self {
            defers_to_devices: dynamic_resources::allocates_in(profile),
            backed: BackedColumns::new(profile),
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

    /// Whether a pod gets a resource as devices on the nodes that do not offer it.
    fn is_backed(&self, pod: &Pod, resource: &Symbol, view: View<'_>) -> bool {
        self.defers_to_devices && view.backing_class_for(pod, resource).is_some()
    }

    fn gets_as_devices(&self, pod: &Pod, resource: &Symbol, view: View<'_>, node: NodeId) -> bool {
        self.is_backed(pod, resource, view) && view.node(node).allocatable.get(resource) == 0
    }

    /// Whether a node has room for the pod, or might once pods of lower priority are evicted.
    fn might_take(&self, pod: &Pod, view: View<'_>, node: NodeId) -> bool {
        if view.cluster.lowest_priority[node] >= pod.priority() {
            return self.has_room(pod, view, node);
        }
        self.checked(pod).all(|(resource, amount)| {
            view.node(node).allocatable.get(resource) >= amount
                || self.gets_as_devices(pod, resource, view, node)
        })
    }

    fn has_room(&self, pod: &Pod, view: View<'_>, node: NodeId) -> bool {
        view.free_pod_slots(node) > 0
            && self.checked(pod).all(|(resource, amount)| {
                view.free(node, resource) >= amount
                    || self.gets_as_devices(pod, resource, view, node)
            })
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
        self.backed.reads()
    }

    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        let (resources, wants_reasons) = (&view.cluster.resources, sieve.wants_reasons());
        // Most calls in a preemption are of this kind.
        if let Some(overlay) = view.overlay.filter(|_| !wants_reasons) {
            if !self.has_room(pod, view, overlay.node) {
                sieve.narrow(Severity::Resolvable, "Insufficient room", NodeSet::clear);
            }
            return Ok(());
        }
        sieve.narrow_also(Severity::Resolvable, "Too many pods", |nodes| match view.overlay {
            Some(_) => nodes.retain(|node| view.free_pod_slots(node) > 0),
            None => keep_at_least(&resources.pods.free, 1, nodes),
        });
        for (resource, amount) in self.checked(pod) {
            let reason = format_args!("Insufficient {resource}");
            let is_backed = self.is_backed(pod, resource, view);
            let mut narrow = |severity, keep: &dyn Fn(&mut NodeSet)| {
                sieve.narrow_also(severity, reason, |nodes| {
                    let exempt = is_backed.then(|| view.not_offering(resource, nodes));
                    keep(nodes);
                    exempt.iter().for_each(|exempt| nodes.unite(exempt));
                });
            };
            let Some(column) = resources.column(resource) else {
                narrow(Severity::Unresolvable, &NodeSet::clear);
                continue;
            };
            narrow(Severity::Resolvable, &|nodes| match view.overlay {
                Some(_) => nodes.retain(|node| view.free(node, resource) >= amount),
                None => keep_at_least(&column.free, amount, nodes),
            });
            if wants_reasons {
                // These are among the nodes just rejected, and would be too small even if empty.
                narrow(Severity::Unresolvable, &|nodes| {
                    keep_at_least(&column.allocatable, amount, nodes)
                });
            }
        }
        Ok(())
    }

    fn pre_score(
        &mut self,
        pod: &Pod,
        view: View<'_>,
        nodes: &NodeSet,
    ) -> Result<PreScore, PluginError> {
        self.backed.prepare(self.scored.iter().map(|(resource, _)| resource), pod, nodes, view)?;
        Ok(PreScore::Run)
    }

    fn score(&self, pod: &Pod, view: View<'_>, scores: &mut Scores<'_>) -> Result<(), PluginError> {
        let terms = self.scored.iter().filter_map(|(resource, weight)| {
            let (requests, weight) = (&pod.shape.requests.scored_as_incoming, *weight);
            if let Some(BackedColumn { capacity, used, .. }) = self.backed.get(resource) {
                return Some(Term {
                    capacity,
                    used,
                    request: requests.get(resource) as f64,
                    weight,
                });
            }
            let (column, request) = scored_column(view, resource, requests)?;
            Some(Term {
                capacity: &column.capacity,
                used: &column.used_or_assumed,
                request,
                weight,
            })
        });
        let (nodes, values) = scores.blocks();
        score::by_curve(&self.curve, &terms.collect::<smallvec::SmallVec<[_; 4]>>(), nodes, values);
        Ok(())
    }

    fn advise(&self, pod: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
        advice.share_with_owner();
        self.advise_on_resources(pod, view, advice);
    }

    fn heeds(&self, change: &Change<'_>) -> bool {
        match change {
            Change::NodeAdded { .. } | Change::PodRemoved { .. } | Change::OwnUpdate { .. } => true,
            Change::NodeUpdated { old, new, .. } => {
                // A resource that is no longer offered may now be had as devices.
                let is_withdrawn =
                    |(name, _): (&Symbol, _)| is_extended(name) && new.allocatable.get(name) == 0;
                new.allocatable.exceeds(&old.allocatable)
                    || new.max_pods > old.max_pods
                    || old.allocatable.iter().any(is_withdrawn)
            }
            Change::PodUpdated { old, new, .. } => {
                old.shape.requests.actual.exceeds(&new.shape.requests.actual)
            }
            Change::Object { kind, .. } => *kind == Kind::DeviceClass,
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
            Change::Object { .. } => self.checked(pod).any(|(it, _)| self.is_backed(pod, it, view)),
            _ => false,
        }
    }
}
