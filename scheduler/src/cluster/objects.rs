//! The objects other than nodes and pods, by kind, namespace and name.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    Kind, Labels, ObjectKey, Pod, Symbol,
    intern::Map,
    object::{Controller, DisruptionBudget, PodTerm, Record, Selector, Service},
};

#[derive(Default)]
pub(crate) struct Objects {
    records: Map<(Kind, Symbol), BTreeMap<Arc<str>, Record>>,
    /// The namespace of cluster-scoped objects.
    no_namespace: Symbol,
    /// The kinds that cannot be read, each with the reason.
    outages: BTreeMap<Kind, String>,
}

impl Objects {
    /// Stores a record, or with `None` drops it, and returns the one before.
    pub(super) fn set(
        &mut self,
        kind: Kind,
        key: &ObjectKey,
        record: Option<Record>,
    ) -> Option<Record> {
        let scope = (kind, key.namespace.clone());
        if let Some(record) = record {
            return self.records.entry(scope).or_default().insert(key.name.clone(), record);
        }
        let named = self.records.get_mut(&scope)?;
        let old = named.remove(&key.name);
        if named.is_empty() {
            self.records.remove(&scope);
        }
        old
    }

    /// Notes why a kind cannot be read, or that it can. Returns whether an outage began or ended.
    pub(crate) fn set_outage(&mut self, kind: Kind, reason: Option<String>) -> bool {
        match reason {
            Some(reason) => self.outages.insert(kind, reason).is_none(),
            None => self.outages.remove(&kind).is_some(),
        }
    }

    /// Why a kind cannot be read, in which case its records may be stale or incomplete.
    pub(crate) fn outage(&self, kind: Kind) -> Option<&str> {
        self.outages.get(&kind).map(String::as_str)
    }

    pub(crate) fn keys(&self, kind: Kind) -> impl Iterator<Item = ObjectKey> {
        let scopes = self.records.iter().filter(move |((held, _), _)| *held == kind);
        scopes.flat_map(|((_, namespace), named)| {
            named.keys().map(|name| ObjectKey { namespace: namespace.clone(), name: name.clone() })
        })
    }

    pub(crate) fn get(&self, kind: Kind, namespace: &Symbol, name: &str) -> Option<&Record> {
        self.records.get(&(kind, namespace.clone()))?.get(name)
    }

    /// The keys of a kind's records in a namespace.
    pub(crate) fn keys_within(
        &self,
        kind: Kind,
        namespace: &Symbol,
    ) -> impl Iterator<Item = ObjectKey> {
        let names =
            self.records.get(&(kind, namespace.clone())).into_iter().flat_map(BTreeMap::keys);
        names.map(|name| ObjectKey { namespace: namespace.clone(), name: name.clone() })
    }

    /// The records of a kind in a namespace, in the order of their names.
    pub(crate) fn within(
        &self,
        kind: Kind,
        namespace: &Symbol,
    ) -> impl Iterator<Item = &Record> + use<'_> {
        self.records.get(&(kind, namespace.clone())).into_iter().flat_map(BTreeMap::values)
    }

    pub(crate) fn services_in(&self, namespace: &Symbol) -> impl Iterator<Item = &Service> {
        self.within(Kind::Service, namespace).filter_map(|record| match record {
            Record::Service(service) => Some(&**service),
            _ => None,
        })
    }

    pub(crate) fn budgets_in(
        &self,
        namespace: &Symbol,
    ) -> impl Iterator<Item = &DisruptionBudget> + use<'_> {
        self.within(Kind::PodDisruptionBudget, namespace).filter_map(|record| match record {
            Record::PodDisruptionBudget(budget) => Some(&**budget),
            _ => None,
        })
    }

    /// The ReplicaSet, StatefulSet or ReplicationController that controls a pod.
    pub(crate) fn controller_of(&self, pod: &Pod) -> Option<&Controller> {
        let owner = pod.owner.as_ref()?;
        match self.get(
            Kind::find(&owner.api_version, &owner.kind)?,
            &pod.key.namespace,
            &owner.name,
        )? {
            Record::ReplicaSet(it)
            | Record::StatefulSet(it)
            | Record::ReplicationController(it) => Some(it),
            _ => None,
        }
    }

    pub(super) fn namespace_labels(&self, namespace: &Symbol) -> Option<&Labels> {
        match self.get(Kind::Namespace, &self.no_namespace, namespace)? {
            Record::Namespace(namespace) => Some(&namespace.labels),
            _ => None,
        }
    }

    /// Whether `selector` accepts a namespace. One that is not known has no labels.
    pub(crate) fn namespace_matches(&self, namespace: &Symbol, selector: &Selector) -> bool {
        match self.namespace_labels(namespace) {
            Some(labels) => selector.matches(labels),
            None => selector.requirements().iter().all(|requirement| requirement.accepts(None)),
        }
    }

    /// kube-scheduler also tries a pending pod's namespace selector on a namespace without labels,
    /// so one made of NotIn and DoesNotExist alone reaches every namespace.
    pub(super) fn pending_pod_reaches(&self, namespace: &Symbol, selector: &Selector) -> bool {
        selector.requirements().iter().all(|requirement| requirement.accepts(None))
            || self.namespace_matches(namespace, selector)
    }

    /// Whether a term of a placed pod matches `pod`.
    pub(crate) fn term_matches(&self, term: &PodTerm, pod: &Pod) -> bool {
        let namespace = &pod.key.namespace;
        term.pods
            .matches(namespace, &pod.labels, |selector| self.namespace_matches(namespace, selector))
    }
}
