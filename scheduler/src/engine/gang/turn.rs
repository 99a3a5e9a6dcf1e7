//! Gives a gang its turn, and acts on the verdict.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use berth_crds::resolved::ExtensionPoint;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::{
    search::{Request, Verdict, are_alike, hardest_first},
    shortfall,
    trial::{Goal, Layout, Member, Trial},
};
use crate::{
    Change, Engine, Nomination, ObjectKey, Pod, Severity, Symbol, Time,
    engine::{
        attempt::{Failure, Retry},
        queue::{Entry, FLUSH_AFTER, State},
        report::Cause,
    },
    framework::{Diagnosis, counted},
    object::Gang,
    plugins::coscheduling,
};

/// Why a gang's members stay pending.
struct Setback {
    message: String,
    diagnosis: Diagnosis,
    /// The plugins, besides Coscheduling, whose cures can change that.
    wakers: Vec<Symbol>,
    until: Time,
}

/// When a member's backoff ends, if that cannot be cut short.
fn resting_until(entry: &Entry) -> Option<Time> {
    match entry.state() {
        State::Backoff { until, after_error: true, .. } => Some(*until),
        _ => None,
    }
}

pub(super) fn to_members<'a>(entries: impl Iterator<Item = &'a Entry>) -> Vec<Member> {
    let mut entries: Vec<_> = entries.collect();
    // Members for which room is held go before their spare siblings.
    entries.sort_unstable_by_key(|entry| (entry.nominated.is_none(), entry.stamp()));
    let mut members: Vec<_> = (entries.into_iter())
        .map(|entry| Member { pod: entry.pod.clone(), nominated: entry.nominated.clone() })
        .collect();
    members.sort_by_key(hardest_first);
    members
}

impl Engine {
    /// Takes the turn of a gang's member. Returns false if the pod is to be tried by itself.
    pub(in crate::engine) fn try_gang(&mut self, pod: &Arc<Pod>) -> bool {
        let Some(gang) = pod.gang.as_deref() else { return false };
        if self.gang_args(pod).is_none() || self.cluster.node_count() == 0 {
            return false;
        }
        if self.missing_members(gang) == Some(0) {
            return self.follow_gang(gang, pod);
        }
        if self.awaits_canvass(gang, pod) {
            return true;
        }
        self.put_up_for_review(gang);
        match self.muster(gang) {
            Ok((terms, needed)) => {
                if !self.put_off(gang, pod, needed) {
                    let members = to_members(
                        self.waiting_members(gang).filter(|it| resting_until(it).is_none()),
                    );
                    self.decide_gang(Request { gang, terms: &terms, members: &members, needed });
                }
            }
            Err(why) => self.await_members(gang, pod, &why),
        }
        true
    }

    /// A gang's terms and how many members it needs placed, or why there is nothing to try.
    pub(super) fn muster(&self, gang: &ObjectKey) -> Result<(Gang, usize), String> {
        let group = self.cluster.pod_group(gang).ok_or("PodGroup not found.")?;
        let terms =
            group.gang.as_ref().map_err(|flaw| format!("its PodGroup is invalid: {flaw}."))?;
        let needed = self.missing_members(gang).unwrap_or_default();
        if self.waiting_members(gang).take(needed).count() < needed {
            // A count would have every member's status written again for each that arrives.
            let quorum = counted(terms.quorum, "member");
            return Err(format!("waiting until it has {quorum} that can be scheduled."));
        }
        Ok((terms.clone(), needed))
    }

    fn await_members(&mut self, gang: &ObjectKey, pod: &Pod, why: &str) {
        let setback = self.setback(gang, why, "is incomplete");
        let is_told = |entry: &&Entry| {
            entry.pod.key != pod.key
                && entry.nominated.is_none()
                && entry.cause.as_ref().is_some_and(|cause| *cause.message == setback.message)
        };
        let members = to_members(self.waiting_members(gang).filter(|entry| !is_told(entry)));
        self.begin_turn(&members);
        self.park(&members, &setback, &[], Duration::ZERO);
    }

