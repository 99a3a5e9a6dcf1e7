//! Finding nodes on which evicting pods would make room, for any PostFilter plugin to build on.
//!
//! [`find_candidates`] changes nothing. A plugin picks from its [`Survey`], or makes
//! a [`Candidate`] of its own, and answers [`PostFilter::Preempt`](crate::PostFilter::Preempt).

mod budgets;
mod cache;
mod endings;
mod gangs;
mod policy;
mod protection;
mod quotas;
mod sweep;
mod victims;
mod whole_gangs;

use std::collections::BTreeMap;

pub(crate) use self::{cache::StatusCache, endings::Endings, protection::Protection};
use self::{
    gangs::{NativeGangs, SpareGangs},
    policy::{LowerPriority, VictimPolicy},
    quotas::{Outranked, QuotaRights},
    victims::DryRun,
};
pub use crate::framework::{Candidate, NodeStatus};
use crate::{
    Attempt, NodeId, NodeSet, PluginError, Time,
    framework::{Diagnosis, Examined},
};

/// The plugin whose hints can overturn what a victim policy forbids.
const PLUGIN: &str = "DefaultPreemption";

/// How far [`find_candidates`] looks.
#[derive(Clone, Copy, Debug)]
pub struct Search {
    enough: usize,
}

impl Search {
    /// Examines every node.
    pub const EXHAUSTIVE: Self = Self { enough: usize::MAX };

    /// Starts at a random node, and stops once it has this many candidates, of which at least one
    /// breaks no disruption budget.
    pub fn until(candidates: usize) -> Self {
        Self { enough: candidates }
    }
}

/// A status for every node.
#[derive(Debug)]
pub struct Survey {
    /// In the order of the search.
    examined: Examined,
    unhelpful: NodeSet,
    without_victims: NodeSet,
    node_count: usize,
    now: Time,
}

/// Works out, node by node, whom the pod of `attempt` would have to evict.
///
/// If that takes more than one turn, the plugin's answer is dropped and it is asked again later. The
/// search then goes on where it stopped, and looks at the best candidate once more at the end.
pub fn find_candidates(attempt: &Attempt<'_>, search: Search) -> Survey {
    find_candidates_under(&Protection::default(), None, attempt, search)
}

/// A `cache` must always come with the same `protection`.
pub(crate) fn find_candidates_under(
    protection: &Protection,
    cache: Option<&mut StatusCache>,
    attempt: &Attempt<'_>,
    search: Search,
) -> Survey {
    let (cluster, rights) = (attempt.view().cluster, QuotaRights::of(attempt));
    let mut policies: Vec<&dyn VictimPolicy> = match &rights {
        Some(rights) => vec![rights, protection],
        None if cluster.quotas.is_empty() => vec![&LowerPriority, protection],
        None => vec![&LowerPriority, &Outranked, protection],
    };
    if SpareGangs::applies_to(attempt) {
        policies.push(&SpareGangs);
    }
    if NativeGangs::applies_to(attempt) {
        policies.push(&NativeGangs);
    }
    let dry_run = DryRun::new(attempt, &policies).with_cache(cache);
    // Extenders were offered victims of an earlier turn, which may have become protected since.
    for (node, victims) in attempt.allowed_plans.iter().filter_map(|it| attempt.victims_of(it)) {
        let allowed = Candidate::new(node, victims).with_whole_gangs(attempt.pod(), cluster);
        if !dry_run.may_evict(allowed.all_victims()) {
            attempt.veto(node);
        }
    }
    let mut without_victims = attempt.resolvable_nodes();
    // kube-scheduler evicts nobody for devices, but what a quota has lent must come back.
    if rights.is_some() {
        without_victims.unite(&attempt.count_on_victims_devices());
    }
    let mut unhelpful = cluster.nodes.clone();
    unhelpful.subtract(&without_victims);
    let worth_examining = cluster.with_pods_below(dry_run.priority_limit, without_victims.clone());
    let tiers = match &rights {
        Some(rights) => rights.tiers(worth_examining, attempt),
        None => vec![worth_examining],
    };
    tiers.iter().for_each(|nodes| without_victims.subtract(nodes));

    let mut examined = sweep::run(&dry_run, attempt, &tiers, search.enough);
    // These do not count as found, since most extenders add no victims.
    let for_extenders = examined.candidates_where(|candidate| candidate.victims().is_empty());
    let offers = candidates_of(&examined).filter(|candidate| candidate.victims().is_empty());
    attempt.offer_to_extenders(offers.take(search.enough).cloned());
    examined.remove(&for_extenders);
    without_victims.unite(&for_extenders);
    Survey {
        examined,
        unhelpful,
        without_victims,
        node_count: cluster.node_count(),
        now: attempt.now(),
    }
}

fn candidates_of(examined: &Examined) -> impl Iterator<Item = &Candidate> {
    examined.iter().filter_map(
        |(_, status)| {
            if let NodeStatus::Candidate(it) = status { Some(it) } else { None }
        },
    )
}

impl Survey {
    /// What preemption can do on a node.
    pub fn status(&self, node: NodeId) -> &NodeStatus {
        if self.unhelpful.contains(node) {
            &NodeStatus::Unhelpful
        } else if self.without_victims.contains(node) {
            &NodeStatus::NoVictims
        } else {
            self.examined
                .iter()
                .find(|(id, _)| *id == node)
                .map_or(&NodeStatus::NotExamined, |(_, status)| status)
        }
    }

    /// The candidates that were found.
    pub fn candidates(&self) -> impl Iterator<Item = &Candidate> {
        candidates_of(&self.examined)
    }

    /// The candidate that kube-scheduler would choose: the one that breaks the fewest budgets, then
    /// whose victims have the lowest priorities, are fewest, and started last.
    pub fn best(&self) -> Option<&Candidate> {
        self.candidates().min_by_key(|candidate| candidate.harm(self.now))
    }

    /// The errors of filters in the dry run.
    pub fn errors(&self) -> impl Iterator<Item = &PluginError> {
        self.examined.iter().filter_map(|(_, status)| {
            if let NodeStatus::Error(it) = status { Some(it) } else { None }
        })
    }

    /// Why the nodes are no candidates, as kube-scheduler says it when there is none.
    pub fn summary(&self) -> String {
        let mut counts = BTreeMap::from([
            ("Preemption is not helpful for scheduling", self.unhelpful.len()),
            ("No preemption victims found for incoming pod", self.without_victims.len()),
        ]);
        for (_, status) in self.examined.iter() {
            if let NodeStatus::StillUnfit(rejections) = status {
                rejections
                    .iter()
                    .for_each(|rejection| *counts.entry(rejection.reason()).or_default() += 1);
            }
        }
        Diagnosis::summary(self.node_count, counts)
    }
}
