//! The claims that must be allocated together for a pod, which its extended resources can make
//! differ from node to node.

use std::{cell::RefCell, rc::Rc};

use super::{
    allocation::{self, Occasion},
    candidates::NodeCandidates,
    claims::UnallocatedClaim,
    extended::{self, ExtendedClaim},
    pools::ReachableSlices,
    results::{Failure, NO_DEVICES, NodeResults, ResultCache, TIMED_OUT, search_node},
    search,
    steps::SearchSteps,
};
use crate::{
    Halt, NodeId, NodeSet, PluginError, Pod, Severity, Sieve, Time, View,
    cluster::PendingAllocation,
};

/// What must be allocated on some nodes.
pub(super) struct Demand {
    pub(super) nodes: NodeSet,
    /// Or why they cannot be allocated on any.
    pub(super) claims: Result<Vec<UnallocatedClaim>, String>,
    pub(super) results: Rc<RefCell<NodeResults>>,
}

impl Demand {
    /// The demands of a pod whose own unallocated claims are `own`. A node is in one at most.
    pub(super) fn all(
        pod: &Pod,
        own: &[UnallocatedClaim],
        cache: &mut ResultCache,
        view: View<'_>,
    ) -> Result<Vec<Self>, PluginError> {
        let mut demands = Vec::new();
        for (resources, nodes) in extended::by_need(pod, view.nodes(), view)? {
            let claims = if resources.is_empty() {
                Ok(own.to_vec())
            } else {
                with(own, &ExtendedClaim::new(extended::TRIAL_NAME, pod, &resources, view)?, view)?
            };
            let results = match &claims {
                Ok(claims) if claims.is_empty() => continue,
                Ok(claims) => cache.entry(claims),
                Err(_) => Rc::default(),
            };
            demands.push(Self { nodes, claims, results });
        }
        Ok(demands)
    }

    /// Rejects those of its nodes that cannot meet it, and returns one whose search timed out.
    pub(super) fn filter(
        &self,
        steps: SearchSteps,
        view: View<'_>,
        sieve: &mut Sieve<'_>,
    ) -> Result<Option<NodeId>, PluginError> {
        let mut nodes = sieve.nodes().clone();
        nodes.intersect(&self.nodes);
        let claims = match &self.claims {
            Ok(claims) => claims,
            Err(reason) => {
                sieve.narrow(Severity::Unresolvable, reason, |left| left.subtract(&nodes));
                return Ok(None);
            }
        };
        if let Some(overlay) = view.overlay.filter(|it| !it.freed_devices.is_empty()) {
            if nodes.contains(overlay.node) {
                let slices = ReachableSlices::new(view, &nodes)?;
                let (result, spent) = search_node(claims, &slices, overlay.node, steps)?;
                view.charge(spent)?;
                result
                    .err()
                    .inspect(|why| sieve.narrow(Severity::Unresolvable, why, NodeSet::clear));
            }
            return Ok(None);
        }
        let (mut results, mut timed_out) = (self.results.borrow_mut(), None);
        results.complete(claims, &nodes, steps, view)?;
        for (failure, lacking) in &results.failed {
            let lacking = nodes.take(lacking);
            sieve.narrow(Severity::Unresolvable, failure, |left| left.subtract(&lacking));
            timed_out =
                timed_out.or(lacking.iter().next().filter(|_| *failure == Failure::TimedOut));
        }
        Ok(timed_out)
    }
}

/// A pod's own claims and then the one for its extended resources, or why that cannot be allocated.
pub(super) fn with(
    own: &[UnallocatedClaim],
    extended: &ExtendedClaim,
    view: View<'_>,
) -> Result<Result<Vec<UnallocatedClaim>, String>, PluginError> {
    let last = UnallocatedClaim::prepare(&extended.record, view)?;
    Ok(last.map(|last| own.iter().cloned().chain([last]).collect()))
}

/// An allocation on `node` for each claim.
pub(super) fn allocate(
    claims: &[UnallocatedClaim],
    node: NodeId,
    mut steps: SearchSteps,
    now: Time,
    view: View<'_>,
) -> Result<Vec<PendingAllocation>, Halt> {
    if claims.is_empty() {
        return Ok(Vec::new());
    }
    let occasion = Occasion { node: view.node(node), now, release: view.release() };
    let slices = ReachableSlices::new(view, &node.into())?;
    let found = NodeCandidates::gather(claims, &slices, node, &mut steps).and_then(|on_node| {
        let picks = search::run(&on_node, &mut steps)?;
        Ok(picks.map(|picks| allocation::for_each_claim(claims, &picks, occasion)))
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
