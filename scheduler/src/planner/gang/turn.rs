//! Turns what the search finds for a gang into a plan.

use std::collections::BTreeMap;

use berth_crds::resolved::ExtensionPoint;
use rand::Rng;

use super::{
    agreement,
    groups::{Groups, WAKE_EVENT},
    layout::Layout,
    members::{
        Member, Request, are_alike, check_ready, in_placement_order, pending, timing,
        waits_for_gang,
    },
    search::{GangFit, Search},
    shortfall,
    starvation::{Hold, Nodes},
    ties::are_tied,
};
use crate::{
    Nomination, ObjectKey, Pod, Severity, Symbol, Time,
    framework::Diagnosis,
    metrics::GroupResult,
    object::GangKey,
    planner::{
        plan::{Move, Plan, Unit},
        turn::{Context, Turn},
        unfinished::Effort,
    },
    preemption::Endings,
    queue::{Cause, Entry, ExtenderHint, FLUSH_AFTER, Failure, Hints, PodState, Retry, Wait},
};

/// What it takes to find a member in its queue a few times.
const STEPS_PER_MEMBER: usize = 20;

/// One turn of a gang, which one of its members has brought.
pub(super) struct GangTurn<'a, 'c> {
    pub(super) gang: &'a GangKey,
    pub(super) turn: &'a mut Turn,
    pub(super) groups: &'a mut Groups,
    pub(super) context: &'a mut Context<'c>,
}

/// Why a gang's members stay pending.
struct GangFailure {
    message: String,
    diagnosis: Diagnosis,
    /// The plugins, besides the gang's own, whose hints can change that.
    rejectors: Vec<Symbol>,
    deadline: Option<Time>,
    /// The room that is held for a gang that starves.
    held: Nodes,
}

impl GangTurn<'_, '_> {
    /// `None` leaves the pod to be tried by itself.
    pub(super) fn plan(mut self) -> Option<Plan> {
        let (gang, cluster) = (self.gang, &*self.context.cluster);
        if cluster.missing_members(gang) == Some(0) {
            return match agreement::check(gang, [&*self.turn.pod], cluster) {
                Ok(()) => self.join_started_gang(),
                Err(error) => Some(Plan::fail(&self.turn.pod, self.error(&error))),
            };
        }
        if self.groups.screenings.is_asking_about_any(cluster.gangs.members(gang)) {
            // The last member to be asked about brings the gang's next turn.
            return Some(self.wait_for_gang());
        }
        self.groups.statuses.mark_stale(gang);
        cluster.budget.record(STEPS_PER_MEMBER * cluster.gangs.members(gang).pods.len());
        let (spec, needed) = match check_ready(gang, cluster, self.context.schedulers) {
            Ok(ready) => ready,
            Err(why) => return Some(self.wait_for_members(&why)),
        };
        Some(self.postpone(needed).unwrap_or_else(|| {
            let members = self.members(needed, |it| it.not_before(self.context.now).is_none());
            let pods = self.pending().map(|entry| &*entry.pod);
            match agreement::check(gang, pods, self.context.cluster) {
                Ok(()) => self.decide(Request { gang, spec: &spec, members: &members, needed }),
                Err(error) => self.fail(&members, &error),
            }
        }))
    }

    fn pending(&self) -> impl Iterator<Item = &Entry> {
        pending(self.gang, self.context.cluster, self.context.schedulers)
    }

    fn members(&self, needed: usize, is_wanted: impl Fn(&Entry) -> bool) -> Vec<Member> {
        let entries = in_placement_order(self.pending().filter(|entry| is_wanted(entry)), needed);
        entries.into_iter().map(|entry| self.groups.screenings.member(entry)).collect()
    }

    /// Places a further member beside the others, if the gang prefers that and it fits.
    fn join_started_gang(&mut self) -> Option<Plan> {
        let spec = self.context.cluster.gang(self.gang)?;
        let spec = spec.preferred_topology.is_some().then(|| spec.clone())?;
        let members =
            &[self.groups.screenings.member(self.context.schedulers.entry(&self.turn.pod)?)];
        let request = Request { gang: self.gang, spec: &spec, members, needed: 1 };
        match self.search(&members[0].pod.key, request, None).1 {
            None => Some(Plan::move_pod(&self.turn.pod, Move::Resume)),
            Some(GangFit::Now(layout)) => Some(self.start(members, &layout)),
            Some(_) => {
                self.context.cluster.budget.allow(self.context.steps_per_turn);
                None
            }
        }
    }

