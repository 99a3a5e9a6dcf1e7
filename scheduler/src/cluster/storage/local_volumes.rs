//! The available volumes of one class that are tied to a host, and the search among them.

use std::{ptr, sync::Arc};

use super::by_block::{ByBlock, Entry, Named};
use crate::{
    NodeSet, Symbol,
    budget::WorkBudget,
    cluster::Block,
    intern::{Interned, Map, pooled},
    object::{
        List,
        storage::{Claim, Volume, VolumeProperties},
    },
};

pub(crate) struct LocalVolumes(ByBlock<LocalVolume>);

/// With all that most claims ask about, so that a search follows no pointer to the volume.
#[derive(Clone)]
struct LocalVolume {
    bytes: i64,
    traits: Interned<Traits>,
    volume: Arc<Volume>,
}

#[derive(PartialEq, Eq, Hash)]
struct Traits {
    properties: VolumeProperties,
    access_modes: List<Symbol>,
}
pooled!(Traits);

impl Traits {
    /// The part of [`Volume::suits`] that is neither the size nor the selector.
    #[cold]
    fn suit(&self, claim: &Claim) -> bool {
        self.properties == claim.properties && claim.accepts_modes(&self.access_modes)
    }
}

impl Named for LocalVolume {
    type Name = str;

    fn name(&self) -> &str {
        &self.volume.name
    }
}

/// A volume that a claim gets on some nodes.
#[derive(Clone, Copy)]
pub(crate) struct VolumeMatch<'a> {
    pub(crate) volume: &'a Volume,
    /// Its capacity.
    pub(crate) bytes: i64,
    pub(crate) nodes: Block,
}

/// By class and block, the nodes on which each volume has gone to one of a pod's earlier claims.
#[derive(Default)]
pub(crate) struct TakenLocally(Map<(Symbol, usize), Vec<u64>>);

/// One claim's part in the search for a pod.
pub(crate) struct LocalSearch<'s> {
    pub(crate) claim: &'s Claim,
    pub(crate) taken: &'s mut TakenLocally,
    /// Whether another claim follows, which must not get the same volumes.
    pub(crate) has_successor: bool,
    pub(crate) budget: &'s WorkBudget,
    /// By block, how many volumes have been offered to its nodes already.
    pub(crate) offered: Map<usize, usize>,
}

impl LocalVolumes {
    pub(super) fn new() -> Self {
        Self(ByBlock::new())
    }

    pub(super) fn set(&mut self, volume: &Arc<Volume>, nodes: &NodeSet, member: bool) {
        let (properties, access_modes) = (volume.properties.clone(), volume.access_modes.clone());
        let traits = Interned::new(Traits { properties, access_modes });
        let local =
            LocalVolume { bytes: volume.capacity.to_units(), traits, volume: volume.clone() };
        self.0.set(volume.capacity, &local, nodes, member);
    }

    /// Gives each of `wanting` the smallest volume that suits the claim and comes before `rival`, and
    /// takes the node out if there is one. It stops short if the turn runs out of steps.
    ///
    /// No volume is offered twice. So rivals must come in order, and `wanting` must have all the
    /// nodes of its blocks that still want one.
    pub(crate) fn serve(
        &self,
        search: &mut LocalSearch<'_>,
        rival: Option<&Volume>,
        wanting: &mut NodeSet,
        found: &mut impl FnMut(VolumeMatch<'_>),
    ) {
        let (claim, budget) = (search.claim, search.budget);
        let has_selector = !claim.selector.is_empty();
        let is_selected = |Volume { labels, .. }: &Volume| {
            budget.charge(claim.selector.steps(labels.len())).is_ok()
                && claim.selector.matches(labels)
        };
        wanting.mask(|block @ Block { index, bits: left }| {
            let (mut entries, first) = self.0.of_block(index, claim.request.unwrap_or_default());
            let first = first.max(search.offered.get(&index).copied().unwrap_or(0));
            if let Some(Volume { capacity, name, .. }) = rival {
                let end =
                    entries.partition_point(|it| (it.size, it.item.name()) < (*capacity, name));
                entries = &entries[..end];
                search.offered.insert(index, end);
            }
            let entries = entries.get(first..).unwrap_or_default();
            let steps = 10 + entries.len() * (1 + claim.access_modes.len()) / 4;
            if budget.charge(steps).is_err() || entries.is_empty() {
                return left;
            }
            let taken = search.taken_in(index, first + entries.len());
            if taken.is_empty() && !has_selector {
                return serve_block(entries, claim, block, |_, _, bits| bits, found);
            }
            let take = |at: usize, volume: &Volume, bits: u64| {
                let mut untaken = 0;
                let taken = taken.get_mut(first + at).unwrap_or(&mut untaken);
                let bits = bits & !*taken;
                if bits == 0 || has_selector && !is_selected(volume) {
                    return 0;
                }
                *taken |= bits;
                bits
            };
            serve_block(entries, claim, block, take, found)
        });
    }
}

/// Offers each entry whose traits suit the claim to the nodes that have none yet, and `take` says
/// which of them get it. Returns the nodes that are left.
fn serve_block(
    entries: &[Entry<LocalVolume>],
    claim: &Claim,
    Block { index, bits: mut left }: Block,
    mut take: impl FnMut(usize, &Volume, u64) -> u64,
    found: &mut impl FnMut(VolumeMatch<'_>),
) -> u64 {
    // Nearly all volumes of a class have the same traits.
    let mut suitable: *const Traits = ptr::null();
    for (at, Entry { nodes, item, .. }) in entries.iter().enumerate() {
        if nodes & left == 0 || !ptr::eq(suitable, &*item.traits) && !item.traits.suit(claim) {
            continue;
        }
        suitable = &*item.traits;
        let bits = take(at, &item.volume, nodes & left);
        if bits != 0 {
            found(VolumeMatch {
                volume: &item.volume,
                bytes: item.bytes,
                nodes: Block { index, bits },
            });
            left &= !bits;
            if left == 0 {
                break;
            }
        }
    }
    left
}

impl LocalSearch<'_> {
    /// The record for a block's volumes. It is shorter than they are if no other claim needs it.
    fn taken_in(&mut self, block: usize, volumes: usize) -> &mut [u64] {
        let key = (self.claim.properties.class.clone(), block);
        if !self.has_successor {
            return self.taken.0.get_mut(&key).map_or(&mut [], Vec::as_mut_slice);
        }
        let taken = self.taken.0.entry(key).or_default();
        taken.resize(taken.len().max(volumes), 0);
        taken
    }
}
