//! Keeps the PodGroup's status: at most one write a second for each, and only when it changes.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use crate::{
    Effect, Engine, ObjectKey, Outcome, Pod,
    cluster::Roster,
    engine::{Errand, queue::State},
    framework::counted,
    object::{
        Phase,
        pod_group::{GroupPhase, PodGroup, Status},
    },
};

const REVIEW_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(10);

impl Engine {
    pub(super) fn put_up_for_review(&mut self, gang: &ObjectKey) {
        let Some(account) = self.gangs.accounts.get_mut(gang) else { return };
        if !std::mem::replace(&mut account.is_up_for_review, true) {
            self.gangs.reviews.insert((account.next_review, gang.clone()));
        }
    }

    pub(in crate::engine) fn review_all_gangs(&mut self) {
        for gang in self.gangs.accounts.keys().cloned().collect::<Vec<_>>() {
            self.note_news(&gang, false);
        }
    }

    /// Another process may write from now on, so each status is again what its PodGroup shows.
    pub(in crate::engine) fn forget_gang_writes(&mut self) {
        self.gangs.convoys.clear();
        self.gangs.reviews.clear();
        for account in self.gangs.accounts.values_mut() {
            *account = super::Account::new(account.group.clone());
        }
        self.review_all_gangs();
    }

    pub(super) fn review_due_gangs(&mut self) {
        while self.gangs.reviews.first().is_some_and(|(at, _)| *at <= self.now) {
            if let Some((_, gang)) = self.gangs.reviews.pop_first() {
                self.hurry_if_partly_placed(&gang);
                self.review(&gang);
            }
        }
    }

    /// Lets the rest of a gang that a restart cut in two go before their equals.
    fn hurry_if_partly_placed(&mut self, gang: &ObjectKey) {
        if self.cluster.gangs.roster(gang).seats.is_empty() || self.missing_members(gang) == Some(0)
        {
            return;
        }
        let active =
            self.waiting_members(gang).find(|it| matches!(it.state(), State::Active { .. }));
        let Some(pod) = active.map(|entry| entry.pod.clone()) else { return };
        if let Some(scheduler) = self.scheduler_of(&pod) {
            let rank = scheduler.framework.plugins.rank(&pod).saturating_add(1);
            scheduler.queue.move_to(&pod.key, State::Active { rank });
        }
    }

    fn review(&mut self, gang: &ObjectKey) {
        let Some(account) = self.gangs.accounts.get(gang) else { return };
        let shown = account.written.as_ref().unwrap_or(&account.group.status);
        let roster = self.cluster.gangs.roster(gang);
        // Another scheduler's gang has a controller of its own.
        let is_ours = match roster.members.is_empty() {
            true => account.written.is_some() || shown.phase.is_none(),
            false => roster.members.values().any(|pod| self.gang_args(pod).is_some()),
        };
        let status = is_ours.then(|| self.status_of(gang, &account.group, shown));
        let status = status.filter(|status| status != shown);
        let bound = roster.members.values().filter(|pod| has_started(pod)).count();
        let is_whole = self.cluster.gang(gang).is_some_and(|terms| bound >= terms.quorum);

        let Some(account) = self.gangs.accounts.get_mut(gang) else { return };
        (account.is_up_for_review, account.next_review) = (false, self.now + REVIEW_EVERY);
        account.mending_since.take_if(|_| is_whole);
        if let Some(status) = status.filter(|_| !account.is_writing) {
            let request = status.patch(gang);
            (account.is_writing, account.written) = (true, Some(status));
            let ticket = self.issue(Errand::GangStatus { gang: gang.clone() });
            self.effects.push_back(Effect::Write { ticket, request });
        }
    }

    pub(in crate::engine) fn gang_status_ended(&mut self, gang: &ObjectKey, outcome: &Outcome) {
        let Some(account) = self.gangs.accounts.get_mut(gang) else { return };
        account.is_writing = false;
        if !matches!(outcome, Outcome::Done | Outcome::Gone) {
            self.gangs.reviews.remove(&(account.next_review, gang.clone()));
            (account.is_up_for_review, account.next_review) = (false, self.now + RETRY_AFTER);
            account.written = None;
        }
        // It may have changed while the write was under way.
        self.put_up_for_review(gang);
    }

    fn status_of(&self, gang: &ObjectKey, group: &PodGroup, shown: &Status) -> Status {
        let roster = self.cluster.gangs.roster(gang);
        let is_done = |pod: &Arc<Pod>| pod.finished || pod.terminating;
        let count = |phase| roster.members.values().filter(|pod| pod.phase == phase).count();
        let mut status = Status {
            phase: Some(GroupPhase::Pending),
            occupied_by: owners(roster),
            running: count(Phase::Running),
            succeeded: count(Phase::Succeeded),
            failed: count(Phase::Failed),
            message: None,
        };
        let quorum = match &group.gang {
            Ok(terms) => terms.quorum,
            Err(flaw) => return Status { message: Some(flaw.clone()), ..status },
        };

        let live = roster.members.values().filter(|pod| !is_done(pod)).count();
        let bound = roster.members.values().filter(|pod| has_started(pod)).count();
        let present = live + status.succeeded;
        // Cleaning up a job's pods does not change how it ended.
        if shown.phase == Some(GroupPhase::Finished) && live == 0 {
            return shown.clone();
        }
        let has_failed = shown.phase == Some(GroupPhase::Failed)
            || status.failed > 0 && present + status.failed >= quorum;
        let phase = match () {
            () if status.succeeded >= quorum && live == 0 => GroupPhase::Finished,
            () if status.running + status.succeeded >= quorum => GroupPhase::Running,
            () if present >= quorum => GroupPhase::Scheduling,
            () if has_failed => GroupPhase::Failed,
            () => GroupPhase::Pending,
        };
        status.phase = Some(phase);
        status.message = (bound < quorum).then(|| {
            let cause = self.waiting_members(gang).find_map(|entry| entry.cause.as_ref());
            let why = match cause {
                _ if present < quorum => {
                    format!(" It lacks {}.", counted(quorum - present, "member"))
                }
                Some(cause) => {
                    let prefix = format!("gang {gang}: ");
                    format!(" {}", cause.message.strip_prefix(&prefix).unwrap_or(&cause.message))
                }
                None => String::new(),
            };
            format!("{bound} of {quorum} members are bound.{why}")
        });
        status
    }
}

/// Whether the API server shows a member that counts towards the quorum.
fn has_started(pod: &Pod) -> bool {
    match pod.phase {
        Phase::Succeeded => true,
        Phase::Failed => false,
        Phase::Pending | Phase::Running => pod.node_name.is_some() && !pod.terminating,
    }
}

/// The first few of the members' controllers, as `namespace/name`.
fn owners(roster: &Roster) -> Option<String> {
    let owners = roster
        .members
        .values()
        .filter_map(|pod| Some((&pod.key.namespace, &pod.owner.as_ref()?.name)));
    let owners = owners.collect::<BTreeSet<_>>().into_iter().take(5);
    let names: Vec<_> = owners.map(|(namespace, name)| format!("{namespace}/{name}")).collect();
    (!names.is_empty()).then(|| names.join(","))
}
