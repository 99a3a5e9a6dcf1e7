//! What a pod asks of its node, worked out from its containers.

use std::{borrow::Cow, collections::BTreeSet, fmt, sync::LazyLock};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};

use super::{
    Amounts, CPU, IMPLICIT_PREFIX, List, MEMORY, Quantity,
    features::{RestartRule, VolumeMount},
    host_port::Port,
    is_extended,
    list::any,
    resources::Quantities,
};
use crate::{Behavior, Release, Symbol};

/// What scoring takes a container to use when it does not say.
static ASSUMED: LazyLock<Quantities> = LazyLock::new(|| {
    Quantities::from([
        (CPU.clone(), Quantity::from_millis(100)),
        (MEMORY.clone(), Quantity::from_millis(200 * 1024 * 1024 * 1000)),
    ])
});
static NONE: Quantities = Quantities::new();

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    name: Option<String>,
    pub(super) image: Symbol,
    pub(super) ports: List<Port>,
    resources: Option<Resources>,
    restart_policy: Option<String>,
    #[serde(rename = "restartPolicyRules", deserialize_with = "any::<_, RestartRule>")]
    pub(super) restarts_all: bool,
    #[serde(rename = "volumeMounts", deserialize_with = "any::<_, VolumeMount>")]
    pub(super) has_bind_mount_options: bool,
}

impl Container {
    /// Of an init container: whether it goes on running beside the others.
    pub(super) fn is_sidecar(&self) -> bool {
        self.restart_policy.as_deref() == Some("Always")
    }
}

#[derive(Default, Deserialize)]
pub(super) struct Resources {
    pub(super) requests: Option<Quantities>,
    limits: Option<ExtendedNames>,
}

/// The keys of a map that name extended resources. Most have none, and then nothing is allocated.
#[derive(Default)]
struct ExtendedNames(Vec<Symbol>);

impl<'de> Deserialize<'de> for ExtendedNames {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for ExtendedNames {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, IgnoredAny)) = map.next_entry::<Symbol, _>()? {
            self.0.extend(is_extended(&name).then_some(name));
        }
        Ok(self)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ContainerStatus {
    name: Option<String>,
    resources: Option<Resources>,
    allocated_resources: Option<Quantities>,
}

impl ContainerStatus {
    fn enacted(&self) -> Option<&Quantities> {
        self.resources.as_ref()?.requests.as_ref()
    }

    fn allocated(&self) -> Option<&Quantities> {
        self.allocated_resources.as_ref()
    }
}

/// A pod's requests, in the three ways in which kube-scheduler reckons them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Requests {
    /// What must be free for the pod, and what it then holds.
    pub(crate) actual: Amounts,
    /// What NodeResourcesFit's score takes it to hold once it is placed.
    pub(crate) scored_as_placed: Amounts,
    /// What that score takes it to need while it is being placed: pod-level requests are left out.
    pub(crate) scored_as_incoming: Amounts,
    /// The extended resources that a container names in its requests or limits, even with 0.
    pub(crate) extended: List<Symbol>,
    /// What each container requests of the resources that devices can back, by resource and then in
    /// the pod's order.
    pub(crate) backable: List<ContainerRequest>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ContainerRequest {
    pub(crate) container: Symbol,
    /// The container's place in the pod, where init containers come first.
    pub(crate) container_index: usize,
    /// It is an init container that ends before the next one starts.
    pub(crate) is_brief: bool,
    pub(crate) resource: Symbol,
    /// The resource's place among the container's requests, by their names.
    pub(crate) resource_index: usize,
    pub(crate) amount: i64,
}

/// The parts of a pod that its requests come from.
pub(super) struct Sources<'a> {
    pub(super) containers: &'a [Container],
    pub(super) init_containers: &'a [Container],
    pub(super) pod_level: Option<&'a Quantities>,
    pub(super) overhead: Option<&'a Quantities>,
    pub(super) statuses: [&'a [ContainerStatus]; 2],
    /// The kubelet has refused a resize for good, so the spec no longer says what may be used.
    pub(super) resize_is_infeasible: bool,
    /// The pod's own `status.resources`.
    pub(super) enacted: Option<&'a Resources>,
    /// The pod's own `status.allocatedResources`.
    pub(super) allocated: Option<&'a Quantities>,
    /// What its devices take of the node's resources.
    pub(super) of_devices: &'a Quantities,
}

