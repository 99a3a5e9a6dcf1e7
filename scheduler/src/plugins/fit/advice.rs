//! Compares what a pod requests with what the nodes have free.

use super::Fit;
use crate::{
    Advice, NodeId, Pod, Remedy, Symbol, View,
    object::{CPU, is_extended},
    text::{counted, listed},
};

const MIB: i64 = 1 << 20;

fn is_bytes(resource: &Symbol) -> bool {
    *resource != *CPU && !is_extended(resource)
}

/// An amount as users write it.
pub(crate) fn written(resource: &Symbol, amount: i64) -> String {
    const UNITS: [(&str, i64); 7] = [
        ("Ti", 1 << 40),
        ("Gi", 1 << 30),
        ("Mi", MIB),
        ("T", 1_000_000_000_000),
        ("G", 1_000_000_000),
        ("M", 1_000_000),
        ("Ki", 1 << 10),
    ];
    match UNITS.into_iter().find(|(_, unit)| amount > 0 && amount % unit == 0) {
        _ if amount == i64::MAX => "more than can be counted".into(),
        _ if *resource == *CPU && amount % 1000 == 0 => (amount / 1000).to_string(),
        _ if *resource == *CPU => format!("{amount}m"),
        Some((suffix, unit)) if is_bytes(resource) => format!("{}{suffix}", amount / unit),
        _ => amount.to_string(),
    }
}

/// Rounded down, where that makes it easier to read.
fn rounded(resource: &Symbol, amount: i64) -> i64 {
    if is_bytes(resource) && amount > MIB { amount - amount % MIB } else { amount }
}

/// The pods nominated to a node whose priority is at least that of `pod`. It cannot take their
/// resources.
fn ahead_of<'a>(pod: &'a Pod, view: View<'a>, node: NodeId) -> impl Iterator<Item = &'a Pod> {
    let nominated = view.cluster.nominated_to(&view.node(node).name).iter().map(|other| &**other);
    nominated.filter(|other| other.priority() >= pod.priority() && other.key != pod.key)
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

        for (resource, asked) in self.checked(pod) {
            if view.cluster.resources.column(resource).is_none()
                && !self.is_backed(pod, resource, view)
            {
                let offered = view
                    .cluster
                    .resources
                    .resources()
                    .filter(|other| strsim::osa_distance(other, resource) <= 3);
                let nearest =
                    offered.min_by_key(|other| (strsim::osa_distance(other, resource), *other));
                let hint = nearest
                    .map(|other| format!("; the nearest resource is {other}"))
                    .unwrap_or_default();
                advice.note(format!("No node offers {resource}{hint}."));
                continue;
            }
            let amounts =
                || nodes.iter().map(|node| (self.available(pod, view, node, resource), node));
            let most =
                amounts().min_by_key(|(amount, _)| -amount).filter(|(most, _)| *most < asked);
            let Some((most, node)) = most.filter(|_| advice.passes_all_else()) else { continue };
            let total = amounts().fold(0, |sum: i64, (amount, _)| sum.saturating_add(amount));
            let about = |amount| written(resource, rounded(resource, amount));
            let mut note = format!(
                "The most {resource} free on a node that passes all else is {} ({}); the pod asks for {}.",
                about(most),
                view.node(node).name(),
                written(resource, asked)
            );
            if total >= asked {
                note += &format!(
                    " Together those nodes have {} free, but no one node has enough.",
                    about(total)
                );
            }
            advice.note(note);
        }

        // Suggests requests that fit the node on which the scarcest resource needs the smallest
        // reduction.
        let share = |node: NodeId| {
            let shares = self.checked(pod).map(|(resource, asked)| {
                self.available(pod, view, node, resource) as f64 / asked as f64
            });
            shares.fold(1.0, f64::min)
        };
        let closest =
            nodes.iter().map(|node| (share(node), node)).min_by(|a, b| b.0.total_cmp(&a.0));
        let Some((_, node)) = closest.filter(|(share, _)| *share > 0.0) else { return };
        let lowered = self.checked(pod).filter_map(|(resource, asked)| {
            let free = self.available(pod, view, node, resource);
            (free < asked).then(|| (resource.clone(), rounded(resource, free)))
        });
        let lowered: Vec<_> = lowered.collect();
        let phrases = lowered
            .iter()
            .map(|(resource, amount)| format!("{resource}={}", written(resource, *amount)));
        let phrase = format!("requesting at most {}", listed(phrases));
        advice.suggest(Remedy::request(phrase, lowered));
    }
}
