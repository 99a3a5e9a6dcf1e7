//! Limits the bind calls that are in flight to each extender, and has namespaces take turns.

use std::{cell::RefCell, collections::HashMap, sync::Arc};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// How many pods one extender is asked to bind at a time.
const PER_EXTENDER: usize = 32;
/// How many of them may be of one namespace. One whose bindings hang leaves the rest to the others.
const PER_NAMESPACE: usize = 24;

#[derive(Default)]
pub(super) struct BindSlots(RefCell<HashMap<Limit, Arc<Semaphore>>>);

/// Each holds the extender's URL prefix, and the last two also a namespace.
#[derive(PartialEq, Eq, Hash)]
enum Limit {
    Extender(String),
    Namespace(String, String),
    /// Only one pod of a namespace waits in the extender's line, which makes namespaces take turns.
    Turn(String, String),
}

impl BindSlots {
    /// Waits for a slot, which is free again once the result is dropped.
    pub(super) async fn take(&self, extender: &str, namespace: &str) -> [OwnedSemaphorePermit; 2] {
        let share = self.acquire(Limit::Namespace(extender.into(), namespace.into())).await;
        let _turn = self.acquire(Limit::Turn(extender.into(), namespace.into())).await;
        [share, self.acquire(Limit::Extender(extender.into())).await]
    }

    /// Forgets the limits under which nothing is in flight or waits.
    pub(super) fn sweep(&self) {
        self.0.borrow_mut().retain(|_, semaphore| Arc::strong_count(semaphore) > 1);
    }

    async fn acquire(&self, limit: Limit) -> OwnedSemaphorePermit {
        let permits = match limit {
            Limit::Extender(_) => PER_EXTENDER,
            Limit::Namespace(..) => PER_NAMESPACE,
            Limit::Turn(..) => 1,
        };
        let semaphore = (self.0.borrow_mut().entry(limit))
            .or_insert_with(|| Arc::new(Semaphore::new(permits)))
            .clone();
        semaphore.acquire_owned().await.expect("nothing closes the semaphore")
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn take_all(slots: &BindSlots, extender: &str, namespace: &str) -> Vec<impl Sized + use<>> {
        std::iter::from_fn(|| slots.take(extender, namespace).now_or_never()).collect()
    }

    #[test]
    fn a_namespace_leaves_slots_for_others_and_each_extender_has_its_own() {
        let slots = BindSlots::default();
        let taken = [("x", "a"), ("x", "b"), ("x", "c"), ("y", "a")]
            .map(|(extender, namespace)| take_all(&slots, extender, namespace));
        assert_eq!(taken.each_ref().map(Vec::len), [24, 8, 0, 24]);
        drop(taken);
        slots.sweep();
        assert!(slots.0.borrow().is_empty());
    }

    #[test]
    fn a_namespace_does_not_wait_behind_the_backlog_of_another() {
        let slots = BindSlots::default();
        let (_hung, mut answered) = (take_all(&slots, "x", "hung"), take_all(&slots, "x", "a"));
        let mut waiting = ["a", "a", "a", "b"].map(|it| Box::pin(slots.take("x", it)));
        assert!(waiting.iter_mut().all(|call| call.now_or_never().is_none()));
        answered.truncate(answered.len() - 2);
        let started = waiting.each_mut().map(|call| call.now_or_never());
        assert_eq!(started.each_ref().map(Option::is_some), [true, false, false, true]);
    }
}
