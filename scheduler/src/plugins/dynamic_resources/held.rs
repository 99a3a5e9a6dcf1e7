//! Keeps the devices that come free on a node for the pod that waits there: the member of a starving
//! gang, or one that has reclaimed them for its quota.
//!
//! A nomination holds no devices. To search for the member's and another pod's together would be too
//! costly in every cycle, so the node's devices are held by class.

use super::{claims::claims_of, demand::Demand, extended};
use crate::{NodeId, Pod, Symbol, View};

pub(super) const HELD: &str = "node(s) had their devices held for another pod";

/// Whether a nomination of this pod holds devices.
pub(super) fn holds_devices(pod: &Pod, view: View<'_>) -> bool {
    view.cluster.gangs.is_starving(pod) || view.cluster.quota_of(pod).is_some()
}

/// Whether the pods that are nominated to the overlay's node hold devices that a demand asks for.
pub(super) fn blocks(demand: &Demand, view: View<'_>) -> bool {
    let (Some(overlay), Ok(claims)) = (view.overlay, &demand.claims) else { return false };
    let mut holders = overlay.added.iter().filter(|pod| holds_devices(pod, view));
    let is_wanted = |class: &Symbol| {
        view.cluster.budget.record(claims.len());
        claims.iter().flat_map(|claim| claim.classes.iter().flatten()).any(|it| it.name == *class)
    };
    demand.nodes.contains(overlay.node)
        && holders.any(|holder| classes_for(holder, overlay.node, view).any(&is_wanted))
}

/// The classes of the devices that a pod has yet to get on a node.
fn classes_for<'a>(pod: &'a Pod, node: NodeId, view: View<'a>) -> impl Iterator<Item = &'a Symbol> {
    view.cluster.budget.record(10 * pod.claims.len());
    let claims = claims_of(pod, view).unwrap_or_default().into_iter();
    let requests = claims.filter(|claim| claim.allocation.is_none()).flat_map(|it| &it.requests);
    let backing = extended::needed_on(pod, node, view).filter_map(move |it| view.backing_class(it));
    let claimed = requests.flat_map(|request| &request.subrequests).map(|it| &it.class);
    claimed.chain(backing.map(|class| &class.name))
}
