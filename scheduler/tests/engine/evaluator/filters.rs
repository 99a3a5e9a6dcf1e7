//! The filters, in the default order.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Evaluator, RESOURCES, Refusal,
    model::{Node, NodeTerm, Pod, PodTerm, Port, Selector, Spread, Taint, includes},
};
use crate::support::manifest::{HOSTNAME, ZONE};

/// One node as it would be with some pods added and others removed.
#[derive(Clone, Copy)]
struct Trial<'a> {
    node: usize,
    added: &'a [&'a Pod],
    removed: &'a [&'a Pod],
}

impl Trial<'_> {
    fn keeps(&self, pod: &Pod) -> bool {
        !self.removed.iter().any(|removed| std::ptr::eq(*removed, pod))
    }
}

fn check(passes: bool, resolvable: bool, reason: &str) -> Result<(), Refusal> {
    if passes { Ok(()) } else { Err(Refusal { reasons: vec![reason.into()], resolvable }) }
}

const RESOLVABLE: bool = true;
const FINAL: bool = false;

/// The only nodes in question, if every term of the pod's node affinity gives names.
pub(super) fn named_nodes(pod: &Pod) -> Option<BTreeSet<&String>> {
    fn names(term: &NodeTerm) -> Option<BTreeSet<&String>> {
        let lists = term.match_fields.iter().filter(|field| field.operator == "In");
        lists
            .map(|field| field.values.iter().collect())
            .reduce(|all: BTreeSet<_>, next| &all & &next)
    }
    let terms = &pod.spec.affinity.node_affinity.required.as_ref()?.node_selector_terms;
    Some(terms.iter().map(names).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
}

fn plugin_behind(reason: &str) -> &'static str {
    let plugins = [
        ("unschedulable", "NodeUnschedulable"),
        ("taint", "TaintToleration"),
        ("node affinity", "NodeAffinity"),
        ("ports", "NodePorts"),
        ("spread", "PodTopologySpread"),
        ("affinity rules", "InterPodAffinity"),
    ];
    plugins.iter().find(|(words, _)| reason.contains(words)).map_or("NodeResourcesFit", |it| it.1)
}

pub(super) fn share_domain(first: &Node, second: &Node, key: &str) -> bool {
    first.label(key).is_some_and(|value| second.label(key) == Some(value))
}

/// Whether a constraint of `pod` selects `other`, as it does when pods are added or removed.
fn selects(constraint: &Spread, pod: &Pod, other: &Pod) -> bool {
    other.metadata.namespace == pod.metadata.namespace
        && constraint.label_selector.as_ref().is_some_and(|it| it.matches(&other.metadata.labels))
}

/// Whether a node's pods count for a constraint of `pod`.
pub(super) fn is_included(constraint: &Spread, pod: &Pod, node: &Node) -> bool {
    (constraint.node_affinity_policy == "Ignore" || pod.selects(node))
        && (constraint.node_taints_policy != "Honor" || pod.tolerates_node(node))
}

pub(super) fn has_keys(constraints: &[Spread], node: &Node) -> bool {
    constraints.iter().all(|constraint| node.label(&constraint.topology_key).is_some())
}

impl Evaluator {
    pub(super) fn refusals(&self, pod: &Pod) -> Vec<Option<Refusal>> {
        let (named, nodes) = (named_nodes(pod), 0..self.nodes.len());
        // A nominated node is tried first, named or not, and the others are told of its plugin too.
        let nominated = nodes.clone().find(|at| self.name(*at) == pod.status.nominated_node_name);
        let first = nominated.and_then(|node| self.fits(pod, node, &[]).err());
        let plugins = first.iter().map(|it| plugin_behind(&it.reasons[0])).chain(["NodeAffinity"]);
        let plugins = Vec::from_iter(BTreeSet::from_iter(plugins)).join(" ");
        let reason = format!("node(s) didn't satisfy plugin(s) [{plugins}]");
        let filter_node = |node: usize| {
            let is_named =
                named.as_ref().is_none_or(|it| it.contains(&self.nodes[node].metadata.name));
            check(is_named || nominated == Some(node), FINAL, &reason)?;
            self.fits(pod, node, &[])
        };
        nodes.map(|node| filter_node(node).err()).collect()
    }

    /// Both passes: with the nominated pods that do not give way to this one, and without.
    pub(super) fn fits(&self, pod: &Pod, node: usize, removed: &[&Pod]) -> Result<(), Refusal> {
        self.fits_with_ports(pod, node, removed, &[])
    }

    /// `free` are ports that count as free among the placed pods.
    pub(super) fn fits_with_ports(
        &self,
        pod: &Pod,
        node: usize,
        removed: &[&Pod],
        free: &[&Port],
    ) -> Result<(), Refusal> {
        let holds_room = |other: &&Pod| {
            other.status.nominated_node_name == self.name(node)
                && other.spec.priority >= pod.spec.priority
                && !std::ptr::eq(*other, pod)
        };
        let nominated: Vec<_> = self.pending.iter().filter(holds_room).collect();
        if !nominated.is_empty() {
            self.filter(pod, Trial { node, added: &nominated, removed }, free)?;
        }
        self.filter(pod, Trial { node, added: &[], removed }, free)
    }

