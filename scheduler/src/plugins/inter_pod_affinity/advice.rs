//! Which pods are in the way, or missing.

use std::sync::Arc;

use super::{InterPodAffinity, is_shunned_by, shuns, terms};
use crate::{
    Advice, NodeId, Pod, Remedy, Symbol, View,
    object::{Role, Shape},
    text::{counted, listed},
};

/// Naming more pods than this helps nobody, and finding them all could take long.
const MAX_OBSTACLES: usize = 4;

impl InterPodAffinity {
    pub(super) fn advise_on_pods(&self, pod: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
        let mut near_partners = advice.nodes().clone();
        if !self.partners.is_empty() {
            self.keep_near_partners(pod, view, &mut near_partners);
        }
        let mut relaxed = Vec::new();
        if near_partners.is_empty() {
            advice.note(self.missing_partners(pod));
            relaxed.push((Role::Attracts, "affinity"));
        }

        let nodes = if relaxed.is_empty() { &near_partners } else { advice.nodes() };
        let crowding = |node: &NodeId| {
            self.shunned.iter().chain(&self.shunning).map(|it| it.at(*node)).sum::<i64>()
        };
        let Some(node) = nodes.iter().min_by_key(crowding) else { return };
        let obstacles = self.obstacles(pod, view, node);
        if let Some((other, key)) = obstacles.first() {
            let domain = view.node(node).labels.value(key).map_or("", |value| value.as_str());
            let whose =
                if shuns(pod, other, view).next().is_some() { "this pod's" } else { "its own" };
            advice.note(format!(
                "Pod {} keeps it out of {key}={domain}, through {whose} required anti-affinity.",
                other.key
            ));
        }
        if relaxed.is_empty()
            && let Some(remedy) =
                Remedy::remove(obstacles.into_iter().map(|(other, _)| other).collect())
        {
            advice.suggest(remedy);
        }
        if self.shunned.iter().any(|shunned| shunned.at(node) > 0) {
            relaxed.push((Role::Repels, "anti-affinity"));
        }
        if !relaxed.is_empty() {
            let kept = pod
                .shape
                .pod_terms
                .iter()
                .filter(|term| relaxed.iter().all(|(role, _)| term.role != *role));
            let shape = Shape { pod_terms: kept.cloned().collect(), ..Shape::clone(&pod.shape) };
            let phrase = format!(
                "making the required pod {} preferred",
                listed(relaxed.iter().map(|(_, name)| name))
            );
            advice.suggest(Remedy::recreate(phrase, shape));
        }
    }

    fn missing_partners(&self, pod: &Pod) -> String {
        let selectors = terms(pod, Role::Attracts).filter_map(|term| term.pods.selector.as_ref());
        let wanted = listed(selectors.flat_map(|selector| selector.requirements()));
        if let Some(partners) =
            self.partners.iter().find(|partners| partners.domains.nodes.is_empty())
        {
            return format!(
                "No node has the label {}, the topologyKey of the pod's required affinity.",
                partners.key
            );
        }
        let found = self.partners.iter().find_map(|partners| {
            let mut domains =
                (0..partners.counts.len()).filter(|domain| partners.counts[*domain] > 0);
            Some((&partners.key, partners.domains.value(domains.next()?)?, domains.count()))
        });
        match found {
            None => format!(
                "No placed pod in the namespaces that its required affinity looks at matches {wanted}."
            ),
            Some((key, value, 0)) => {
                format!("Its required affinity to {wanted} holds it to {key}={value}.")
            }
            Some((key, value, more)) => {
                format!(
                    "Its required affinity to {wanted} holds it to {key}={value} and {}.",
                    counted(more, "other domain")
                )
            }
        }
    }

    /// The first few placed pods that an anti-affinity term sets against `node`, each with its key.
    fn obstacles(&self, pod: &Pod, view: View<'_>, node: NodeId) -> Vec<(Arc<Pod>, Symbol)> {
        let mut found: Vec<(Arc<Pod>, Symbol)> = Vec::new();
        for counts in self.shunned.iter().chain(&self.shunning).filter(|counts| counts.at(node) > 0)
        {
            let domain = counts
                .domains
                .nodes
                .iter()
                .filter(|other| counts.domains.of(*other) == counts.domains.of(node));
            for other in domain.flat_map(|node| view.pods_on(node)) {
                let is_in_the_way = shuns(pod, other, view)
                    .chain(is_shunned_by(pod, other, view))
                    .any(|key| *key == counts.key);
                if is_in_the_way && found.iter().all(|(known, _)| known.key != other.key) {
                    found.push((other.clone(), counts.key.clone()));
                }
                if found.len() == MAX_OBSTACLES {
                    return found;
                }
            }
        }
        found
    }
}
