//! What the API server does to a pod that is created, as far as scheduling can tell.

use std::collections::BTreeMap;

use berth_scheduler::parse_millis;
use k8s_openapi::{
    api::{
        core::v1::{Container, LimitRange, Pod, PodAffinityTerm, PodSpec, Toleration},
        node::v1::RuntimeClass,
        scheduling::v1::PriorityClass,
    },
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::LabelSelectorRequirement},
};
use serde_json::Value;

use super::{inventory::Inventory, warnings::Warnings};
use crate::files::{Message, Place, field};

type Quantities = BTreeMap<String, Quantity>;

/// The classes that every cluster has.
const SYSTEM_PRIORITIES: [(&str, i32); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

pub(super) struct Admission {
    priorities: BTreeMap<String, PriorityClass>,
    runtimes: BTreeMap<String, RuntimeClass>,
    /// What LimitRanges give a container that asks for nothing, by namespace.
    default_requests: BTreeMap<String, Quantities>,
}

impl Admission {
    pub(super) fn new(inventory: &Inventory) -> Result<Self, Message> {
        let system = SYSTEM_PRIORITIES.map(|(name, value)| {
            (name.to_owned(), PriorityClass { value: Some(value), ..PriorityClass::default() })
        });
        let mut priorities = BTreeMap::from(system);
        for entry in inventory.of("PriorityClass") {
            priorities.insert(entry.name.clone(), entry.parse()?);
        }
        let mut runtimes = BTreeMap::new();
        for entry in inventory.of("RuntimeClass") {
            runtimes.insert(entry.name.clone(), entry.parse()?);
        }
        let mut default_requests = BTreeMap::<_, Quantities>::new();
        for entry in inventory.of("LimitRange") {
            let requests = default_requests.entry(entry.namespace.clone()).or_default();
            let limits = entry.parse::<LimitRange>()?.spec.unwrap_or_default().limits;
            for it in limits.iter().filter(|limit| limit.type_ == "Container") {
                for source in [&it.default_request, &it.default, &it.max, &it.min] {
                    fill(requests, source.as_ref());
                }
            }
        }
        Ok(Self { priorities, runtimes, default_requests })
    }

    pub(super) fn admit(
        &self,
        pod: &mut Pod,
        place: &Place,
        warnings: &mut Warnings,
    ) -> Result<(), Message> {
        let spec = pod.spec.get_or_insert_default();
        check_containers(spec, place)?;
        request_the_limits(spec);
        let is_new = pod.metadata.uid.is_none();
        if is_new || spec.priority_class_name.is_some() {
            self.set_priority(spec, place)?;
        }
        if !is_new {
            return Ok(());
        }

        let defaults = pod.metadata.namespace.as_ref().and_then(|it| self.default_requests.get(it));
        let on_host_network = spec.host_network == Some(true);
        for container in containers(spec) {
            let resources = container.resources.get_or_insert_default();
            fill(resources.requests.get_or_insert_default(), defaults);
            for port in container.ports.iter_mut().flatten().filter(|_| on_host_network) {
                port.host_port = Some(port.container_port);
            }
        }
        check_limits(spec, place, warnings)?;
        self.set_runtime(spec, place, warnings)?;
        tolerate_brief_outages(spec);
        if let Some(labels) = &pod.metadata.labels {
            affinity_terms(spec).for_each(|term| select_by_label_keys(term, labels));
        }
        Ok(())
    }

    /// Gives a native PodGroup the priority of its class.
    pub(super) fn admit_pod_group(&self, group: &mut Value, place: &Place) -> Result<(), Message> {
        let Some(spec) = group["spec"].as_object_mut() else { return Ok(()) };
        if spec.get("priority").is_none_or(Value::is_null) {
            let name = spec.get("priorityClassName").and_then(Value::as_str);
            let priority = self.class_named(name, place)?.map(|class| class.value.unwrap_or(0));
            spec.insert("priority".to_owned(), priority.into());
        }
        Ok(())
    }

    /// Without a name, the default class if there is one.
    fn class_named(
        &self,
        name: Option<&str>,
        place: &Place,
    ) -> Result<Option<&PriorityClass>, Message> {
        let Some(name) = name.filter(|name| !name.is_empty()) else {
            let defaults = self.priorities.values().filter(|it| it.global_default == Some(true));
            return Ok(defaults.min_by_key(|class| class.value));
        };
        self.priorities.get(name).map(Some).ok_or_else(|| {
            let text = format!(
                "no PriorityClass {name:?} is in the files; add it, from \
                 `kubectl get priorityclass -o yaml` if need be"
            );
            place.message_at(&field("spec.priorityClassName"), text)
        })
    }

    fn set_priority(&self, spec: &mut PodSpec, place: &Place) -> Result<(), Message> {
        let class = match self.class_named(spec.priority_class_name.as_deref(), place) {
            Err(_) if spec.priority.is_some() => None,
            class => class?,
        };
        if let Some(class) = class {
            spec.priority.get_or_insert(class.value.unwrap_or(0));
            spec.preemption_policy =
                spec.preemption_policy.take().or_else(|| class.preemption_policy.clone());
        }
        Ok(())
    }

    fn set_runtime(
        &self,
        spec: &mut PodSpec,
        place: &Place,
        warnings: &mut Warnings,
    ) -> Result<(), Message> {
        let Some(name) = spec.runtime_class_name.as_deref().filter(|it| !it.is_empty()) else {
            return Ok(());
        };
        let Some(class) = self.runtimes.get(name).cloned() else {
            return warnings.refuse(&format!("runtime {name}"), || {
                let text = format!(
                    "no RuntimeClass {name:?} is in the files, so its overhead and its choice of \
                     nodes are unknown"
                );
                place.message_at(&field("spec.runtimeClassName"), text)
            });
        };
        spec.overhead = class.overhead.and_then(|it| it.pod_fixed).or(spec.overhead.take());
        let scheduling = class.scheduling.unwrap_or_default();
        spec.node_selector
            .get_or_insert_default()
            .extend(scheduling.node_selector.into_iter().flatten());
        spec.tolerations
            .get_or_insert_default()
            .extend(scheduling.tolerations.into_iter().flatten());
        Ok(())
    }
}

/// Refuses a pod without containers or with a negative quantity. The engine would read either as a
/// request for nothing, and place the pod anywhere.
fn check_containers(spec: &PodSpec, place: &Place) -> Result<(), Message> {
    if spec.containers.is_empty() {
        return Err(place.message_at(&field("spec.containers"), "is required"));
    }
    let init_containers = spec.init_containers.as_deref().unwrap_or_default();
    for (list, containers) in
        [("containers", &*spec.containers), ("initContainers", init_containers)]
    {
        for (index, container) in containers.iter().enumerate() {
            let Some(resources) = &container.resources else { continue };
            for (map, amounts) in [("requests", &resources.requests), ("limits", &resources.limits)]
            {
                let mut amounts = amounts.iter().flatten();
                if let Some((name, amount)) = amounts.find(|(_, it)| it.0.starts_with('-')) {
                    let path = field("spec").field(list).index(index).field("resources");
                    let text = format!("must not be negative, as {:?} is", amount.0);
                    return Err(place.message_at(&path.field(map).field(name), text));
                }
            }
        }
    }
    Ok(())
}

fn check_limits(spec: &PodSpec, place: &Place, warnings: &mut Warnings) -> Result<(), Message> {
    for (index, container) in spec.containers.iter().enumerate() {
        let Some(resources) = &container.resources else { continue };
        for (name, limit) in resources.limits.iter().flatten() {
            let request = resources.requests.as_ref().and_then(|requests| requests.get(name));
            let amounts = request.and_then(|it| parse_millis(&it.0)).zip(parse_millis(&limit.0));
            if amounts.is_some_and(|(request, limit)| request > limit) {
                warnings.refuse("above limit", || {
                    let path = field("spec.containers").index(index).field("resources");
                    let text =
                        format!("is above the limit of {}, so the API server refuses it", limit.0);
                    place.message_at(&path.field("requests").field(name), text)
                })?;
            }
        }
    }
    Ok(())
}

fn containers(spec: &mut PodSpec) -> impl Iterator<Item = &mut Container> {
    spec.containers.iter_mut().chain(spec.init_containers.iter_mut().flatten())
}

fn fill(amounts: &mut Quantities, from: Option<&Quantities>) {
    for (name, amount) in from.into_iter().flatten() {
        amounts.entry(name.clone()).or_insert_with(|| amount.clone());
    }
}

/// Defaults each missing request to its limit, as the API server does. A pod-level limit is used
/// only for resources that no container requests.
fn request_the_limits(spec: &mut PodSpec) {
    let mut unrequested =
        spec.resources.as_ref().and_then(|it| it.limits.clone()).unwrap_or_default();
    for resources in containers(spec).filter_map(|container| container.resources.as_mut()) {
        let requests = resources.requests.get_or_insert_default();
        fill(requests, resources.limits.as_ref());
        unrequested.retain(|name, _| !requests.contains_key(name));
    }
    if let Some(resources) = &mut spec.resources {
        fill(resources.requests.get_or_insert_default(), Some(&unrequested));
    }
}

fn tolerate_brief_outages(spec: &mut PodSpec) {
    let keys = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];
    spec.tolerations.get_or_insert_default().extend(keys.map(|key| Toleration {
        key: Some(key.to_owned()),
        operator: Some("Exists".to_owned()),
        effect: Some("NoExecute".to_owned()),
        ..Toleration::default()
    }));
}