    fn filter(&self, pod: &Pod, trial: Trial<'_>, free: &[&Port]) -> Result<(), Refusal> {
        let node = &self.nodes[trial.node];
        let staying = self.placed[trial.node].iter().filter(|other| trial.keeps(other));
        let neighbours: Vec<_> = staying.clone().chain(trial.added.iter().copied()).collect();
        let cordon = || Taint {
            key: "node.kubernetes.io/unschedulable".into(),
            effect: "NoSchedule".into(),
            ..Taint::default()
        };
        let is_open = !node.spec.unschedulable || pod.tolerates(&cordon());
        check(is_open, FINAL, "node(s) were unschedulable")?;
        check(pod.tolerates_node(node), FINAL, "node(s) had untolerated taint(s)")?;
        let is_allowed = self.node_affinity.added_affinity.allows(node);
        check(is_allowed, FINAL, "node(s) didn't match scheduler-enforced node affinity")?;
        check(pod.selects(node), FINAL, "node(s) didn't match Pod's node affinity/selector")?;
        let held =
            staying.flat_map(Pod::host_ports).filter(|it| !free.iter().any(|free| free.is(it)));
        let mut taken = held.chain(trial.added.iter().flat_map(|other| other.host_ports()));
        let collides = taken.any(|port| pod.host_ports().any(|wanted| wanted.collides_with(port)));
        check(!collides, RESOLVABLE, "node(s) didn't have free ports for the requested pod ports")?;
        self.check_resources(pod, node, &neighbours)?;
        self.check_spread(pod, trial)?;
        self.check_pod_rules(pod, trial)
    }

    fn check_resources(&self, pod: &Pod, node: &Node, neighbours: &[&Pod]) -> Result<(), Refusal> {
        let mut refusal = Refusal { reasons: Vec::new(), resolvable: true };
        if neighbours.len() as i64 >= node.offers("pods") {
            refusal.reasons.push("Too many pods".into());
        }
        for resource in RESOURCES.into_iter().filter(|resource| !self.ignores(resource)) {
            let wanted = pod.request(resource);
            let used = || neighbours.iter().map(|other| other.request(resource)).sum::<i64>();
            if wanted > 0 && wanted > node.offers(resource) - used() {
                refusal.reasons.push(format!("Insufficient {resource}"));
                refusal.resolvable &= wanted <= node.offers(resource);
            }
        }
        if refusal.reasons.is_empty() { Ok(()) } else { Err(refusal) }
    }

    fn ignores(&self, resource: &str) -> bool {
        let groups = &self.fit.ignored_resource_groups;
        resource.split_once('/').is_some_and(|(group, _)| groups.iter().any(|it| it == group))
    }

    /// A pod's constraints of one kind, or else the profile's, each with its whole selector.
    pub(super) fn constraints(&self, pod: &Pod, when_unsatisfiable: &str) -> Vec<Spread> {
        let mut all = pod.spec.topology_spread_constraints.clone();
        for constraint in &mut all {
            for key in &constraint.match_label_keys {
                if let (Some(selector), Some(value)) =
                    (&mut constraint.label_selector, pod.metadata.labels.get(key))
                {
                    selector.require(key, value);
                }
            }
        }
        if all.is_empty() {
            all = self.default_constraints(pod);
        }
        all.retain(|constraint| constraint.when_unsatisfiable == when_unsatisfiable);
        all
    }

    fn default_constraints(&self, pod: &Pod) -> Vec<Spread> {
        let (meta, mut selector) = (&pod.metadata, Selector::default());
        for set in self.replica_sets.iter().filter(|it| it.metadata.namespace == meta.namespace) {
            let owners = &meta.owner_references;
            if owners.iter().any(|it| it.kind == "ReplicaSet" && it.name == set.metadata.name) {
                selector = set.spec.selector.clone();
            }
        }
        for service in self.services.iter().filter(|it| it.metadata.namespace == meta.namespace) {
            if includes(&meta.labels, &service.spec.selector) {
                service.spec.selector.iter().for_each(|(key, value)| selector.require(key, value));
            }
        }
        let soft = |key: &str, max_skew| Spread {
            topology_key: key.into(),
            max_skew,
            when_unsatisfiable: "ScheduleAnyway".into(),
            ..Spread::default()
        };
        let defaults = match self.spreading.defaulting_type.as_str() {
            _ if selector.is_empty() => Vec::new(),
            "List" => self.spreading.default_constraints.clone(),
            _ => vec![soft(HOSTNAME, 3), soft(ZONE, 5)],
        };
        let select = |it: Spread| Spread { label_selector: Some(selector.clone()), ..it };
        defaults.into_iter().map(select).collect()
    }

