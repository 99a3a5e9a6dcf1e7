//! A namespace with costly pods gives way to the others.

use std::{cell::Cell, rc::Rc, time::Duration};

use berth_scheduler::{ExtensionPoint, Plugin, PluginError, Pod, PreFilter, View, extender::Reply};

use super::*;

/// The steps of a millisecond.
const MILLISECOND: u32 = 100_000;

/// Takes as many milliseconds as the pod's label `work` says, and keeps what it has done.
struct Slow {
    done: std::collections::BTreeMap<String, u32>,
    /// The milliseconds that it has taken in all.
    worked: Rc<Cell<u32>>,
}

impl Plugin for Slow {
    fn pre_filter(&mut self, pod: &Pod, view: View<'_>) -> Result<PreFilter, PluginError> {
        let work = pod.labels().get("work").map_or(0, |it| it.parse().unwrap());
        let done = self.done.entry(pod.uid().into()).or_default();
        while *done < work {
            view.charge(MILLISECOND as usize)?;
            *done += 1;
            self.worked.set(self.worked.get() + 1);
            view.note_progress();
        }
        *done = 0;
        Ok(PreFilter::Skip)
    }
}

thread_local!(static WORKED: Rc<Cell<u32>> = Rc::default());

/// A cluster whose clock shows the work that is done.
struct Timed(Cluster);

impl Timed {
    fn new() -> Self {
        let mut registry = Registry::default();
        registry.add("Slow", &[ExtensionPoint::PreFilter], |_| {
            Ok(Slow { done: Default::default(), worked: WORKED.with(Rc::clone) })
        });
        let large = node("n").with("pods=100000");
        Self(Cluster::new(registry, 0).given(profile().enabling("Slow"), [large]))
    }

    /// Takes one turn, which lasts a millisecond if it is not costly. Returns its costly time.
    fn turn(&mut self) -> u32 {
        self.0.turns_after([], 1);
        let worked = WORKED.with(|worked| worked.take());
        self.0.now = self.0.now + Duration::from_millis(worked.max(1).into());
        worked
    }

    /// The costly share of the time in which so many ordinary pods are placed.
    fn share_beside(&mut self, namespace: &str, pods: usize) -> f64 {
        let (began, bound, mut worked) = (self.0.now, self.0.server.bound.len(), 0);
        self.0.turns_after((0..pods).map(|at| pod(&format!("{namespace}/p{bound}-{at}"))), 0);
        let last = format!("{namespace}/p{bound}-{}", pods - 1);
        while self.0.pod(&last).node_name().is_none() {
            worked += self.turn();
        }
        f64::from(worked) / self.0.now.since(began).as_millis() as f64
    }
}

fn slow(name: &str, milliseconds: u32) -> Manifest {
    pod(name).labelled(&format!("work={milliseconds}")).priority(9)
}