    /// Begins a search or goes on with it, under the key of the gang or of a single member. `None`
    /// means that it needs another turn.
    fn search(
        &mut self,
        key: &ObjectKey,
        request: Request<'_>,
        mut endings: Option<Endings>,
    ) -> (Effort, Option<GangFit>) {
        let context = &mut *self.context;
        let (effort, search) = self.groups.searches.take(key, self.turn, context);
        let mut search = search
            .filter(|search| search.is_for(request))
            .unwrap_or_else(|| Search::new(request, context.random.next_u64(), context.cluster));
        if effort.is_half_spent(request.members.len(), context) {
            search.settle_for_best();
            endings = None;
        }
        let fit = match search.run(request, endings, context) {
            Ok(fit) => Some(fit),
            Err(_) if effort.may_go_on(request.members.len(), context) => {
                self.groups.searches.put(key, effort, search, context);
                None
            }
            Err(error) => Some(GangFit::Error(error.to_string())),
        };
        (effort, fit)
    }

    /// Leaves this member to bring the search's next turn, and has the others wait for its end.
    fn resume_later(&self) -> Plan {
        let others = self.pending().filter(|entry| {
            let is_due =
                entry.state().wait().is_none() && entry.not_before(self.context.now).is_none();
            is_due && entry.pod.key != self.turn.pod.key
        });
        let mut plan = Plan::move_pod(&self.turn.pod, Move::Resume);
        plan.moves.extend(others.map(|entry| (entry.pod.clone(), self.to_waiting(&entry.pod))));
        plan
    }

    /// Leaves the pod unschedulable until its gang wakes it. Its status is not written.
    fn wait_for_gang(&self) -> Plan {
        Plan::move_pod(&self.turn.pod, self.to_waiting(&self.turn.pod))
    }

    fn to_waiting(&self, pod: &Pod) -> Move {
        let scheduler = self.context.schedulers.of(pod);
        let plugin = scheduler.and_then(|it| it.framework.plugins.find(self.gang.api.plugin()));
        Move::To(PodState::Unschedulable(Wait::for_hints(plugin, self.context.now)))
    }

    fn wait_for_members(&mut self, why: &str) -> Plan {
        self.groups.starvation.forget(self.gang);
        let failure = self.failure(why, "is incomplete");
        let has_the_message = |entry: &Entry| {
            entry.pod.key != self.turn.pod.key
                && entry.nominated.is_none()
                && entry.cause.as_ref().is_some_and(|it| *it.message == failure.message)
        };
        let members = self.members(0, |entry| !has_the_message(entry));
        self.reject(&members, failure, None)
    }

    /// The plan to send the pod back to its queue, if its gang must not be tried yet.
    fn postpone(&self, needed: usize) -> Option<Plan> {
        if let Some(preemptor) = self.pending().find(|entry| entry.awaited_victims > 0) {
            // The gang would choose victims again. That member brings the next turn once its own
            // are leaving.
            let mut plan = self.wait_for_gang();
            plan.moves.push((preemptor.pod.clone(), Move::Wake(WAKE_EVENT)));
            return Some(plan);
        }
        let mut backoffs: Vec<_> =
            self.pending().map(|it| it.not_before(self.context.now)).collect();
        backoffs.sort_unstable();
        let enough_are_due = backoffs.get(needed - 1).copied().flatten();
        let until = enough_are_due.max(self.groups.backoffs.get(self.gang).copied());
        let until = until.filter(|until| *until > self.context.now)?;
        Some(Plan::move_pod(&self.turn.pod, Move::To(PodState::FullBackoff { until })))
    }

    fn decide(&mut self, request: Request<'_>) -> Plan {
        let endings = self.groups.starvation.endings(request, self.context);
        let (effort, fit) = self.search(&self.gang.object, request, endings);
        let plan = match fit {
            Some(fit) => self.act_on(fit, request),
            None => self.resume_later(),
        };
        effort.conclude(plan, self.context)
    }

