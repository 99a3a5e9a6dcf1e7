//! Keeps each SchedulerQueue's status, with a bounded number of writes and only when it changes.

use std::{sync::Arc, time::Duration};

use berth_crds::{QueueSummary, SchedulerQueueStatus};
use k8s_openapi::apimachinery::pkg::{
    api::resource::Quantity,
    apis::meta::v1::{self as meta, Condition},
};
use serde_json::{Value, json};

use crate::{
    ApiRequest, Kind, ObjectKey, Outcome, Time,
    cluster::{Account, QuotaId, Quotas, Tally},
    intern::Map,
    io::Purpose,
    object::SchedulerQueue,
    state::State,
};

/// How many statuses one pass writes. Those that were written longest ago go first.
const MAX_WRITES: usize = 20;
const RETRY_AFTER: Duration = Duration::from_secs(10);

/// By the queue's name.
#[derive(Default)]
pub(super) struct Statuses(Map<Box<str>, Writer>);

#[derive(Default)]
struct Writer {
    uid: Box<str>,
    /// The status that was last sent, if any was. From then on the queue only echoes ours.
    written: Option<SchedulerQueueStatus>,
    written_at: Time,
    is_writing: bool,
    not_before: Time,
    /// What the status was last found to be right for.
    right_for: Option<Basis>,
}

/// All that a status follows from.
struct Basis {
    queue: Arc<SchedulerQueue>,
    /// That of the quotas, which covers the other queues' guarantees.
    generation: u64,
    capacity: Tally,
    used: Tally,
    pending_pods: u32,
}

impl PartialEq for Basis {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.queue, &other.queue)
            && (self.generation, self.pending_pods) == (other.generation, other.pending_pods)
            && (&self.capacity, &self.used) == (&other.capacity, &other.used)
    }
}

impl Statuses {
    /// Writes the statuses that have changed. Returns when there are more to write.
    pub(super) fn update(
        &mut self,
        pending: &Map<QuotaId, u32>,
        state: &mut State,
    ) -> Option<Time> {
        let (cluster, now) = (&state.cluster, state.now);
        self.0.retain(|name, writer| {
            cluster.scheduler_queue(name).is_some_and(|it| it.uid == writer.uid)
        });
        let mut promised = Tally::default();
        for (_, account) in cluster.quotas.iter() {
            account
                .guaranteed
                .iter()
                .for_each(|(resource, amount)| promised.add_to(resource, amount));
        }

        let mut in_doubt = Vec::new();
        for (id, account) in cluster.quotas.iter() {
            let Some(queue) = cluster.scheduler_queue(&account.name) else { continue };
            let new = || Writer { uid: queue.uid.clone(), ..Writer::default() };
            let writer = self.0.entry(account.name.as_str().into()).or_insert_with(new);
            let basis = Basis {
                queue: queue.clone(),
                generation: cluster.quotas.generation,
                capacity: cluster.quotas.capacity().clone(),
                used: account.used().clone(),
                pending_pods: pending.get(&id).copied().unwrap_or(0),
            };
            if !writer.is_writing && writer.right_for.as_ref() != Some(&basis) {
                in_doubt.push((writer.not_before.max(now), writer.written_at, id, basis));
            }
        }
        in_doubt.sort_by_key(|(due, written_at, ..)| (*due, *written_at));
        let mut writes = 0;
        for (due, _, id, basis) in in_doubt {
            let (account, queue) = (cluster.quotas.account(id), &basis.queue);
            let (kind, name) = (Kind::SchedulerQueue, queue.name.as_str());
            let Some(writer) = self.0.get_mut(name) else { continue };
            let shown = writer.written.as_ref().unwrap_or(&queue.status);
            let facts = Facts { quotas: &cluster.quotas, id, account, promised: &promised, now };
            let mut status = facts.status(queue, shown);
            status.pending_pods = basis.pending_pods;
            if status == *shown {
                writer.right_for = Some(basis);
                continue;
            } else if writes == MAX_WRITES || due > now {
                return Some(due);
            }
            let patch = patch(shown, &status);
            let path = format!("/apis/{}/{}/{name}/status", kind.api_version(), kind.plural());
            let request = ApiRequest::merge_patch(path, json!({"status": patch}));
            state.outbox.write(Purpose::Status { kind, object: ObjectKey::new("", name) }, request);
            (writer.written, writer.written_at, writer.is_writing) = (Some(status), now, true);
            (writer.right_for, writes) = (Some(basis), writes + 1);
        }
        None
    }

    pub(super) fn answered(&mut self, name: &str, outcome: &Outcome, now: Time) {
        let Some(writer) = self.0.get_mut(name) else { return };
        writer.is_writing = false;
        if !matches!(outcome, Outcome::Done | Outcome::Gone) {
            (writer.not_before, writer.written, writer.right_for) = (now + RETRY_AFTER, None, None);
        }
    }
}

