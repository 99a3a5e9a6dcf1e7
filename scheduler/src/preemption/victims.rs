//! Choosing the victims on one node: remove all that may be evicted, then spare as many as possible.

use std::{cell::RefCell, cmp::Reverse, collections::BTreeSet, sync::Arc};

use smallvec::SmallVec;

use super::{
    Candidate, NodeStatus,
    budgets::over_budget,
    cache::{StatusCache, Statuses},
    policy::{Eligibility, VictimPolicy},
    whole_gangs::{WholeGang, WholeGangs},
};
use crate::{Attempt, NodeId, PluginError, Pod, cluster::Share};

const NEEDS_PROTECTED_PODS: &str = "node(s) could be freed only by evicting protected pods";

/// What the dry runs on all nodes have in common.
pub(super) struct DryRun<'d, 'a> {
    attempt: &'d Attempt<'a>,
    policies: &'d [&'d dyn VictimPolicy],
    /// Only pods of a lower priority than this are looked at.
    pub(super) priority_limit: i32,
    whole_gangs: WholeGangs,
    cache: Option<RefCell<&'d mut Statuses>>,
}

impl<'d, 'a> DryRun<'d, 'a> {
    pub(super) fn new(attempt: &'d Attempt<'a>, policies: &'d [&'d dyn VictimPolicy]) -> Self {
        let limits = policies.iter().map(|policy| policy.priority_limit(attempt));
        let priority_limit = limits.fold(i32::MAX, i32::min);
        Self { attempt, policies, priority_limit, whole_gangs: WholeGangs::default(), cache: None }
    }

    /// Shares the statuses of nodes with alike preemptors, if the policies and the filters allow that.
    pub(super) fn with_cache(self, cache: Option<&'d mut StatusCache>) -> Self {
        let cache = cache.filter(|_| self.policies.iter().all(|policy| policy.can_be_cached()));
        let statuses = cache.and_then(|cache| cache.entry(self.attempt, self.priority_limit));
        Self { cache: statuses.map(RefCell::new), ..self }
    }

    fn eligibility(&self, pod: &Pod) -> Eligibility {
        let by_policy = self.policies.iter().map(|policy| policy.eligibility(self.attempt, pod));
        let is_below_limit = pod.priority() < self.priority_limit;
        by_policy.max().filter(|_| is_below_limit).unwrap_or(Eligibility::Exempt)
    }

    #[inline]
    fn whole_gang_of(&self, pod: &Pod) -> Result<Option<WholeGang>, PluginError> {
        if pod.gang.is_none() {
            return Ok(None);
        }
        self.whole_gangs.of(pod, self.attempt, |member| self.eligibility(member))
    }

    /// A candidate has no victims if only an extender rejects the node, and may name some.
    pub(super) fn examine(&self, node: NodeId) -> Result<NodeStatus, PluginError> {
        let Some(cache) = &self.cache else { return self.select_victims(node) };
        let statuses = &mut *cache.borrow_mut();
        statuses.get(node, self.attempt).map(Ok).unwrap_or_else(|| {
            self.select_victims(node).inspect(|status| statuses.put(node, status, self.attempt))
        })
    }

    fn select_victims(&self, node: NodeId) -> Result<NodeStatus, PluginError> {
        let (attempt, mut victims, mut protected) = (self.attempt, Vec::new(), Vec::new());
        for pod in attempt.view().cluster.pods_below(node, self.priority_limit) {
            let of_gang = self.whole_gang_of(pod)?.map(|gang| gang.eligibility);
            match self.eligibility(pod).max(of_gang.unwrap_or(Eligibility::Evictable)) {
                Eligibility::Evictable => victims.push(pod.clone()),
                Eligibility::Protected => protected.push(pod.clone()),
                Eligibility::Exempt => {}
            }
        }
        attempt.view().charge(20 + 20 * (victims.len() + protected.len()))?;
        if !attempt.fits_without(node, &victims)? {
            let rejections = attempt.rejections_without(node, &victims)?;
            let needs_protected = !protected.is_empty()
                && attempt.fits_without(node, &[victims, protected].concat())?;
            return Ok(if needs_protected {
                self.forbidden(NEEDS_PROTECTED_PODS)
            } else {
                NodeStatus::StillUnfit(rejections)
            });
        }

        let has_choice = self.policies.iter().any(|policy| policy.depends_on_choice());
        let others = if has_choice { victims.clone() } else { Vec::new() };
        let mut candidate = self.reprieve(node, victims)?;
        if let Err(reason) = self.review(&mut candidate) {
            let allowed = self.allowed_together(node, others)?;
            if allowed.is_empty() || !attempt.still_fits_without(node, &allowed)? {
                return Ok(self.forbidden(reason));
            }
            candidate = self.reprieve(node, allowed)?;
            if self.review(&mut candidate).is_err() {
                return Ok(self.forbidden(reason));
            }
        }
        self.restrict_additions(&mut candidate);
        if candidate.victims().is_empty() && candidate.addable.is_empty() {
            let node = &attempt.view().node(node).name;
            let message = format!("expected at least one victim pod on node {node:?}");
            return Err(PluginError::new(message));
        }
        Ok(NodeStatus::Candidate(candidate))
    }

    /// Has the policies judge and rank a candidate's final victims.
    fn review(&self, candidate: &mut Candidate) -> Result<(), &'static str> {
        // Those on other nodes have not been looked at yet.
        let elsewhere = &candidate.all_victims()[candidate.victims().len()..];
        if elsewhere.iter().any(|pod| self.eligibility(pod) != Eligibility::Evictable) {
            return Err(NEEDS_PROTECTED_PODS);
        }
        for policy in self.policies {
            candidate.penalty += policy.review(self.attempt, candidate.all_victims())?;
        }
        let each = candidate.victims().iter().map(|pod| self.expendability(pod));
        candidate.expendability = each.min().unwrap_or_default();
        Ok(())
    }

    /// As many of `pods` as the policies allow to go together, taking the least important first.
    fn allowed_together(
        &self,
        node: NodeId,
        mut pods: Vec<Arc<Pod>>,
    ) -> Result<Vec<Arc<Pod>>, PluginError> {
        let (attempt, mut allowed) = (self.attempt, Vec::new());
        pods.sort_by_cached_key(|pod| Reverse(self.importance(pod)));
        for pod in pods {
            attempt.view().charge(20 * allowed.len())?;
            allowed.push(pod);
            let candidate = Candidate::new(node, allowed.clone());
            let mut candidate = candidate.with_whole_gangs(attempt.pod(), attempt.view().cluster);
            allowed.truncate(allowed.len() - usize::from(self.review(&mut candidate).is_err()));
        }
        Ok(allowed)
    }

    /// Spares the victims that are not needed once the gangs that go whole are gone.
    fn without_needless(&self, candidate: Candidate) -> Result<Candidate, PluginError> {
        let (attempt, node, cluster) =
            (self.attempt, candidate.node(), self.attempt.view().cluster);
        if !candidate.has_members() {
            return Ok(candidate);
        }
        let gangs: BTreeSet<_> =
            cluster.gangs_broken_by_reclaim(attempt.pod(), candidate.victims()).collect();
        if gangs.is_empty() {
            return Ok(candidate);
        }
        let mut victims = candidate.victims().to_vec();
        let is_single = |pod: &&Arc<Pod>| pod.gang.as_deref().is_none_or(|it| !gangs.contains(it));
        for pod in candidate.victims().iter().filter(is_single) {
            let rest = Vec::from_iter(victims.iter().filter(|it| !Arc::ptr_eq(it, pod)).cloned());
            if attempt.still_fits_without(node, &rest)? {
                victims = rest;
            }
        }
        Ok(Candidate::new(node, victims).with_whole_gangs(attempt.pod(), cluster))
    }

    fn expendability(&self, pod: &Pod) -> Share {
        // Only the first policy, which says whom the pod may evict at all, has an order of its own.
        self.policies[0].expendability(self.attempt, pod)
    }

    /// Whether the policies allow evicting these pods.
    pub(super) fn may_evict(&self, victims: &[Arc<Pod>]) -> bool {
        self.attempt.view().cluster.budget.record(20 * victims.len());
        self.policies.iter().all(|policy| {
            victims
                .iter()
                .all(|pod| policy.eligibility(self.attempt, pod) == Eligibility::Evictable)
                && policy.review(self.attempt, victims).is_ok()
        })
    }

    /// Puts the victims back one by one, and keeps as victims those beside which the pod does not fit.
    fn reprieve(&self, node: NodeId, mut victims: Vec<Arc<Pod>>) -> Result<Candidate, PluginError> {
        let (attempt, cluster) = (self.attempt, self.attempt.view().cluster);
        self.sort_by_importance(&mut victims);
        let (violations, mut victims) = self.in_turn(node, victims)?;

        let (mut confirmed, mut budget_violations, mut spared) = (0, 0, Vec::new());
        for violates in violations {
            let pod = victims.remove(confirmed);
            let gang = cluster.whole_gang_of(&pod);
            let fellows = gang.map_or_else(Vec::new, |gang| {
                victims
                    .extract_if(confirmed.., |it| cluster.whole_gang_of(it) == Some(gang))
                    .collect()
            });
            // A member that its gang could spare goes with the others.
            let takes_it =
                |it: &Arc<Pod>| it.gang == pod.gang && cluster.whole_gang_of(it).is_some();
            let goes_anyway = pod.gang.is_some() && victims[..confirmed].iter().any(takes_it);
            if goes_anyway || !attempt.still_fits_without(node, &victims)? {
                victims.insert(confirmed, pod);
                victims.extend(fellows);
                confirmed += 1;
                budget_violations += usize::from(violates);
            } else if attempt.has_preempting_extender {
                spared.push(pod);
                spared.extend(fellows);
            }
        }
        self.sort_by_importance(&mut victims);
        let candidate = Candidate::new(node, victims).with_whole_gangs(attempt.pod(), cluster);
        let mut candidate = self.without_needless(candidate)?;
        let victims = candidate.all_victims();
        if victims.len() > confirmed {
            let over = over_budget(attempt, victims, |it| it.disruptions_allowed.into())?;
            budget_violations = over.into_iter().filter(|is_over| *is_over).count();
        }
        let failures = victims.iter().map(|it| cluster.failed_evictions.count(it, attempt.now()));
        (candidate.failed_evictions, candidate.addable) = (failures.sum(), spared);
        Ok(candidate.violating(budget_violations))
    }

    /// The most important come first, and equals keep their order.
    fn sort_by_importance(&self, pods: &mut Vec<Arc<Pod>>) {
        let ranked = pods.drain(..).map(|pod| (self.importance(&pod), pod));
        let mut ranked: SmallVec<[_; 8]> = ranked.collect();
        ranked.sort_by(|(one, _), (other, _)| one.cmp(other));
        pods.extend(ranked.into_iter().map(|(_, pod)| pod));
    }

    /// The lower, the more important. A gang that is evicted whole comes before single pods of its
    /// priority, and before smaller gangs.
    fn importance(&self, pod: &Pod) -> impl Ord + use<> {
        let cluster = self.attempt.view().cluster;
        let size = cluster.whole_gang_of(pod).map(|gang| cluster.gangs.members(gang).placed());
        let started = pod.started.unwrap_or(self.attempt.now());
        (self.expendability(pod), Reverse((pod.priority(), size)), started)
    }

    /// Orders victims by their chance to stay, and says for each whether it breaks a budget. The first
    /// member of a gang that is evicted whole stands for the others, which come last and have no answer.
    fn in_turn(
        &self,
        node: NodeId,
        victims: Vec<Arc<Pod>>,
    ) -> Result<(Vec<bool>, Vec<Arc<Pod>>), PluginError> {
        let (attempt, cluster) = (self.attempt, self.attempt.view().cluster);
        let violations = over_budget(attempt, &victims, |it| it.disruptions_allowed.into())?;
        let mut in_turn = Vec::with_capacity(victims.len());
        for (violates, pod) in violations.into_iter().zip(victims) {
            let (failures, violates) = match self.whole_gang_of(&pod)? {
                Some(gang) => (gang.failed_evictions, violates || gang.breaks_budget),
                None => (cluster.failed_evictions.count(&pod, attempt.now()), violates),
            };
            let is_preferred = self.policies.iter().any(|it| it.spares_first(attempt, node, &pod));
            in_turn.push((failures, violates, is_preferred, pod));
        }
        // The first chance to stay goes to pods that could not be evicted before, then to those that
        // a budget covers, and then to those that a policy prefers.
        in_turn.sort_by_key(|&(failures, violates, is_preferred, _)| {
            Reverse((failures, violates, is_preferred))
        });

        let mut gangs = BTreeSet::new();
        let is_fellow = |(.., pod): &mut (_, _, _, Arc<Pod>)| {
            cluster.whole_gang_of(pod).is_some_and(|gang| !gangs.insert(gang.clone()))
        };
        let fellows: Vec<_> = in_turn.extract_if(.., is_fellow).collect();
        let violations = in_turn.iter().map(|(_, violates, ..)| *violates).collect();
        Ok((violations, in_turn.into_iter().chain(fellows).map(|(.., pod)| pod).collect()))
    }

    /// Leaves an extender only pods that the policies allow it to add, even if it adds them all.
    fn restrict_additions(&self, candidate: &mut Candidate) {
        if candidate.addable.is_empty() {
            return;
        }
        let mut all = candidate.all_victims().to_vec();
        // The least important come last, and are the ones that an extender should be able to take.
        candidate.addable.reverse();
        candidate.addable.retain(|pod| {
            if self.attempt.view().charge(all.len()).is_err() {
                return false;
            }
            all.push(pod.clone());
            let allows = |it: &&dyn VictimPolicy| it.review(self.attempt, &all).is_ok();
            let is_allowed = self.policies.iter().all(allows);
            all.truncate(all.len() - usize::from(!is_allowed));
            is_allowed
        });
    }

    fn forbidden(&self, reason: &str) -> NodeStatus {
        NodeStatus::StillUnfit(vec![self.attempt.rejection(super::PLUGIN, reason)])
    }
}
