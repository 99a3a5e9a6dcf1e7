//! Comparing another scheduler's decisions with a profile's.

mod bounds;
mod histories;
mod order;
mod verdicts;

use std::time::Duration;

use berth_scheduler::{Input, Registry, Shadow, ShadowSummary, Time};

use self::Shown::*;
use crate::support::{cluster::resolve, *};

/// What the watches show.
#[derive(Clone, Debug)]
enum Shown {
    Applied(Manifest),
    Deleted(Manifest),
    /// Nothing, for this many milliseconds.
    Pause(u64),
}

/// Longer than any two events can be apart and still be taken as simultaneous.
const LONG_PAUSE: Shown = Pause(11_000);

struct Watched {
    shadow: Shadow,
    now: Time,
}

/// A shadow that has listed these objects.
fn shadowing(profile: &Manifest, objects: impl IntoIterator<Item = Manifest>) -> Watched {
    let registry = Registry::default();
    let shadow = Shadow::new(registry.clone(), &resolve(profile, &registry)).unwrap();
    let mut watched = Watched { shadow, now: Time::default() };
    watched.show(objects.into_iter().map(Applied)).set_synced(true);
    watched
}

impl Watched {
    fn show(&mut self, events: impl IntoIterator<Item = Shown>) -> &mut Self {
        for event in events {
            match event {
                Applied(object) => self.handle(Input::Applied(object.decode())),
                Deleted(object) => self.handle(Input::Deleted(object.decode())),
                Pause(millis) => self.now = self.now + Duration::from_millis(millis),
            }
            while self.shadow.step(self.now) {}
        }
        self
    }

    fn handle(&mut self, input: Input) {
        self.shadow.handle(self.now, input);
    }

    fn set_synced(&mut self, is_synced: bool) -> &mut Self {
        self.shadow.set_synced(self.now, is_synced);
        self
    }

    /// The counts that are not 0, once everything has been compared.
    fn counts(&mut self) -> String {
        counts(self.show([LONG_PAUSE]).shadow.summary())
    }

    fn finish(mut self) -> ShadowSummary {
        self.show([LONG_PAUSE]);
        self.shadow.finish()
    }
}

fn counts(summary: &ShadowSummary) -> String {
    let verdicts = [
        ("agreed", summary.agreed),
        ("sampled", summary.sampled),
        ("outOfOrder", summary.out_of_order),
        ("rankedLower", summary.ranked_lower),
        ("refused", summary.refused),
        ("wouldPlace", summary.would_place),
    ];
    assert_eq!(verdicts.iter().map(|(_, count)| count).sum::<u64>(), summary.compared);
    let all = verdicts.into_iter().chain([("skipped", summary.skipped)]);
    let shown = all.filter(|(_, count)| *count > 0).map(|(name, count)| format!("{name}={count}"));
    shown.collect::<Vec<_>>().join(" ")
}

/// A pod that asks for this many of a node's four CPUs, and as large a part of its memory.
fn sized(name: &str, cpu: u32) -> Manifest {
    pod(name).requesting(&format!("cpu={cpu},memory={}Gi", 2 * cpu))
}

fn unschedulable(pod: Manifest) -> Manifest {
    pod.with_condition(
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}),
    )
}

/// A pod is created, and then bound.
fn bound(pod: Manifest, node: &str) -> Vec<Shown> {
    vec![Applied(pod.clone()), Applied(pod.on(node))]
}

/// A pod is created, and then marked unschedulable.
fn given_up(pod: Manifest) -> Vec<Shown> {
    vec![Applied(pod.clone()), Applied(unschedulable(pod))]
}

/// `busy` is half full, and `idle` is empty.
fn busy_and_idle() -> Vec<Manifest> {
    vec![node("busy"), node("idle"), sized("old", 2).on("busy")]
}
