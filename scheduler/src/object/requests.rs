//! What a pod asks of its node, worked out from its containers.

use std::{collections::BTreeSet, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};

use super::{
    Amounts, CPU, List, MEMORY, Quantity,
    features::{RestartRule, VolumeMount},
    host_port::Port,
    is_extended,
    list::any,
    resources::Quantities,
};
use crate::Symbol;

/// What scoring takes a container to use when it does not say.
const ASSUMED_CPU: Quantity = Quantity::from_millis(100);
const ASSUMED_MEMORY: Quantity = Quantity::from_millis(200 * 1024 * 1024 * 1000);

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
}

impl Sources<'_> {
    pub(super) fn requests(&self) -> Requests {
        let mut pod_level = self.pod_level.cloned().unwrap_or_default();
        pod_level
            .retain(|name, _| *name == *CPU || *name == *MEMORY || name.starts_with("hugepages-"));
        let none = Quantities::new();
        let mut assumed =
            Quantities::from([(CPU.clone(), ASSUMED_CPU), (MEMORY.clone(), ASSUMED_MEMORY)]);

        let actual = self.total(&none, &pod_level);
        let scored_as_incoming = Amounts::new(&self.total(&assumed, &none));
        let scored_as_placed = if pod_level.is_empty() {
            scored_as_incoming.clone()
        } else {
            assumed.retain(|name, _| !actual.contains_key(name));
            Amounts::new(&self.total(&assumed, &pod_level))
        };
        Requests {
            actual: Amounts::new(&actual),
            scored_as_placed,
            scored_as_incoming,
            extended: self.extended(),
        }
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

    /// The most that the pod uses at any moment of its life.
    fn total(&self, assumed: &Quantities, pod_level: &Quantities) -> Quantities {
        let completed = |mut requests: Quantities| {
            for (name, quantity) in assumed {
                requests.entry(name.clone()).or_insert(*quantity);
            }
            requests
        };
        let (mut running, mut peak) = (Quantities::new(), Quantities::new());
        for container in self.init_containers {
            if container.is_sidecar() {
                merge(&mut running, &completed(self.held_by(container)), Quantity::saturating_add);
            } else {
                let mut moment = completed(stated(container));
                merge(&mut moment, &running, Quantity::saturating_add);
                merge(&mut peak, &moment, Quantity::max);
            }
        }
        for container in self.containers {
            merge(&mut running, &completed(self.held_by(container)), Quantity::saturating_add);
        }
        merge(&mut running, &peak, Quantity::max);
        merge(&mut running, pod_level, |_, whole| whole);
        merge(&mut running, self.overhead.into_iter().flatten(), Quantity::saturating_add);
        running
    }

    /// While a container is being resized, it may be using its old or its new size.
    fn held_by(&self, container: &Container) -> Quantities {
        let status =
            self.statuses.into_iter().flatten().find(|status| status.name == container.name);
        let Some(ContainerStatus { resources: Some(enacted), allocated_resources, .. }) = status
        else {
            return stated(container);
        };
        let mut held =
            if self.resize_is_infeasible { Quantities::new() } else { stated(container) };
        merge(
            &mut held,
            enacted.requests.iter().chain(allocated_resources).flatten(),
            Quantity::max,
        );
        held
    }
}

fn stated(container: &Container) -> Quantities {
    container
        .resources
        .as_ref()
        .and_then(|resources| resources.requests.clone())
        .unwrap_or_default()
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
