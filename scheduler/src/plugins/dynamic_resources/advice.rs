//! Says how many devices a request could get at most.

use std::collections::BTreeMap;

use super::{
    candidates::NodeCandidates, claims::UnallocatedClaim, pools::ReachableSlices,
    steps::SearchSteps,
};
use crate::{Advice, NodeSet, Taint, View, object::devices::AllocationMode, text::counted};

/// What a request with one exact count finds on the nodes.
struct Supply<'a> {
    count: usize,
    /// The most matching devices that any node has free.
    most: usize,
    barred_by: Option<&'a Taint>,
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
                let request = (&only.claim.key, &only.subrequest.name);
                let supply =
                    by_request.entry(request).or_insert(Supply { count, most: 0, barred_by: None });
                supply.most = supply.most.max(only.candidates.len());
                supply.barred_by = supply.barred_by.or(only.barred_by);
            }
        }
    }
    let unmet = by_request.into_iter().find(|(_, supply)| supply.most < supply.count);
    let Some(((claim, request), Supply { count, most, barred_by })) = unmet else { return };
    let taint =
        barred_by.map(|taint| format!(" It does not tolerate the taint {taint} of others."));
    advice.note(format!(
        "Request {request} of claim {claim} asks for {}; the most that match and are free on a \
         node{} is {most}.{}",
        counted(count, "device"),
        if advice.passes_all_else() { " that passes all else" } else { " in question" },
        taint.unwrap_or_default(),
    ));
}