/// How the sizes of a pod that is being resized are added up. Other pods get the same from both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Sum {
    /// Each container counts with its largest size.
    OfLargestSizes,
    /// The pod counts with the largest of its stated, allocated and enacted totals.
    LargestOfTotals,
}

impl Sum {
    pub(super) fn other(self) -> Self {
        if self == Self::OfLargestSizes { Self::LargestOfTotals } else { Self::OfLargestSizes }
    }

    pub(super) fn of(release: Release) -> Self {
        if release.has(Behavior::ComparesResizeTotals) {
            Self::LargestOfTotals
        } else {
            Self::OfLargestSizes
        }
    }
}

impl<'a> Sources<'a> {
    pub(super) fn requests(&self, sum: Sum) -> Requests {
        let pod_level = self.pod_level(sum);
        let total = self.total(sum, &NONE, &pod_level);
        let actual = Amounts::new(&total);
        let scored_as_incoming = if pod_level.is_empty() && self.states_all_assumed(sum) {
            actual.clone()
        } else {
            Amounts::new(&self.total(sum, &ASSUMED, &NONE))
        };
        let scored_as_placed = if pod_level.is_empty() {
            scored_as_incoming.clone()
        } else {
            let mut assumed = ASSUMED.clone();
            assumed.retain(|name, _| !total.contains_key(name));
            Amounts::new(&self.total(sum, &assumed, &pod_level))
        };
        Requests {
            actual,
            scored_as_placed,
            scored_as_incoming,
            extended: self.extended(),
            backable: self.backable(),
        }
    }

    /// Whether no size that the sum reads lacks a resource that scoring would assume.
    fn states_all_assumed(&self, sum: Sum) -> bool {
        let states_all = |it: &Container| ASSUMED.keys().all(|name| stated(it).contains_key(name));
        sum == Sum::OfLargestSizes
            && !self.resize_is_infeasible
            && self.init_containers.iter().chain(self.containers).all(states_all)
    }

    /// Whether the two ways to [`Sum`] can differ. It spares most pods the second.
    pub(super) fn may_be_resizing(&self) -> bool {
        let differs = |container: &Container| {
            let spec = container.resources.as_ref().and_then(|it| it.requests.as_ref());
            let status = self.status_of(container);
            let sizes = [
                status.and_then(ContainerStatus::enacted),
                status.and_then(ContainerStatus::allocated),
            ];
            sizes.into_iter().flatten().any(|size| Some(size) != spec)
        };
        self.resize_is_infeasible
            || self.enacted.is_some()
            || self.init_containers.iter().chain(self.containers).any(differs)
    }

    /// What the pod holds of the resources that it requests as a whole.
    fn pod_level(&self, sum: Sum) -> Quantities {
        let is_supported =
            |name: &Symbol| *name == *CPU || *name == *MEMORY || name.starts_with("hugepages-");
        let mut held = self.pod_level.cloned().unwrap_or_default();
        if let Some(enacted) = self.enacted.filter(|_| held.keys().any(is_supported)) {
            let largest = self.largest(held.clone(), enacted.requests.iter().chain(self.allocated));
            match sum {
                // The status also names resources that only the containers request.
                Sum::OfLargestSizes => held.iter_mut().for_each(|(name, amount)| {
                    *amount = largest.get(name).copied().unwrap_or_default();
                }),
                Sum::LargestOfTotals => held = largest,
            }
        }
        held.retain(|name, _| is_supported(name));
        held
    }

    fn extended(&self) -> List<Symbol> {
        let containers = self.init_containers.iter().chain(self.containers);
        let mut names = BTreeSet::new();
        for Resources { requests, limits } in containers.flat_map(|it| &it.resources) {
            names.extend(requests.iter().flat_map(Quantities::keys).filter(|it| is_extended(it)));
            names.extend(limits.iter().flat_map(|limits| &limits.0));
        }
        names.into_iter().cloned().collect()
    }

    fn backable(&self) -> List<ContainerRequest> {
        let mut found = Vec::new();
        let containers = self.init_containers.iter().chain(self.containers);
        for (container_index, container) in containers.enumerate() {
            let requests = container.resources.iter().flat_map(|it| &it.requests).flatten();
            for (resource_index, (resource, quantity)) in requests.enumerate() {
                let amount = quantity.to_units();
                if amount > 0 && (is_extended(resource) || resource.starts_with(IMPLICIT_PREFIX)) {
                    found.push(ContainerRequest {
                        container: container.name.as_deref().unwrap_or_default().into(),
                        container_index,
                        is_brief: container_index < self.init_containers.len()
                            && !container.is_sidecar(),
                        resource: resource.clone(),
                        resource_index,
                        amount,
                    });
                }
            }
        }
        found.sort_by(|one, other| one.resource.cmp(&other.resource));
        found.into_iter().collect()
    }

