//! Says how many devices a request could get at most, and why a pod is not given new ones.

use std::collections::BTreeMap;

use super::{
    candidates::NodeCandidates, claims::UnallocatedClaim, pools::ReachableSlices,
    steps::SearchSteps,
};
use crate::{
    Advice, NodeSet, ObjectKey, Symbol, Taint, View,
    object::devices::{AllocationMode, ResourceClaim},
    text::counted,
};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Asker<'a> {
    /// A claim, and its request.
    Request(&'a ObjectKey, &'a Symbol),
    /// Through its extended resources, for devices of this class.
    Pod(&'a Symbol),
}

/// What a request with one exact count finds on the nodes.
struct Supply<'a> {
    count: usize,
    /// The most matching devices that any node has free.
    most: usize,
    barred_by: Option<&'a Taint>,
}

/// `berth explain` cannot tell whether the attempt that made the claim is still under way.
pub(super) fn on_leftover(claim: &ResourceClaim, advice: &mut Advice<'_>) {
    advice.note(format!(
        "Claim {} was made for the pod's extended resources. Either the pod is about to be bound \
         with its devices, or its scheduler deletes the claim and tries again.",
        claim.key
    ));
}

pub(super) fn on_shortage(
    claims: &[UnallocatedClaim],
    nodes: &NodeSet,
    initial_steps: SearchSteps,
    view: View<'_>,
    advice: &mut Advice<'_>,
) {
    let Ok(slices) = ReachableSlices::new(view, nodes) else { return };
    let mut by_request = BTreeMap::new();
    for node in nodes.iter() {
        let mut steps = initial_steps;
        let found = NodeCandidates::gather(claims, &slices, node, &mut steps);
        let (Ok(on_node), Ok(())) = (found, view.charge(steps.spent())) else { return };
        for alternatives in &on_node.requests {
            if let [only] = &alternatives[..]
                && let AllocationMode::Exactly(count) = only.subrequest.mode
            {
                // What a pod's containers ask of one resource is told as one amount.
                let (request, count) = match only.claim.made_for {
                    None => (Asker::Request(&only.claim.key, &only.subrequest.name), count),
                    Some(_) => {
                        (Asker::Pod(&only.class.name), total_for(only.claim, &only.class.name))
                    }
                };
                let supply =
                    by_request.entry(request).or_insert(Supply { count, most: 0, barred_by: None });
                supply.most = supply.most.max(only.candidates.len());
                supply.barred_by = supply.barred_by.or(only.barred_by);
            }
        }
    }
    let unmet = by_request.into_iter().find(|(_, supply)| supply.most < supply.count);
    let Some((asker, Supply { count, most, barred_by })) = unmet else { return };
    let devices = counted(count, "device");
    let want = match asker {
        Asker::Request(claim, request) => {
            format!("Request {request} of claim {claim} asks for {devices}")
        }
        Asker::Pod(class) => {
            format!("The pod's extended resources need {devices} of class {class}")
        }
    };
    let taint =
        barred_by.map(|taint| format!(" It does not tolerate the taint {taint} of others."));
    advice.note(format!(
        "{want}; the most that match and are free on a node{} is {most}.{}",
        if advice.passes_all_else() { " that passes all else" } else { " in question" },
        taint.unwrap_or_default(),
    ));
}

fn total_for(claim: &ResourceClaim, class: &Symbol) -> usize {
    let subrequests = claim.requests.iter().flat_map(|it| &it.subrequests);
    subrequests.filter(|it| it.class == *class).fold(0, |total, it| match it.mode {
        AllocationMode::Exactly(count) => total.saturating_add(count),
        AllocationMode::All => total,
    })
}
