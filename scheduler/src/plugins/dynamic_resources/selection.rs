//! Runs selectors on a device: those of classes and requests, and those of the rules that taint it.

use super::steps::{SearchError, SearchSteps};
use crate::{
    Symbol, Taint, View,
    cluster::SliceEntry,
    object::devices::{Device, DeviceSelector, RuleSelector, Subrequest},
};

/// For looking up what a selector has said of a device.
const STEPS_PER_MATCH: usize = 2;

/// A device, with the slice that keeps the results of selectors on it.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub(super) entry: &'a SliceEntry,
    /// The device's index in the slice.
    pub(super) at: usize,
    pub(super) view: View<'a>,
}

/// The first of some selectors that failed on a device: its index, and its error.
pub(super) struct SelectorError(pub(super) usize, pub(super) Symbol);

impl<'a> Subject<'a> {
    pub(super) fn device(self) -> &'a Device {
        &self.entry.slice.devices[self.at]
    }

    /// Whether all of these accept the device. They must have been compiled.
    pub(super) fn passes(
        self,
        selectors: &[DeviceSelector],
        steps: &mut SearchSteps,
    ) -> Result<Result<bool, SelectorError>, SearchError> {
        for (number, selector) in selectors.iter().enumerate() {
            steps.spend(STEPS_PER_MATCH)?;
            let result = match self.entry.matches.get(selector, self.at) {
                Some(known) => known,
                None => {
                    let (result, spent) = selector.accepts(self.device());
                    let result = self.entry.matches.insert(selector, self.at, result);
                    steps.spend_on_selector(spent, self.view)?;
                    result
                }
            };
            if result != Ok(true) {
                return Ok(result.map_err(|error| SelectorError(number, error)));
            }
        }
        Ok(Ok(true))
    }

    /// A taint, of the device's own or from a rule, that keeps a subrequest off it.
    pub(super) fn barring_taint(
        self,
        subrequest: &Subrequest,
        steps: &mut SearchSteps,
    ) -> Result<Option<&'a Taint>, SearchError> {
        let device = self.device();
        let own = device.taints.iter().map(|taint| (None, taint));
        let rules = self.view.devices().taint_rules.for_pool(&device.id.pool);
        for (selector, taint) in own.chain(rules.map(|(selector, taint)| (Some(selector), taint))) {
            steps.spend(1 + subrequest.tolerations.len() / 4)?;
            if subrequest.is_barred_by(taint)
                && selector.map_or(Ok(true), |it| self.is_selected_by(it, steps))?
            {
                return Ok(Some(taint));
            }
        }
        Ok(None)
    }

    /// As in Kubernetes, a selector that fails on a device, or a class that does not exist, selects
    /// nothing. One that berth cannot compile may be valid, and is taken to select the device.
    fn is_selected_by(
        self,
        rule: &RuleSelector,
        steps: &mut SearchSteps,
    ) -> Result<bool, SearchError> {
        let differs = |wanted: &Option<Symbol>, own| wanted.as_ref().is_some_and(|it| it != own);
        let id = &self.device().id;
        if differs(&rule.driver, &id.pool.driver) || differs(&rule.device, &id.name) {
            return Ok(false);
        }
        let class = rule.device_class_name.as_ref();
        let class = class.map(|name| self.view.cluster.objects.device_class(name));
        if matches!(class, Some(None)) {
            return Ok(false);
        }
        let selectors = class.flatten().into_iter().flat_map(|it| &it.selectors);
        for selector in selectors.chain(&rule.selectors).filter(|it| it.compiled().is_ok()) {
            if !matches!(self.passes(std::slice::from_ref(selector), steps)?, Ok(true)) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
