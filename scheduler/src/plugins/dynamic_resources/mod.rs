//! Finds devices for a pod's resource claims, and keeps it on nodes that can use those it has.
//!
//! | File | Its part |
//! |---|---|
//! | `claims` | What a pod's claims ask for. |
//! | `pools` | The pools that reach a node. |
//! | `selection` | Runs selectors on a device, and finds its taints. |
//! | `supply` | What is left of counters and shared capacities. |
//! | `candidates` | The devices that could meet each request on one node. |
//! | `search` | Picks among them. |
//! | `steps` | Bounds the work on one node. |
//! | `results` | Keeps what was found on each node. |
//! | `allocation` | Turns the picks into an allocation. |
//! | `writes` | Puts allocations and reservations into claims, and takes them out. |
//! | `advice` | Says how many devices a request could get. |
//!
//! Evicting pods frees no device, since a claim outlives its pod. So every rejection is unresolvable.

mod advice;
mod allocation;
mod candidates;
mod claims;
mod pools;
mod results;
mod search;
mod selection;
mod steps;
mod supply;
mod writes;

use std::{cell::RefCell, rc::Rc};

use self::{
    allocation::Occasion,
    candidates::NodeCandidates,
    claims::{ResolvedClaims, claims_of, outage},
    pools::ReachableSlices,
    results::{Failure, NO_DEVICES, NodeResults, ResultCache, TIMED_OUT},
    steps::SearchSteps,
};
use crate::{
    Advice, Attempt, Behavior, Change, Halt, Kind, NodeId, NodeSet, Placement, Plugin, PluginError,
    Pod, PostFilter, PreFilter, PreScore, Profile, Progress, Resumed, Scores, Severity, Sieve,
    Time, View, cluster::PendingAllocation, object::devices::ResourceClaim,
};

const NAME: &str = "DynamicResources";
const ELSEWHERE: &str = "resourceclaim not available on the node";

pub(super) struct DynamicResources {
    /// The steps with which the search on each node starts.
    initial_steps: SearchSteps,
    results: ResultCache,
    /// Set for the pod being tried, if it has claims and PreFilter let it through.
    state: Option<PreFilterState>,
}

struct PreFilterState {
    claims: ResolvedClaims,
    results: Rc<RefCell<NodeResults>>,
}

impl DynamicResources {
    pub(super) fn new(profile: &Profile) -> Self {
        let initial_steps = SearchSteps::new(profile.args.device_filter_timeout);
        Self { initial_steps, results: ResultCache::default(), state: None }
    }

    /// An allocation on `node` for each of the pod's unallocated claims.
    fn allocate(
        &self,
        claims: &ResolvedClaims,
        view: View<'_>,
        node: NodeId,
        now: Time,
    ) -> Result<Vec<PendingAllocation>, Halt> {
        let occasion = Occasion { node: view.node(node), now, release: view.release() };
        let mut steps = self.initial_steps.for_reserve();
        let slices = ReachableSlices::new(view, &node.into())?;
        let found = NodeCandidates::gather(&claims.unallocated, &slices, node, &mut steps)
            .and_then(|on_node| {
                let picks = search::run(&on_node, &mut steps)?;
                Ok(picks
                    .map(|picks| allocation::for_each_claim(&claims.unallocated, &picks, occasion)))
            });
        view.charge(steps.spent())?;
        match found.map_err(Failure::of) {
            Ok(Some(allocations)) => Ok(allocations?),
            Ok(None) => Err(Halt::Rejected(NO_DEVICES.into())),
            // The next attempt finds what selectors have said in this one, so it may succeed.
            Err(Ok(Failure::TimedOut)) => Err(PluginError::new(TIMED_OUT).into()),
            Err(failure) => Err(Halt::Rejected(failure?.to_string())),
        }
    }
}

impl PreFilterState {
    /// An allocated claim that keeps the pod off a node, and that no other pod counts on.
    fn claim_to_free(&self, attempt: &Attempt<'_>) -> Option<&ResourceClaim> {
        let (pod, view) = (attempt.pod(), attempt.view());
        let mut missed = view.nodes().clone();
        missed.retain(|node| attempt.rejections(node).any(|it| it.reason() == ELSEWHERE));
        self.claims.allocated.iter().map(|claim| &**claim).find(|claim| {
            let mut reached = missed.clone();
            keep_reached_by(claim, view, &mut reached);
            reached.len() < missed.len()
                && claim.reserved_for.iter().all(|consumer| consumer.is(pod))
                && !view.devices().allocations.is_assumed(&claim.key)
        })
    }
}

/// Keeps the nodes that can use what a claim has been given.
fn keep_reached_by(claim: &ResourceClaim, view: View<'_>, nodes: &mut NodeSet) {
    let allocation = view.devices().allocations.allocation(claim);
    if let Some(selector) = allocation.and_then(|it| it.node_selector.as_ref()) {
        view.keep_matching(selector, nodes);
    }
}

impl Plugin for DynamicResources {
    fn pre_enqueue(&self, pod: &Pod, view: View<'_>) -> Result<(), String> {
        // A gated pod is told nothing, so during an outage it goes on to PreFilter.
        if outage(pod, view).is_some() { Ok(()) } else { claims_of(pod, view).map(drop) }
    }

