//! The objects as the evaluator reads them, and what follows from one object alone.

use std::collections::BTreeMap;

use serde::Deserialize;

pub(crate) type Labels = BTreeMap<String, String>;
pub(crate) type Amounts = BTreeMap<String, Amount>;

/// Declares structs in which every field may be absent.
macro_rules! lenient {
    ($($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Clone, Debug, Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub(crate) struct $name { $($(#[$attribute])* pub(crate) $field: $type),* }
    )*};
}

lenient! {
    Meta {
        name: String, namespace: String, labels: Labels, deletion_timestamp: Option<String>,
        owner_references: Vec<Owner>,
    }
    Owner { kind: String, name: String }
    Namespace { metadata: Meta }
    Service { metadata: Meta, spec: ServiceSpec }
    ServiceSpec { selector: Labels }
    Selecting { metadata: Meta, spec: SelectingSpec, status: BudgetStatus }
    SelectingSpec { selector: Selector }
    BudgetStatus { disruptions_allowed: i64 }

    Node { metadata: Meta, spec: NodeSpec, status: NodeStatus }
    NodeSpec { unschedulable: bool, taints: Vec<Taint> }
    NodeStatus { allocatable: Amounts, images: Vec<Image> }
    Taint { key: String, value: String, effect: String }
    Image { names: Vec<String>, size_bytes: i64 }

    Pod { metadata: Meta, spec: PodSpec, status: PodStatus }
    PodSpec {
        scheduler_name: String, node_name: String, priority: i64, preemption_policy: String,
        scheduling_gates: Vec<Meta>, containers: Vec<Container>, init_containers: Vec<Container>,
        resources: Resources, overhead: Amounts, tolerations: Vec<Toleration>, node_selector: Labels,
        affinity: Affinity, topology_spread_constraints: Vec<Spread>,
    }
    PodStatus {
        phase: String, nominated_node_name: String, start_time: String, conditions: Vec<Condition>,
    }
    Condition { reason: String }
    Container { image: String, restart_policy: String, resources: Resources, ports: Vec<Port> }
    Resources { requests: Amounts }
    Port { host_port: u16, protocol: String, #[serde(rename = "hostIP")] host_ip: String }
    Toleration { key: String, operator: String, value: String, effect: String }
    Affinity { node_affinity: NodeAffinity, pod_affinity: PodRules, pod_anti_affinity: PodRules }
    NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Option<NodeSelector>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<NodePreference>,
    }
    NodeSelector { node_selector_terms: Vec<NodeTerm> }
    NodePreference { weight: i64, preference: NodeTerm }
    NodeTerm { match_expressions: Vec<Expression>, match_fields: Vec<Expression> }
    Expression { key: String, operator: String, values: Vec<String> }
    Selector { match_labels: Labels, match_expressions: Vec<Expression> }
    PodRules {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Vec<PodTerm>,
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<PodPreference>,
    }
    PodPreference { weight: i64, pod_affinity_term: PodTerm }
    PodTerm {
        label_selector: Option<Selector>, namespaces: Vec<String>,
        namespace_selector: Option<Selector>, topology_key: String,
    }
    Spread {
        max_skew: i64, topology_key: String, when_unsatisfiable: String, min_domains: usize,
        label_selector: Option<Selector>, match_label_keys: Vec<String>,
        node_affinity_policy: String, node_taints_policy: String,
    }

    Spec { plugins: Plugins, plugin_config: Vec<PluginConfig> }
    Plugins { score: PluginSet }
    PluginSet { enabled: Vec<Weighted>, disabled: Vec<Weighted> }
    Weighted { name: String, weight: i64 }
    PluginConfig { name: String, args: Args }
    Args {
        ignored_resource_groups: Vec<String>, scoring_strategy: Strategy, resources: Vec<Weighted>,
        added_affinity: NodeAffinity, defaulting_type: String, default_constraints: Vec<Spread>,
        hard_pod_affinity_weight: Option<i64>, ignore_preferred_terms_of_existing_pods: bool,
    }
    Strategy { r#type: String, resources: Vec<Weighted>, requested_to_capacity_ratio: Curve }
    Curve { shape: Vec<Point> }
    Point { utilization: i64, score: i64 }
}

/// Millicores or whole units. Generated objects give every amount of `cpu` in millicores.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(from = "String")]
pub(crate) struct Amount(pub(crate) i64);

impl From<String> for Amount {
    fn from(text: String) -> Self {
        let scaled =
            |(suffix, scale)| Some(text.strip_suffix(suffix)?.parse::<i64>().ok()? * scale);
        let amount =
            [("m", 1), ("Mi", 1 << 20), ("Gi", 1 << 30), ("", 1)].into_iter().find_map(scaled);
        Self(amount.expect("a quantity as the generator writes it"))
    }
}

impl Spec {
    pub(crate) fn args(&self, plugin: &str) -> Args {
        let config = self.plugin_config.iter().find(|config| config.name == plugin);
        config.map(|config| config.args.clone()).unwrap_or_default()
    }
}

impl Expression {
    pub(crate) fn accepts(&self, value: Option<&String>) -> bool {
        let number = |text: Option<&String>| text?.parse::<i64>().ok();
        let numbers = || number(value).zip(number(self.values.first()));
        match self.operator.as_str() {
            "In" => value.is_some_and(|value| self.values.contains(value)),
            "NotIn" => value.is_none_or(|value| !self.values.contains(value)),
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
            "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
            other => panic!("no operator is named {other}"),
        }
    }
}

pub(crate) fn includes(labels: &Labels, wanted: &Labels) -> bool {
    wanted.iter().all(|(key, value)| labels.get(key) == Some(value))
}

impl Selector {
    pub(crate) fn matches(&self, labels: &Labels) -> bool {
        includes(labels, &self.match_labels)
            && self.match_expressions.iter().all(|it| it.accepts(labels.get(&it.key)))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    pub(crate) fn require(&mut self, key: &str, value: &str) {
        let (key, values) = (key.into(), vec![value.into()]);
        self.match_expressions.push(Expression { key, operator: "In".into(), values });
    }
}

impl NodeTerm {
    pub(crate) fn matches(&self, node: &Node) -> bool {
        self.match_expressions.len() + self.match_fields.len() > 0
            && self.match_expressions.iter().all(|it| it.accepts(node.label(&it.key)))
            && self.match_fields.iter().all(|it| it.accepts(Some(&node.metadata.name)))
    }
}

impl NodeAffinity {
    pub(crate) fn allows(&self, node: &Node) -> bool {
        let any = |it: &NodeSelector| it.node_selector_terms.iter().any(|term| term.matches(node));
        self.required.as_ref().is_none_or(any)
    }
}

impl Node {
    pub(crate) fn label(&self, key: &str) -> Option<&String> {
        self.metadata.labels.get(key)
    }

    pub(crate) fn offers(&self, resource: &str) -> i64 {
        self.status.allocatable.get(resource).map_or(0, |amount| amount.0)
    }
}

impl Port {
    fn is_wildcard(&self) -> bool {
        matches!(self.host_ip.as_str(), "" | "0.0.0.0")
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        self.collides_with(other) && self.is_wildcard() == other.is_wildcard()
    }

    pub(crate) fn collides_with(&self, other: &Self) -> bool {
        let is_udp = |port: &Self| port.protocol == "UDP";
        self.host_port == other.host_port
            && is_udp(self) == is_udp(other)
            && (self.host_ip == other.host_ip || self.is_wildcard() || other.is_wildcard())
    }
}

impl Pod {
    pub(crate) fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub(crate) fn is_leaving_as_victim(&self) -> bool {
        self.is_terminating()
            && self.status.conditions.iter().any(|it| it.reason == "PreemptionByScheduler")
    }

    pub(crate) fn tolerates(&self, taint: &Taint) -> bool {
        self.spec.tolerations.iter().any(|it| {
            (it.effect.is_empty() || it.effect == taint.effect)
                && (it.key.is_empty() || it.key == taint.key)
                && (it.operator == "Exists" || it.value == taint.value)
        })
    }

    pub(crate) fn tolerates_node(&self, node: &Node) -> bool {
        node.spec.taints.iter().all(|it| it.effect == "PreferNoSchedule" || self.tolerates(it))
    }

    pub(crate) fn selects(&self, node: &Node) -> bool {
        includes(&node.metadata.labels, &self.spec.node_selector)
            && self.spec.affinity.node_affinity.allows(node)
    }

    pub(crate) fn host_ports(&self) -> impl Iterator<Item = &Port> {
        let sidecars = self.spec.init_containers.iter().filter(|it| it.restart_policy == "Always");
        sidecars.chain(&self.spec.containers).flat_map(|it| &it.ports).filter(|it| it.host_port > 0)
    }

    /// The most that its containers ever need, where one that does not ask counts as `default`.
    fn peak(&self, resource: &str, default: i64) -> i64 {
        let asks = |it: &Container| it.resources.requests.get(resource).map_or(default, |it| it.0);
        let (mut sidecars, mut peak) = (0, 0);
        for init in &self.spec.init_containers {
            if init.restart_policy == "Always" {
                sidecars += asks(init);
            } else {
                peak = peak.max(sidecars + asks(init));
            }
        }
        peak.max(sidecars + self.spec.containers.iter().map(asks).sum::<i64>())
    }

    fn overhead(&self, resource: &str) -> i64 {
        self.spec.overhead.get(resource).map_or(0, |amount| amount.0)
    }

    fn request_or(&self, resource: &str, default: i64) -> i64 {
        let pod_level = self.spec.resources.requests.get(resource);
        pod_level.map_or_else(|| self.peak(resource, default), |it| it.0) + self.overhead(resource)
    }

    pub(crate) fn request(&self, resource: &str) -> i64 {
        self.request_or(resource, 0)
    }

    /// What NodeResourcesFit's score counts for the pod that is being placed.
    pub(crate) fn scored_request(&self, resource: &str) -> i64 {
        self.peak(resource, default_request(resource)) + self.overhead(resource)
    }

    /// What NodeResourcesFit's score counts for a pod on a node.
    pub(crate) fn scored_usage(&self, resource: &str) -> i64 {
        let containers = self.spec.containers.iter().chain(&self.spec.init_containers);
        let mut lists = containers.map(|it| &it.resources.requests).chain([&self.spec.overhead]);
        let is_named = lists.any(|list| list.contains_key(resource));
        let has_pod_level = !self.spec.resources.requests.is_empty();
        self.request_or(
            resource,
            if has_pod_level && is_named { 0 } else { default_request(resource) },
        )
    }
}

fn default_request(resource: &str) -> i64 {
    match resource {
        "cpu" => 100,
        "memory" => 200 << 20,
        _ => 0,
    }
}
