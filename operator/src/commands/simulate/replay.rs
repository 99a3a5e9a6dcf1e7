//! `simulate --replay`: pods arrive at their `creationTimestamp`, and end when their time is up.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use berth_crds::shared::parse_duration;
use berth_scheduler::{ObjectKey, Pod, Simulation, Time};
use indicatif::ProgressBar;

use crate::files::cluster::{Cluster, ClusterPod, DURATION};

/// The start of 2500. The engine's clock stops some decades later.
const LATEST: Duration = Duration::from_secs(16_725_225_600);

/// What became of one pod, and when.
pub(super) struct Life {
    pub(super) queue: Option<String>,
    pub(super) is_daemon: bool,
    /// `None` for a pod that was running from the start.
    pub(super) arrived: Option<Time>,
    pub(super) bound: Option<(Time, String)>,
    pub(super) ended: Option<Time>,
}

pub(super) struct History {
    pub(super) start: Time,
    pub(super) end: Time,
    pub(super) lives: BTreeMap<ObjectKey, Life>,
}

fn waiting(cluster: &Cluster) -> impl Iterator<Item = &ClusterPod> {
    cluster.pods.iter().filter(|member| member.pod.node_name().is_none())
}

/// When the first pod arrives. One without a time is there from the start.
pub(super) fn start_of(cluster: &Cluster) -> Time {
    waiting(cluster).filter_map(|member| member.pod.created()).min().unwrap_or_default()
}

/// How long a pod runs, if it says.
fn duration_of(ClusterPod { pod, duration, .. }: &ClusterPod) -> Result<Option<Duration>, String> {
    let parse = |text: &str| {
        parse_duration(text).ok_or_else(|| {
            format!(
                "pod {}: the annotation {DURATION} must be a duration such as 1h30m, not {text:?}",
                pod.key()
            )
        })
    };
    duration.as_deref().map(parse).transpose()
}

fn within_range(time: Time, pod: &Pod, field: &str) -> Result<Time, String> {
    let error = || {
        format!(
            "pod {}: its {field} takes the replay into the year 2500, where it must end",
            pod.key()
        )
    };
    (time.to_unix() < LATEST).then_some(time).ok_or_else(error)
}

/// When the pods that run are to end.
#[derive(Default)]
struct Endings {
    durations: BTreeMap<ObjectKey, Duration>,
    due: BTreeMap<(Time, ObjectKey), Arc<Pod>>,
}

impl Endings {
    fn start(&mut self, pod: &Arc<Pod>, now: Time) -> Result<(), String> {
        if let Some(duration) = self.durations.get(pod.key()) {
            let end = within_range(now + *duration, pod, DURATION)?;
            self.due.insert((end, pod.key().clone()), pod.clone());
        }
        Ok(())
    }
}

pub(super) fn run(
    cluster: &Cluster,
    simulation: &mut Simulation,
    bar: &ProgressBar,
) -> Result<History, String> {
    let (start, mut lives) = (simulation.now(), BTreeMap::new());
    let mut endings = Endings::default();
    for member @ ClusterPod { object, pod, is_daemon, .. } in &cluster.pods {
        endings.durations.extend(duration_of(member)?.map(|it| (pod.key().clone(), it)));
        let bound = pod.node_name().map(|node| (start, node.to_owned()));
        let arrived = bound.is_none().then(|| pod.created().unwrap_or(start));
        if let Some(time) = arrived {
            within_range(time, pod, "creationTimestamp")?;
        } else {
            simulation.add(object.clone());
            endings.start(pod, start)?;
        }
        lives.insert(
            pod.key().clone(),
            Life { queue: None, is_daemon: *is_daemon, arrived, bound, ended: None },
        );
    }
    let mut arrivals: Vec<_> =
        waiting(cluster).map(|it| (it.pod.created().unwrap_or(start), it)).collect();
    arrivals.sort_by_key(|(time, _)| *time);
    let mut arrivals = arrivals.into_iter().peekable();
    let (mut end, mut seen_victims) = (start, 0);
    loop {
        let next_end = endings.due.keys().next().map(|(time, _)| *time);
        let next = arrivals.peek().map(|(time, _)| *time).into_iter().chain(next_end).min();
        let has_tried = match next {
            Some(next) => simulation.step_until(next),
            None => simulation.step(),
        };
        let now = simulation.now();
        for (pod, time) in simulation.take_bindings() {
            let bound = pod.node_name().map(|node| (time, node.to_owned()));
            lives.entry(pod.key().clone()).and_modify(|life| life.bound = bound);
            endings.start(&pod, time)?;
            end = time;
        }
        for (victim, _) in &simulation.evicted()[seen_victims..] {
            lives.entry(victim.key().clone()).and_modify(|life| life.ended = Some(now));
            endings.due.retain(|(_, key), _| key != victim.key());
            seen_victims += 1;
        }
        if has_tried {
            continue;
        } else if next.is_none() && endings.due.is_empty() {
            break;
        }
        // The room of a pod that ends is free for one that arrives at the same time.
        while let Some(ending) = endings.due.first_entry().filter(|it| it.key().0 <= now) {
            let pod = ending.remove();
            simulation.remove_pod(&pod);
            lives.entry(pod.key().clone()).and_modify(|life| life.ended = Some(now));
            end = now;
        }
        while let Some((_, member)) = arrivals.next_if(|(time, _)| *time <= now) {
            simulation.add(member.object.clone());
            bar.inc(1);
            end = now;
        }
    }
    for ClusterPod { pod, .. } in &cluster.pods {
        let queue = simulation.queue_of(pod).map(str::to_owned);
        lives.entry(pod.key().clone()).and_modify(|life| life.queue = queue);
    }
    Ok(History { start, end, lives })
}
