//! Compares what a pod requests with what the nodes have free.

use super::{
    Fit,
    amounts::{at_most, meant, written},
};
use crate::{
    Advice, NodeId, NodeSet, Pod, Remedy, Symbol, View,
    framework::Extent,
    text::{counted, listed},
};

/// The pods nominated to a node that do not give way to `pod`. It cannot take their resources.
fn ahead_of<'a>(pod: &'a Pod, view: View<'a>, node: NodeId) -> impl Iterator<Item = &'a Pod> {
    let nominated = view.cluster.nominated_to(&view.node(node).name).iter().map(|other| &**other);
    nominated.filter(move |other| view.cluster.holds_room(other, pod))
}

impl Fit {
    /// What a node has left for the pod. This plugin sets no bound on what comes as devices.
    fn available(&self, pod: &Pod, view: View<'_>, node: NodeId, resource: &Symbol) -> i64 {
        if self.gets_as_devices(pod, resource, view, node) {
            return i64::MAX;
        }
        let held = ahead_of(pod, view, node).map(|other| other.shape.requests.actual.get(resource));
        held.fold(view.free(node, resource), i64::saturating_sub).max(0)
    }

    pub(super) fn advise_on_resources(&self, pod: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
        let mut nodes = advice.nodes().clone();
        nodes.retain(|node| view.free_pod_slots(node) > ahead_of(pod, view, node).count() as i64);
        if nodes.is_empty() && advice.passes_all_else() {
            let full = counted(advice.nodes().len(), "node");
            advice.note(format!("The limit on the number of pods is reached on every node that passes all else ({full})."));
        }

        let mut corrections = Vec::new();
        for (resource, asked) in self.checked(pod) {
            let Some(column) = view.cluster.resources.column(resource) else {
                if !self.is_backed(pod, resource, view) {
                    advice.note_root_cause(unoffered(resource, view));
                }
                continue;
            };
            if view.charge(view.nodes().len() / 4).is_err() {
                return;
            }
            let largest =
                view.nodes().iter().map(|node| column.allocatable[node]).max().unwrap_or(0);
            if let Some(meant) = meant(resource, asked, largest) {
                advice.note_root_cause(format!(
                    "The request {resource}={} looks like a slip of the unit for {}: the largest node has {}.",
                    written(resource, asked),
                    written(resource, meant),
                    at_most(resource, largest).0,
                ));
                corrections.push((resource.clone(), (written(resource, meant), meant)));
            } else if advice.passes_all_else() {
                self.note_most_free(pod, view, &nodes, (resource, asked), advice);
            }
        }
        if !corrections.is_empty() {
            advice.suggest(requesting("requesting", corrections).of_extent(Extent::Correction));
        } else if let Some(remedy) = self.smaller_requests(pod, view, &nodes) {
            advice.suggest(remedy);
        }
    }

    fn note_most_free(
        &self,
        pod: &Pod,
        view: View<'_>,
        nodes: &NodeSet,
        (resource, asked): (&Symbol, i64),
        advice: &mut Advice<'_>,
    ) {
        let amounts = || nodes.iter().map(|node| (self.available(pod, view, node, resource), node));
        let most = amounts().min_by_key(|(amount, _)| -amount).filter(|(most, _)| *most < asked);
        let Some((most, node)) = most else { return };
        let total = amounts().fold(0, |sum: i64, (amount, _)| sum.saturating_add(amount));
        let mut note = format!(
            "The most {resource} free on a node that passes all else is {} ({}); the pod asks for {}.",
            at_most(resource, most).0,
            view.node(node).name(),
            written(resource, asked)
        );
        if total >= asked {
            let (total, _) = at_most(resource, total);
            note +=
                &format!(" Together those nodes have {total} free, but no one node has enough.");
        }
        advice.note(note);
    }

    /// Requests that fit the node on which the scarcest resource needs the smallest reduction.
    fn smaller_requests(&self, pod: &Pod, view: View<'_>, nodes: &NodeSet) -> Option<Remedy> {
        let share = |node: NodeId| {
            let shares = self.checked(pod).map(|(resource, asked)| {
                self.available(pod, view, node, resource) as f64 / asked as f64
            });
            shares.fold(1.0, f64::min)
        };
        let closest =
            nodes.iter().map(|node| (share(node), node)).min_by(|a, b| b.0.total_cmp(&a.0));
        let (share, node) = closest.filter(|(share, _)| *share > 0.0)?;
        let lowered = self.checked(pod).filter_map(|(resource, asked)| {
            let free = self.available(pod, view, node, resource);
            (free < asked).then(|| (resource.clone(), at_most(resource, free)))
        });
        let extent = if share < 0.5 { Extent::Drastic } else { Extent::Ordinary };
        Some(requesting("requesting at most", lowered.collect()).of_extent(extent))
    }
}

/// Each request is given in words and as an amount.
fn requesting(verb: &str, requests: Vec<(Symbol, (String, i64))>) -> Remedy {
    let words = listed(requests.iter().map(|(resource, (text, _))| format!("{resource}={text}")));
    let amounts = requests.into_iter().map(|(resource, (_, amount))| (resource, amount));
    Remedy::request(format!("{verb} {words}"), amounts)
}

fn unoffered(resource: &Symbol, view: View<'_>) -> String {
    let offered = view.cluster.resources.resources();
    let distances = offered.map(|other| (strsim::osa_distance(other, resource), other));
    match distances.filter(|(distance, _)| *distance <= 3).min() {
        Some((_, nearest)) => {
            format!("No node offers {resource}; the nearest resource is {nearest}.")
        }
        None => format!("No node offers {resource}."),
    }
}
