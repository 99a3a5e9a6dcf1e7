//! Whether a pod fits beside others, and the words for why it does not.
//!
//! This is less than a profile's filters ask, on purpose: it is only what two schedulers can hand
//! out twice. Its work is linear in the size of the pods, because it runs under the ledger's lock.

use std::{collections::BTreeMap, fmt};

use crate::{
    Node, Pod, Profile, Symbol,
    intern::Map,
    object::{HostPort, is_extended},
    plugins::written,
    text::{counted, listed},
};

/// Why a node has no room for a pod. It ends up in that pod's status, so it names no other pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal(String);

/// Why a pod holds room on a node.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Holder {
    Bound,
    Assumed,
    Admitted,
    Nominated,
}

/// The resources that something else may count, such as an extender.
#[derive(Default)]
pub(super) struct IgnoredResources {
    names: Vec<String>,
    groups: Vec<String>,
}

type Others<'a> = [(Holder, &'a Pod)];

impl Refusal {
    pub(super) fn find(
        pod: &Pod,
        node: &Node,
        others: &Others<'_>,
        ignored: &IgnoredResources,
    ) -> Option<Self> {
        let mut judged = node.allocatable.iter().filter(|(name, _)| !ignored.contains(name));
        (judged.find_map(|(resource, offered)| too_little(resource, offered, pod, others)))
            .or_else(|| too_many_pods(node, others))
            .or_else(|| port_taken(pod, others))
            .map(|cause| Self(format!("node {} {cause}", node.name)))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

fn too_little(resource: &Symbol, offered: i64, pod: &Pod, others: &Others<'_>) -> Option<String> {
    let request = |pod: &Pod| pod.shape.requests.actual.get(resource);
    let wanted = Some(request(pod)).filter(|wanted| *wanted > 0)?;
    let held = tally(others, request);
    if held.values().fold(wanted, |sum, (_, amount)| sum.saturating_add(*amount)) <= offered {
        return None;
    }
    let [offered, wanted] = [offered, wanted].map(|amount| written(resource, amount));
    let beside = if held.is_empty() { "" } else { ", beside " };
    let held = listed(held.into_iter().map(|(holder, (pods, amount))| {
        format!("{} for {}", written(resource, amount), holder.counted(pods))
    }));
    Some(format!(
        "has too little {resource}: it offers {offered} and the pod requests {wanted}{beside}{held}"
    ))
}

fn too_many_pods(node: &Node, others: &Others<'_>) -> Option<String> {
    // A node that advertises no limit has a `max_pods` of 0.
    (1..=others.len() as i64).contains(&node.max_pods).then(|| {
        let held = tally(others, |_| 1).into_iter();
        let held = listed(held.map(|(holder, (pods, _))| holder.counted(pods)));
        format!("has too many pods: it takes {}, and has {held}", node.max_pods)
    })
}

fn port_taken(pod: &Pod, others: &Others<'_>) -> Option<String> {
    // A pod may open one port on thousands of addresses, so they are not compared in pairs.
    let mut wanted: Map<_, Map<_, ()>> = Map::default();
    for HostPort { number, protocol, address } in &pod.shape.host_ports {
        wanted.entry((*number, protocol)).or_default().insert(address.as_ref(), ());
    }
    let is_wanted = |HostPort { number, protocol, address }: &&HostPort| {
        wanted.get(&(*number, protocol)).is_some_and(|addresses| {
            address.is_none()
                || [None, address.as_ref()].iter().any(|it| addresses.contains_key(it))
        })
    };
    others.iter().find_map(|(holder, other)| {
        let HostPort { number, protocol, .. } = other.shape.host_ports.iter().find(is_wanted)?;
        Some(format!("has given host port {number}/{protocol} to {}", holder.counted(1)))
    })
}

/// For each kind of holder, how many pods hold some of an amount, and how much in all.
fn tally(others: &Others<'_>, amount: impl Fn(&Pod) -> i64) -> BTreeMap<Holder, (usize, i64)> {
    let mut sums = BTreeMap::new();
    let amounts = others.iter().map(|(holder, pod)| (*holder, amount(pod)));
    for (holder, amount) in amounts.filter(|(_, amount)| *amount > 0) {
        let (pods, sum) = sums.entry(holder).or_insert((0, 0_i64));
        (*pods, *sum) = (*pods + 1, sum.saturating_add(amount));
    }
    sums
}

impl Holder {
    fn counted(self, pods: usize) -> String {
        match self {
            Self::Bound => counted(pods, "bound pod"),
            Self::Assumed => counted(pods, "pod") + " that berth is binding",
            Self::Admitted => counted(pods, "pod") + " that another scheduler is binding",
            Self::Nominated => counted(pods, "pod") + " that berth has nominated",
        }
    }
}

impl IgnoredResources {
    /// A profile's ignored resources include those that its extenders count.
    pub(super) fn new<'a>(names: &[String], profiles: impl Iterator<Item = &'a Profile>) -> Self {
        let mut ignored = Self { names: names.to_vec(), groups: Vec::new() };
        for fit in profiles.map(|profile| &profile.args.fit) {
            ignored
                .names
                .extend(fit.ignored_resources.iter().filter(|it| is_extended(it)).cloned());
            ignored.groups.extend_from_slice(&fit.ignored_resource_groups);
        }
        ignored
    }

    fn contains(&self, resource: &str) -> bool {
        let group = resource.split_once('/').filter(|_| is_extended(resource));
        self.names.iter().any(|name| name == resource)
            || group.is_some_and(|(group, _)| self.groups.iter().any(|it| it == group))
    }
}
