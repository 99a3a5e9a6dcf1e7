//! Which pods are in the way, or missing.

use std::sync::Arc;

use super::{InterPodAffinity, anti_affinity_keys, existing_anti_affinity_keys, terms};
use crate::{
    Advice, NodeId, Pod, Remedy, Symbol, View,
    object::{Shape, TermKind},
    plugins::replicas,
    text::{counted, listed},
};

/// Naming more pods than this helps nobody, and finding them all could take long.
const MAX_OBSTACLES: usize = 4;

impl InterPodAffinity {
    pub(super) fn advise_on_pods(&self, pod: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
        let mut satisfying = advice.nodes().clone();
        if !self.affinity_counts.is_empty() {
            self.keep_satisfying_affinity(pod, view, &mut satisfying);
        }
        let mut relaxed = Vec::new();
        if satisfying.is_empty() {
            advice.note(self.describe_unmet_affinity(pod));
            relaxed.push((TermKind::RequiredAffinity, "affinity"));
        }

        let nodes = if relaxed.is_empty() { &satisfying } else { advice.nodes() };
        let conflicts = |node: &NodeId| {
            self.anti_affinity_counts
                .all()
                .iter()
                .chain(self.existing_anti_affinity_counts.all())
                .map(|it| it.at(*node))
                .sum::<i64>()
        };
        let Some(node) = nodes.iter().min_by_key(conflicts) else { return };
        let obstacles = self.obstacles(pod, view, node);
        if let Some((_, key)) = obstacles.iter().find(|(other, _)| other.is_replica_of(pod)) {
            let obstacle = format!("their required anti-affinity allows one for each {key}");
            replicas::note_surplus(pod, view, Some(key), &obstacle, advice);
        } else if let Some((other, key)) = obstacles.first() {
            let domain = view.node(node).labels.value(key).map_or("", |value| value.as_str());
            let whose = if anti_affinity_keys(pod, other, view).next().is_some() {
                "this pod's"
            } else {
                "its own"
            };
            advice.note(format!(
                "{} keeps it out of {key}={domain}, through {whose} required anti-affinity.",
                advice.subject(other)
            ));
        }
        if relaxed.is_empty()
            && let Some(remedy) =
                Remedy::remove(obstacles.into_iter().map(|(other, _)| other).collect())
        {
            advice.suggest(remedy);
        }
        if self.anti_affinity_counts.all().iter().any(|counts| counts.at(node) > 0) {
            relaxed.push((TermKind::RequiredAntiAffinity, "anti-affinity"));
        }
        if !relaxed.is_empty() {
            let kept = pod
                .shape
                .pod_terms
                .iter()
                .filter(|term| relaxed.iter().all(|(kind, _)| term.kind != *kind));
            let shape = Shape { pod_terms: kept.cloned().collect(), ..Shape::clone(&pod.shape) };
            let phrase = format!(
                "making the required pod {} preferred",
                listed(relaxed.iter().map(|(_, name)| name))
            );
            advice.suggest(Remedy::recreate(phrase, shape));
        }
    }

    fn describe_unmet_affinity(&self, pod: &Pod) -> String {
        let selectors =
            terms(pod, TermKind::RequiredAffinity).filter_map(|term| term.pods.selector.as_ref());
        let wanted = listed(selectors.flat_map(|selector| selector.requirements()));
        if let Some(counts) =
            self.affinity_counts.iter().find(|counts| counts.domains.nodes.is_empty())
        {
            return format!(
                "No node has the label {}, the topologyKey of the pod's required affinity.",
                counts.key
            );
        }
        let found = self.affinity_counts.iter().find_map(|counts| {
            let mut domains = (0..counts.counts.len()).filter(|domain| counts.counts[*domain] > 0);
            Some((&counts.key, counts.domains.value(domains.next()?)?, domains.count()))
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
        for counts in self
            .anti_affinity_counts
            .all()
            .iter()
            .chain(self.existing_anti_affinity_counts.all())
            .filter(|counts| counts.at(node) > 0)
        {
            let domain = counts
                .domains
                .nodes
                .iter()
                .filter(|other| counts.domains.of(*other) == counts.domains.of(node));
            for other in domain.flat_map(|node| view.pods_on(node)) {
                let is_in_the_way = anti_affinity_keys(pod, other, view)
                    .chain(existing_anti_affinity_keys(pod, other, view))
                    .any(|key| *key == counts.key);
                if is_in_the_way && found.iter().all(|(known, _)| known.key != other.key) {
                    found.push((other.clone(), counts.key.clone()));
                }
                if found.len() == MAX_OBSTACLES || view.charge(3).is_err() {
                    return found;
                }
            }
        }
        found
    }
}
