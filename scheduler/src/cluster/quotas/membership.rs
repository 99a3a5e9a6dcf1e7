//! Which queue a pod is in.

use std::{cell::RefCell, sync::LazyLock};

use berth_crds::QUEUE_LABEL;

use super::{Account, QuotaId};
use crate::{Labels, Pod, Symbol, cluster::Objects, intern::Map};

static LABEL: LazyLock<Symbol> = LazyLock::new(|| QUEUE_LABEL.into());
/// The API server gives every namespace this label.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";
/// A queue for everyone else must not make the cluster's own pods anybody's victims.
const SYSTEM_NAMESPACE: &str = "kube-system";

/// The namespaces that have had a pod. What is kept holds until the accounts are made anew, so that
/// a pod leaves the account that it entered.
#[derive(Default)]
pub(super) struct Membership(RefCell<Map<Symbol, Selection>>);

struct Selection {
    /// The quotas that select the namespace, the default one first.
    ids: Vec<QuotaId>,
    /// How many of its pods their accounts hold.
    counted: i32,
}

fn selecting(namespace: &Symbol, accounts: &[Account], objects: &Objects) -> Vec<QuotaId> {
    let own = objects.namespace_labels(namespace).into_iter().flat_map(Labels::iter);
    let own = own.map(|(key, value)| (key.clone(), value.clone()));
    let labels: Labels = own.chain([(NAME_LABEL.into(), namespace.clone())]).collect();
    let selector = |id: &QuotaId| &accounts[id.0].spec.namespaces;
    let selects = |id: &QuotaId| match selector(id) {
        selector if selector.is_empty() => *namespace != *SYSTEM_NAMESPACE,
        selector => selector.matches(&labels),
    };
    let mut ids: Vec<_> = (0..accounts.len()).map(QuotaId).filter(selects).collect();
    ids.sort_by_key(|id| selector(id).is_empty());
    ids
}

impl Membership {
    pub(super) fn of(&self, pod: &Pod, accounts: &[Account], objects: &Objects) -> Option<QuotaId> {
        let (mut known, namespace) = (self.0.borrow_mut(), &pod.key.namespace);
        let Selection { ids, .. } = match known.get(namespace) {
            Some(selection) => selection,
            None => {
                let ids = selecting(namespace, accounts, objects);
                known.entry(namespace.clone()).or_insert(Selection { ids, counted: 0 })
            }
        };
        let label = (ids.len() > 1).then(|| pod.labels.value(&LABEL)).flatten();
        let chosen = label.and_then(|name| ids.iter().find(|id| accounts[id.0].name == *name));
        // Critical pods also run outside the system's namespace, as device plugins do.
        let takes_it =
            |id: &&QuotaId| !pod.is_critical() || !accounts[id.0].spec.namespaces.is_empty();
        chosen.filter(takes_it).or(ids.first().filter(takes_it)).copied()
    }

    pub(super) fn count(&mut self, pod: &Pod, sign: i32) {
        self.0.get_mut().get_mut(&pod.key.namespace).into_iter().for_each(|it| it.counted += sign);
    }

    /// The quotas in which pods of a namespace may be counted.
    pub(super) fn known_for(&mut self, namespace: &Symbol) -> Vec<QuotaId> {
        self.0.get_mut().get(namespace).map(|selection| selection.ids.clone()).unwrap_or_default()
    }

    /// Follows a namespace that has changed or is gone. Returns whether the accounts are stale.
    pub(super) fn update(
        &mut self,
        namespace: &Symbol,
        accounts: &[Account],
        objects: &Objects,
    ) -> bool {
        let known = self.0.get_mut();
        let Some(Selection { ids, counted }) = known.get(namespace) else { return false };
        match objects.namespace_labels(namespace) {
            Some(_) => *ids != selecting(namespace, accounts, objects),
            None if *counted > 0 => true,
            None => {
                known.remove(namespace);
                false
            }
        }
    }
}
