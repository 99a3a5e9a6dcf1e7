//! The figures of a replay: how long pods waited, and how many nodes were in use when.

use std::collections::{BTreeMap, BTreeSet};

use berth_scheduler::Time;
use serde::Serialize;

use super::replay::{History, Life};

/// Into how many equal spans the time is cut.
pub(super) const SAMPLES: usize = 200;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Replay {
    /// From the first arrival to the last arrival, binding or end.
    pub(super) seconds: f64,
    #[serde(flatten)]
    pub(super) all: Timeline,
    pub(super) queues: BTreeMap<String, Timeline>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Timeline {
    /// Of the pods that got a node.
    pub(super) wait_seconds: Waits,
    pub(super) node_hours: f64,
    /// The most at any time in each span.
    pub(super) nodes_used: Vec<usize>,
    pub(super) pods_waiting: Vec<usize>,
    /// How long each node was in use, in hours.
    #[serde(skip)]
    pub(super) hours_by_node: BTreeMap<String, f64>,
}

#[derive(Serialize)]
pub(super) struct Waits {
    pub(super) median: f64,
    pub(super) p90: f64,
    pub(super) max: f64,
}

impl Replay {
    pub(super) fn of(history: &History) -> Self {
        let lives = || history.lives.values();
        let queues = BTreeSet::from_iter(lives().filter_map(|life| life.queue.as_deref()));
        let of_queue = |queue: &str| {
            let own = lives().filter(|life| life.queue.as_deref() == Some(queue));
            (queue.to_owned(), Timeline::of(&Vec::from_iter(own), history))
        };
        Self {
            seconds: history.end.since(history.start).as_secs_f64(),
            all: Timeline::of(&Vec::from_iter(lives()), history),
            queues: queues.into_iter().map(of_queue).collect(),
        }
    }
}

impl Timeline {
    fn of(lives: &[&Life], history: &History) -> Self {
        let (mut waits, mut waiting, mut stays) =
            (Vec::new(), Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for Life { arrived, bound, ended, is_daemon, .. } in lives {
            let bound_at = bound.as_ref().map(|(time, _)| *time);
            waits.extend(
                arrived.zip(bound_at).map(|(arrived, bound)| bound.since(arrived).as_secs_f64()),
            );
            waiting.extend(arrived.map(|arrived| (arrived, bound_at)));
            if let Some((since, node)) = bound.as_ref().filter(|_| !is_daemon) {
                stays.entry(node).or_default().push((*since, *ended));
            }
        }
        waits.sort_by(f64::total_cmp);
        let quantile = |part: f64| {
            let rank = (part * waits.len() as f64).ceil() as usize;
            waits.get(rank.saturating_sub(1)).copied().unwrap_or(0.0)
        };

        let uses: BTreeMap<_, _> =
            stays.into_iter().map(|(node, stays)| (node, merged(stays))).collect();
        let hours =
            |(from, to): &Span| to.unwrap_or(history.end).since(*from).as_secs_f64() / 3600.0;
        let hours_by_node: BTreeMap<_, f64> = uses
            .iter()
            .map(|(node, spans)| ((*node).clone(), spans.iter().map(hours).sum()))
            .collect();
        Self {
            wait_seconds: Waits { median: quantile(0.5), p90: quantile(0.9), max: quantile(1.0) },
            node_hours: hours_by_node.values().fold(0.0, |sum, hours| sum + hours),
            nodes_used: peaks(uses.into_values().flatten(), history),
            pods_waiting: peaks(waiting.into_iter(), history),
            hours_by_node,
        }
    }

    pub(super) fn peak_nodes(&self) -> usize {
        self.nodes_used.iter().copied().max().unwrap_or(0)
    }
}

/// Without an end it lasts.
type Span = (Time, Option<Time>);

/// The spans in which at least one of these goes on.
fn merged(mut spans: Vec<Span>) -> Vec<Span> {
    spans.sort_unstable();
    spans.dedup_by(|(from, to), (_, end)| {
        let joins = end.is_none_or(|end| *from <= end);
        if joins {
            *end = end.zip(*to).map(|(one, other)| one.max(other));
        }
        joins
    });
    spans
}

/// For each of the [`SAMPLES`], the most spans that go on at once.
fn peaks(spans: impl Iterator<Item = Span>, History { start, end, .. }: &History) -> Vec<usize> {
    let mut changes = BTreeMap::<Time, isize>::new();
    for (from, to) in spans {
        *changes.entry(from).or_default() += 1;
        to.into_iter().for_each(|to| *changes.entry(to).or_default() -= 1);
    }
    let (mut changes, mut count, whole) =
        (changes.into_iter().peekable(), 0usize, end.since(*start));
    let peak = |sample: usize| {
        let [from, to] =
            [sample, sample + 1].map(|at| *start + whole.mul_f64(at as f64 / SAMPLES as f64));
        let mut peak = 0;
        while let Some((time, change)) =
            changes.next_if(|(time, _)| *time < to || *time <= from || sample + 1 == SAMPLES)
        {
            peak = peak.max(if time > from { count } else { 0 });
            count = count.saturating_add_signed(change);
        }
        peak.max(count)
    };
    (0..SAMPLES).map(peak).collect()
}

/// Reads: `45s`, `3m20s`, `2h5m` or `3d4h`.
pub(super) fn in_words(seconds: f64) -> String {
    let seconds = seconds.round() as u64;
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm'), (1, 's')];
    let Some(at) = units.iter().position(|(unit, _)| seconds >= *unit) else { return "0s".into() };
    let (large, name) = units[at];
    let rest = units.get(at + 1).map(|(small, name)| (seconds % large / small, name));
    let rest = rest.filter(|(count, _)| *count > 0).map(|(count, name)| format!("{count}{name}"));
    format!("{}{name}{}", seconds / large, rest.unwrap_or_default())
}
