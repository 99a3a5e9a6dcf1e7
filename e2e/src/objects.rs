//! Kubernetes objects in a line: `pod("web").cpu("2").priority(100).on("node-1")`.

use std::fmt;
use std::ops::Deref;

use kube::core::{ApiResource, GroupVersionKind};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The scheduler that [`pod`] names.
pub const SCHEDULER: &str = "under-test";
/// The label that holds a node's name.
pub const HOSTNAME: &str = "kubernetes.io/hostname";
/// The label that holds a node's zone.
pub const ZONE: &str = "topology.kubernetes.io/zone";
/// The priorities that [`Object::priority`] takes, besides 0.
pub const PRIORITIES: [i32; 3] = [10, 100, 1000];
/// The path of all SchedulerProfiles.
pub const PROFILES: &str = "/apis/scheduling.berth.dev/v1alpha1/schedulerprofiles";

/// A cluster-scoped object with nothing but a name.
pub fn object(api_version: &str, kind: &str, name: &str) -> Object {
    Object(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}))
}

/// A SchedulerProfile.
pub fn profile(name: &str, spec: Value) -> Object {
    object("scheduling.berth.dev/v1alpha1", "SchedulerProfile", name).spec(spec)
}

/// A SchedulerQueue.
pub fn queue(name: &str, spec: Value) -> Object {
    object("scheduling.berth.dev/v1alpha1", "SchedulerQueue", name).spec(spec)
}

/// The spec of a profile that sets one plugin's arguments.
pub fn plugin_args(plugin: &str, args: Value) -> Value {
    json!({"pluginConfig": [{"name": plugin, "args": args}]})
}

/// A ready node with 4 cpus, 16Gi and room for 110 pods.
pub fn node(name: &str) -> Object {
    object("v1", "Node", name)
        .label(HOSTNAME, name)
        .offering("cpu", "4")
        .offering("memory", "16Gi")
        .offering("pods", "110")
        .status(json!({"conditions": [{"type": "Ready", "status": "True"}]}))
}

/// A pod in `default` that requests nothing, names [`SCHEDULER`] and is gone as soon as it is deleted.
pub fn pod(name: &str) -> Object {
    object("v1", "Pod", name).within("default").spec(json!({
        "schedulerName": SCHEDULER,
        "terminationGracePeriodSeconds": 0,
        "containers": [{"name": "main", "image": "example.com/app:1"}],
    }))
}

/// A namespace.
pub fn namespace(name: &str) -> Object {
    object("v1", "Namespace", name)
}

/// A ReplicaSet in `default` of the pods labelled `app=<name>`.
pub fn replica_set(name: &str) -> Object {
    let labels = json!({"app": name});
    object("apps/v1", "ReplicaSet", name).within("default").spec(json!({
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": pod(name)["spec"]["containers"]}},
    }))
}

/// A PodDisruptionBudget in `default` that allows so many disruptions of the pods labelled `app=<name>`.
pub fn budget(name: &str, allowed: u32) -> Object {
    object("policy/v1", "PodDisruptionBudget", name)
        .within("default")
        .spec(json!({"maxUnavailable": allowed, "selector": {"matchLabels": {"app": name}}}))
        .status(json!({"disruptionsAllowed": allowed, "observedGeneration": 1}))
}

/// Two classes for each of [`PRIORITIES`]: one whose pods may preempt, and one whose pods may not.
pub(crate) fn priority_classes() -> Vec<Object> {
    let class = |name: String, value, policy| {
        object("scheduling.k8s.io/v1", "PriorityClass", &name)
            .with(json!({"value": value, "preemptionPolicy": policy}))
    };
    let both = |value| {
        [
            class(format!("priority-{value}"), value, "PreemptLowerPriority"),
            class(format!("non-preempting-{value}"), value, "Never"),
        ]
    };
    PRIORITIES.into_iter().flat_map(both).collect()
}

/// Any Kubernetes object. It is namespaced if it names a namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Object(Value);

