//! Objects that group pods: namespaces, services, controllers and disruption budgets.

use std::collections::BTreeMap;

use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};

use super::{Decode, Labels, List, Meta, ObjectKey, Pod, Selector};

#[derive(Debug, PartialEq)]
pub(crate) struct Namespace {
    pub(crate) labels: Labels,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Service {
    pub(crate) selector: Selector,
}

/// A ReplicaSet, StatefulSet or ReplicationController.
#[derive(Debug, PartialEq)]
pub(crate) struct Controller {
    pub(crate) selector: Selector,
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DisruptionBudget {
    pub(crate) key: ObjectKey,
    selector: Option<Selector>,
    pub(crate) disruptions_allowed: i32,
    /// Pods whose eviction `disruptions_allowed` already accounts for.
    disrupted: List<Box<str>>,
}

impl DisruptionBudget {
    /// About how many steps it takes to count `pod` against it.
    pub(crate) fn steps(&self, pod: &Pod) -> usize {
        let selecting = self.selector.as_ref().map_or(0, |it| it.steps(pod.labels.len()));
        6 + selecting + self.disrupted.len()
    }

    /// Whether evicting `pod`, which is in the budget's namespace, draws on it.
    pub(crate) fn covers(&self, pod: &Pod) -> bool {
        // In kube-scheduler no selector matches a pod without labels. The same holds here, except
        // that an empty selector covers the whole namespace.
        let selects = |selector: &Selector| {
            selector.is_empty() || !pod.labels.is_empty() && selector.matches(&pod.labels)
        };
        self.selector.as_ref().is_some_and(selects)
            && !self.disrupted.iter().any(|name| **name == *pod.name())
    }
}

#[derive(Deserialize)]
pub(super) struct RawNamespace {
    metadata: Meta,
}

impl Decode for RawNamespace {
    type Record = Namespace;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_record(self) -> Namespace {
        Namespace { labels: self.metadata.labels }
    }
}

#[derive(Deserialize)]
struct Selecting<S> {
    selector: Option<S>,
}

#[derive(Deserialize)]
pub(super) struct RawController<S> {
    metadata: Meta,
    spec: Option<Selecting<S>>,
}

impl<S: DeserializeOwned + Into<Selector>> Decode for RawController<S> {
    type Record = Controller;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_record(self) -> Controller {
        Controller {
            selector: self.spec.and_then(|spec| spec.selector).map(Into::into).unwrap_or_default(),
        }
    }
}

#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct RawService(RawController<Labels>);

impl Decode for RawService {
    type Record = Service;

    fn meta(&self) -> &Meta {
        self.0.meta()
    }

    fn into_record(self) -> Service {
        Service { selector: self.0.into_record().selector }
    }
}

#[derive(Deserialize)]
pub(super) struct RawBudget {
    metadata: Meta,
    spec: Option<Selecting<Selector>>,
    status: Option<BudgetStatus>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct BudgetStatus {
    disruptions_allowed: Option<i32>,
    disrupted_pods: Option<BTreeMap<Box<str>, IgnoredAny>>,
}

impl Decode for RawBudget {
    type Record = DisruptionBudget;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_record(self) -> DisruptionBudget {
        let status = self.status.unwrap_or_default();
        DisruptionBudget {
            key: self.metadata.key(),
            selector: self.spec.and_then(|spec| spec.selector),
            disruptions_allowed: status.disruptions_allowed.unwrap_or(0),
            disrupted: status.disrupted_pods.unwrap_or_default().into_keys().collect(),
        }
    }
}
