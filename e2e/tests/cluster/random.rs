//! Seeded choices that can be made in the middle of a `json!` literal.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

pub(crate) struct Random(RefCell<Pcg64>);

impl Random {
    pub(crate) fn new(seed: u64) -> Self {
        Self(RefCell::new(Pcg64::seed_from_u64(seed)))
    }

    pub(crate) fn chance(&self, probability: f64) -> bool {
        self.0.borrow_mut().random_bool(probability)
    }

    pub(crate) fn between(&self, range: RangeInclusive<usize>) -> usize {
        self.0.borrow_mut().random_range(range)
    }

    /// `None` becomes `null`, which Kubernetes reads as absent.
    pub(crate) fn maybe<T>(&self, probability: f64, value: T) -> Option<T> {
        self.chance(probability).then_some(value)
    }

    pub(crate) fn pick<T: Clone>(&self, options: &[T]) -> T {
        options[self.between(0..=options.len() - 1)].clone()
    }

    /// Distinct options, in any order.
    pub(crate) fn some<T: Clone>(&self, count: RangeInclusive<usize>, options: &[T]) -> Vec<T> {
        let mut options = options.to_vec();
        options.shuffle(&mut *self.0.borrow_mut());
        options.truncate(self.between(count));
        options
    }

    pub(crate) fn repeat<T>(
        &self,
        count: RangeInclusive<usize>,
        make: impl FnMut() -> T,
    ) -> Vec<T> {
        std::iter::repeat_with(make).take(self.between(count)).collect()
    }
}
