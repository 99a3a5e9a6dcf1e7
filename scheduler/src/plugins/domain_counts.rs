//! A number for each topology domain, which both rules between pods work with.

use std::rc::Rc;

use crate::{NodeId, Symbol, View, cluster::Domains};

pub(super) struct DomainCounts {
    pub(super) key: Symbol,
    pub(super) domains: Rc<Domains>,
    /// By domain. The first is for the nodes that lack the key.
    pub(super) counts: Vec<i64>,
}

impl DomainCounts {
    pub(super) fn new(view: View<'_>, key: &Symbol) -> Self {
        let domains = view.cluster.index.domains(key);
        Self { key: key.clone(), counts: vec![0; domains.end()], domains }
    }

    /// The counts for `key` among `all`, which are added if they are not there.
    pub(super) fn among<'a>(all: &'a mut Vec<Self>, view: View<'_>, key: &Symbol) -> &'a mut Self {
        let at = all.iter().position(|counts| counts.key == *key).unwrap_or_else(|| {
            all.push(Self::new(view, key));
            all.len() - 1
        });
        &mut all[at]
    }

    /// Adds to the count of a node's domain. A node without the key has none.
    #[inline]
    pub(super) fn add(&mut self, node: NodeId, amount: i64) {
        let domain = self.domains.of(node);
        self.counts[domain] += if domain == Domains::NONE { 0 } else { amount };
    }

    /// The count of a node's domain, or 0 if it lacks the key.
    #[inline]
    pub(super) fn at(&self, node: NodeId) -> i64 {
        self.counts[self.domains.of(node)]
    }
}