    fn pre_filter(&mut self, pod: &Pod, view: View<'_>) -> Result<PreFilter, PluginError> {
        self.state = None;
        if pod.claims.is_empty() {
            return Ok(PreFilter::Skip);
        }
        Ok(match ResolvedClaims::of(pod, view)? {
            Ok(claims) => {
                let results = self.results.entry(&claims.unallocated);
                self.state = Some(PreFilterState { claims, results });
                PreFilter::Run
            }
            Err(reason) => PreFilter::Reject(Severity::Unresolvable, reason),
        })
    }

    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        let Some(state) = &self.state else {
            // PreFilter's rejection did not end the attempt in this profile, so the filter repeats
            // it.
            if let Err(reason) = ResolvedClaims::of(pod, view)? {
                sieve.narrow(Severity::Unresolvable, reason, NodeSet::clear);
            }
            return Ok(());
        };
        if !state.claims.unallocated.is_empty() {
            let mut results = state.results.borrow_mut();
            results.complete(&state.claims.unallocated, sieve.nodes(), self.initial_steps, view)?;
            let timed_out = results.failed.get(&Failure::TimedOut);
            let timed_out =
                timed_out.and_then(|nodes| nodes.iter().find(|it| sieve.nodes().contains(*it)));
            for (failure, lacking) in &results.failed {
                sieve.narrow(Severity::Unresolvable, failure, |nodes| nodes.subtract(lacking));
            }
            // berth gives up on a node sooner than kube-scheduler, so that must not fail a pod which
            // another node takes.
            if let Some(node) =
                timed_out.filter(|_| sieve.nodes().is_empty() && view.overlay.is_none())
                && view.release().has(Behavior::FailsOnDeviceTimeout)
            {
                return Err(PluginError::new(format!(
                    "node {}: {TIMED_OUT}",
                    view.node(node).name
                )));
            }
        }
        for claim in &state.claims.allocated {
            let keep = |nodes: &mut NodeSet| keep_reached_by(claim, view, nodes);
            sieve.narrow(Severity::Unresolvable, ELSEWHERE, keep);
        }
        Ok(())
    }

    fn post_filter(&self, attempt: &Attempt<'_>) -> Result<PostFilter, PluginError> {
        let remark =
            |text: &str| if attempt.pod().claims.is_empty() { "" } else { text }.to_owned();
        // In kube-scheduler PostFilter ends here when an earlier PreFilter has rejected the pod.
        if !attempt.reached(NAME) {
            return Ok(PostFilter::Stop(remark("not found")));
        }
        Ok(match self.state.as_ref().map(|state| state.claim_to_free(attempt)) {
            None | Some(None)
                if attempt.view().release().has(Behavior::OmitsDeallocationMessages) =>
            {
                PostFilter::Pass(String::new())
            }
            None => PostFilter::Pass(remark("no new claims to deallocate")),
            Some(None) => PostFilter::Pass(remark("still not schedulable")),
            Some(Some(claim)) => PostFilter::PassAndWrite(
                remark("deallocation of ResourceClaim completed"),
                writes::deallocation(claim),
            ),
        })
    }

    fn pre_score(&mut self, _: &Pod, view: View<'_>, _: &NodeSet) -> Result<PreScore, PluginError> {
        let has_scores =
            self.state.as_ref().is_some_and(|it| !it.results.borrow().scores.is_empty());
        let runs = has_scores && view.release().has(Behavior::ScoresFirstAvailable);
        Ok(if runs { PreScore::Run } else { PreScore::Skip })
    }

    fn score(&self, _: &Pod, _: View<'_>, scores: &mut Scores<'_>) -> Result<(), PluginError> {
        if let Some(state) = &self.state {
            state
                .results
                .borrow()
                .scores
                .iter()
                .for_each(|(score, nodes)| scores.add(nodes, *score as i32));
            scores.normalize();
        }
        Ok(())
    }

    fn reserve(&mut self, placement: &mut Placement<'_>) -> Result<(), Halt> {
        if placement.pod.claims.is_empty() {
            return Ok(());
        }
        let (pod, view) = (placement.pod, placement.view());
        let claims = ResolvedClaims::of(pod, view)?.map_err(Halt::Rejected)?;
        let node = view.cluster.id(placement.node).ok_or(Halt::Rejected(NO_DEVICES.into()))?;
        let allocations = self.allocate(&claims, view, node, placement.now)?;

        let devices = &mut placement.cluster.devices;
        for (unallocated, pending) in claims.unallocated.iter().zip(allocations) {
            devices.assume(&unallocated.claim.key, &pod.key, Some(pending));
        }
        claims.allocated.iter().for_each(|claim| devices.assume(&claim.key, &pod.key, None));
        Ok(())
    }

    fn unreserve(&mut self, placement: &mut Placement<'_>) {
        writes::unreserve(placement);
    }

    fn pre_bind(
        &mut self,
        placement: &mut Placement<'_>,
        resumed: Resumed,
    ) -> Result<Progress, Halt> {
        Ok(writes::pre_bind(placement, resumed)?)
    }

    fn advise(&self, pod: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
        if let Ok(Ok(claims)) = ResolvedClaims::of(pod, view) {
            advice::on_shortage(
                &claims.unallocated,
                advice.nodes(),
                self.initial_steps,
                view,
                advice,
            );
        }
    }

    fn heeds(&self, change: &Change<'_>) -> bool {
        match change {
            Change::Object { kind, .. } => {
                matches!(
                    kind,
                    Kind::DeviceClass
                        | Kind::DeviceTaintRule
                        | Kind::ResourceClaim
                        | Kind::ResourceSlice
                )
            }
            Change::NodeUpdated { old, new, .. } => old.labels != new.labels,
            Change::DevicesFreed => true,
            _ => change.is_of_node_or_self(),
        }
    }

    fn may_be_cured_by(&self, pod: &Pod, _: View<'_>, change: &Change<'_>) -> bool {
        match change {
            Change::Object { kind: Kind::ResourceClaim, key } => {
                let is_named = || pod.claims.iter().any(|claim| claim.name() == Some(&key.name));
                key.namespace == pod.key.namespace && is_named()
            }
            Change::OwnUpdate { old } => old.claims != pod.claims,
            _ => true,
        }
    }
}
