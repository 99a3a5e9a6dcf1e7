//! Builders that make an object, as JSON, in a line.

use std::time::Duration;

use berth_scheduler::{Kind, KindVersion, Object, ObjectKey};
use serde::de::DeserializeSeed;
use serde_json::{Value, json};

/// The scheduler that [`profile`] starts and that [`pod`] asks for.
pub(crate) const SCHEDULER: &str = "berth";
pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";
pub(crate) const ZONE: &str = "topology.kubernetes.io/zone";

/// An object of any kind, or a profile's spec.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Manifest(pub(crate) Value);

/// A profile with kube-scheduler's defaults.
pub(crate) fn profile() -> Manifest {
    Manifest(json!({"schedulerName": SCHEDULER}))
}

/// An object that has only a name: `name`, or `namespace/name`.
pub(crate) fn object(kind: Kind, name: &str) -> Manifest {
    let metadata = match name.split_once('/') {
        Some((namespace, name)) => json!({"namespace": namespace, "name": name}),
        None => json!({"name": name}),
    };
    Manifest(json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata}))
}

/// A node with 4 CPUs, 8 GiB and room for 110 pods.
pub(crate) fn node(name: &str) -> Manifest {
    object(Kind::Node, name)
        .labelled(&format!("{HOSTNAME}={name}"))
        .with("cpu=4,memory=8Gi,pods=110")
}

/// A pod that requests nothing, in `default` unless it is named `namespace/name`.
pub(crate) fn pod(name: &str) -> Manifest {
    let containers = json!([{"name": "main", "image": "pause"}]);
    object(Kind::Pod, &qualified(name))
        .spec(json!({"schedulerName": SCHEDULER, "containers": containers}))
}

pub(crate) fn qualified(name: &str) -> String {
    if name.contains('/') { name.into() } else { format!("default/{name}") }
}

/// Reads `a=1,b=2` as a map of strings.
pub(crate) fn pairs(text: &str) -> Value {
    let pairs = text.split(',').filter(|pair| !pair.is_empty());
    pairs.map(|pair| pair.split_once('=').unwrap_or((pair, ""))).collect()
}

impl Manifest {
    /// Applies a JSON merge patch: maps merge, null removes, and all else replaces.
    pub(crate) fn merged(mut self, patch: Value) -> Self {
        merge(&mut self.0, patch);
        self
    }

    pub(crate) fn metadata(self, patch: Value) -> Self {
        self.merged(json!({"metadata": patch}))
    }

    pub(crate) fn spec(self, patch: Value) -> Self {
        self.merged(json!({"spec": patch}))
    }

    pub(crate) fn status(self, patch: Value) -> Self {
        self.merged(json!({"status": patch}))
    }

    /// Appends to the list at a path such as `spec.volumes`, which need not exist yet.
    pub(crate) fn pushing(mut self, path: &str, item: Value) -> Self {
        match path.split('.').fold(&mut self.0, |value, field| &mut value[field]) {
            Value::Array(list) => list.push(item),
            absent => *absent = json!([item]),
        }
        self
    }

    pub(crate) fn labelled(self, labels: &str) -> Self {
        self.metadata(json!({"labels": pairs(labels)}))
    }

    pub(crate) fn kind(&self) -> Kind {
        self.version().kind()
    }

    fn version(&self) -> KindVersion {
        let found = KindVersion::find(self.text("/apiVersion"), self.text("/kind"));
        found.expect("a kind that is followed")
    }

    pub(crate) fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    pub(crate) fn key(&self) -> ObjectKey {
        ObjectKey::new(self.text("/metadata/namespace"), self.name())
    }

    /// The string at a JSON pointer, or the empty one.
    pub(crate) fn text(&self, pointer: &str) -> &str {
        self.0.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    pub(crate) fn decode(&self) -> Object {
        self.version().deserialize(&self.0).unwrap_or_else(|error| panic!("{error} in {}", self.0))
    }
}

/// For profiles.
impl Manifest {
    pub(crate) fn configuring(self, plugin: &str, args: Value) -> Self {
        let config = Self(json!({"name": plugin})).merged(json!({"args": args}));
        self.pushing("pluginConfig", config.0)
    }

    /// Adds a plugin at every point at which it can run.
    pub(crate) fn enabling(self, plugin: &str) -> Self {
        self.pushing("plugins.multiPoint.enabled", json!({"name": plugin}))
    }

    /// Has the profile give the owners of pods both records and advice.
    pub(crate) fn explaining(self) -> Self {
        self.merged(json!({"explain": {"placements": true, "advice": true}}))
    }