    /// Sends a member back to wait, if its gang cannot be tried yet.
    fn put_off(&mut self, gang: &ObjectKey, pod: &Arc<Pod>, needed: usize) -> bool {
        let evicting = self.waiting_members(gang).find(|entry| entry.awaited_victims > 0);
        let mut rests: Vec<_> = self.waiting_members(gang).map(resting_until).collect();
        rests.sort_unstable();
        let own_rest = self.gangs.accounts.get(gang).map(|account| account.rests_until);
        let rest =
            rests.get(needed - 1).copied().flatten().max(own_rest).filter(|it| *it > self.now);

        let state = if let Some(evicting) = evicting.map(|entry| entry.pod.clone()) {
            // It would choose victims again. The member that awaits them will bring the next turn.
            self.entry_of(&evicting).into_iter().for_each(|entry| entry.cured_meanwhile = true);
            let plugins =
                self.scheduler_of(pod).and_then(|it| it.framework.plugins.find(coscheduling::NAME));
            State::Parked {
                until: self.now + FLUSH_AFTER,
                plugins: plugins.into_iter().collect(),
                gated: false,
            }
        } else if let Some(until) = rest {
            State::Backoff { until, rank: 0, after_error: true }
        } else {
            return false;
        };
        self.scheduler_of(pod).into_iter().for_each(|it| it.queue.move_to(&pod.key, state.clone()));
        true
    }

