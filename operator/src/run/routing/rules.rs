//! Which profile a new pod goes to.

use std::collections::{BTreeMap, BTreeSet};

use berth_crds::{resolved::Route, shared::DEFAULT_SCHEDULER};
use berth_scheduler::{Pod, View};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{
    ResourceExt,
    api::DynamicObject,
    core::{Selector, SelectorExt},
};
use serde_json::{Value, json};

use super::workload::Workload;

/// Marks the pods whose schedulerName the webhook has set.
pub(crate) const ROUTED_LABEL: &str = "scheduling.berth.dev/routed";
const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

pub(super) type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Table {
    /// The rules, ordered by the age of their profiles, oldest first.
    pub(crate) rules: Vec<Rule>,
    /// Every scheduler name that a profile serves, with or without a route.
    pub(crate) served: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rule {
    pub(super) scheduler_name: String,
    namespaces: Selector,
    pods: Selector,
    percentage: u8,
}

impl Rule {
    /// A profile that serves the default name has no rule, since its pods need no routing.
    pub(crate) fn new(scheduler_name: &str, route: &Route) -> Option<Self> {
        if scheduler_name == DEFAULT_SCHEDULER {
            return None;
        }
        let compile = |selector: &Option<_>| {
            Selector::try_from(Option::<LabelSelector>::clone(selector).unwrap_or_default()).ok()
        };
        let (namespaces, pods) =
            (compile(&route.namespace_selector)?, compile(&route.pod_selector)?);
        let percentage = route.percentage.unwrap_or(100).try_into().ok()?;
        Some(Self { scheduler_name: scheduler_name.to_owned(), namespaces, pods, percentage })
    }
}

impl Table {
    pub(super) fn destination(
        &self,
        workload: &Workload<'_>,
        pod: &Labels,
        namespace: &Labels,
    ) -> Option<&str> {
        let rule = self.rules.iter().find(|rule| {
            rule.pods.matches(pod)
                && rule.namespaces.matches(namespace)
                && workload.percentile(&rule.scheduler_name) < rule.percentage
        })?;
        Some(&rule.scheduler_name)
    }

    /// Where the webhook would send a pod that has yet to be created, if berth runs in the namespace
    /// that its manifests give it.
    pub(crate) fn forecast(&self, pod: &Pod, view: View<'_>) -> Option<&str> {
        let is_routable = pod.scheduler_name() == DEFAULT_SCHEDULER
            && !["kube-system", "berth-system"].contains(&pod.namespace());
        let owned = |labels: &berth_scheduler::Labels| -> Labels {
            labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
        };
        let namespace = view.namespace_labels(pod.namespace()).map(owned).unwrap_or_default();
        let destination =
            self.destination(&Workload::of_record(pod), &owned(pod.labels()), &namespace);
        destination.filter(|_| is_routable)
    }
}

/// Whether `pod` may be routed. It must be unbound and meant for the default scheduler. Mirror pods
/// and the pods of kube-system and of berth's own namespace are never routed, since they must start
/// while berth is down.
pub(super) fn is_routable(pod: &DynamicObject, namespace: &str, own_namespace: &str) -> bool {
    let field = |name: &str| pod.data["spec"][name].as_str().unwrap_or_default();
    ["", DEFAULT_SCHEDULER].contains(&field("schedulerName"))
        && field("nodeName").is_empty()
        && !["kube-system", own_namespace].contains(&namespace)
        && !pod.annotations().contains_key(MIRROR_ANNOTATION)
}

/// The JSON patch that sends `pod` to a scheduler.
pub(super) fn patch(pod: &DynamicObject, scheduler_name: &str) -> Value {
    let mut labels = pod.labels().clone();
    labels.insert(ROUTED_LABEL.to_owned(), "true".to_owned());
    json!([
        {"op": "add", "path": "/spec/schedulerName", "value": scheduler_name},
        {"op": "add", "path": "/metadata/labels", "value": labels},
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ordinary_pods_of_the_default_scheduler_are_routable() {
        for (namespace, metadata, spec, routable) in [
            ("web", json!({}), json!({}), true),
            ("web", json!({}), json!({"schedulerName": "default-scheduler"}), true),
            ("web", json!({}), json!({"schedulerName": "volcano"}), false),
            ("web", json!({}), json!({"nodeName": "a"}), false),
            ("web", json!({"annotations": {MIRROR_ANNOTATION: "hash"}}), json!({}), false),
            ("kube-system", json!({}), json!({}), false),
            ("berth-system", json!({}), json!({}), false),
        ] {
            let pod = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
            assert_eq!(
                is_routable(&pod, namespace, "berth-system"),
                routable,
                "{pod:?} in {namespace}"
            );
        }
    }

    #[test]
    fn the_first_route_whose_selectors_both_match_wins() {
        let gpu = json!({"matchLabels": {"gpu": "yes"}});
        let rules = [
            ("both", json!({"podSelector": gpu, "namespaceSelector": gpu})),
            ("pod", json!({"podSelector": gpu})),
        ]
        .map(|(name, route)| Rule::new(name, &serde_json::from_value(route).unwrap()).unwrap());
        let table = Table { rules: rules.into(), ..Table::default() };
        let (yes, no) = (Labels::from([("gpu".into(), "yes".into())]), Labels::new());
        let workload = Workload { namespace: "web", kind: "Pod", name: "p" };
        for (pod, namespace, destination) in
            [(&yes, &yes, Some("both")), (&yes, &no, Some("pod")), (&no, &yes, None)]
        {
            assert_eq!(table.destination(&workload, pod, namespace), destination);
        }
    }

    /// Which of 2,000 workloads go to `wanted` under routes with these percentages.
    fn taken_by(wanted: &str, routes: &[(&str, u8)]) -> BTreeSet<usize> {
        let rule = |(name, percentage): &(&str, u8)| {
            Rule::new(name, &serde_json::from_value(json!({"percentage": percentage})).unwrap())
        };
        let table = Table { rules: routes.iter().filter_map(rule).collect(), ..Table::default() };
        let is_taken = |number: &usize| {
            let workload = Workload { namespace: "web", kind: "Job", name: &format!("j{number}") };
            table.destination(&workload, &Labels::new(), &Labels::new()) == Some(wanted)
        };
        (0..2000).filter(is_taken).collect()
    }

    #[test]
    fn a_percentage_takes_about_that_share_and_raising_it_only_adds_workloads() {
        let mut before = BTreeSet::new();
        for (percentage, expected) in
            [(0, 0..=0), (1, 8..=35), (10, 160..=240), (50, 930..=1070), (100, 2000..=2000)]
        {
            let taken = taken_by("canary", &[("canary", percentage)]);
            assert!(expected.contains(&taken.len()), "{} at {percentage}%", taken.len());
            assert!(taken.is_superset(&before), "at {percentage}%");
            before = taken;
        }
    }

    #[test]
    fn a_later_route_takes_its_share_of_what_an_earlier_one_leaves() {
        let taken = taken_by("second", &[("first", 50), ("second", 50)]).len();
        assert!((440..=560).contains(&taken), "{taken}");
    }
}
