//! Checks the Kubernetes types that a spec embeds, by the rules that the API server has for pods.

use std::collections::BTreeSet;

use k8s_openapi::{
    api::core::v1::{NodeAffinity, NodeSelectorTerm, TopologySpreadConstraint},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};

use crate::{Cause, FieldPath, findings::Findings, names, spec::Route};

const LABEL_OPERATORS: &[&str] = &["In", "NotIn", "Exists", "DoesNotExist"];
const NODE_OPERATORS: &[&str] = &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];

pub(super) fn check_route(route: &Route, findings: &mut Findings) {
    let selectors =
        [("namespaceSelector", &route.namespace_selector), ("podSelector", &route.pod_selector)];
    for (field, selector) in selectors {
        if let Some(selector) = selector {
            check_selector(selector, &FieldPath::spec().field("route").field(field), findings);
        }
    }
}

pub(super) fn check_node_affinity(
    affinity: &NodeAffinity,
    path: &FieldPath,
    findings: &mut Findings,
) {
    if let Some(required) = &affinity.required_during_scheduling_ignored_during_execution {
        let path =
            path.field("requiredDuringSchedulingIgnoredDuringExecution").field("nodeSelectorTerms");
        // An empty term matches no node, so with no other term every pod would be refused.
        if required.node_selector_terms.iter().all(is_empty) {
            findings.refuse(path.clone(), Cause::Empty);
        }
        for (index, term) in required.node_selector_terms.iter().enumerate() {
            check_term(term, &path.index(index), findings);
        }
    }
    let preferred = affinity.preferred_during_scheduling_ignored_during_execution.iter().flatten();
    for (index, term) in preferred.enumerate() {
        let path = path.field("preferredDuringSchedulingIgnoredDuringExecution").index(index);
        check_term(&term.preference, &path.field("preference"), findings);
    }
}

pub(super) fn check_default_constraints(
    constraints: &[TopologySpreadConstraint],
    path: &FieldPath,
    findings: &mut Findings,
) {
    let mut seen = BTreeSet::new();
    for (index, constraint) in constraints.iter().enumerate() {
        let path = path.index(index);
        let (key, when) = (&constraint.topology_key, &constraint.when_unsatisfiable);
        if constraint.max_skew < 1 {
            let cause = Cause::TooSmall { min: 1, value: constraint.max_skew.into() };
            findings.refuse(path.field("maxSkew"), cause);
        }
        check_key(key, path.field("topologyKey"), findings);
        let actions = ["DoNotSchedule", "ScheduleAnyway"];
        check_choice(when, &actions, path.field("whenUnsatisfiable"), findings);
        for (field, policy) in [
            ("nodeAffinityPolicy", &constraint.node_affinity_policy),
            ("nodeTaintsPolicy", &constraint.node_taints_policy),
        ] {
            if let Some(policy) = policy {
                check_choice(policy, &["Honor", "Ignore"], path.field(field), findings);
            }
        }
        if constraint.label_selector.is_some() {
            findings.refuse(path.field("labelSelector"), Cause::SelectorForbidden);
        }
        if !seen.insert((key, when)) {
            findings.refuse(path, Cause::Duplicate(format!("{key}, {when}")));
        }
    }
}

pub(super) fn check_selector(selector: &LabelSelector, path: &FieldPath, findings: &mut Findings) {
    for (key, value) in selector.match_labels.iter().flatten() {
        let path = path.field("matchLabels").field(key);
        check_key(key, path.clone(), findings);
        check_value(value, path, findings);
    }
    for (index, it) in selector.match_expressions.iter().flatten().enumerate() {
        let path = path.field("matchExpressions").index(index);
        check_key(&it.key, path.field("key"), findings);
        check_operation(&it.operator, it.values.as_deref(), LABEL_OPERATORS, &path, findings);
    }
}

fn is_empty(term: &NodeSelectorTerm) -> bool {
    term.match_expressions.iter().chain(&term.match_fields).all(Vec::is_empty)
}

fn check_term(term: &NodeSelectorTerm, path: &FieldPath, findings: &mut Findings) {
    for (index, it) in term.match_expressions.iter().flatten().enumerate() {
        let path = path.field("matchExpressions").index(index);
        check_key(&it.key, path.field("key"), findings);
        check_operation(&it.operator, it.values.as_deref(), NODE_OPERATORS, &path, findings);
    }
    for (index, it) in term.match_fields.iter().flatten().enumerate() {
        let path = path.field("matchFields").index(index);
        check_choice(&it.key, &["metadata.name"], path.field("key"), findings);
        if check_choice(&it.operator, &["In", "NotIn"], path.field("operator"), findings)
            && it.values.as_ref().is_none_or(|values| values.len() != 1)
        {
            let cause = Cause::WrongValues { operator: it.operator.clone(), takes: "one value" };
            findings.refuse(path.field("values"), cause);
        }
    }
}

fn check_operation(
    operator: &str,
    values: Option<&[String]>,
    operators: &[&str],
    path: &FieldPath,
    findings: &mut Findings,
) {
    if !check_choice(operator, operators, path.field("operator"), findings) {
        return;
    }
    let values = values.unwrap_or_default();
    let (suits, takes) = match operator {
        "In" | "NotIn" => (!values.is_empty(), "at least one value"),
        "Gt" | "Lt" => (matches!(values, [one] if one.parse::<i64>().is_ok()), "one integer"),
        _ => (values.is_empty(), "no values"),
    };
    if !suits {
        let cause = Cause::WrongValues { operator: operator.to_owned(), takes };
        findings.refuse(path.field("values"), cause);
    }
    for (index, value) in values.iter().enumerate() {
        check_value(value, path.field("values").index(index), findings);
    }
}

fn check_key(key: &str, path: FieldPath, findings: &mut Findings) {
    if !names::is_qualified(key) {
        findings.refuse(path, Cause::NotQualified(key.to_owned()));
    }
}

fn check_value(value: &str, path: FieldPath, findings: &mut Findings) {
    if !names::is_label_value(value) {
        findings.refuse(path, Cause::NotLabelValue(value.to_owned()));
    }
}

fn check_choice(value: &str, allowed: &[&str], path: FieldPath, findings: &mut Findings) -> bool {
    let is_allowed = allowed.contains(&value);
    if !is_allowed {
        let allowed = allowed.iter().map(|&choice| choice.to_owned()).collect();
        findings.refuse(path, Cause::NotOneOf { value: value.to_owned(), allowed });
    }
    is_allowed
}