    pub(super) fn trial(&mut self, seed: u64) -> Trial<'_> {
        Trial {
            cluster: &mut self.cluster,
            schedulers: &mut self.schedulers,
            pods: &self.pods,
            opinions: &self.consultations.opinions,
            now: self.now,
            random: Pcg64Mcg::seed_from_u64(seed),
        }
    }

    fn begin_turn(&mut self, members: &[Member]) {
        self.attempts += 1;
        for Member { pod, .. } in members {
            self.drop_opinion(&pod.key);
            let Some(scheduler) = self.schedulers.get_mut(&pod.shape.scheduler_name) else {
                continue;
            };
            scheduler.last_turn = self.attempts;
            scheduler.queue.move_to(&pod.key, State::Trying);
            if let Some(entry) = scheduler.queue.get_mut(&pod.key) {
                entry.attempts = entry.attempts.saturating_add(1);
            }
        }
    }

    fn decide_gang(&mut self, request: Request<'_>) {
        let Request { gang, members, .. } = request;
        let (began, seed) = (self.stopwatch.map(|read| read()), self.random.next_u64());
        let verdict = self.trial(seed).judge(request);
        let took = self.stopwatch.zip(began).map(|(read, began)| read().saturating_sub(began));
        let took = took.unwrap_or_default();

        let setback = match verdict {
            Verdict::Start(layout) => {
                if !self.canvass(layout.seats.iter().map(|seat| (&seat.pod, &seat.node))) {
                    self.start(gang, members, &layout, took);
                }
                return;
            }
            Verdict::MakeRoom(layout) => return self.make_room(request, &layout, took),
            Verdict::Short(layout) => {
                if let Some(Err(error)) =
                    layout.misses.iter().map(|(_, it)| &**it).find(|it| it.is_err())
                {
                    return self.fail_together(members, &format!("gang {gang}: {error}"), took);
                }
                let refusals = layout.misses.iter().flat_map(|(_, it)| it.iter());
                let mut writes: Vec<_> = refusals.flat_map(|it| it.writes.clone()).collect();
                writes.dedup();
                self.cluster.unsent.extend(writes);
                self.setback_in_nodes(request, &layout)
            }
            Verdict::ShortInTotal(why) => self.setback(gang, &why, "lacks its minResources"),
        };
        self.begin_turn(members);
        self.park(members, &setback, &[], took);
        if setback.wakers.is_empty() {
            self.gangs.short_in_total.insert(gang.clone());
        }
        let backoff = members.iter().filter_map(|it| Some(self.gang_args(&it.pod)?.backoff)).max();
        if let Some(account) = self.gangs.accounts.get_mut(gang) {
            account.rests_until = self.now + backoff.unwrap_or_default();
        }
    }

    /// Places a member of a running gang beside the others, if the gang prefers that and it fits.
    fn follow_gang(&mut self, gang: &ObjectKey, pod: &Arc<Pod>) -> bool {
        let Some(terms) =
            self.cluster.gang(gang).filter(|it| it.preferred_topology.is_some()).cloned()
        else {
            return false;
        };
        let members = to_members(self.entry_of(pod).into_iter().map(|entry| &*entry));
        let seed = self.random.next_u64();
        let request = Request { gang, terms: &terms, members: &members, needed: 1 };
        let Verdict::Start(layout) = self.trial(seed).judge(request) else { return false };
        if !self.canvass(layout.seats.iter().map(|seat| (&seat.pod, &seat.node))) {
            self.start(gang, &members, &layout, Duration::ZERO);
        }
        true
    }

    /// Lays the members out again, this time for good.
    fn start(&mut self, gang: &ObjectKey, members: &[Member], plan: &Layout, took: Duration) {
        let chosen: Vec<_> = (plan.seats.iter())
            .map(|seat| Member { pod: seat.pod.clone(), nominated: Some(seat.node.clone()) })
            .collect();
        let goal = Goal { needed: chosen.len(), wanted: chosen.len(), may_evict: false };
        let mut trial = self.trial(0);
        let layout =
            trial.without_nominations(members, |it| it.lay_out(&chosen, goal, plan.fence.as_ref()));
        if !layout.misses.is_empty() {
            trial.undo(&layout);
            let message = format!("gang {gang}: a plugin refused a node that it had just accepted");
            return self.fail_together(members, &message, took);
        }

        self.begin_turn(&chosen);
        for seat in &layout.seats {
            self.pods
                .entry(seat.pod.key.clone())
                .and_modify(|it| it.node = Some(seat.node.clone()));
            self.use_nomination(&seat.pod, Some(&seat.node));
            if let Some(node) = self.cluster.id(&seat.node) {
                self.announce(&Change::PodAdded { node, pod: &seat.pod });
            }
        }
        self.wake_members(gang);
        self.gangs.convoys.entry(gang.clone()).or_default();
        for seat in &layout.seats {
            self.take_off(&seat.pod, &seat.node, ExtensionPoint::Permit, took);
        }
    }

    /// Holds a node for each member of the quorum, and evicts whoever is in the way.
    fn make_room(&mut self, request: Request<'_>, layout: &Layout, took: Duration) {
        let Request { gang, members, .. } = request;
        let pauses = self.waiting_members(gang).filter_map(|entry| entry.contest.pause());
        let pause =
            pauses.filter(|(_, until)| *until > self.now && layout.victims().next().is_some());
        let pause =
            pause.max_by_key(|(_, until)| *until).map(|(node, until)| (node.clone(), until));

        let mut setback = self.setback(gang, &awaiting_victims(request), "awaits its victims");
        setback.wakers = self.filters_of(members);
        if let Some((node, until)) = &pause {
            setback.until = *until;
            setback.message = format!(
                "gang {gang}: preemption is paused, because another scheduler filled the room that \
                 was freed on node {node}."
            );
        }
        let held: Vec<_> = layout.seats.iter().map(|seat| (&seat.pod.key, &seat.node)).collect();
        self.begin_turn(members);
        self.park(members, &setback, &held, took);
        for seat in layout.seats.iter().filter(|_| pause.is_none()) {
            if let Some(eviction) = &seat.eviction {
                self.metrics.preemption_attempts.inc();
                self.preempt(&seat.pod, eviction);
            }
        }
    }

    fn setback(&self, gang: &ObjectKey, why: &str, in_short: &str) -> Setback {
        let mut diagnosis = Diagnosis::default();
        let reason = format_args!("gang {gang} {in_short}");
        diagnosis.reject(
            &coscheduling::NAME.into(),
            Severity::Unresolvable,
            reason,
            &self.cluster.nodes,
        );
        let message = format!("gang {gang}: {why}");
        Setback { message, diagnosis, wakers: Vec::new(), until: self.now + FLUSH_AFTER }
    }

    fn setback_in_nodes(&self, request: Request<'_>, layout: &Layout) -> Setback {
        let why = shortfall::in_nodes(&self.cluster, request, layout);
        let mut setback = self.setback(request.gang, &why, "does not fit");
        let refusals = || {
            layout
                .misses
                .iter()
                .filter_map(|(it, obstacle)| Some((it, (**obstacle).as_ref().ok()?)))
        };
        if let Some((_, refusal)) = refusals().next_back() {
            setback.diagnosis.rejections.extend(refusal.diagnosis.rejections.clone());
        }
        // What lets one member move can free its node for an unlike one, and what stood in the way
        // in one home says nothing of the others.
        if !are_alike(request.members) || request.terms.has_topology() {
            setback.wakers = self.filters_of(request.members);
        }
        for (member, refusal) in refusals() {
            let Some(scheduler) = self.schedulers.get(&member.pod.shape.scheduler_name) else {
                continue;
            };
            let plugins = &scheduler.framework.plugins;
            setback.wakers.extend(refusal.rejectors.iter().map(|id| plugins.name(*id).clone()));
        }
        setback.wakers.sort_unstable();
        setback.wakers.dedup();
        setback
    }

    /// The names of the filters of the members' profiles.
    fn filters_of(&self, members: &[Member]) -> Vec<Symbol> {
        let has_members =
            |name: &Symbol| members.iter().any(|it| it.pod.shape.scheduler_name == *name);
        let schedulers = self.schedulers.iter().filter(|(name, _)| has_members(name));
        let plugins = schedulers.map(|(_, scheduler)| &scheduler.framework.plugins);
        plugins.flat_map(|it| it.at(ExtensionPoint::Filter).map(|id| it.name(id).clone())).collect()
    }

    /// Marks members as unschedulable. They hold no room but the nodes in `held`.
    fn park(
        &mut self,
        members: &[Member],
        setback: &Setback,
        held: &[(&ObjectKey, &Symbol)],
        took: Duration,
    ) {
        let held: BTreeMap<_, _> = held.iter().copied().collect();
        let node_of = |pod: &Pod| held.get(&pod.key).map(|node| Symbol::clone(node));
        // First, or the room that one gives up would wake those that were parked before it.
        members.iter().for_each(|it| self.hold_room(&it.pod, node_of(&it.pod)));
        let message: Arc<str> = setback.message.as_str().into();
        for Member { pod, .. } in members {
            let Some(scheduler) = self.schedulers.get(&pod.shape.scheduler_name) else { continue };
            let names = setback.wakers.iter().map(Symbol::as_str).chain([coscheduling::NAME]);
            let wakers = names.filter_map(|name| scheduler.framework.plugins.find(name)).collect();
            let failure = Failure {
                cause: Cause::of(&setback.diagnosis, message.clone()),
                retry: Retry::WhenCured(wakers, setback.until),
                nomination: node_of(pod).map_or(Nomination::Clear, Nomination::Set),
            };
            self.fail(pod, failure, took);
        }
    }

    fn fail_together(&mut self, members: &[Member], message: &str, took: Duration) {
        self.begin_turn(members);
        members.iter().for_each(|it| self.fail(&it.pod, Failure::error(message.into()), took));
    }
}

pub(super) fn awaiting_victims(request: Request<'_>) -> String {
    format!("{0} of {0} fit once pods of lower priority have left.", request.terms.quorum)
}
