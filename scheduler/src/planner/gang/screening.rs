//! Has extenders filter nodes for a gang's members, ahead of the trial that places them.
//!
//! A trial cannot be suspended. So when one would start a member on a node that extenders have not
//! accepted, it is dropped, they are asked about each such member, and the gang is tried again
//! without the nodes that they rejected. What they said lasts until the member is placed or fails.
//!
//! Some extenders keep only their favourite of the nodes that they are offered, and prepare the pod
//! for that node. So a reply that keeps one node rejects no other, and holds only until the next.

use std::{collections::BTreeSet, rc::Rc, sync::Arc};

use super::{members::Member, placer::MemberPlacement};
use crate::{
    ObjectKey, Pod, Symbol,
    cluster::Members,
    framework::{Ask, Cycle, CycleError, CycleInput, Observer, Replies},
    intern::Map,
    planner::{
        plan::{Move, Plan},
        turn::{Context, Resumption},
    },
    queue::{Entry, ExtenderHint, Failure},
};

/// How often extenders are asked again about nodes that they have accepted for a member. Without a
/// limit, trials could move it back and forth for ever.
const MAX_REPEATS: usize = 3;

#[derive(Default)]
pub(super) struct Screenings(Map<ObjectKey, Screening>);

#[derive(Default)]
struct Screening {
    scheduler_name: Symbol,
    accepted: BTreeSet<Symbol>,
    /// The node that the latest reply kept, if it kept just one.
    only_kept: Option<Symbol>,
    /// Whether a reply has kept just one of several.
    has_favourites: bool,
    repeats: usize,
    /// The node that the next trial tries first.
    preferred: Option<Symbol>,
    rejections: Rc<Replies>,
    /// While extenders are being asked, the node on which a trial would start the member.
    asking_about: Option<Symbol>,
    /// The revision of objects when they were first asked.
    since: u64,
}

impl Screenings {
    pub(super) fn member(&self, entry: &Entry) -> Member {
        let screening = self.0.get(&entry.pod.key);
        Member {
            pod: entry.pod.clone(),
            nominated: entry.nominated.clone().or_else(|| screening?.preferred.clone()),
            rejections: screening.map(|it| it.rejections.clone()),
            avoided: None,
        }
    }

    pub(super) fn is_asking_about(&self, pod: &ObjectKey) -> bool {
        self.0.get(pod).is_some_and(|screening| screening.asking_about.is_some())
    }

    pub(super) fn is_asking_about_any(&self, members: &Members) -> bool {
        !self.0.is_empty() && members.pods.keys().any(|pod| self.is_asking_about(pod))
    }

    /// The plan to ask about the members whose nodes extenders have yet to accept, if there are any.
    pub(super) fn start<'p>(
        &mut self,
        placements: impl IntoIterator<Item = &'p MemberPlacement>,
        context: &mut Context<'_>,
    ) -> Option<Plan> {
        let mut plan = None;
        for placement in placements {
            let (pod, node) =
                (&placement.member.pod, context.cluster.node(placement.node).name.clone());
            let replies = context.schedulers.of(pod)?.framework.extenders_for(pod);
            if replies.extenders().iter().all(|it| it.filter_verb.is_none()) {
                continue;
            }
            let screening = self.0.entry(pod.key.clone()).or_insert_with(|| Screening {
                scheduler_name: pod.shape.scheduler_name.clone(),
                since: context.revisions.objects,
                ..Screening::default()
            });
            screening.preferred = Some(node.clone());
            if screening.accepts(&node) {
                continue;
            }
            screening.repeats += usize::from(screening.accepted.contains(&node));
            screening.asking_about = Some(node);
            screening.plan_next_step(pod, replies, plan.get_or_insert_default(), context);
        }
        plan
    }

    /// Takes the turn of a member that [extenders are being asked about](Self::is_asking_about).
    pub(super) fn resume(
        &mut self,
        pod: &Arc<Pod>,
        resumed: Resumption,
        context: &mut Context<'_>,
    ) -> Option<Plan> {
        let (screening, mut plan) = (self.0.get_mut(&pod.key)?, Plan::default());
        match resumed.replies {
            Ok(replies) => screening.plan_next_step(pod, replies, &mut plan, context),
            Err(error) => {
                screening.asking_about = None;
                plan.failures.push((pod.clone(), Failure::error(error)));
            }
        }
        Some(plan)
    }

    /// Forgets what was said of a member, and tells what wakes it if it now becomes unschedulable.
    pub(super) fn finish(&mut self, pod: &ObjectKey, context: &Context<'_>) -> ExtenderHint {
        match self.0.remove(pod).filter(|screening| screening.rejections.have_rejected()) {
            Some(screening) if screening.since == context.revisions.objects => {
                ExtenderHint::NextChange
            }
            Some(_) => ExtenderHint::Changed,
            None => ExtenderHint::None,
        }
    }

    pub(super) fn forget(&mut self, pod: &ObjectKey) {
        self.0.remove(pod);
    }

    pub(super) fn forget_profile(&mut self, name: &Symbol) {
        self.0.retain(|_, screening| screening.scheduler_name != *name);
    }
}