fn affinity_terms(spec: &mut PodSpec) -> impl Iterator<Item = &mut PodAffinityTerm> {
    let lists = spec.affinity.iter_mut().flat_map(|affinity| {
        let with = affinity.pod_affinity.iter_mut().map(|it| {
            (
                &mut it.required_during_scheduling_ignored_during_execution,
                &mut it.preferred_during_scheduling_ignored_during_execution,
            )
        });
        let against = affinity.pod_anti_affinity.iter_mut().map(|it| {
            (
                &mut it.required_during_scheduling_ignored_during_execution,
                &mut it.preferred_during_scheduling_ignored_during_execution,
            )
        });
        with.chain(against)
    });
    lists.flat_map(|(required, preferred)| {
        let preferred = preferred.iter_mut().flatten().map(|it| &mut it.pod_affinity_term);
        required.iter_mut().flatten().chain(preferred)
    })
}

/// Folds `matchLabelKeys` and `mismatchLabelKeys` into the selector, with the pod's own values.
fn select_by_label_keys(term: &mut PodAffinityTerm, labels: &BTreeMap<String, String>) {
    let Some(selector) = &mut term.label_selector else { return };
    for (keys, operator) in [(&term.match_label_keys, "In"), (&term.mismatch_label_keys, "NotIn")] {
        for (key, value) in keys.iter().flatten().filter_map(|key| labels.get_key_value(key)) {
            selector.match_expressions.get_or_insert_default().push(LabelSelectorRequirement {
                key: key.clone(),
                operator: operator.to_owned(),
                values: Some(vec![value.clone()]),
            });
        }
    }
}
