//! The score before it is normalised: the earlier the entry of `firstAvailable` that a request gets,
//! the more it adds.

use std::{ptr, sync::Arc};

use super::search::Pick;
use crate::{
    PluginError, Symbol, View,
    object::devices::{Request, ResourceClaim},
};

/// The API's limit on the entries of `firstAvailable`, and the score of the first.
const MAX_ALTERNATIVES: usize = 8;

pub(super) fn of_picks(mut picks: Vec<Pick<'_>>) -> usize {
    picks.dedup_by_key(|pick| ptr::from_ref(pick.alternative));
    picks.iter().map(|it| of_choice(it.alternative.request, &it.alternative.subrequest.name)).sum()
}

/// It is the same on every node, but it narrows their differences once they are normalised.
pub(super) fn of_allocated(
    claims: &[Arc<ResourceClaim>],
    view: View<'_>,
) -> Result<usize, PluginError> {
    let mut score = 0;
    for claim in claims {
        let allocation = view.devices().allocations.allocation(claim);
        for chosen in allocation.into_iter().flat_map(|it| &it.alternatives) {
            view.charge(claim.requests.len() * MAX_ALTERNATIVES)?;
            score += claim.requests.iter().map(|request| of_choice(request, chosen)).sum::<usize>();
        }
    }
    Ok(score)
}

fn of_choice(request: &Request, chosen: &Symbol) -> usize {
    let place = request.subrequests.iter().position(|it| it.name == *chosen);
    place.filter(|_| request.name != *chosen).map_or(0, |it| MAX_ALTERNATIVES.saturating_sub(it))
}
