//! Sends waiting pods their advice as Events, for a profile that asks for that.
//!
//! A pod hears again only when its advice has changed, and less often the more it has heard, since
//! the amounts in advice change with every pod that comes or goes. Namespaces take turns, so one
//! with many or costly pods does not keep the others from hearing.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use super::{Adviser, GangMemo, Version, is_advised_alike, version};
use crate::{
    Note, ObjectKey, Pod, Symbol, Time, framework::Audience, intern::Map, planner::Planners,
    state::State,
};

/// How many pods one report takes up, and so how many Events it can send.
const PODS_PER_REPORT: usize = 50;
/// The pause after a pod's first Event. It doubles with each further one.
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(5 * 60);
/// The API server deletes an Event after an hour, so advice that still holds is renewed before that.
const RENEW_AFTER: Duration = Duration::from_secs(30 * 60);
/// The most that an Event's text can hold.
const MAX_BYTES: usize = 1024;

#[derive(Default)]
pub(in crate::diagnostics) struct AdviceEvents {
    told: Map<ObjectKey, Told>,
    /// For each namespace with a waiting pod, the number of its latest turn.
    last_turns: Map<Symbol, u64>,
    turns: u64,
    /// Until then no pod is taken up.
    resting_until: Time,
}

/// A pod that waits, and its advice if that takes no search.
pub(in crate::diagnostics) type Waiting = (Arc<Pod>, Option<Arc<str>>);

struct Told {
    /// The pod and the version for which its advice was last worked out, and when.
    pod: Arc<Pod>,
    version: Version,
    examined: Time,
    /// Its latest Event's text and time.
    sent: Option<(Arc<str>, Time)>,
    pause: Duration,
}

impl Told {
    fn is_due(&self, pod: &Arc<Pod>, version: Version, now: Time) -> bool {
        let may_differ = self.version != version || !is_advised_alike(&self.pod, pod);
        let since_sent = self.sent.as_ref().map(|(_, at)| now.since(*at));
        let has_paused = since_sent.is_none_or(|since| since >= self.pause);
        may_differ && has_paused || since_sent.is_some_and(|since| since >= RENEW_AFTER)
    }
}

impl AdviceEvents {
    /// Tells some of the `waiting` pods what they have not heard yet, and forgets all other pods.
    pub(in crate::diagnostics) fn send(
        &mut self,
        scheduler_name: &Symbol,
        waiting: Vec<Waiting>,
        planners: &Planners,
        state: &mut State,
    ) {
        let (version, now) = (version(scheduler_name, state), state.now);
        let mut lines = self.due_by_namespace(waiting, version, now);
        if now < self.resting_until {
            return;
        }

        let gangs = &mut GangMemo::default();
        let mut adviser = Adviser::for_report(scheduler_name, planners, state, gangs);
        let mut worked_out: Vec<(Arc<Pod>, Arc<str>)> = Vec::new();
        for _ in 0..PODS_PER_REPORT {
            let Some(mut line) = lines.pop_front() else { break };
            let Some((pod, given)) = line.pop() else { continue };
            lines.extend((!line.is_empty()).then_some(line));
            self.turns += 1;
            self.last_turns.insert(pod.key.namespace.clone(), self.turns);

            let text = given.unwrap_or_else(|| advice_for(&pod, &mut adviser, &mut worked_out));
            if self.is_news(&pod, &text, version, now) {
                let note = Note::normal(&pod, "SchedulingAdvice", "Scheduling", text);
                let profile = scheduler_name.clone();
                adviser.state.outbox.record(Note { profile, is_standing: true, ..note });
            }
            if let Some(rest) = adviser.rest() {
                self.resting_until = now + rest;
                break;
            }
        }
    }

    /// A line of pods for each namespace, the one whose turn it is first. In a line, the pod that has
    /// gone unexamined the longest is last.
    fn due_by_namespace(
        &mut self,
        waiting: Vec<Waiting>,
        version: Version,
        now: Time,
    ) -> VecDeque<Vec<Waiting>> {
        let (mut told, mut last_turns) =
            (std::mem::take(&mut self.told), std::mem::take(&mut self.last_turns));
        let mut lines: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (pod, given) in waiting {
            let known = told.remove_entry(&pod.key).filter(|(_, told)| told.pod.uid == pod.uid);
            let is_due = known.as_ref().is_none_or(|(_, told)| told.is_due(&pod, version, now));
            self.told.extend(known);
            self.last_turns.extend(last_turns.remove_entry(&pod.key.namespace));
            if is_due {
                let namespace = pod.key.namespace.clone();
                let turn = (self.last_turns.get(&namespace).copied(), namespace);
                lines.entry(turn).or_default().push((pod, given));
            }
        }
        let examined = |pod: &Pod| self.told.get(&pod.key).map(|told| told.examined);
        let in_order = |mut line: Vec<Waiting>| {
            line.sort_by_cached_key(|(pod, _)| Reverse((examined(pod), pod.key.clone())));
            line
        };
        lines.into_values().map(in_order).collect()
    }

    /// Notes that the pod's advice is `text`, and returns whether it is to be sent.
    fn is_news(&mut self, pod: &Arc<Pod>, text: &Arc<str>, version: Version, now: Time) -> bool {
        let earlier = self.told.remove(&pod.key);
        let (mut sent, mut pause) = earlier.map(|it| (it.sent, it.pause)).unwrap_or_default();
        let has_changed = sent.as_ref().is_none_or(|(old, _)| old != text);
        let is_expiring = sent.as_ref().is_some_and(|(_, at)| now.since(*at) >= RENEW_AFTER);
        let is_news = !text.is_empty() && (has_changed || is_expiring);
        if is_news {
            let next = if is_expiring { Duration::ZERO } else { 2 * pause };
            (sent, pause) = (Some((text.clone(), now)), next.clamp(FIRST_PAUSE, LONGEST_PAUSE));
        } else if is_expiring {
            (sent, pause) = Default::default();
        }
        self.told.insert(
            pod.key.clone(),
            Told { pod: pod.clone(), version, examined: now, sent, pause },
        );
        is_news
    }
}

/// As many whole sentences as an Event holds. Replicas share one search.
fn advice_for(
    pod: &Arc<Pod>,
    adviser: &mut Adviser<'_>,
    worked_out: &mut Vec<(Arc<Pod>, Arc<str>)>,
) -> Arc<str> {
    let nominated = |pod: &Pod| adviser.state.schedulers.entry(pod)?.nominated.as_ref();
    let is_alike =
        |other: &Arc<Pod>| is_advised_alike(pod, other) && nominated(pod) == nominated(other);
    if let Some((_, text)) = worked_out.iter().find(|(other, _)| is_alike(other)) {
        return text.clone();
    }
    let audience = Audience::Namespace(pod.key.namespace.clone());
    let mut lines = adviser.advise_queued(pod, &audience);
    while lines.len() > 1 && lines.iter().map(|line| line.len() + 1).sum::<usize>() > MAX_BYTES {
        lines.pop();
    }
    let text: Arc<str> = lines.join("\n").into();
    worked_out.push((pod.clone(), text.clone()));
    text
}
