//! Patches to the status of pods that wait: for each pod, at most one in flight and one queued.

use std::{
    collections::HashMap,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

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

/// The longest wait before a refused change is sent again.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

pub(super) struct Change {
    pub(super) pod: Arc<Pod>,
    condition: Option<Condition>,
    nomination: Nomination,
    backoff: Backoff,
    /// How many attempts in a row were refused for a reason that a prompt retry would meet again,
    /// such as an admission policy.
    refusals: u32,
}

impl Change {
    pub(super) fn new(pod: Arc<Pod>, condition: Option<Condition>, nomination: Nomination) -> Self {
        Self { pod, condition, nomination, backoff: Backoff::default(), refusals: 0 }
    }

    /// Makes one attempt, and returns the change if it should be retried.
    pub(super) async fn write(mut self, client: &FencedClient) -> Option<Self> {
        let error = self.attempt(client).await.err()?;
        let has_changed = error.is(StatusCode::CONFLICT);
        // A patch with the old UID gets a 422 if a new pod has taken the name. The next attempt
        // reads the pod first, and finds that out.
        let may_be_replaced =
            error.is(StatusCode::UNPROCESSABLE_ENTITY) && self.backoff.failures() == 0;
        let earlier_refusals = std::mem::take(&mut self.refusals);
        if error.is(StatusCode::NOT_FOUND) {
            return None;
        } else if !has_changed && !may_be_replaced {
            error.log("write a pod's status");
            if !error.is_transient() {
                client.count_dropped("status");
                // The engine takes the change as written, and will not ask for it again.
                self.refusals = earlier_refusals.saturating_add(1);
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
            refusals: earlier.refusals,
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
    /// By UID: the changes that were refused, each with the time at which it is queued again.
    refused: HashMap<String, (Instant, Change)>,
}

impl Statuses {
    pub(super) fn len(&self) -> usize {
        self.queued.len() + self.in_flight.len() + self.refused.len()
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
        let earlier = earlier.or_else(|| Some(self.refused.remove(&uid)?.1));
        self.queued.insert(uid, change.over(earlier));
    }

    /// Queues the pod's refused change, if it has one, without waiting for its time.
    pub(super) fn retry_now(&mut self, pod: &Pod, now: Instant) {
        if let Some((_, change)) = self.refused.remove(pod.uid()) {
            self.push(change, now);
        }
    }

    /// Queues the refused changes whose time has come.
    pub(super) fn sweep(&mut self, now: Instant) {
        let due: Vec<_> = self.refused.extract_if(|_, (due, _)| *due <= now).collect();
        due.into_iter().for_each(|(_, (_, change))| self.push(change, now));
    }

    pub(super) fn forget(&mut self, pod: &Pod) {
        self.queued.remove(pod.uid());
        self.refused.remove(pod.uid());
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
        match to_retry.filter(|_| wanted) {
            Some(change) if change.refusals > 0 => {
                let wait = Duration::from_secs(2_u64.saturating_pow(change.refusals - 1));
                self.refused.insert(pod.uid().to_owned(), (now + wait.min(LONGEST_WAIT), change));
            }
            Some(change) => self.push(change, now),
            None => {}
        }
        if let Some(change) = later {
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
    fn a_refused_change_is_queued_again_after_a_wait_that_grows_to_a_limit() {
        for (refusals, seconds) in [(1, 1), (3, 4), (u32::MAX, 30)] {
            let (mut statuses, now) = (Statuses::default(), Instant::now());
            statuses.push(nominate("a"), now);
            let refused = start(&mut statuses).map(|change| Change { refusals, ..change });
            statuses.finish(&pod(), refused, now);
            statuses.sweep(now + Duration::from_secs(seconds - 1));
            assert_eq!(next(&mut statuses), None);
            statuses.sweep(now + Duration::from_secs(seconds));
            assert_eq!(next(&mut statuses), Some(json!({"nominatedNodeName": "a"})));
        }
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
