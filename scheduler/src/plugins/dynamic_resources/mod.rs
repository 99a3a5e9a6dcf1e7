//! Finds devices for a pod's resource claims, and keeps it on nodes that can use those it has.
//!
//! | File | Its part |
//! |---|---|
//! | `needs` | What a pod's claims ask for. |
//! | `offers` | The devices that could meet each request on one node. |
//! | `search` | Picks among them. |
//! | `steps` | Bounds the work of an attempt. |
//! | `plan` | Words the picks as an allocation. |
//! | `writes` | Puts allocations and reservations into claims, and takes them out. |
//!
//! Evicting pods frees no device, since a claim outlives its pod. So every rejection is unresolvable.

mod needs;
mod offers;
mod plan;
mod search;
mod steps;
mod writes;

use std::{cell::RefCell, collections::BTreeMap, fmt};

use smallvec::SmallVec;

use self::{
    needs::{Needs, claims_of},
    offers::{Offers, Supply},
    steps::{SearchSteps, Stop},
};
use crate::{
    Advice, Attempt, Change, Halt, Kind, NodeId, NodeSet, Placement, Plugin, PluginError, Pod,
    PostFilter, PreFilter, Profile, Progress, Resumed, Severity, Sieve, Symbol, View,
    cluster::Plan,
    intern::Map,
    object::devices::{Amount, ResourceClaim},
    text::counted,
};

const NAME: &str = "DynamicResources";
const NO_DEVICES: &str = "cannot allocate all claims";
const TIMED_OUT: &str = "timed out trying to allocate devices";
const ELSEWHERE: &str = "resourceclaim not available on the node";

pub(super) struct DynamicResources {
    /// The budget with which each attempt starts.
    initial_steps: SearchSteps,
    /// Of the pod being tried, if it has claims and PreFilter let it through.
    inquiry: Option<Inquiry>,
}

struct Inquiry {
    needs: Needs,
    steps: RefCell<SearchSteps>,
    /// Pods have no bearing on these, so dry runs reuse them.
    verdicts: RefCell<Map<Place, Option<Shortfall>>>,
}

/// What a verdict holds for.
#[derive(PartialEq, Eq, Hash)]
enum Place {
    Node(NodeId),
    /// Any node without slices of its own that these shared ones reach.
    ReachedBy(SmallVec<[usize; 2]>),
}

/// Why a node has no devices for the pod.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Shortfall {
    TooFew,
    /// Too few, once the devices with this field are left out.
    Unsupported(Symbol),
    OutOfSteps,
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooFew => f.write_str(NO_DEVICES),
            Self::Unsupported(field) => {
                write!(f, "{NO_DEVICES} (berth does not support devices with {field})")
            }
            Self::OutOfSteps => f.write_str(TIMED_OUT),
        }
    }
}

impl DynamicResources {
    pub(super) fn new(profile: &Profile) -> Self {
        Self { initial_steps: SearchSteps::new(profile.args.device_filter_timeout), inquiry: None }
    }

    /// A plan for each of the pod's unallocated claims.
    fn plan(&self, needs: &Needs, view: View<'_>, node: NodeId) -> Result<Vec<Plan>, Halt> {
        let mut steps = self.initial_steps;
        let supply = Supply::new(view, &node.into());
        let found = Offers::gather(needs, &supply, node, &mut steps).and_then(|offers| {
            let picks = search::run(&offers, &mut steps)?;
            Ok(picks.map(|picks| plan::of(needs, &picks, view.node(node))))
        });
        match found {
            Ok(Some(plans)) => Ok(plans?),
            Ok(None) => Err(Halt::Rejected(NO_DEVICES.into())),
            Err(Stop::OutOfSteps) => Err(Halt::Rejected(TIMED_OUT.into())),
            Err(Stop::Fault(cause)) => Err(PluginError::new(cause).into()),
        }
    }
}

impl Inquiry {
    fn shortfall(
        &self,
        supply: &Supply<'_>,
        node: NodeId,
    ) -> Result<Option<Shortfall>, PluginError> {
        let place = match supply.local_to(node) {
            [] => Place::ReachedBy(supply.shared_with(node).collect()),
            _ => Place::Node(node),
        };
        if let Some(known) = self.verdicts.borrow().get(&place) {
            return Ok(known.clone());
        }
        let steps = &mut *self.steps.borrow_mut();
        let searched = Offers::gather(&self.needs, supply, node, steps).and_then(|offers| {
            let lack = offers.unsupported.clone().map_or(Shortfall::TooFew, Shortfall::Unsupported);
            Ok(search::run(&offers, steps)?.is_none().then_some(lack))
        });
        let verdict = match searched {
            Ok(verdict) => verdict,
            Err(Stop::OutOfSteps) => Some(Shortfall::OutOfSteps),
            Err(Stop::Fault(cause)) => return Err(PluginError::new(cause)),
        };
        self.verdicts.borrow_mut().insert(place, verdict.clone());
        Ok(verdict)
    }

    /// An allocated claim that keeps the pod off a node, and that no other pod counts on.
    fn claim_to_free(&self, attempt: &Attempt<'_>) -> Option<&ResourceClaim> {
        let (pod, view) = (attempt.pod(), attempt.view());
        let mut missed = view.nodes().clone();
        missed.retain(|node| attempt.rejections(node).any(|it| it.reason() == ELSEWHERE));
        self.needs.allocated.iter().map(|claim| &**claim).find(|claim| {
            let mut reached = missed.clone();
            keep_reached_by(claim, view, &mut reached);
            reached.len() < missed.len()
                && claim.reserved_for.iter().all(|consumer| consumer.is(pod))
                && !view.devices().ledger.is_held(&claim.key)
        })
    }
}

