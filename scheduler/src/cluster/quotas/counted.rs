//! The resources that queues count, and how much of them a pod or a claim asks for.
//!
//! A GPU is one resource whether it comes from a device plugin or from a claim. So each resource
//! knows the device classes that stand for it, and the other names under which pods request those.

use std::{collections::BTreeSet, sync::Arc};

use super::Tally;
use crate::{
    Pod, Symbol,
    object::{
        IMPLICIT_PREFIX, as_quantity,
        devices::{AllocationMode, DeviceClass, Request, ResourceClaim, Subrequest},
    },
};

const PODS: &str = "pods";
/// Follows a class's name in the key under which a ResourceQuota counts its devices.
const RESOURCE_QUOTA_SUFFIX: &str = ".deviceclass.resource.k8s.io/devices";
/// What a request for all devices counts until it is allocated: the most that a claim can hold.
const MAX_DEVICES: usize = 32;

pub(crate) struct Resource {
    pub(crate) name: Symbol,
    pub(crate) classes: Vec<Arc<DeviceClass>>,
    /// The keys of a pod's requests that count as this resource.
    pub(super) requested_as: Vec<Symbol>,
    pub(super) is_pod_count: bool,
}

impl Resource {
    fn requested_by(&self, pod: &Pod) -> i128 {
        let amounts = self.requested_as.iter().map(|key| pod.shape.requests.actual.get(key));
        amounts.map(i128::from).sum::<i128>() + i128::from(self.is_pod_count)
    }
}

/// In the order of their names.
#[derive(Default)]
pub(crate) struct Counted(Vec<Resource>);

/// The keys under which pods request a class's devices, or others of the same sort.
pub(super) fn request_keys(class: &DeviceClass) -> impl Iterator<Item = Symbol> + use<> {
    let implicit = Symbol::from(format!("{IMPLICIT_PREFIX}{}", class.name).as_str());
    class.extended_resource.clone().into_iter().chain(class.counts_as.clone()).chain([implicit])
}

impl Counted {
    pub(super) fn new(names: BTreeSet<Symbol>, classes: &[Arc<DeviceClass>]) -> Self {
        let resource = |name: Symbol| {
            let stands_for = |class: &&Arc<DeviceClass>| {
                name.strip_suffix(RESOURCE_QUOTA_SUFFIX) == Some(&class.name)
                    || request_keys(class).any(|key| key == name)
            };
            let classes: Vec<_> = classes.iter().filter(stands_for).cloned().collect();
            let keys = classes.iter().flat_map(|class| request_keys(class)).chain([name.clone()]);
            let requested_as = BTreeSet::from_iter(keys).into_iter().collect();
            Resource { is_pod_count: name == *PODS, name, classes, requested_as }
        };
        Self(names.into_iter().map(resource).collect())
    }

    pub(crate) fn resources(&self) -> &[Resource] {
        &self.0
    }

    /// An amount as users write it, such as `500m`.
    pub(crate) fn amount(&self, resource: usize, amount: i128) -> String {
        as_quantity(&self.0[resource].name, amount)
    }

    /// The same with its resource, such as `500m cpu`.
    pub(crate) fn in_words(&self, resource: usize, amount: i128) -> String {
        [&self.amount(resource, amount), " ", &self.0[resource].name].concat()
    }

    pub(super) fn position(&self, name: &Symbol) -> Option<usize> {
        self.0.binary_search_by(|resource| resource.name.cmp(name)).ok()
    }

    /// Without its claims, which other pods may share.
    pub(super) fn of_pod(&self, pod: &Pod) -> Tally {
        self.0.iter().map(|resource| resource.requested_by(pod)).collect()
    }

    /// Adds that to a total, or with a `sign` of -1 takes it out.
    pub(super) fn add_pod(&self, pod: &Pod, sign: i32, total: &mut Tally) {
        for (at, resource) in self.0.iter().enumerate() {
            total.add_to(at, resource.requested_by(pod) * i128::from(sign));
        }
    }

    /// The devices that it holds or, until it is allocated, the most that it may be given.
    pub(super) fn of_claim(&self, claim: &ResourceClaim) -> Tally {
        let devices = |subrequest: &Subrequest| match (&claim.allocation, subrequest.mode) {
            (Some(allocation), _) => {
                allocation.held.iter().filter(|held| held.request == subrequest.name).count()
            }
            (None, _) if subrequest.admin_access => 0,
            (None, AllocationMode::Exactly(count)) => count,
            (None, AllocationMode::All) => MAX_DEVICES,
        };
        let mut tally = Tally::default();
        for (at, resource) in self.0.iter().enumerate().filter(|(_, it)| !it.classes.is_empty()) {
            let counts = |it: &&Subrequest| resource.classes.iter().any(|c| c.name == it.class);
            let most = |it: &Request| it.subrequests.iter().filter(counts).map(devices).max();
            tally.add_to(at, claim.requests.iter().filter_map(most).map(|it| it as i128).sum());
        }
        tally
    }
}
