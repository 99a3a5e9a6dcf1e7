//! What selectors have said of the devices of one slice.

use std::cell::{Cell, RefCell};

use crate::{Symbol, expression::RunError, intern::Map, object::devices::DeviceSelector};

/// For how many selectors a slice keeps results between searches.
const KEPT_SELECTORS: usize = 16;

#[derive(Default)]
pub(crate) struct Matches {
    by_selector: RefCell<Map<DeviceSelector, Results>>,
    /// How many selectors have ever been added.
    added: Cell<usize>,
}

struct Results {
    /// The selector's place in the order of their adding.
    number: usize,
    /// By the device's index in the slice.
    outcomes: Vec<Outcome>,
    errors: Vec<(usize, Symbol)>,
}

#[derive(Clone, Copy)]
enum Outcome {
    Unknown,
    Known(bool),
    Failed,
}

impl Matches {
    /// Whether a selector accepts the device at this index, or its error, if that is known.
    pub(crate) fn get(
        &self,
        selector: &DeviceSelector,
        device: usize,
    ) -> Option<Result<bool, Symbol>> {
        let by_selector = self.by_selector.borrow();
        let Results { outcomes, errors, .. } = by_selector.get(selector)?;
        match outcomes.get(device)? {
            Outcome::Unknown => None,
            Outcome::Known(accepts) => Some(Ok(*accepts)),
            Outcome::Failed => errors.iter().find(|it| it.0 == device).map(|it| Err(it.1.clone())),
        }
    }

    /// Keeps a result at least until [`Self::trim`], and returns it as [`Self::get`] will.
    pub(crate) fn insert(
        &self,
        selector: &DeviceSelector,
        device: usize,
        result: Result<bool, RunError>,
    ) -> Result<bool, Symbol> {
        let mut by_selector = self.by_selector.borrow_mut();
        let results = by_selector.entry(selector.clone()).or_insert_with(|| {
            let number = self.added.replace(self.added.get() + 1);
            Results { number, outcomes: Vec::new(), errors: Vec::new() }
        });
        let result = result.map_err(|error| Symbol::from(error.to_string().as_str()));
        results.outcomes.resize(results.outcomes.len().max(device + 1), Outcome::Unknown);
        results.outcomes[device] =
            result.as_ref().map_or(Outcome::Failed, |it| Outcome::Known(*it));
        results.errors.extend(result.clone().err().map(|error| (device, error)));
        result
    }

    /// Forgets all but the latest selectors. It is called only when a search has ended, so that one
    /// with more selectors than are kept still advances from turn to turn.
    pub(crate) fn trim(&self) {
        let mut by_selector = self.by_selector.borrow_mut();
        if by_selector.len() > KEPT_SELECTORS {
            by_selector.retain(|_, it| it.number + KEPT_SELECTORS >= self.added.get());
            by_selector.shrink_to(KEPT_SELECTORS + 1);
        }
    }
}