#[test]
fn costly_namespaces_together_get_under_a_tenth_while_others_wait_and_each_gets_some() {
    let mut timed = Timed::new();
    let costly = (0..60).map(|at| slow(&format!("tenant{}/slow{at}", at % 3), 45));
    timed.0.turns_after(costly, 0);
    timed.share_beside("default", 100);
    let before = timed.0.server.bound.len();

    let share = timed.share_beside("default", 3000);
    assert!((0.04..0.1).contains(&share), "{share}");
    let placed = timed.0.server.bound[before..].iter().filter_map(|it| it.strip_prefix("slow"));
    let mut namespaces: Vec<_> = placed.map(|at| at.parse::<u32>().unwrap() % 3).collect();
    namespaces.sort_unstable();
    namespaces.dedup();
    assert_eq!(namespaces, [0, 1, 2]);
    assert!(timed.0.metric(r#"berth_deferred_pods{namespace="tenant0"}"#) > 10.0);
}

#[test]
fn the_turns_that_follow_an_extenders_replies_count_towards_that_tenth() {
    let mut timed = Timed::new();
    let extender = json!({"urlPrefix": "http://127.0.0.1:1", "filterVerb": "filter"});
    let spec = profile().enabling("Slow").merged(json!({"schedulerName": "extended"}));
    timed.0.set_profile(&spec.pushing("extenders", extender));
    timed.0.server.extenders = Some(Box::new(|_| {
        let (failed, unresolvable) = Default::default();
        Ok(Reply::Filter { kept: vec!["n".into()], failed, unresolvable })
    }));
    let costly = (0..60).map(|at| slow(&format!("tenant/slow{at}"), 20).scheduled_by("extended"));
    timed.0.turns_after(costly, 0);
    timed.share_beside("default", 100);
    let share = timed.share_beside("default", 1500);
    assert!((0.04..0.08).contains(&share), "{share}");
}

#[test]
fn work_that_is_refused_does_not_keep_the_other_deferred_namespaces_waiting() {
    let mut timed = Timed::new();
    let volumes = many(20_000, |at| json!({"rbd": {"image": at.to_string()}}));
    let refused = (0..6)
        .map(|at| pod(&format!("tenant/large{at}")).priority(9).spec(json!({"volumes": volumes})));
    let costly = (0..60).map(|at| slow(&format!("busy/slow{at}"), 20));
    timed.0.turns_after(refused.chain(costly), 0);
    timed.share_beside("default", 100);
    let share = timed.share_beside("default", 3000);
    assert!(share > 0.03, "{share}");
}

#[test]
fn while_nobody_else_waits_a_costly_namespace_has_the_whole_thread() {
    let mut timed = Timed::new();
    timed.0.turns_after([slow("tenant/slow", 1000)], 0);
    let turns = (0..100).take_while(|_| timed.turn() > 0).count();
    assert_eq!((turns, &timed.0.server.bound[..]), (35, &["slow".to_owned()][..]));
}

#[test]
fn a_short_burst_keeps_to_its_priority() {
    let mut timed = Timed::new();
    timed.0.turns_after([pod("other"), slow("tenant/slow", 80)], 0);
    (0..5).for_each(|_| _ = timed.turn());
    assert_eq!(timed.0.server.bound, ["slow", "other"]);
}

#[test]
fn so_does_a_backlog_of_any_length_whose_pods_are_each_placed_quickly() {
    let mut timed = Timed::new();
    timed.0.turns_after([pod("other")], 0);
    timed.0.turns_after((0..200).map(|at| slow(&format!("tenant/slow{at}"), 4)), 0);
    (0..201).for_each(|_| _ = timed.turn());
    assert_eq!(timed.0.server.bound.iter().position(|it| it == "other"), Some(200));
}

#[test]
fn a_namespaces_ordinary_pods_do_not_wait_for_the_end_of_its_long_attempt() {
    let mut timed = Timed::new();
    timed.0.turns_after([slow("tenant/slow", 10_000)], 0);
    timed.share_beside("tenant", 200);
    assert!(timed.0.now.since(Timed::new().0.now) < Duration::from_secs(1));
    timed.0.expect("tenant/slow", Untouched);
}

#[test]
fn a_namespace_that_has_stopped_gets_its_place_back() {
    let mut timed = Timed::new();
    timed.0.turns_after([slow("tenant/slow", 500)], 0);
    while timed.turn() > 0 {}
    let mut order = |suffix: &str, wait| {
        timed.0.now = timed.0.now + Duration::from_secs(wait);
        let urgent = pod(&format!("tenant/urgent{suffix}")).priority(9);
        timed.0.apply([pod(&format!("other{suffix}")), urgent]).server.bound.split_off(1)
    };
    assert_eq!(order("1", 0), ["other1", "urgent1"]);
    assert_eq!(order("2", 2), ["urgent2", "other2"]);
}

#[test]
fn a_costly_attempt_that_failed_is_not_repeated_after_every_change() {
    let mut cluster = Timed::new().0;
    cluster.when(slow("slow", 1000).requesting("cpu=8")).then(Pending("Insufficient cpu"));
    cluster.when(node("large").with("cpu=8")).wait_secs(8).then(Pending("Insufficient cpu"));
    cluster.wait_secs(2).then(BoundTo("large"));
}

#[test]
fn an_attempt_that_never_ends_is_given_up() {
    let mut cluster = Timed::new().0;
    cluster.when(slow("endless", u32::MAX)).then(Pending(GIVEN_UP));
    assert_eq!(
        cluster.pod("endless").condition("PodScheduled").unwrap()["reason"],
        "SchedulerError"
    );
    assert_eq!(cluster.wait_secs(120).failures("endless"), 1);
}
