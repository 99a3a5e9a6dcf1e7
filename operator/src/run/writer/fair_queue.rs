//! A queue in which namespaces take turns, so that none waits behind another's backlog.

use std::{
    collections::{HashMap, VecDeque},
    rc::Rc,
    time::Instant,
};

pub(super) struct FairQueue<T> {
    /// Each namespace's items, with the times at which they were queued. None of these is empty.
    queues: HashMap<Rc<str>, VecDeque<(Instant, T)>>,
    /// The keys of `queues`, with the namespace whose turn it is in front.
    turns: VecDeque<Rc<str>>,
    len: usize,
}

impl<T> Default for FairQueue<T> {
    fn default() -> Self {
        Self { queues: HashMap::new(), turns: VecDeque::new(), len: 0 }
    }
}

impl<T> FairQueue<T> {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// When the item that has waited longest was queued.
    pub(super) fn oldest(&self) -> Option<Instant> {
        self.queues.values().filter_map(|queue| Some(queue.front()?.0)).min()
    }

    pub(super) fn push(&mut self, namespace: &str, item: T, now: Instant) {
        self.len += 1;
        if let Some(queue) = self.queues.get_mut(namespace) {
            queue.push_back((now, item));
        } else {
            let namespace = Rc::<str>::from(namespace);
            self.turns.push_back(namespace.clone());
            self.queues.insert(namespace, [(now, item)].into());
        }
    }

    /// The first item of the next namespace that `may_start` accepts. That is also told when the
    /// item was queued.
    pub(super) fn pop_if(
        &mut self,
        may_start: impl Fn(&str, Instant) -> bool,
    ) -> Option<(Rc<str>, T)> {
        for _ in 0..self.turns.len() {
            let namespace = self.turns.pop_front()?;
            let queue = self.queues.get_mut(&namespace)?;
            let first = queue.pop_front_if(|(queued, _)| may_start(&namespace, *queued));
            if queue.is_empty() {
                self.queues.remove(&namespace);
            } else {
                self.turns.push_back(namespace.clone());
            }
            if let Some((_, item)) = first {
                self.len -= 1;
                return Some((namespace, item));
            }
        }
        None
    }

    /// Takes the newest item from the longest queue, if that would still be no shorter than the
    /// queue of `namespace` with one more item.
    pub(super) fn displace_for(&mut self, namespace: &str) -> Option<T> {
        let own = self.queues.get(namespace).map_or(0, VecDeque::len);
        let longest = self.queues.values_mut().max_by_key(|queue| queue.len());
        let (_, item) = longest.filter(|queue| queue.len() > own + 1)?.pop_back()?;
        self.len -= 1;
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each item's first letter is its namespace.
    fn queue_of(items: &[&'static str]) -> FairQueue<&'static str> {
        let mut queue = FairQueue::default();
        items.iter().for_each(|item| queue.push(&item[..1], *item, Instant::now()));
        queue
    }

    fn drain(queue: &mut FairQueue<&'static str>, blocked: &str) -> Vec<&'static str> {
        std::iter::from_fn(|| Some(queue.pop_if(|namespace, _| namespace != blocked)?.1)).collect()
    }

    #[test]
    fn namespaces_take_turns_and_each_keeps_its_order() {
        let mut queue = queue_of(&["a1", "a2", "a3", "b1", "b2", "c1"]);
        assert_eq!(drain(&mut queue, ""), ["a1", "b1", "c1", "a2", "b2", "a3"]);
        assert_eq!((queue.len(), queue.queues.len(), queue.oldest()), (0, 0, None));
    }

    #[test]
    fn a_namespace_that_must_wait_holds_up_no_other() {
        let mut queue = queue_of(&["a1", "a2", "b1", "b2"]);
        assert_eq!(drain(&mut queue, "a"), ["b1", "b2"]);
        assert_eq!(drain(&mut queue, ""), ["a1", "a2"]);
    }

    #[test]
    fn only_a_longer_queue_makes_way() {
        let mut queue = queue_of(&["a1", "a2", "a3", "b1"]);
        assert_eq!(["a", "b", "b"].map(|it| queue.displace_for(it)), [None, Some("a3"), None]);
    }
}
