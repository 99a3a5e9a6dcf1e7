//! Finds devices for a pod's resource claims and extended resources, and keeps it on nodes that can
//! use those it has.
//!
//! | File | Its part |
//! |---|---|
//! | `claims` | What a pod's claims ask for. |
//! | `extended` | The claim that is made for its extended resources. |
//! | `demand` | Both together, on each group of nodes. |
//! | `pools`, `generation` | The pools that reach a node, and what holds for them on all nodes. |
//! | `selection` | Runs selectors on a device, and finds its taints. |
//! | `supply` | What is left of counters and shared capacities. |
//! | `candidates` | The devices that could meet each request on one node. |
//! | `search` | Picks among them. |
//! | `steps` | Bounds the work on one node. |
//! | `score` | Prefers the earlier entries of `firstAvailable`. |
//! | `results`, `searched` | Keep what was found on each node. |
//! | `allocation` | Turns the picks into an allocation. |
//! | `writes`, `api` | Put allocations and reservations into claims, and take them out. |
//! | `conditions` | Waits until devices are ready. |
//! | `held` | Keeps devices for a starving gang, or for a pod that has reclaimed them. |
//! | `inventory` | Counts the cluster's devices for queues. |
//! | `advice` | Says how many devices a request could get. |
//!
//! Evicting pods frees no device, since a claim outlives its pod. So every rejection is unresolvable.
//! Only a quota's pod counts on its victims' claims being freed, and waits for that.

mod advice;
mod allocation;
mod api;
mod candidates;
mod claims;
mod conditions;
mod demand;
mod extended;
mod generation;
mod held;
mod inventory;
mod pools;
mod results;
mod score;
mod search;
mod searched;
mod selection;
mod steps;
mod supply;
mod writes;

use std::sync::Arc;

use berth_crds::resolved::ExtensionPoint;

pub(super) use self::extended::DeviceCounts;
pub(crate) use self::inventory::count_devices;
use self::{
    claims::{ResolvedClaims, claims_of, outage},
    conditions::{Ending, Waits},
    demand::Demand,
    extended::{ExtendedClaim, Publication},
    results::{NO_DEVICES, ResultCache, TIMED_OUT},
    steps::SearchSteps,
};
use crate::{
    Advice, Attempt, Behavior, Change, Halt, Kind, NodeSet, ObjectKey, Placement, Plugin,
    PluginError, Pod, PostFilter, PreFilter, PreScore, Profile, Progress, Resumed, Scores,
    Severity, Sieve, View, intern::Map, object::devices::ResourceClaim,
};

const NAME: &str = "DynamicResources";
const ELSEWHERE: &str = "resourceclaim not available on the node";
const LEFTOVER: &str = "cannot schedule extended resource claim";

pub(super) struct DynamicResources {
    /// The steps with which the search on each node starts.
    initial_steps: SearchSteps,
    waits: Waits,
    results: ResultCache,
    /// Set for the pod being tried, if it needs devices and PreFilter let it through.
    state: Option<PreFilterState>,
    /// By pod, from Reserve until PreBind is done.
    publications: Map<ObjectKey, Publication>,
}

struct PreFilterState {
    /// The claims that have an allocation, written or pending.
    allocated: Vec<Arc<ResourceClaim>>,
    demands: Vec<Demand>,
    leftover: Option<Arc<ResourceClaim>>,
}

impl DynamicResources {
    pub(super) fn new(profile: &Profile) -> Self {
        Self {
            initial_steps: SearchSteps::new(profile.args.device_filter_timeout),
            waits: Waits::new(profile.args.device_binding_timeout),
            results: ResultCache::default(),
            state: None,
            publications: Map::default(),
        }
    }
}

impl PreFilterState {
    /// An allocated claim that keeps the pod off a node, and that no other pod counts on.
    fn claim_to_free(&self, attempt: &Attempt<'_>) -> Option<&ResourceClaim> {
        let (pod, view) = (attempt.pod(), attempt.view());
        let mut missed = self.allocated.first().map(|_| view.nodes().clone())?;
        missed.retain(|node| attempt.rejections(node).any(|it| it.reason() == ELSEWHERE));
        // A gang's trial is rolled back, so its members do not count on a claim yet.
        let gang = pod.gang.as_deref().filter(|_| attempt.earlier_victims.is_some());
        let is_fellow = |other: &ObjectKey| {
            gang.is_some_and(|gang| view.cluster.gangs.members(gang).pods.contains_key(other))
        };
        self.allocated.iter().map(|claim| &**claim).find(|claim| {
            let mut reached = missed.clone();
            writes::keep_reached_by(claim, view, &mut reached);
            reached.len() < missed.len()
                && claim.reserved_for.iter().all(|consumer| consumer.is(pod))
                && claim.allocation.is_some()
                && view.devices().allocations.is_assumed_only_by(&claim.key, is_fellow)
        })
    }
}