/// A merge patch, which must name what is no longer there.
fn patch(shown: &SchedulerQueueStatus, wanted: &SchedulerQueueStatus) -> Value {
    fn add_removals(shown: &Value, wanted: &mut Value) {
        for (name, old) in shown.as_object().into_iter().flatten() {
            if wanted.is_object() {
                add_removals(old, &mut wanted[name]);
            }
        }
    }
    let mut patch = json!(wanted);
    add_removals(&json!(shown), &mut patch);
    patch
}

struct Facts<'a> {
    quotas: &'a Quotas,
    id: QuotaId,
    account: &'a Account,
    /// The sum of all guarantees.
    promised: &'a Tally,
    now: Time,
}

impl Facts<'_> {
    fn status(&self, queue: &SchedulerQueue, shown: &SchedulerQueueStatus) -> SchedulerQueueStatus {
        let (Account { guaranteed, limit, .. }, counted) = (self.account, &self.quotas.counted);
        let used = self.account.used();
        let is_shown =
            |at: &usize| used.get(*at) > 0 || guaranteed.get(*at).or(limit.get(*at)).is_some();
        let amounts = |amount: &dyn Fn(usize) -> Option<i128>| -> Vec<_> {
            let named = |at: usize| {
                Some((counted.resources()[at].name.to_string(), counted.amount(at, amount(at)?)))
            };
            (0..counted.resources().len()).filter(is_shown).filter_map(named).collect()
        };
        let as_map =
            |it: Vec<_>| it.into_iter().map(|(name, amount)| (name, Quantity(amount))).collect();
        let as_text = |it: Vec<_>| {
            Vec::from_iter(it.iter().map(|(name, amount)| format!("{name}={amount}"))).join(",")
        };

        let mut summary = QueueSummary::default();
        summary.used = as_text(amounts(&|at| Some(used.get(at))));
        summary.guaranteed = as_text(amounts(&|at| guaranteed.get(at)));
        summary.limit = as_text(amounts(&|at| limit.get(at)));
        let mut status = SchedulerQueueStatus::default();
        status.observed_generation = queue.generation;
        status.used = as_map(amounts(&|at| Some(used.get(at))));
        status.borrowed =
            as_map(amounts(&|at| Some((used.get(at) - guaranteed.get(at).unwrap_or(0)).max(0))));
        status.share = Some(format!("{:.3}", self.quotas.share_with(self.id, used).value()));
        status.summary = Some(summary);
        status.conditions = vec![
            self.condition(shown, queue, ("OverLimit", "WithinLimit"), self.over_limit()),
            self.condition(shown, queue, ("Overcommitted", "GuaranteesFit"), self.overcommitted()),
        ];
        status
    }

    fn over_limit(&self) -> Option<(&'static str, String)> {
        let (used, counted) = (self.account.used(), &self.quotas.counted);
        let (at, limit) = self.account.limit.iter().find(|(at, limit)| used.get(*at) > *limit)?;
        let message = format!(
            "The queue uses more than its limit of {}. No pod is evicted for that, but none that \
             asks for more starts.",
            counted.in_words(at, limit)
        );
        Some(("LimitExceeded", message))
    }

    fn overcommitted(&self) -> Option<(&'static str, String)> {
        let (capacity, counted) = (self.quotas.capacity(), &self.quotas.counted);
        let is_short =
            |(at, own): &(usize, i128)| *own > 0 && self.promised.get(*at) > capacity.get(*at);
        let (at, _) = self.account.guaranteed.iter().find(is_short)?;
        let message = format!(
            "The guarantees of all queues add up to {}, and the cluster has {}.",
            counted.in_words(at, self.promised.get(at)),
            counted.amount(at, capacity.get(at))
        );
        Some(("GuaranteesExceedCluster", message))
    }

    /// A condition that is true if there is a problem. Its time moves only when that changes.
    fn condition(
        &self,
        shown: &SchedulerQueueStatus,
        queue: &SchedulerQueue,
        (type_, all_is_well): (&str, &str),
        problem: Option<(&str, String)>,
    ) -> Condition {
        let status = if problem.is_some() { "True" } else { "False" };
        let unchanged = shown.conditions.iter().find(|it| it.type_ == type_ && it.status == status);
        let (reason, message) = problem.unwrap_or((all_is_well, String::new()));
        Condition {
            type_: type_.into(),
            status: status.into(),
            reason: reason.into(),
            message,
            observed_generation: Some(queue.generation),
            last_transition_time: unchanged
                .map_or(meta::Time(self.now.to_timestamp()), |it| it.last_transition_time.clone()),
        }
    }
}
