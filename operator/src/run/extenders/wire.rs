//! The JSON that kube-scheduler exchanges with extenders.
//!
//! Extenders are written against Go's JSON decoder, so this matches it: keys are case-insensitive,
//! and `null` is the same as an absent field.

use std::collections::{BTreeMap, HashMap};

use berth_scheduler::{
    Pod, Symbol,
    extender::{Plan, Reply},
};
use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};

use super::{error::Cause, objects::RawObject};

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct NodeRequest<'a> {
    pod: &'a RawValue,
    nodes: Option<NodeList<'a>>,
    node_names: Option<Vec<&'a str>>,
}

#[derive(Serialize)]
struct NodeList<'a> {
    metadata: Empty,
    items: &'a [RawObject],
}

#[derive(Serialize)]
struct Empty {}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct PreemptRequest<'a> {
    pod: &'a RawValue,
    node_name_to_victims: Option<BTreeMap<&'a str, Victims<&'a RawObject>>>,
    node_name_to_meta_victims: Option<BTreeMap<&'a str, Victims<MetaPod<'a>>>>,
}

#[derive(Serialize)]
struct Victims<P> {
    #[serde(rename = "Pods")]
    pods: Vec<P>,
    #[serde(rename = "NumPDBViolations")]
    budget_violations: usize,
}

#[derive(Serialize)]
struct MetaPod<'a> {
    #[serde(rename = "UID")]
    uid: &'a str,
}

pub(super) fn with_node_names(pod: &RawValue, nodes: &[Symbol]) -> Vec<u8> {
    let node_names = Some(nodes.iter().map(Symbol::as_str).collect());
    encode(&NodeRequest { pod, nodes: None, node_names })
}

pub(super) fn with_nodes(pod: &RawValue, items: &[RawObject]) -> Vec<u8> {
    encode(&NodeRequest {
        pod,
        nodes: Some(NodeList { metadata: Empty {}, items }),
        node_names: None,
    })
}

pub(super) fn with_victim_uids(pod: &RawValue, plans: &[Plan]) -> Vec<u8> {
    let node_name_to_meta_victims = Some(by_node(plans, |uid| Some(MetaPod { uid })));
    encode(&PreemptRequest { pod, node_name_to_victims: None, node_name_to_meta_victims })
}

pub(super) fn with_victims(
    pod: &RawValue,
    plans: &[Plan],
    victims: &HashMap<&str, RawObject>,
) -> Vec<u8> {
    let node_name_to_victims = Some(by_node(plans, |uid| victims.get(uid)));
    encode(&PreemptRequest { pod, node_name_to_victims, node_name_to_meta_victims: None })
}

pub(super) fn binding(pod: &Pod, node: &str) -> Vec<u8> {
    encode(
        &json!({"PodName": pod.name(), "PodNamespace": pod.namespace(), "PodUID": pod.uid(), "Node": node}),
    )
}

fn by_node<'a, P>(
    plans: &'a [Plan],
    of_uid: impl Fn(&'a str) -> Option<P>,
) -> BTreeMap<&'a str, Victims<P>> {
    let entry = |plan: &'a Plan| {
        let pods = plan.victims.iter().filter_map(|victim| of_uid(victim.uid())).collect();
        (plan.node.as_str(), Victims { pods, budget_violations: plan.budget_violations })
    };
    plans.iter().map(entry).filter(|(_, victims)| !victims.pods.is_empty()).collect()
}

fn encode(request: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(request).expect("requests have only strings as keys")
}

/// An object whose fields are decoded as they are asked for.
#[derive(Default, Deserialize)]
struct Fields<'a>(#[serde(borrow)] Option<BTreeMap<String, &'a RawValue>>);

impl<'a> Fields<'a> {
    fn get<T: Deserialize<'a> + Default>(&self, name: &str) -> serde_json::Result<T> {
        let mut fields = self.0.iter().flatten();
        let Some((_, value)) = fields.find(|(key, _)| key.eq_ignore_ascii_case(name)) else {
            return Ok(T::default());
        };
        let value = Option::deserialize(*value);
        Ok(value
            .map_err(|error| serde::de::Error::custom(format!("{name}: {error}")))?
            .unwrap_or_default())
    }

    /// An answer, unless it is one that reports an error.
    fn of_success(answer: &'a [u8]) -> Result<Self, Cause> {
        let fields: Self = serde_json::from_slice(answer)?;
        let error: String = fields.get("Error")?;
        if error.is_empty() { Ok(fields) } else { Err(Cause::Refused(error)) }
    }
}

