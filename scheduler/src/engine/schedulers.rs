//! All profiles' schedulers, kept so that one without pods costs the others nothing.

use super::scheduler::Scheduler;
use crate::{Symbol, intern::Map};

#[derive(Default)]
pub(super) struct Schedulers {
    /// Sorted by scheduler name.
    all: Vec<(Symbol, Scheduler)>,
    places: Map<Symbol, usize>,
    /// The places of those that may have pods, sorted. Only [`Self::get_mut`] can give one a pod.
    occupied: Vec<usize>,
}

impl Schedulers {
    pub(super) fn get(&self, name: &Symbol) -> Option<&Scheduler> {
        Some(&self.all[*self.places.get(name)?].1)
    }

    pub(super) fn get_mut(&mut self, name: &Symbol) -> Option<&mut Scheduler> {
        let place = *self.places.get(name)?;
        if let Err(at) = self.occupied.binary_search(&place) {
            self.occupied.insert(at, place);
        }
        Some(&mut self.all[place].1)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&Symbol, &Scheduler)> {
        self.all.iter().map(|(name, scheduler)| (name, scheduler))
    }

    /// Those that have pods, and perhaps some others.
    pub(super) fn occupied(&self) -> impl Iterator<Item = &Scheduler> {
        self.occupied.iter().map(|place| &self.all[*place].1)
    }

    pub(super) fn for_each_occupied(&mut self, mut visit: impl FnMut(&mut Scheduler)) {
        self.occupied.retain(|place| {
            let scheduler = &mut self.all[*place].1;
            visit(scheduler);
            !scheduler.queue.is_empty()
        });
    }

    /// Adds one whose name is new.
    pub(super) fn add(&mut self, name: Symbol, scheduler: Scheduler) {
        self.all.insert(self.all.partition_point(|(other, _)| *other < name), (name, scheduler));
        self.renumber();
    }

    pub(super) fn remove(&mut self, name: &Symbol) -> Option<Scheduler> {
        let (_, scheduler) = self.all.remove(*self.places.get(name)?);
        self.renumber();
        Some(scheduler)
    }

    fn renumber(&mut self) {
        self.places = self.all.iter().map(|(name, _)| name.clone()).zip(0..).collect();
        self.occupied = (0..self.all.len()).collect();
    }
}
