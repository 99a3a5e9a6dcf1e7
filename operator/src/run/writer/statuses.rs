//! Patches to the status of pods that wait: for each pod, at most one in flight and one queued.

use std::{collections::HashMap, rc::Rc, sync::Arc, time::Instant};

use berth_scheduler::{Condition, Nomination, Pod};
use http::{Method, StatusCode};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    bodies::{self, Metadata, Status, StatusPatch},
    fair_queue::FairQueue,
};
use crate::run::{
    api::{ApiError, Call, STRATEGIC_MERGE_PATCH},
    backoff::Backoff,
    fenced_client::{FencedClient, pod_path},
};

pub(super) struct Change {
    pub(super) pod: Arc<Pod>,
    condition: Option<Condition>,
    nomination: Nomination,
    backoff: Backoff,
}

impl Change {
    pub(super) fn new(pod: Arc<Pod>, condition: Option<Condition>, nomination: Nomination) -> Self {
        Self { pod, condition, nomination, backoff: Backoff::default() }
    }

    /// Makes one attempt, and returns the change if it should be retried.
    pub(super) async fn write(mut self, client: &FencedClient) -> Option<Self> {
        let error = self.attempt(client).await.err()?;
        let has_changed = error.is(StatusCode::CONFLICT);
        // A patch with the old UID gets a 422 if a new pod has taken the name. The next attempt
        // reads the pod first, and finds that out.
        let may_be_replaced =
            error.is(StatusCode::UNPROCESSABLE_ENTITY) && self.backoff.failures() == 0;
        if error.is(StatusCode::NOT_FOUND) {
            return None;
        } else if !has_changed && !may_be_replaced {
            error.log("write a pod's status");
            if !error.is_transient() {
                client.count_dropped("status");
                return None;
            }
        }
        self.backoff.pause(&error).await;
        Some(self)
    }

    async fn attempt(&self, client: &FencedClient) -> Result<(), ApiError> {
        let mut version = None;
        if self.backoff.failures() > 0 {
            // A retry reads the pod first. The watch may be failing too, so the pod may have been
            // bound without our knowing, and must not be marked as unschedulable.
            match client.look_up(&self.pod).await? {
                Some(live) if live.spec.node_name.is_none() => {
                    version = Some(live.metadata.resource_version);
                }
                _ => return Ok(()),
            }
        }
        let metadata =
            Metadata { resource_version: version.as_deref(), ..Metadata::uid(self.pod.uid()) };
        let call = Call::new(Method::PATCH, pod_path(&self.pod, "/status"))
            .with(STRATEGIC_MERGE_PATCH, &StatusPatch { metadata, status: self.status() });
        client.send(&call).await
    }

    fn status(&self) -> Status<'_> {
        let conditions = self.condition.as_ref().map(|condition| {
            [bodies::Condition {
                r#type: "PodScheduled",
                status: "False",
                reason: condition.reason.as_str(),
                message: &condition.message,
                observed_generation: self.pod.generation(),
                last_transition_time: Time(condition.last_transition.to_timestamp()),
            }]
        });
        let nominated_node_name = match &self.nomination {
            Nomination::Keep => None,
            Nomination::Set(node) => Some(Some(node.as_str())),
            Nomination::Clear => Some(None),
        };
        Status { conditions, nominated_node_name }
    }

    /// Merges this change with an `earlier` one, which supplies whatever this one leaves unset.
    fn over(self, earlier: Option<Self>) -> Self {
        let Some(earlier) = earlier else { return self };
        Self {
            pod: self.pod,
            condition: self.condition.or(earlier.condition),
            nomination: if matches!(self.nomination, Nomination::Keep) {
                earlier.nomination
            } else {
                self.nomination
            },
            backoff: earlier.backoff,
        }
    }
}

#[derive(Default)]
pub(super) struct Statuses {
    /// By UID.
    queued: HashMap<String, Change>,
    /// May also name pods that have nothing queued any more.
    order: FairQueue<String>,
    /// By UID: whether the change would still be wanted if it failed.
    in_flight: HashMap<String, bool>,
}