/// Whether a profile runs this plugin at every point that a pod needs to get its devices.
pub(super) fn allocates_in(profile: &Profile) -> bool {
    let points = [ExtensionPoint::Filter, ExtensionPoint::Reserve, ExtensionPoint::PreBind];
    points.into_iter().all(|point| profile.plugins_at(point).iter().any(|it| it.name == NAME))
}

/// Whether a pod has claims, or gets devices on some nodes for its extended resources.
pub(crate) fn uses_devices(pod: &Pod, view: View<'_>) -> bool {
    !pod.claims.is_empty() || extended::backed(pod, view).next().is_some()
}

impl Plugin for DynamicResources {
    fn pre_enqueue(&self, pod: &Pod, view: View<'_>) -> Result<(), String> {
        // A gated pod is told nothing, so during an outage it goes on to PreFilter.
        if pod.claims.is_empty() || outage(view).is_some() {
            return Ok(());
        }
        claims_of(pod, view).map(drop)
    }

    fn pre_filter(&mut self, pod: &Pod, view: View<'_>) -> Result<PreFilter, PluginError> {
        self.state = None;
        if !pod.may_need_devices() {
            return Ok(PreFilter::Skip);
        }
        let leftover = extended::leftover(pod, view).cloned();
        if leftover.is_none() && !uses_devices(pod, view) {
            return Ok(PreFilter::Skip);
        }
        Ok(match ResolvedClaims::of(pod, view)? {
            Ok(ResolvedClaims { allocated, unallocated }) => {
                let demands = Demand::all(pod, &unallocated, &mut self.results, view)?;
                self.state = Some(PreFilterState { allocated, demands, leftover });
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
        if state.leftover.is_some() {
            sieve.narrow(Severity::Unresolvable, LEFTOVER, NodeSet::clear);
        }
        if state.demands.iter().any(|demand| held::blocks(demand, view)) {
            sieve.narrow(Severity::Unresolvable, held::HELD, NodeSet::clear);
        }
        let mut timed_out = None;
        for demand in &state.demands {
            timed_out = timed_out.or(demand.filter(self.initial_steps, view, sieve)?);
        }
        // berth gives up on a node sooner than kube-scheduler does, so that must not fail a pod which
        // another node takes.
        if let Some(node) = timed_out.filter(|_| sieve.nodes().is_empty() && view.overlay.is_none())
            && view.release().has(Behavior::FailsOnDeviceTimeout)
        {
            return Err(PluginError::new(format!("node {}: {TIMED_OUT}", view.node(node).name)));
        }
        for claim in &state.allocated {
            let keep = |nodes: &mut NodeSet| writes::keep_reached_by(claim, view, nodes);
            sieve.narrow(Severity::Unresolvable, ELSEWHERE, keep);
        }
        Ok(())
    }

    fn post_filter(&self, attempt: &Attempt<'_>) -> Result<PostFilter, PluginError> {
        let has_claims = !attempt.pod().claims.is_empty();
        // In kube-scheduler PostFilter ends here when an earlier PreFilter has rejected the pod.
        if !attempt.reached(NAME) {
            return Ok(PostFilter::Stop(if has_claims { "not found" } else { "" }.into()));
        }
        let write = |remark: &str, request| Ok(PostFilter::PassAndWrite(remark.into(), request));
        if let Some(state) = &self.state {
            // Each write changes the claim, which brings the pod here again for the next.
            if let Some(request) =
                state.leftover.as_ref().and_then(|it| extended::deletion(it).next())
            {
                return write("deletion of ResourceClaim completed", request);
            } else if let Some(claim) = state.claim_to_free(attempt) {
                return write(
                    "deallocation of ResourceClaim completed",
                    writes::deallocation(claim),
                );
            }
        }
        let remark = match self.state {
            _ if attempt.view().release().has(Behavior::OmitsDeallocationMessages) => "",
            Some(_) => "still not schedulable",
            None if has_claims => "no new claims to deallocate",
            None => "",
        };
        Ok(PostFilter::Pass(remark.into()))
    }

    fn pre_score(&mut self, _: &Pod, view: View<'_>, _: &NodeSet) -> Result<PreScore, PluginError> {
        let mut demands = self.state.iter().flat_map(|state| &state.demands);
        let runs = demands.any(|demand| !demand.results.borrow().scores.is_empty())
            && view.release().has(Behavior::ScoresFirstAvailable);
        Ok(if runs { PreScore::Run } else { PreScore::Skip })
    }

    fn score(&self, _: &Pod, view: View<'_>, scores: &mut Scores<'_>) -> Result<(), PluginError> {
        let Some(state) = &self.state else { return Ok(()) };
        scores.add(view.nodes(), score::of_allocated(&state.allocated, view)? as i32);
        for demand in &state.demands {
            for (score, nodes) in &demand.results.borrow().scores {
                scores.add(&demand.nodes.clone().take(nodes), *score as i32);
            }
        }
        scores.normalize();
        Ok(())
    }

    fn reserve(&mut self, placement: &mut Placement<'_>) -> Result<(), Halt> {
        let (pod, now, view) = (placement.pod, placement.now, placement.view());
        if !pod.may_need_devices() || !(uses_devices(pod, view) || pod.names_extended_claim) {
            return Ok(());
        }
        let ResolvedClaims { allocated, mut unallocated } =
            ResolvedClaims::of(pod, view)?.map_err(Halt::Rejected)?;
        let node = view.cluster.id(placement.node).ok_or(Halt::Rejected(NO_DEVICES.into()))?;
        let resources: Vec<_> = extended::needed_on(pod, node, view).collect();
        let mut made = None;
        if !resources.is_empty() {
            let name = extended::unique_name(pod, (placement.node, now));
            let claim = made.insert(ExtendedClaim::new(&name, pod, &resources, view)?);
            unallocated = demand::with(&unallocated, claim, view)?.map_err(Halt::Rejected)?;
        }
        let steps = self.initial_steps.for_reserve();
        let allocations = demand::allocate(&unallocated, node, steps, now, view)?;

        let devices = &mut placement.cluster.devices;
        for (unallocated, pending) in unallocated.iter().zip(allocations) {
            devices.assume(&unallocated.claim.key, &pod.key, Some(pending));
        }
        allocated.iter().for_each(|claim| devices.assume(&claim.key, &pod.key, None));
        if made.is_some() || pod.names_extended_claim {
            self.publications.insert(pod.key.clone(), Publication::new(made));
        }
        Ok(())
    }

    fn unreserve(&mut self, placement: &mut Placement<'_>) {
        if placement.pod.may_need_devices() {
            self.waits.end(Ending::Error, placement);
            writes::unreserve(placement, self.publications.remove(&placement.pod.key).as_ref());
        }
    }

    fn pre_bind(
        &mut self,
        placement: &mut Placement<'_>,
        resumed: Resumed,
    ) -> Result<Progress, Halt> {
        let pod = placement.pod;
        if !pod.may_need_devices() {
            return Ok(Progress::Done);
        }
        let publication = self.publications.get_mut(&pod.key);
        let progress = writes::pre_bind(placement, publication, resumed, &mut self.waits)?;
        if matches!(progress, Progress::Done) {
            self.publications.remove(&pod.key);
        }
        Ok(progress)
    }

    fn advise(&self, _: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
        advice.share_with_owner();
        // A pod that is gated has had no PreFilter, but then there are no nodes to speak of either.
        let Some(state) = &self.state else { return };
        if let Some(claim) = &state.leftover {
            return advice::on_leftover(claim, advice);
        }
        for demand in &state.demands {
            if let Ok(claims) = &demand.claims {
                let nodes = demand.nodes.clone().take(advice.nodes());
                advice::on_shortage(claims, &nodes, self.initial_steps, view, advice);
            }
        }
    }

    fn heeds(&self, change: &Change<'_>) -> bool {
        match change {
            Change::Object { kind, .. } => matches!(
                kind,
                Kind::DeviceClass
                    | Kind::DeviceTaintRule
                    | Kind::ResourceClaim
                    | Kind::ResourceSlice
            ),
            Change::NodeUpdated { old, new, .. } => {
                old.labels != new.labels || old.allocatable != new.allocatable
            }
            Change::DevicesFreed => true,
            // Devices may have been held for it.
            Change::PodAdded { pod, .. } | Change::PodRemoved { pod, .. } => {
                pod.node_name.is_none() && pod.may_need_devices()
            }
            _ => change.is_of_node_or_self(),
        }
    }

    fn may_be_cured_by(&self, pod: &Pod, view: View<'_>, change: &Change<'_>) -> bool {
        match change {
            Change::Object { kind: Kind::ResourceClaim, key } => {
                let is_named = || pod.claims.iter().any(|claim| claim.name() == Some(&key.name));
                key.namespace == pod.key.namespace
                    && (is_named() || extended::may_be_made_for(key, pod))
            }
            Change::NodeUpdated { old, new, .. } => {
                let is_newly_offered =
                    |it| old.allocatable.get(it) == 0 && new.allocatable.get(it) > 0;
                old.labels != new.labels || extended::backed(pod, view).any(is_newly_offered)
            }
            Change::OwnUpdate { old } => old.claims != pod.claims,
            Change::PodAdded { pod: member, .. } | Change::PodRemoved { pod: member, .. } => {
                held::holds_devices(member, view)
            }
            _ => true,
        }
    }
}