pub(super) fn filtered(answer: &[u8], node_cache_capable: bool) -> Result<Reply, Cause> {
    let answer = Fields::of_success(answer)?;
    let names = if node_cache_capable { answer.get("NodeNames")? } else { None };
    let kept = match names {
        Some(names) => names,
        None => {
            let nodes: Vec<Fields> = answer.get::<Fields>("Nodes")?.get("items")?;
            let names = nodes.iter().map(|node| node.get::<Fields>("metadata")?.get("name"));
            names.collect::<Result<_, _>>()?
        }
    };
    Ok(Reply::Filter {
        kept,
        failed: answer.get("FailedNodes")?,
        unresolvable: answer.get("FailedAndUnresolvableNodes")?,
    })
}

pub(super) fn prioritized(answer: &[u8]) -> Result<Reply, Cause> {
    let hosts: Option<Vec<Fields>> = serde_json::from_slice(answer)?;
    let scores = hosts.iter().flatten().map(|it| Ok((it.get("Host")?, it.get("Score")?)));
    Ok(Reply::Prioritize(scores.collect::<serde_json::Result<_>>()?))
}

pub(super) fn preempted(answer: &[u8]) -> Result<Reply, Cause> {
    let nodes: BTreeMap<String, Fields> =
        Fields::of_success(answer)?.get("NodeNameToMetaVictims")?;
    let plans = nodes.into_iter().map(|(node, victims)| {
        let pods: Vec<Fields> = victims.get("Pods")?;
        let uids = pods.iter().map(|pod| pod.get("UID")).collect::<Result<_, _>>()?;
        Ok((node, (uids, victims.get("NumPDBViolations")?)))
    });
    Ok(Reply::Preempt(plans.collect::<serde_json::Result<_>>()?))
}

pub(super) fn bound(answer: &[u8]) -> Result<(), Cause> {
    Fields::of_success(answer).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(answer: &str, node_cache_capable: bool) -> Result<String, String> {
        match filtered(answer.as_bytes(), node_cache_capable) {
            Ok(Reply::Filter { kept, .. }) => Ok(kept.join(",")),
            other => Err(other.expect_err("it is a filter's reply").to_string()),
        }
    }

    #[test]
    fn names_count_only_with_a_node_cache_and_nodes_otherwise() {
        let both = r#"{"NodeNames": ["a"], "Nodes": {"items": [{"metadata": {"name": "b"}}]}}"#;
        for (answer, node_cache_capable, expected) in [
            (both, true, "a"),
            (both, false, "b"),
            (&both.replace(r#"["a"]"#, "null"), true, "b"),
            (&both.replace(r#"["a"]"#, "[]"), true, ""),
            (r#"{"nodenames": ["a", "b"], "error": "", "other": 1}"#, true, "a,b"),
            (r#"{"Nodes": {"items": null}, "FailedNodes": null}"#, false, ""),
            ("null", true, ""),
        ] {
            assert_eq!(kept(answer, node_cache_capable).as_deref(), Ok(expected), "{answer}");
        }
    }

    #[test]
    fn a_bad_answer_says_what_is_wrong_with_it() {
        for (answer, expected) in [
            (r#"{"NodeNames": ["a"], "Error": "no licence"}"#, "no licence"),
            (r#"{"NodeNames": "a"}"#, "the answer is invalid: NodeNames: invalid type: string"),
            (r#"{"NodeNames": ["a"]"#, "the answer is invalid: EOF"),
            ("[]", "the answer is invalid: invalid type: sequence"),
            ("", "the answer is invalid: EOF"),
        ] {
            let error = kept(answer, true).unwrap_err();
            assert!(error.starts_with(expected), "{answer}: {error}");
        }
    }

    #[test]
    fn scores_and_victims_are_read_in_any_case() {
        let scores = br#"[{"host": "a", "score": -3}, {"Host": "b"}]"#;
        let expected = Reply::Prioritize(vec![("a".into(), -3), ("b".into(), 0)]);
        assert_eq!(prioritized(scores).unwrap(), expected);

        let victims =
            br#"{"nodeNameToMetaVictims": {"A": {"pods": [{"uid": "1"}], "numPDBViolations": 2}}}"#;
        let expected = Reply::Preempt([("A".into(), (vec!["1".into()], 2))].into());
        assert_eq!(preempted(victims).unwrap(), expected);
    }
}
