//! Reads what a pod's scheduler has left in the pod's own namespace: its condition, the record of
//! its decision, and its Events. That needs no further rights, and the Events outlive the pod.

use std::{
    collections::{BTreeMap, BTreeSet},
    error::Error,
};

use berth_crds::{DecisionRecord, is_dns_subdomain, shared::DEFAULT_SCHEDULER};
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Event, Pod, PodCondition},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{Client, ResourceExt};

use super::{
    report::{Explained, PastEvent, Source},
    unserved,
};
use crate::{
    commands::listing::{self, Forbidden},
    error::remark,
    files::printable,
};

const ADVICE: &str = "SchedulingAdvice";
/// The reasons of the Events that schedulers record.
const REASONS: [&str; 5] =
    [ADVICE, "BindingConditionsPending", "FailedScheduling", "FailedPreemption", "Scheduled"];
/// Those of a victim's Events, which come from its preemptor's scheduler.
const EVICTIONS: [&str; 3] = ["Preempted", "PreemptedInQueue", "Reclaimed"];
const EVENTS_SHOWN: usize = 5;

/// The pod of this name, if anything is known of it, or without a name the namespace's pending pods.
pub(super) async fn read(
    client: &Client,
    namespace: &str,
    name: Option<&str>,
) -> Result<Vec<Explained>, Box<dyn Error>> {
    // Both become part of a request, and anything else could not be an object's name.
    if !name.into_iter().chain([namespace]).all(is_dns_subdomain) {
        return Ok(Vec::new());
    }
    let (mut pods, mut served) = (Vec::new(), BTreeSet::new());
    let keep = |pod: Pod| {
        served.extend(was_tried(&pod).then(|| scheduler_name(&pod).to_owned()));
        let is_pending = node_name(&pod).is_none() && !has_finished(&pod);
        if name.map_or(is_pending, |name| pod.name_any() == name) {
            pods.push(pod);
        }
    };
    listing::each_within(client, namespace, ("pods", ""), keep).await?;
    let mut events = read_events(client, namespace, name).await?;

    let mut explained = Vec::new();
    for pod in &pods {
        explained.push(of_pod(pod, &events.remove(&pod.name_any()).unwrap_or_default(), &served));
    }
    explained.extend(name.and_then(|name| of_gone_pod(&events.remove(name)?)));
    if name.is_none() {
        // Their times differ, which would give each replica a section of its own.
        explained.iter_mut().for_each(|pod| pod.events.clear());
    }
    Ok(explained)
}

/// The record in an object's annotations, if it is about this node. One that was copied along with
/// the manifest of another pod is not.
pub(super) fn decision(metadata: &ObjectMeta, node: Option<&str>) -> Option<DecisionRecord> {
    let json = metadata.annotations.as_ref()?.get(DecisionRecord::ANNOTATION)?;
    let record: DecisionRecord = serde_json::from_str(json).ok()?;
    let chosen = &record.ranking.first()?.node;
    node.is_none_or(|node| node == chosen).then_some(record)
}

/// Schedulers' Events by the name of their pod, the oldest first.
async fn read_events(
    client: &Client,
    namespace: &str,
    name: Option<&str>,
) -> Result<BTreeMap<String, Vec<Event>>, Box<dyn Error>> {
    let named = name.map(|name| format!(",involvedObject.name={name}")).unwrap_or_default();
    let fields = format!("involvedObject.kind=Pod{named}");
    let mut events: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let keep = |event: Event| {
        if REASONS.contains(&reason(&event)) || is_eviction(&event) {
            events
                .entry(event.involved_object.name.clone().unwrap_or_default())
                .or_default()
                .push(event);
        }
    };
    match listing::each_within(client, namespace, ("events", &fields), keep).await {
        Err(error) if error.is::<Forbidden>() => {
            remark!("warning: {}", printable(&format!("advice and Events are left out: {error}")));
        }
        listed => listed?,
    }
    events.values_mut().for_each(|events| events.sort_by_key(time));
    Ok(events)
}