    fn act_on(&mut self, fit: GangFit, request: Request<'_>) -> Plan {
        let (gang, members) = (self.gang, request.members);
        let (failure, mut writes) = match fit {
            GangFit::Now(layout) => return self.start(members, &layout),
            GangFit::AfterEvictions(layout) => return self.preempt(request, layout),
            GangFit::Error(error) => return self.fail(members, &error),
            GangFit::TooFew { closest, later } => (
                self.too_few(request, &closest, later),
                closest.fit_errors().flat_map(|error| error.writes.clone()).collect(),
            ),
            GangFit::LacksMinResources(why) => {
                self.groups.starvation.forget(gang);
                (self.failure(&why, "lacks its minResources"), Vec::new())
            }
        };
        writes.dedup();
        if failure.rejectors.is_empty() {
            self.groups.short_of_room.insert(gang.clone(), self.context.revisions.room);
        }
        let timings = members.iter().filter_map(|it| timing(&it.pod, self.context.schedulers));
        let backoff = timings.map(|timing| timing.backoff).max().unwrap_or_default();
        self.groups.backoffs.insert(gang.clone(), self.context.now + backoff);
        Plan {
            writes,
            group_result: Some(GroupResult::Unschedulable),
            ..self.reject(members, failure, None)
        }
    }

    fn start(&mut self, members: &[Member], layout: &Layout) -> Plan {
        if let Some(calls) = self.groups.screenings.start(&layout.placements, self.context) {
            return calls;
        }
        layout.placements.iter().for_each(|it| self.groups.screenings.forget(&it.member.pod.key));
        if self.groups.starvation.knows(self.gang) {
            self.groups.wake_later(self.gang);
        }
        // The members that are left over are now tried one by one. Waking a placed one does nothing.
        let waiting = self.pending().filter(|it| waits_for_gang(it, self.context.schedulers));
        Plan {
            placements: layout
                .placements
                .iter()
                .map(|it| (it.member.pod.clone(), it.node))
                .collect(),
            records: (layout.placements.iter())
                .filter_map(|it| Some((it.member.pod.key.clone(), it.record.clone()?)))
                .collect(),
            unit: Some(Unit {
                name: format!("gang {}", self.gang),
                plugin: self.gang.api.plugin().into(),
                pods: members.iter().map(|member| member.pod.clone()).collect(),
            }),
            moves: waiting.map(|entry| (entry.pod.clone(), Move::Wake(WAKE_EVENT))).collect(),
            group_result: Some(GroupResult::Scheduled),
            ..Plan::default()
        }
    }

    /// Nominates each placed member to its node, and evicts whoever is in the way.
    fn preempt(&mut self, request: Request<'_>, layout: Layout) -> Plan {
        // Nobody is evicted for a gang whose other members extenders would keep off their nodes.
        if layout.evicts() {
            let free = layout.on_nodes_without_victims(self.context.cluster);
            if let Some(calls) = self.groups.screenings.start(free, self.context) {
                return calls;
            }
        }
        self.groups.starvation.forget(self.gang);
        let why = shortfall::awaiting_victims(request);
        let mut failure = self.failure(&why, "awaits its victims");
        failure.rejectors = self.filters_of(request.members);
        let pauses = self.pending().filter_map(|it| it.preemption_backoff.pause(self.context.now));
        let pause = pauses.max_by_key(|(_, until)| *until).filter(|_| layout.evicts());
        if let Some((node, until)) = pause {
            failure.deadline = Some(until);
            failure.message = format!(
                "gang {}: preemption is paused, because another scheduler filled the room that was \
                 freed on node {node}.",
                self.gang
            );
        }
        let is_paused = pause.is_some();
        let plan = self.reject(request.members, failure, Some(&layout));
        let placements = layout.placements.into_iter().filter(|_| !is_paused);
        let preemptions: Vec<_> =
            placements.filter_map(|it| Some((it.member.pod, it.preemption?))).collect();
        let group_result = Some(GroupResult::WaitingOnPreemption);
        Plan { preemption_attempts: preemptions.len() as u64, preemptions, group_result, ..plan }
    }