impl Statuses {
    pub(super) fn len(&self) -> usize {
        self.queued.len() + self.in_flight.len()
    }

    pub(super) fn is_in_flight(&self, pod: &Pod) -> bool {
        self.in_flight.contains_key(pod.uid())
    }

    pub(super) fn push(&mut self, change: Change, now: Instant) {
        let uid = change.pod.uid().to_owned();
        let earlier = self.queued.remove(&uid);
        if earlier.is_none() && !self.in_flight.contains_key(&uid) {
            self.order.push(change.pod.namespace(), uid.clone(), now);
        }
        self.queued.insert(uid, change.over(earlier));
    }

    pub(super) fn forget(&mut self, pod: &Pod) {
        self.queued.remove(pod.uid());
        if let Some(wanted) = self.in_flight.get_mut(pod.uid()) {
            *wanted = false;
        }
    }

    /// As [`FairQueue::pop_if`]. The change is in flight until [`Self::finish`].
    pub(super) fn pop_if(
        &mut self,
        may_start: impl Fn(&str, Instant) -> bool,
    ) -> Option<(Rc<str>, Change)> {
        loop {
            let (namespace, uid) = self.order.pop_if(&may_start)?;
            if !self.in_flight.contains_key(&uid)
                && let Some(change) = self.queued.remove(&uid)
            {
                self.in_flight.insert(uid, true);
                return Some((namespace, change));
            }
        }
    }

    pub(super) fn finish(&mut self, pod: &Pod, to_retry: Option<Change>, now: Instant) {
        let wanted = self.in_flight.remove(pod.uid()) == Some(true);
        let later = self.queued.remove(pod.uid());
        for change in to_retry.filter(|_| wanted).into_iter().chain(later) {
            self.push(change, now);
        }
    }
}

#[cfg(test)]
mod tests {
    use berth_scheduler::Kind;
    use serde::de::DeserializeSeed;
    use serde_json::{Value, json};

    use super::*;

    fn pod() -> Arc<Pod> {
        Kind::Pod
            .deserialize(json!({"metadata": {"name": "p", "uid": "1"}}))
            .unwrap()
            .as_pod()
            .unwrap()
            .clone()
    }

    fn nominate(node: &str) -> Change {
        Change::new(pod(), None, Nomination::Set(node.into()))
    }

    fn start(statuses: &mut Statuses) -> Option<Change> {
        statuses.pop_if(|_, _| true).map(|(_, change)| change)
    }

    fn next(statuses: &mut Statuses) -> Option<Value> {
        start(statuses).map(|change| json!(change.status()))
    }

    #[test]
    fn changes_to_one_pod_become_one_patch_in_which_the_latest_value_wins() {
        let mut statuses = Statuses::default();
        for change in [nominate("a"), nominate("b"), Change::new(pod(), None, Nomination::Keep)] {
            statuses.push(change, Instant::now());
        }
        assert_eq!(next(&mut statuses), Some(json!({"nominatedNodeName": "b"})));
        assert_eq!(next(&mut statuses), None);
    }

    #[test]
    fn a_retry_never_overtakes_a_later_change() {
        let mut statuses = Statuses::default();
        statuses.push(nominate("a"), Instant::now());
        let failing = start(&mut statuses);
        statuses.push(Change::new(pod(), None, Nomination::Clear), Instant::now());
        assert_eq!(next(&mut statuses), None);
        statuses.finish(&pod(), failing, Instant::now());
        assert_eq!(next(&mut statuses), Some(json!({"nominatedNodeName": null})));
    }

    #[test]
    fn nothing_is_written_or_retried_once_the_pod_is_bound() {
        let mut statuses = Statuses::default();
        statuses.push(nominate("a"), Instant::now());
        let failing = start(&mut statuses);
        statuses.push(nominate("b"), Instant::now());
        statuses.forget(&pod());
        statuses.finish(&pod(), failing, Instant::now());
        assert_eq!((next(&mut statuses), statuses.len()), (None, 0));
    }
}
