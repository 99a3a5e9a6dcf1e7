//! One controller for every kind of workload. A replica is ready as soon as its pods have nodes.

use std::collections::{BTreeMap, VecDeque};

use berth_scheduler::ObjectKey;

use super::world::World;
use crate::files::{
    Message,
    cluster::{Recipe, Rollout, Slot, Strategy},
};

pub(super) struct Controller {
    /// The index of its workload among the causes.
    pub(super) cause: usize,
    pub(super) strategy: Strategy,
    /// Every pod that it has made from the new template.
    pub(super) created: Vec<ObjectKey>,
    recipe: Recipe,
    /// Empty slots that have no new replica yet.
    missing: VecDeque<Slot>,
    /// The slots of all outdated replicas, in the order in which they are replaced.
    outdated: Vec<Slot>,
    /// By index in `outdated`, the pods of those that still exist.
    old: BTreeMap<usize, Vec<ObjectKey>>,
    starting: Vec<Starting>,
    /// How many of `outdated` have a successor, and how many have one that is ready.
    replaced: usize,
    ready: usize,
    /// How many of `outdated` had no node before the change.
    waited: usize,
}

/// A new replica that is not ready.
struct Starting {
    pods: Vec<ObjectKey>,
    /// The index of its predecessor, if it has one.
    replaces: Option<usize>,
}

impl Controller {
    /// Deletes the surplus at once.
    pub(super) fn start(
        cause: usize,
        rollout: Rollout,
        world: &mut World,
    ) -> Result<Self, Message> {
        let Rollout { strategy, surplus, mut outdated, mut missing, recipe, old_recipe } = rollout;
        surplus.iter().for_each(|pod| world.delete(pod));
        let waited = outdated.iter().filter(|(_, pods)| !world.are_bound(pods)).count();
        if let Some(mut old_recipe) = old_recipe {
            let mut added = Vec::new();
            for slot in missing.drain(..) {
                added.push((slot.clone(), world.create(cause, &mut old_recipe, &slot)?));
            }
            world.settle();
            // They are the newest, so only replicas that wait go before them.
            outdated.splice(..0, added);
            outdated.sort_by_key(|(_, pods)| world.are_bound(pods));
        }
        let (outdated, old): (Vec<_>, Vec<_>) = outdated.into_iter().unzip();
        Ok(Self {
            cause,
            strategy,
            created: Vec::new(),
            recipe,
            missing: missing.into(),
            outdated,
            old: old.into_iter().enumerate().collect(),
            starting: Vec::new(),
            replaced: 0,
            ready: 0,
            waited,
        })
    }

    /// Creates the replicas that the strategy allows now. Returns whether there were any.
    pub(super) fn create(&mut self, world: &mut World) -> Result<bool, Message> {
        let before = self.created.len();
        while (!self.strategy.is_ordered || self.starting.is_empty())
            && let Some(slot) = self.missing.pop_front()
        {
            self.create_in(&slot, None, world)?;
        }
        while (self.replaced as u64) < self.deleted().saturating_add(self.strategy.max_surge)
            && let Some(slot) = self.outdated.get(self.replaced).cloned()
        {
            self.create_in(&slot, Some(self.replaced), world)?;
            self.replaced += 1;
        }
        Ok(self.created.len() > before)
    }

    fn create_in(
        &mut self,
        slot: &Slot,
        replaces: Option<usize>,
        world: &mut World,
    ) -> Result<(), Message> {
        let pods = world.create(self.cause, &mut self.recipe, slot)?;
        self.created.extend(pods.iter().cloned());
        self.starting.push(Starting { pods, replaces });
        Ok(())
    }

    /// Deletes the old replicas that the strategy allows now. Returns whether that, or a replica that
    /// has become ready, lets the rollout go on.
    pub(super) fn delete(&mut self, world: &mut World) -> bool {
        let before = (self.old.len(), self.starting.len());
        let ready: Vec<_> = self.starting.extract_if(.., |it| world.are_bound(&it.pods)).collect();
        for index in ready.into_iter().filter_map(|it| it.replaces) {
            self.ready += 1;
            // A replica that has a node or an ordinal of its own frees only its own predecessor.
            if self.outdated[index] != Slot::Any {
                self.old.remove(&index).iter().flatten().for_each(|pod| world.delete(pod));
            }
        }

        // An empty slot is as unavailable as one whose replica was deleted.
        let empty =
            self.missing.len() + self.starting.iter().filter(|it| it.replaces.is_none()).count();
        let allowed = match self.strategy.is_blue_green {
            true if self.ready < self.outdated.len() || empty > 0 => 0,
            _ => self
                .strategy
                .max_unavailable
                .saturating_add(self.ready as u64)
                .saturating_sub(empty as u64),
        };
        while self.deleted() < allowed
            && let Some((_, pods)) = self.old.pop_first()
        {
            pods.iter().for_each(|pod| world.delete(pod));
        }
        before != (self.old.len(), self.starting.len())
    }

    /// Once every old replica is gone, as many new ones may wait as old ones did. Returns their pods.
    pub(super) fn waiting_as_before(&self) -> Vec<ObjectKey> {
        let is_done = self.old.is_empty() && self.replaced == self.outdated.len();
        let excused = self.starting.iter().rev().take(if is_done { self.waited } else { 0 });
        excused.flat_map(|replica| replica.pods.iter().cloned()).collect()
    }

    fn deleted(&self) -> u64 {
        (self.outdated.len() - self.old.len()) as u64
    }

    /// The pods of the old replica that would go next.
    pub(super) fn next_to_delete(&self) -> Option<&[ObjectKey]> {
        self.old.values().next().map(Vec::as_slice)
    }
}
