//! Amounts of the resources that queues count.

use std::ops::{AddAssign, SubAssign};

use smallvec::SmallVec;

/// By a resource's place among the [counted](super::Counted) ones. No sum of requests overflows it.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tally(SmallVec<[i128; 2]>);

impl Tally {
    pub(crate) fn get(&self, resource: usize) -> i128 {
        self.0.get(resource).copied().unwrap_or(0)
    }

    pub(super) fn is_zero(&self) -> bool {
        self.0.iter().all(|amount| *amount == 0)
    }

    pub(crate) fn add_to(&mut self, resource: usize, amount: i128) {
        self.grow_to(resource + 1);
        self.0[resource] += amount;
    }

    fn grow_to(&mut self, resources: usize) {
        while self.0.len() < resources {
            self.0.push(0);
        }
    }

    fn add_times(&mut self, other: &Self, factor: i32) {
        self.grow_to(other.0.len());
        self.0.iter_mut().zip(&other.0).for_each(|(own, it)| *own += it * i128::from(factor));
    }
}

impl FromIterator<i128> for Tally {
    fn from_iter<I: IntoIterator<Item = i128>>(amounts: I) -> Self {
        Self(amounts.into_iter().collect())
    }
}

impl AddAssign<&Self> for Tally {
    fn add_assign(&mut self, other: &Self) {
        self.add_times(other, 1);
    }
}

impl SubAssign<&Self> for Tally {
    fn sub_assign(&mut self, other: &Self) {
        self.add_times(other, -1);
    }
}

/// A guarantee or a limit: an amount for each resource that it names.
pub(crate) struct Bounds(Vec<(usize, i128)>);

impl Bounds {
    pub(crate) fn get(&self, resource: usize) -> Option<i128> {
        self.iter().find(|(named, _)| *named == resource).map(|(_, amount)| amount)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, i128)> + use<'_> {
        self.0.iter().copied()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `demand` asks for a resource that is named.
    pub(super) fn concern(&self, demand: &Tally) -> bool {
        self.iter().any(|(resource, _)| demand.get(resource) > 0)
    }

    /// Whether `used` is within every amount.
    pub(super) fn hold(&self, used: &Tally) -> bool {
        self.iter().all(|(resource, most)| used.get(resource) <= most)
    }

    /// A resource that `demand` asks for, and of which `used` is too much. A queue that is over its
    /// limit of one resource can still start pods that need only others.
    pub(crate) fn exceeded(&self, used: &Tally, demand: &Tally) -> Option<usize> {
        let is_exceeded = |(at, most): &(usize, i128)| demand.get(*at) > 0 && used.get(*at) > *most;
        self.iter().find(is_exceeded).map(|(resource, _)| resource)
    }
}

impl FromIterator<(usize, i128)> for Bounds {
    fn from_iter<I: IntoIterator<Item = (usize, i128)>>(amounts: I) -> Self {
        Self(amounts.into_iter().collect())
    }
}