    fn failure(&self, why: &str, in_short: &str) -> GangFailure {
        let (gang, mut diagnosis) = (self.gang, Diagnosis::default());
        let (plugin, reason) = (self.gang.api.plugin().into(), format!("gang {gang} {in_short}"));
        diagnosis.reject(&plugin, Severity::Unresolvable, reason, &self.context.cluster.nodes);
        let message = format!("gang {gang}: {why}");
        GangFailure {
            message,
            diagnosis,
            rejectors: Vec::new(),
            deadline: None,
            held: Nodes::new(),
        }
    }

    fn too_few(
        &mut self,
        request: Request<'_>,
        layout: &Layout,
        later: Option<Layout>,
    ) -> GangFailure {
        let Hold { nodes: held, until } =
            self.groups.starvation.decide(request, later, self.context);
        let why = shortfall::in_nodes(self.context.cluster, request, layout, !held.is_empty());
        let deadline = until.map(|until| until.min(self.context.now + FLUSH_AFTER));
        let mut failure = GangFailure { held, deadline, ..self.failure(&why, "does not fit") };
        if let Some(error) = layout.fit_errors().next_back() {
            failure.diagnosis.rejections.extend(error.diagnosis.rejections.clone());
        }
        // A change that lets one member go elsewhere can free its node for an unlike one. And the
        // rejectors in one domain say nothing of the other domains. So then every filter is asked.
        let rejectors = &mut failure.rejectors;
        let has_domains =
            request.spec.has_topology() || are_tied(request.members, self.context.cluster);
        if has_domains || !are_alike(request.members) {
            *rejectors = self.filters_of(request.members);
        }
        rejectors.extend(layout.fit_errors().flat_map(|error| error.rejectors.iter().cloned()));
        rejectors.sort_unstable();
        rejectors.dedup();
        failure
    }

    /// The names of the filters of the members' profiles.
    fn filters_of(&self, members: &[Member]) -> Vec<Symbol> {
        let has_members =
            |name: &Symbol| members.iter().any(|it| it.pod.shape.scheduler_name == *name);
        let schedulers = self.context.schedulers.iter().filter(|(name, _)| has_members(name));
        let plugins = schedulers.map(|(_, scheduler)| &scheduler.framework.plugins);
        plugins.flat_map(|it| it.at(ExtensionPoint::Filter).map(|id| it.name(id).clone())).collect()
    }

    /// Marks members as unschedulable. They are nominated to their nodes in `freed`, to those that are
    /// held for them, or to none.
    fn reject(&mut self, members: &[Member], why: GangFailure, freed: Option<&Layout>) -> Plan {
        let placements = freed.iter().flat_map(|layout| &layout.placements);
        let placements: BTreeMap<_, _> = placements.map(|it| (&it.member.pod.key, it)).collect();
        let cause = Cause::of(&why.diagnosis, why.message.into());
        let mut hints =
            Hints { plugins: why.rejectors, deadline: why.deadline, ..Hints::default() };
        hints.plugins.push(self.gang.api.plugin().into());

        let failure = |Member { pod, .. }: &Member| {
            let placement = placements.get(&pod.key);
            let mut extenders = self.groups.screenings.finish(&pod.key, self.context);
            if placement.is_some_and(|placement| placement.preemption.is_some()) {
                // Its victims' leaving wakes it. Tried before that, it would choose more.
                extenders = ExtenderHint::None;
            }
            let node = placement.map(|it| self.context.cluster.node(it.node).name.clone());
            let node = node.or_else(|| why.held.get(&pod.key).cloned());
            let failure = Failure {
                nomination: node.map_or(Nomination::Clear, Nomination::Set),
                ..Failure::new(cause.clone(), Retry::OnHint(Hints { extenders, ..hints.clone() }))
            };
            (pod.clone(), failure)
        };
        Plan { failures: members.iter().map(failure).collect(), ..Plan::default() }
    }

    fn fail(&mut self, members: &[Member], error: &str) -> Plan {
        members.iter().for_each(|member| self.groups.screenings.forget(&member.pod.key));
        self.groups.starvation.forget(self.gang);
        let failure = self.error(error);
        let failures = members.iter().map(|it| (it.pod.clone(), failure.clone())).collect();
        Plan { failures, group_result: Some(GroupResult::Error), ..Plan::default() }
    }

    fn error(&self, error: &str) -> Failure {
        Failure::error(format_args!("gang {}: {error}", self.gang))
    }
}