impl Screening {
    fn accepts(&self, node: &Symbol) -> bool {
        let is_current = !self.has_favourites || self.only_kept.as_ref() == Some(node);
        self.accepted.contains(node) && (is_current || self.repeats >= MAX_REPEATS)
    }

    fn record(&mut self, replies: Replies) {
        self.accepted.extend(replies.kept().iter().cloned());
        if let [only] = replies.kept() {
            (self.only_kept, self.preferred) = (Some(only.clone()), Some(only.clone()));
            self.has_favourites |= replies.have_rejected();
        } else {
            self.only_kept = None;
            Rc::make_mut(&mut self.rejections).add_rejections(replies);
        }
    }

    /// Adds to `plan` the next call or, after the last, the member's return to its queue.
    fn plan_next_step(
        &mut self,
        pod: &Arc<Pod>,
        replies: Replies,
        plan: &mut Plan,
        context: &mut Context<'_>,
    ) {
        match self.next_question(pod, &replies, context) {
            Ok(Some(ask)) => return plan.calls.push((pod.clone(), replies, ask)),
            Ok(None) => {
                self.record(replies);
                plan.moves.push((pod.clone(), Move::Activate));
            }
            Err(error) => plan.failures.push((pod.clone(), error.into())),
        }
        self.asking_about = None;
    }

    /// The first extender is offered a sample of the feasible nodes that have not been judged, so that the next
    /// trial has others to fall back on. Each later one is offered what those before it kept.
    ///
    /// If the gang could not use a favourite, the trial's node is offered alone, or the members might
    /// all be given the same favourite again.
    fn next_question(
        &self,
        pod: &Pod,
        replies: &Replies,
        context: &mut Context<'_>,
    ) -> Result<Option<Ask>, CycleError> {
        let mut names = replies.kept().to_vec();
        let is_first = names.is_empty() && !replies.have_rejected();
        let is_alone = |node: &&Symbol| self.only_kept.is_some() || self.accepted.contains(*node);
        if let Some(node) = self.asking_about.as_ref().filter(is_alone).filter(|_| is_first) {
            names.push(node.clone());
        } else if let Some(scheduler) = context.schedulers.of_mut(pod).filter(|_| is_first) {
            let (cluster, input) = (&*context.cluster, CycleInput::new(pod, context.now));
            let mut cycle = Cycle::begin(&mut scheduler.framework, cluster, &input)?;
            let mut nodes = Observer::of(&mut cycle)?.feasible().clone();
            nodes.retain(|node| {
                let name = &cluster.node(node).name;
                !self.accepted.contains(name) && self.rejections.rejection(name).is_none()
            });
            cycle.sample(&mut nodes);
            // The trial's node may be feasible only beside the other members.
            self.asking_about
                .iter()
                .filter_map(|it| cluster.id(it))
                .for_each(|it| nodes.insert(it));
            names.extend(nodes.iter().map(|node| cluster.node(node).name.clone()));
        }
        Ok(if names.is_empty() { None } else { replies.ask_to_filter(|| names) })
    }
}