/// Building.
impl Object {
    /// Applies a JSON merge patch: maps are merged, lists replaced, and `null` removes.
    pub fn with(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.0, &patch);
        self
    }

    /// Merges into the spec.
    pub fn spec(self, spec: Value) -> Self {
        self.with(json!({"spec": spec}))
    }

    /// Merges into the status.
    pub fn status(self, status: Value) -> Self {
        self.with(json!({"status": status}))
    }

    /// Sets the name.
    pub fn named(self, name: &str) -> Self {
        self.with(json!({"metadata": {"name": name}}))
    }

    /// Sets the namespace.
    pub fn within(self, namespace: &str) -> Self {
        self.with(json!({"metadata": {"namespace": namespace}}))
    }

    /// Sets a label.
    pub fn label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    /// Makes `owner` the controller. No garbage collector runs, so the owner's UID may be unknown.
    pub fn owned_by(self, owner: &Object) -> Self {
        let uid = owner["metadata"]["uid"].as_str().unwrap_or("unknown");
        self.with(json!({"metadata": {"ownerReferences": [{
            "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner.name(), "uid": uid, "controller": true,
        }]}}))
    }

    /// Sets how much of a resource a node has.
    pub fn offering(self, resource: &str, amount: &str) -> Self {
        self.status(json!({"capacity": {resource: amount}, "allocatable": {resource: amount}}))
    }

    /// Adds a taint to a node.
    pub fn taint(self, key: &str, value: &str, effect: &str) -> Self {
        let mut taints = self["spec"]["taints"].as_array().cloned().unwrap_or_default();
        taints.push(json!({"key": key, "value": value, "effect": effect}));
        self.spec(json!({"taints": taints}))
    }

    /// Sets a request of a pod's first container, and the limit where Kubernetes demands one.
    pub fn requesting(mut self, resource: &str, amount: &str) -> Self {
        let resources = &mut self.0["spec"]["containers"][0]["resources"];
        resources["requests"][resource] = amount.into();
        if needs_limit(resource) {
            resources["limits"][resource] = amount.into();
        }
        self
    }

    /// Sets a pod's request for cpu.
    pub fn cpu(self, amount: &str) -> Self {
        self.requesting("cpu", amount)
    }

    /// Gives a pod one of [`PRIORITIES`], or 0.
    pub fn priority(self, value: i32) -> Self {
        self.spec(json!({"priorityClassName": (value != 0).then(|| format!("priority-{value}"))}))
    }

    /// Gives a pod one of [`PRIORITIES`], with `preemptionPolicy: Never`.
    pub fn non_preempting(self, priority: i32) -> Self {
        self.spec(json!({"priorityClassName": format!("non-preempting-{priority}")}))
    }

    /// Names a pod's scheduler.
    pub fn scheduled_by(self, scheduler: &str) -> Self {
        self.spec(json!({"schedulerName": scheduler}))
    }

    /// Makes a pod one that is already bound.
    pub fn on(self, node: &str) -> Self {
        self.spec(json!({"nodeName": node}))
    }

    /// Makes a pod running since so many minutes after a fixed time. Preemption spares older pods.
    pub fn started(self, minutes: u32) -> Self {
        let (years, days, hours) = (minutes / 40_320, minutes / 1440 % 28, minutes / 60 % 24);
        let time =
            format!("{}-01-{:02}T{hours:02}:{:02}:00Z", 2000 + years, 1 + days, minutes % 60);
        self.status(json!({"phase": "Running", "startTime": time}))
    }
}

/// Reading.
impl Object {
    /// The name.
    pub fn name(&self) -> &str {
        self["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// The node that a pod is bound to.
    pub fn node_name(&self) -> Option<&str> {
        self["spec"]["nodeName"].as_str()
    }

    /// The node that a pod is nominated for.
    pub fn nomination(&self) -> Option<&str> {
        self["status"]["nominatedNodeName"].as_str().filter(|node| !node.is_empty())
    }

    /// Whether it is being deleted.
    pub fn is_terminating(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    /// The condition of this type.
    pub fn condition(&self, kind: &str) -> Option<&Value> {
        self["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)
    }

    /// Whether it has the condition `Ready=True`.
    pub fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(|it| it["status"] == "True")
    }

    /// Whether a pod shows the result of an attempt to schedule it: a node, a refusal or an error.
    pub fn was_attempted(&self) -> bool {
        self.condition("PodScheduled").is_some_and(|it| it["reason"] != "SchedulingGated")
    }

    /// Why a scheduler found no node for a pod.
    pub fn unschedulable_message(&self) -> Option<&str> {
        self.condition("PodScheduled").filter(|condition| condition["reason"] == "Unschedulable")?["message"].as_str()
    }

    /// The object's URL path.
    pub fn path(&self) -> String {
        format!("{}/{}", self.collection(), self.name())
    }

    /// The URL path of the collection that holds it.
    pub fn collection(&self) -> String {
        let [api_version, kind] =
            ["apiVersion", "kind"].map(|field| self[field].as_str().unwrap_or_default());
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let plural = ApiResource::from_gvk(&GroupVersionKind::gvk("", "", kind)).plural;
        match self["metadata"]["namespace"].as_str() {
            Some(namespace) => format!("/{root}/{api_version}/namespaces/{namespace}/{plural}"),
            None => format!("/{root}/{api_version}/{plural}"),
        }
    }
}

/// Whether Kubernetes refuses a request for this resource without an equal limit.
pub fn needs_limit(resource: &str) -> bool {
    resource.contains('/') || resource.starts_with("hugepages-")
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl From<Object> for Value {
    fn from(object: Object) -> Self {
        object.0
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
