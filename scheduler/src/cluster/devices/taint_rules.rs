//! The rules that taint devices, by the pool that they name.

use std::sync::Arc;

use crate::{
    Symbol, Taint,
    intern::Map,
    object::devices::{DeviceTaintRule, PoolId, RuleSelector},
};

/// A tool that reports broken devices makes one rule for each, so there may be thousands.
#[derive(Default)]
pub(crate) struct TaintRules {
    by_pool: Map<Option<Symbol>, Vec<Arc<DeviceTaintRule>>>,
    /// Those that select devices with CEL.
    with_selectors: Vec<Arc<DeviceTaintRule>>,
}

impl TaintRules {
    /// The rules that name this pool or none, of whichever driver.
    pub(crate) fn for_pool<'a>(
        &'a self,
        pool: &'a PoolId,
    ) -> impl Iterator<Item = (&'a RuleSelector, &'a Taint)> {
        let keys = (!self.by_pool.is_empty()).then(|| [None, Some(pool.name.clone())]);
        let rules = keys.into_iter().flatten().filter_map(|key| self.by_pool.get(&key)).flatten();
        rules.filter_map(|rule| Some((rule.selector.as_ref()?, &rule.taint)))
    }

    pub(crate) fn with_selectors(&self) -> impl Iterator<Item = &RuleSelector> {
        self.with_selectors.iter().filter_map(|rule| rule.selector.as_ref())
    }

    pub(super) fn update(
        &mut self,
        old: Option<&Arc<DeviceTaintRule>>,
        new: Option<&Arc<DeviceTaintRule>>,
    ) {
        if let Some((rule, selector)) = old.and_then(|it| Some((it, it.selector.as_ref()?))) {
            // Rules that are equal are interchangeable, so removing the first of them will do.
            let rules = self.by_pool.entry(selector.pool.clone()).or_default();
            for rules in [&mut *rules, &mut self.with_selectors] {
                if let Some(at) = rules.iter().position(|other| other == rule) {
                    rules.remove(at);
                }
            }
            if rules.is_empty() {
                self.by_pool.remove(&selector.pool);
            }
        }
        if let Some((rule, selector)) = new.and_then(|it| Some((it, it.selector.as_ref()?))) {
            self.by_pool.entry(selector.pool.clone()).or_default().push(rule.clone());
            if selector.device_class_name.is_some() || !selector.selectors.is_empty() {
                self.with_selectors.push(rule.clone());
            }
        }
    }
}
