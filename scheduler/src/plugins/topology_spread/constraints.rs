//! Which constraints a pod is under, and which pods and nodes each of them counts.

use berth_crds::resolved::SpreadDefaults;
use smallvec::smallvec;

use crate::{
    NodeSet, PluginError, Pod, View,
    cluster::{NodeCounts, Query},
    intern::Interned,
    object::{PodMatcher, Requirement, Selector, SpreadConstraint},
    plugins::as_record,
    plugins::taint_toleration::keep_tolerated,
};

pub(super) const HOSTNAME: &str = "kubernetes.io/hostname";

/// The constraints for pods that have none.
pub(super) struct Defaults {
    constraints: Vec<SpreadConstraint>,
    pub(super) are_system_defaults: bool,
}

/// A constraint as it applies to one pod.
pub(super) struct ResolvedConstraint {
    pub(super) constraint: SpreadConstraint,
    pods: Interned<PodMatcher>,
}

impl Defaults {
    pub(super) fn new(defaults: &SpreadDefaults) -> Result<Self, PluginError> {
        let system = [(HOSTNAME, 3), ("topology.kubernetes.io/zone", 5)];
        let constraints = match defaults {
            SpreadDefaults::System => {
                system.map(|(key, skew)| SpreadConstraint::soft(key.into(), skew)).into()
            }
            SpreadDefaults::List(listed) => as_record("defaultConstraints", listed)?,
        };
        Ok(Self { constraints, are_system_defaults: *defaults == SpreadDefaults::System })
    }

    /// A pod's hard or soft constraints, or else the default ones.
    pub(super) fn of<'a>(
        &'a self,
        pod: &'a Pod,
        hard: bool,
    ) -> impl Iterator<Item = &'a SpreadConstraint> {
        let all =
            if pod.shape.spread.is_empty() { &self.constraints[..] } else { &pod.shape.spread };
        all.iter().filter(move |constraint| constraint.is_hard() == hard)
    }

    pub(super) fn resolve(&self, pod: &Pod, view: View<'_>, hard: bool) -> Vec<ResolvedConstraint> {
        let mut constraints = self.of(pod, hard).peekable();
        let within_namespace =
            |selector| Interned::new(PodMatcher::within(&pod.key.namespace, selector));
        if !pod.shape.spread.is_empty() {
            let own = |it: &SpreadConstraint| ResolvedConstraint {
                constraint: it.clone(),
                pods: within_namespace(own_selector(it, pod)),
            };
            return constraints.map(own).collect();
        }
        if constraints.peek().is_none() || default_requirements(pod, view).next().is_none() {
            return Vec::new();
        }
        let pods = within_namespace(Some(default_requirements(pod, view).cloned().collect()));
        constraints
            .map(|constraint| ResolvedConstraint {
                constraint: constraint.clone(),
                pods: pods.clone(),
            })
            .collect()
    }

    /// Whether a hard constraint of `pod` may count `other`, which is in its namespace.
    pub(super) fn may_count(&self, pod: &Pod, other: &Pod, view: View<'_>) -> bool {
        if pod.shape.spread.is_empty() {
            return default_requirements(pod, view)
                .all(|requirement| requirement.matches(&other.labels));
        }
        self.of(pod, true).filter_map(|it| it.label_selector.as_ref()).any(|selector| {
            view.charge(selector.steps(other.labels.len())).is_err()
                || selector.matches(&other.labels)
        })
    }
}

fn own_selector(constraint: &SpreadConstraint, pod: &Pod) -> Option<Selector> {
    let stated = constraint.label_selector.as_ref()?.requirements().iter().cloned();
    let keyed = constraint
        .match_label_keys
        .iter()
        .filter_map(|key| Some(Requirement::equals(key, pod.labels.value(key)?)));
    Some(stated.chain(keyed).collect())
}

/// The selector of the default constraints: the requirements of all of the pod's Services and of
/// its controller.
fn default_requirements<'a>(pod: &'a Pod, view: View<'a>) -> impl Iterator<Item = &'a Requirement> {
    let objects = &view.cluster.objects;
    let services = objects.services_in(&pod.key.namespace).map(|service| &service.selector);
    let budget = &view.cluster.budget;
    let services = services.take_while(|it| budget.charge(2 + it.steps(pod.labels.len())).is_ok());
    let controller = objects.controller_of(pod).map(|controller| &controller.selector);
    services
        .filter(|selector| selector.matches(&pod.labels))
        .chain(controller)
        .flat_map(Selector::requirements)
}

/// The nodes that have the topology keys of all these rules.
pub(super) fn nodes_with_keys(constraints: &[ResolvedConstraint], view: View<'_>) -> NodeSet {
    let mut nodes = view.nodes().clone();
    constraints.iter().for_each(|resolved| {
        nodes.intersect(&view.cluster.index.domains(&resolved.constraint.topology_key).nodes)
    });
    nodes
}

impl ResolvedConstraint {
    /// The steps of matching it against one pod.
    pub(super) fn steps(&self) -> usize {
        self.pods.steps(16)
    }

    pub(super) fn selects(&self, pod: &Pod) -> bool {
        self.pods.matches(&pod.key.namespace, &pod.labels, |_| false)
    }

    /// Those of `nodes` that the constraint's inclusion policies let count.
    pub(super) fn included_nodes(&self, pod: &Pod, view: View<'_>, nodes: &NodeSet) -> NodeSet {
        let mut nodes = nodes.clone();
        if self.constraint.honors_affinity() {
            view.keep_selected_by(&pod.shape, &mut nodes);
        }
        if self.constraint.honors_taints() {
            keep_tolerated(pod, view, &mut nodes);
        }
        nodes
    }

    /// Calls `read` with each node's number of matching pods. An empty selector counts no pod, and
    /// then `read` is not called.
    pub(super) fn count(
        &self,
        view: View<'_>,
        read: impl FnOnce(&NodeCounts),
    ) -> Result<(), PluginError> {
        if self.pods.selector.as_ref().is_some_and(|selector| !selector.is_empty()) {
            let query = Query { matchers: smallvec![self.pods.clone()], counts_terminating: false };
            view.cluster.count_pods(&query, read).map_err(PluginError::out_of_budget)?;
        }
        Ok(())
    }
}