/// Keeps the nodes that can use what a claim has been given.
fn keep_reached_by(claim: &ResourceClaim, view: View<'_>, nodes: &mut NodeSet) {
    let allocation = view.devices().ledger.allocation(claim);
    if let Some(selector) = allocation.and_then(|it| it.node_selector.as_ref()) {
        view.keep_matching(selector, nodes);
    }
}

impl Plugin for DynamicResources {
    fn pre_enqueue(&self, pod: &Pod, view: View<'_>) -> Result<(), String> {
        claims_of(pod, view).map(drop)
    }

    fn pre_filter(&mut self, pod: &Pod, view: View<'_>) -> Result<PreFilter, PluginError> {
        self.inquiry = None;
        if pod.claims.is_empty() {
            return Ok(PreFilter::Skip);
        }
        Ok(match Needs::of(pod, view) {
            Ok(needs) => {
                let steps = RefCell::new(self.initial_steps);
                self.inquiry = Some(Inquiry { needs, steps, verdicts: RefCell::default() });
                PreFilter::Run
            }
            Err(reason) => PreFilter::Reject(Severity::Unresolvable, reason),
        })
    }

    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        let Some(inquiry) = &self.inquiry else {
            // The profile ignores PreFilter's rejection.
            if let Err(reason) = Needs::of(pod, view) {
                sieve.narrow(Severity::Unresolvable, reason, NodeSet::clear);
            }
            return Ok(());
        };
        if !inquiry.needs.wishes.is_empty() {
            let supply = Supply::new(view, sieve.nodes());
            let mut short: BTreeMap<Shortfall, NodeSet> = BTreeMap::new();
            for node in sieve.nodes().iter() {
                if let Some(shortfall) = inquiry.shortfall(&supply, node)? {
                    short.entry(shortfall).or_default().insert(node);
                }
            }
            for (shortfall, lacking) in short {
                sieve.narrow(Severity::Unresolvable, shortfall, |nodes| nodes.subtract(&lacking));
            }
        }
        for claim in &inquiry.needs.allocated {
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
        Ok(match self.inquiry.as_ref().map(|inquiry| inquiry.claim_to_free(attempt)) {
            None => PostFilter::Pass(remark("no new claims to deallocate")),
            Some(None) => PostFilter::Pass(remark("still not schedulable")),
            Some(Some(claim)) => PostFilter::PassAndWrite(
                remark("deallocation of ResourceClaim completed"),
                writes::deallocation(claim),
            ),
        })
    }

    fn reserve(&mut self, placement: &mut Placement<'_>) -> Result<(), Halt> {
        if placement.pod.claims.is_empty() {
            return Ok(());
        }
        let (pod, view) = (placement.pod, placement.view());
        let needs = Needs::of(pod, view).map_err(Halt::Rejected)?;
        let node = view.cluster.id(placement.node).ok_or(Halt::Rejected(NO_DEVICES.into()))?;
        let plans = self.plan(&needs, view, node)?;

        let ledger = &mut placement.cluster.devices.ledger;
        for (wish, plan) in needs.wishes.iter().zip(plans) {
            ledger.hold(&wish.claim.key, &pod.key, Some(plan));
        }
        needs.allocated.iter().for_each(|claim| ledger.hold(&claim.key, &pod.key, None));
        Ok(())
    }

    fn unreserve(&mut self, placement: &mut Placement<'_>) {
        writes::withdraw(placement);
    }

    fn pre_bind(
        &mut self,
        placement: &mut Placement<'_>,
        resumed: Resumed,
    ) -> Result<Progress, Halt> {
        Ok(writes::advance(placement, resumed)?)
    }

    fn advise(&self, pod: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
        let (Ok(needs), mut steps) = (Needs::of(pod, view), self.initial_steps) else { return };
        let supply = Supply::new(view, advice.nodes());
        // For each request that names one count: that, and the most that any node has free for it.
        let mut most_free: BTreeMap<_, (usize, usize)> = BTreeMap::new();
        for node in advice.nodes().iter() {
            let Ok(offers) = Offers::gather(&needs, &supply, node, &mut steps) else { return };
            for ways in &offers.requests {
                if let [only] = &ways[..]
                    && let Amount::Exactly(count) = only.way.amount
                {
                    let request = (&only.claim.key, &only.way.name);
                    let (_, most) = most_free.entry(request).or_insert((count, 0));
                    *most = only.candidates.len().max(*most);
                }
            }
        }
        let unmet = most_free.into_iter().find(|(_, (count, most))| most < count);
        if let Some(((claim, request), (count, most))) = unmet {
            advice.note(format!(
                "Request {request} of claim {claim} asks for {}; the most that match and are free \
                 on a node{} is {most}.",
                counted(count, "device"),
                if advice.passes_all_else() { " that passes all else" } else { " in question" },
            ));
        }
    }

    fn heeds(&self, change: &Change<'_>) -> bool {
        match change {
            Change::Object { kind, .. } => {
                matches!(kind, Kind::DeviceClass | Kind::ResourceClaim | Kind::ResourceSlice)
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