fn of_pod(pod: &Pod, events: &[Event], served: &BTreeSet<String>) -> Explained {
    let (namespace, uid) = (pod.namespace().unwrap_or_default(), pod.metadata.uid.as_ref());
    let mut explained = of_events(format!("{namespace}/{}", pod.name_any()), uid, events);
    explained.scheduler_name = scheduler_name(pod).to_owned();
    explained.node = node_name(pod).map(str::to_owned);
    if let Some(node) = node_name(pod) {
        explained.decision = decision(&pod.metadata, Some(node)).or(explained.decision);
        explained.profile = explained.decision.as_ref().map(|record| record.profile.clone());
        explained.explanation.advice.clear();
        return explained;
    }

    let (name, explanation) = (scheduler_name(pod), &mut explained.explanation);
    let condition = unscheduled(pod);
    explanation.message = condition.and_then(|it| it.message.clone().or(it.reason.clone()));
    if condition.is_none() {
        explanation.message = Some(format!("the scheduler {name:?} has not tried it"));
        explained.unserved = name != DEFAULT_SCHEDULER && !served.contains(name);
    }
    if explained.unserved && explanation.advice.is_empty() {
        explanation.advice.push(unserved::advice(name, served.iter().map(String::as_str)));
    }
    explained
}

/// The last pod to have had the name.
fn of_gone_pod(events: &[Event]) -> Option<Explained> {
    let last = &events.last()?.involved_object;
    let key = format!("{}/{}", last.namespace.as_ref()?, last.name.as_ref()?);
    let mut explained = of_events(key, last.uid.as_ref(), events);
    let own = events.iter().rfind(|it| it.involved_object.uid == last.uid && !is_eviction(it));
    explained.scheduler_name =
        own.and_then(|it| it.reporting_component.clone()).unwrap_or_default();
    explained.node =
        explained.decision.as_ref().and_then(|it| Some(it.ranking.first()?.node.clone()));
    let was_bound =
        events.iter().any(|it| it.involved_object.uid == last.uid && reason(it) == "Scheduled");
    if was_bound {
        explained.explanation.advice.clear();
    }
    Some(Explained { gone: true, ..explained })
}

/// What the Events of a name say of the pod with this UID.
fn of_events(pod: String, uid: Option<&String>, events: &[Event]) -> Explained {
    let is_own = |event: &Event| event.involved_object.uid.as_ref() == uid;
    let latest =
        |wanted: &str| events.iter().rfind(|event| is_own(event) && reason(event) == wanted);
    let decision = latest("Scheduled").and_then(|event| decision(&event.metadata, None));
    let profile = decision.as_ref().map(|record| record.profile.clone());
    let mut explained =
        Explained { pod, source: Source::Records, decision, profile, ..Explained::default() };
    let advice = latest(ADVICE).and_then(|event| event.message.as_deref()).unwrap_or_default();
    explained.explanation.advice = advice.lines().map(str::to_owned).collect();

    // The owner of a StatefulSet's new pod wants to know what became of the one before it.
    let is_shown = |event: &&Event| is_eviction(event) || is_own(event) && reason(event) != ADVICE;
    let shown = events.iter().rev().filter(is_shown).take(EVENTS_SHOWN).map(|event| PastEvent {
        time: time(event),
        reason: reason(event).to_owned(),
        message: event.message.clone().unwrap_or_default(),
        of_earlier_pod: !is_own(event),
    });
    explained.events = shown.collect();
    explained.events.reverse();
    explained
}

fn is_eviction(event: &Event) -> bool {
    EVICTIONS.contains(&reason(event))
}

fn reason(event: &Event) -> &str {
    event.reason.as_deref().unwrap_or_default()
}

/// When it was last observed.
fn time(event: &Event) -> Timestamp {
    let repeated = event.series.as_ref().and_then(|series| series.last_observed_time.as_ref());
    let precise = repeated.or(event.event_time.as_ref()).map(|time| time.0);
    let coarse = event.last_timestamp.as_ref().or(event.metadata.creation_timestamp.as_ref());
    precise.or(coarse.map(|time| time.0)).unwrap_or_default()
}

fn scheduler_name(pod: &Pod) -> &str {
    pod.spec.as_ref().and_then(|spec| spec.scheduler_name.as_deref()).unwrap_or(DEFAULT_SCHEDULER)
}

fn node_name(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref().filter(|name| !name.is_empty())
}

fn has_finished(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}

fn unscheduled(pod: &Pod) -> Option<&PodCondition> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|it| it.type_ == "PodScheduled" && it.status == "False")
}

/// The API server itself marks a gated pod.
fn was_tried(pod: &Pod) -> bool {
    node_name(pod).is_some()
        || unscheduled(pod).is_some_and(|it| it.reason.as_deref() != Some("SchedulingGated"))
}