    /// How many of a node's pods a constraint of `pod` counts.
    pub(super) fn count_on(&self, node: usize, constraint: &Spread, pod: &Pod) -> i64 {
        let counts = |other: &&Pod| !other.is_terminating() && selects(constraint, pod, other);
        match &constraint.label_selector {
            Some(selector) if selector.is_empty() => 0,
            _ => self.placed[node].iter().filter(counts).count() as i64,
        }
    }

    fn check_spread(&self, pod: &Pod, trial: Trial<'_>) -> Result<(), Refusal> {
        const REASON: &str = "node(s) didn't match pod topology spread constraints";
        let constraints = self.constraints(pod, "DoNotSchedule");
        for constraint in &constraints {
            let key = &constraint.topology_key;
            let Some(domain) = self.nodes[trial.node].label(key) else {
                return check(false, FINAL, &format!("{REASON} (missing required label)"));
            };
            let selected = |pods: &[&Pod]| {
                pods.iter().filter(|other| selects(constraint, pod, other)).count() as i64
            };
            let mut counts = BTreeMap::new();
            for (at, node) in self.nodes.iter().enumerate() {
                if has_keys(&constraints, node) && is_included(constraint, pod, node) {
                    let count = counts.entry(node.label(key)).or_insert(0);
                    *count += self.count_on(at, constraint, pod);
                    if at == trial.node {
                        *count += selected(trial.added) - selected(trial.removed);
                    }
                }
            }
            let has_enough = counts.len() >= constraint.min_domains;
            let least = counts.values().min().filter(|_| has_enough).unwrap_or(&0);
            let skew = counts.get(&Some(domain)).unwrap_or(&0) + selected(&[pod]) - least;
            check(skew <= constraint.max_skew, RESOLVABLE, REASON)?;
        }
        Ok(())
    }

    /// Whether a term of `owner` is about `other`.
    pub(super) fn term_matches(&self, term: &PodTerm, owner: &Pod, other: &Pod) -> bool {
        let namespace = &other.metadata.namespace;
        let in_scope = match &term.namespace_selector {
            _ if term.namespaces.contains(namespace) => true,
            None => term.namespaces.is_empty() && *namespace == owner.metadata.namespace,
            Some(selector) => {
                let mut selected =
                    self.namespaces.iter().filter(|it| selector.matches(&it.metadata.labels));
                selector.is_empty() || selected.any(|it| it.metadata.name == *namespace)
            }
        };
        in_scope
            && term.label_selector.as_ref().is_some_and(|it| it.matches(&other.metadata.labels))
    }

    /// PreFilter skips a pod that no rule touches, and so lets it past nominated pods' rules too.
    fn is_free_of_rules(&self, pod: &Pod) -> bool {
        let repels = |(host, other): (&Node, &Pod)| {
            let mut terms = other.spec.affinity.pod_anti_affinity.required.iter();
            terms.any(|it| {
                host.label(&it.topology_key).is_some() && self.term_matches(it, other, pod)
            })
        };
        pod.spec.affinity.pod_affinity.required.is_empty()
            && pod.spec.affinity.pod_anti_affinity.required.is_empty()
            && !self.placements().any(repels)
    }

    fn check_pod_rules(&self, pod: &Pod, trial: Trial<'_>) -> Result<(), Refusal> {
        if self.is_free_of_rules(pod) {
            return Ok(());
        }
        let node = &self.nodes[trial.node];
        let staying = self.placements().filter(|(_, other)| trial.keeps(other));
        let others: Vec<_> =
            staying.chain(trial.added.iter().map(|other| (node, *other))).collect();

        let wanted = &pod.spec.affinity.pod_affinity.required;
        if !wanted.is_empty() {
            let attracts = |other: &Pod| wanted.iter().all(|it| self.term_matches(it, pod, other));
            let hosts: Vec<_> = others.iter().filter(|it| attracts(it.1)).map(|it| it.0).collect();
            let keys = || wanted.iter().map(|term| &term.topology_key);
            let has_company = keys().all(|key| hosts.iter().any(|it| share_domain(node, it, key)));
            let is_first = attracts(pod)
                && keys().all(|key| node.label(key).is_some())
                && keys().all(|key| hosts.iter().all(|host| host.label(key).is_none()));
            check(has_company || is_first, FINAL, "node(s) didn't match pod affinity rules")?;
        }

        let repels = |owner: &Pod, other: &Pod, host: &Node| {
            owner.spec.affinity.pod_anti_affinity.required.iter().any(|term| {
                share_domain(node, host, &term.topology_key)
                    && self.term_matches(term, owner, other)
            })
        };
        let breaks_own = others.iter().any(|(host, other)| repels(pod, other, host));
        check(!breaks_own, RESOLVABLE, "node(s) didn't match pod anti-affinity rules")?;
        let breaks_existing = others.iter().any(|(host, other)| repels(other, pod, host));
        check(
            !breaks_existing,
            RESOLVABLE,
            "node(s) didn't satisfy existing pods anti-affinity rules",
        )
    }
}