    fn total(&self, sum: Sum, assumed: &Quantities, pod_level: &Quantities) -> Quantities {
        let mut total = match sum {
            Sum::OfLargestSizes => self.peak(assumed, |container, lasts| {
                if lasts { self.held_by(container) } else { Cow::Borrowed(stated(container)) }
            }),
            Sum::LargestOfTotals => self.largest_total(assumed),
        };
        merge(&mut total, pod_level, |_, whole| whole);
        merge(&mut total, self.overhead.into_iter().flatten(), Quantity::saturating_add);
        total
    }

    /// The most that the containers use at any moment of the pod's life. `size` is also told whether
    /// a container runs to the end of that.
    fn peak(
        &self,
        assumed: &Quantities,
        size: impl Fn(&'a Container, bool) -> Cow<'a, Quantities>,
    ) -> Quantities {
        let add = |total: &mut Quantities, size: &Quantities| {
            let unstated = assumed.iter().filter(|(name, _)| !size.contains_key(name));
            merge(total, size.iter().chain(unstated), Quantity::saturating_add);
        };
        let (mut running, mut peak) = (Quantities::new(), Quantities::new());
        for container in self.init_containers {
            if container.is_sidecar() {
                add(&mut running, &size(container, true));
            } else {
                let mut moment = running.clone();
                add(&mut moment, &size(container, false));
                merge(&mut peak, &moment, Quantity::max);
            }
        }
        for container in self.containers {
            add(&mut running, &size(container, true));
        }
        merge(&mut running, &peak, Quantity::max);
        merge(&mut running, self.of_devices, Quantity::saturating_add);
        running
    }

    /// While a container is being resized, it may be using its old or its new size.
    fn held_by(&self, container: &'a Container) -> Cow<'a, Quantities> {
        let spec = stated(container);
        let Some(status) = self.status_of(container).filter(|it| it.resources.is_some()) else {
            return Cow::Borrowed(spec);
        };
        let reported = status.enacted().into_iter().chain(status.allocated());
        if !self.resize_is_infeasible && reported.clone().all(|size| size == spec) {
            return Cow::Borrowed(spec);
        }
        Cow::Owned(self.largest(spec.clone(), reported))
    }

    fn largest_total(&self, assumed: &Quantities) -> Quantities {
        let spec = self.peak(assumed, |container, _| Cow::Borrowed(stated(container)));
        if let Some(totals) = self.reported_totals() {
            return self.largest(spec, totals);
        }
        let total_of = |size: fn(&ContainerStatus) -> Option<&Quantities>| {
            self.peak(assumed, |container, _| {
                let unreported = if self.resize_is_infeasible { &NONE } else { stated(container) };
                Cow::Borrowed(self.status_of(container).and_then(size).unwrap_or(unreported))
            })
        };
        let enacted = total_of(|status| status.enacted().or(status.allocated()));
        self.largest(spec, [&enacted, &total_of(ContainerStatus::allocated)])
    }

    /// The enacted and the allocated total, if the kubelet reports both.
    fn reported_totals(&self) -> Option<[&Quantities; 2]> {
        Some([self.enacted?.requests.as_ref()?, self.allocated?])
    }

    /// The most of each resource in the `reported` sizes and, unless it is refused, the `spec`'s.
    fn largest<'q>(
        &self,
        spec: Quantities,
        reported: impl IntoIterator<Item = &'q Quantities>,
    ) -> Quantities {
        let mut largest = if self.resize_is_infeasible { Quantities::new() } else { spec };
        merge(&mut largest, reported.into_iter().flatten(), Quantity::max);
        largest
    }

    fn status_of(&self, container: &Container) -> Option<&'a ContainerStatus> {
        self.statuses.into_iter().flatten().find(|status| status.name == container.name)
    }
}

fn stated(container: &Container) -> &Quantities {
    container.resources.as_ref().and_then(|it| it.requests.as_ref()).unwrap_or(&NONE)
}

fn merge<'a>(
    into: &mut Quantities,
    from: impl IntoIterator<Item = (&'a Symbol, &'a Quantity)>,
    combine: fn(Quantity, Quantity) -> Quantity,
) {
    for (name, quantity) in from {
        let held = into.entry(name.clone()).or_default();
        *held = combine(*held, *quantity);
    }
}