    pub(crate) fn disabling(self, point: &str, plugin: &str) -> Self {
        self.pushing(&format!("plugins.{point}.disabled"), json!({"name": plugin}))
    }
}

/// For nodes.
impl Manifest {
    /// Adds to or replaces parts of what is allocatable.
    pub(crate) fn with(self, allocatable: &str) -> Self {
        self.status(json!({"allocatable": pairs(allocatable)}))
    }

    pub(crate) fn in_zone(self, zone: &str) -> Self {
        self.labelled(&format!("{ZONE}={zone}"))
    }

    /// Adds a taint, written `key=value:Effect` or `key:Effect`.
    pub(crate) fn tainted(self, taint: &str) -> Self {
        let (pair, effect) = taint.split_once(':').expect("an effect");
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        self.pushing("spec.taints", json!({"key": key, "value": value, "effect": effect}))
    }

    pub(crate) fn cordoned(self) -> Self {
        self.spec(json!({"unschedulable": true}))
    }
}

/// For pods.
impl Manifest {
    /// Patches the first container.
    pub(crate) fn container(mut self, patch: Value) -> Self {
        merge(&mut self.0["spec"]["containers"][0], patch);
        self
    }

    pub(crate) fn requesting(self, requests: &str) -> Self {
        self.container(json!({"resources": {"requests": pairs(requests)}}))
    }

    pub(crate) fn on(self, node: &str) -> Self {
        self.spec(json!({"nodeName": node}))
    }

    pub(crate) fn priority(self, priority: i32) -> Self {
        self.spec(json!({"priority": priority}))
    }

    /// Names the scheduler that a pod asks for.
    pub(crate) fn scheduled_by(self, scheduler_name: &str) -> Self {
        self.spec(json!({"schedulerName": scheduler_name}))
    }

    pub(crate) fn selecting(self, node_labels: &str) -> Self {
        self.spec(json!({"nodeSelector": pairs(node_labels)}))
    }

    pub(crate) fn controlled_by(self, kind: &str, name: &str) -> Self {
        let owner =
            json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": true});
        self.pushing("metadata.ownerReferences", owner)
    }

    /// Adds a required anti-affinity to the pods with these labels, in every namespace.
    pub(crate) fn shunning(self, labels: &str, topology_key: &str) -> Self {
        let selector = json!({"matchLabels": pairs(labels)});
        self.pushing(
            "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution",
            json!({"topologyKey": topology_key, "labelSelector": selector, "namespaceSelector": {}}),
        )
    }

    pub(crate) fn with_host_port(self, port: u16) -> Self {
        self.container(json!({"ports": [{"hostPort": port}]}))
    }

    pub(crate) fn tolerating(self, key: &str) -> Self {
        self.pushing("spec.tolerations", json!({"key": key, "operator": "Exists"}))
    }

    /// Once evicted it stays terminating until the test deletes it. Other pods go at once.
    pub(crate) fn lingering(self) -> Self {
        self.spec(json!({"terminationGracePeriodSeconds": 30}))
    }

    /// So many seconds after the cluster's clock starts.
    pub(crate) fn created_at(self, second: usize) -> Self {
        let time = super::cluster::start() + Duration::from_secs(second as u64);
        self.metadata(json!({"creationTimestamp": time.to_timestamp()}))
    }

    pub(crate) fn terminating(self) -> Self {
        self.metadata(json!({"deletionTimestamp": "2026-01-01T00:00:00Z"}))
    }

    pub(crate) fn node_name(&self) -> Option<&str> {
        self.0["spec"]["nodeName"].as_str()
    }

    pub(crate) fn nominated_node(&self) -> Option<&str> {
        self.0["status"]["nominatedNodeName"].as_str()
    }

    pub(crate) fn is_terminating(&self) -> bool {
        !self.0["metadata"]["deletionTimestamp"].is_null()
    }

    pub(crate) fn condition(&self, wanted: &str) -> Option<&Value> {
        self.0["status"]["conditions"].as_array()?.iter().find(|it| it["type"] == wanted)
    }

    /// Adds a condition, in place of any other of its type.
    pub(crate) fn with_condition(mut self, condition: Value) -> Self {
        if let Some(conditions) = self.0["status"]["conditions"].as_array_mut() {
            conditions.retain(|other| other["type"] != condition["type"]);
        }
        self.pushing("status.conditions", condition)
    }
}

fn merge(target: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else { return *target = patch };
    if !target.is_object() {
        *target = json!({});
    }
    for (name, value) in fields {
        match (value, target.as_object_mut()) {
            (Value::Null, Some(map)) => drop(map.remove(&name)),
            (value, _) => merge(&mut target[name], value),
        }
    }
}
