//! Other schedulers' bindings, reviewed between the engine's turns and in the middle of them.

mod histories;
mod waiting;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use berth_scheduler::{
    ExtensionPoint, Guard, GuardOptions, Halt, Kind, Placement, Plugin, PluginError, Pod,
    PreFilter, Progress, Registry, Resumed, Review, Time, View,
};

use crate::support::{manifest::object, *};

/// Work that another thread does while the engine is inside its next scheduling cycle.
#[derive(Clone, Default)]
struct Meanwhile(Arc<Mutex<Vec<Job>>>);

type Job = Box<dyn FnOnce() + Send>;

impl Plugin for Meanwhile {
    fn pre_filter(&mut self, _: &Pod, _: View<'_>) -> Result<PreFilter, PluginError> {
        self.0.lock().unwrap().drain(..).for_each(|job| job());
        Ok(PreFilter::Skip)
    }
}

/// Makes a pod with the label `waits` wait that many seconds for its binding.
struct Slow;

impl Plugin for Slow {
    fn pre_bind(&mut self, at: &mut Placement<'_>, resumed: Resumed) -> Result<Progress, Halt> {
        let seconds =
            at.pod().labels().get("waits").filter(|_| !matches!(resumed, Resumed::TimedOut));
        Ok(seconds
            .map_or(Progress::Done, |it| Progress::Wait(Duration::from_secs(it.parse().unwrap()))))
    }
}

struct Guarded {
    cluster: Cluster,
    guard: Guard,
    meanwhile: Meanwhile,
}

fn guarded(profile: Manifest, objects: impl IntoIterator<Item = Manifest>) -> Guarded {
    let (mut registry, meanwhile) = (Registry::default(), Meanwhile::default());
    let plugin = meanwhile.clone();
    registry.add("Meanwhile", &[ExtensionPoint::PreFilter], move |_| Ok(plugin.clone()));
    registry.add("Slow", &[ExtensionPoint::PreBind], |_| Ok(Slow));
    let profile = profile.enabling("Meanwhile").enabling("Slow");
    let mut cluster = Cluster::new(registry, 0).given(profile, objects);
    let mut options = GuardOptions::default();
    options.exempt_schedulers.push("overcommitter".into());
    options.ignored_resources.push("example.com/flagged".into());
    let guard = cluster.engine.guard(options);
    guard.judge_until(Time::from_unix(Duration::MAX));
    Guarded { cluster, guard, meanwhile }
}

/// Another scheduler's pod.
fn theirs(name: &str, requests: &str) -> Manifest {
    pod(name).scheduled_by("other").requesting(requests).metadata(json!({"uid": name}))
}

fn record(pod: &Manifest) -> Arc<Pod> {
    pod.decode().as_pod().unwrap().clone()
}

fn opening(pod: Manifest, port: serde_json::Value) -> Manifest {
    pod.container(json!({"ports": [port]}))
}

fn unscheduled(pod: Manifest, reason: &str) -> Manifest {
    pod.with_condition(json!({"type": "PodScheduled", "status": "False", "reason": reason}))
}

fn failed(pod: Manifest) -> Manifest {
    unscheduled(pod, "SchedulerError")
}

impl Guarded {
    /// The name of the answer, or the refusal's message.
    fn review(&self, pod: &Manifest, node: &str) -> String {
        match self.guard.review(self.cluster.now, &record(pod), node) {
            Review::Refused(refusal) => refusal.to_string(),
            other => format!("{other:?}"),
        }
    }

    fn admit_meanwhile(&self, pod: &Manifest, node: &'static str) {
        let (guard, now, pod) = (self.guard.clone(), self.cluster.now, record(pod));
        let job = move || assert_eq!(guard.review(now, &pod, node), Review::Admitted);
        self.meanwhile.0.lock().unwrap().push(Box::new(job));
    }

    /// The most whole CPUs for which a pod of the highest priority would be admitted.
    fn free_cpus(&self, node: &str) -> usize {
        let fits = |cpus: &usize| {
            let probe = record(&theirs("probe", &format!("cpu={cpus}")).priority(i32::MAX));
            self.guard.dry_run(self.cluster.now, &probe, node) == Review::Admitted
        };
        (1..=8).take_while(fits).count()
    }
}

#[test]
fn a_binding_is_judged_by_room_alone() {
    let ignoring =
        json!({"ignoredResources": ["example.com/extended"], "ignoredResourceGroups": ["a.io"]});
    let offered = "example.com/gpu=1,example.com/extended=1,example.com/flagged=1,a.io/x=1";
    let resident = theirs("tenant/resident", "cpu=3").on("n");
    let resident = opening(resident, json!({"hostPort": 80, "hostIP": "127.0.0.1"}));
    let port = |port| opening(theirs("p", ""), port);
    let taken = "node n has given host port 80/TCP to 1 bound pod";
    for (pod, target, expected) in [
        (theirs("p", "cpu=1"), "n", "Admitted"),
        (
            theirs("p", "cpu=1001m"),
            "n",
            "node n has too little cpu: it offers 4 and the pod requests 1001m, beside 3 for 1 bound pod",
        ),
        (
            theirs("p", "example.com/gpu=2"),
            "n",
            "node n has too little example.com/gpu: it offers 1 and the pod requests 2",
        ),
        (
            theirs("p", "memory=1e30"),
            "n",
            "node n has too little memory: it offers 8Gi and the pod requests more than can be counted",
        ),
        (theirs("p", ""), "full", "node full has too many pods: it takes 1, and has 1 bound pod"),
        (port(json!({"hostPort": 80})), "n", taken),
        (port(json!({"hostPort": 80, "hostIP": "127.0.0.1"})), "n", taken),
        (port(json!({"hostPort": 80, "hostIP": "127.0.0.2"})), "n", "Admitted"),
        (port(json!({"hostPort": 80, "protocol": "UDP"})), "n", "Admitted"),
        (theirs("p", "").selecting("no=such"), "n", "Admitted"),
        (theirs("p", "example.com/not-advertised=9"), "n", "Admitted"),
        (theirs("p", "example.com/extended=9,example.com/flagged=9,a.io/x=9"), "n", "Admitted"),
        (theirs("p", "cpu=9").scheduled_by("overcommitter"), "n", "Exempt"),
        (theirs("p", "cpu=9"), "unknown", "Unjudged"),
        (theirs("p", "cpu=9").on("full"), "n", "Unjudged"),
    ] {
        let objects = [
            node("n").with(offered).tainted("reserved:NoSchedule").cordoned(),
            node("full").with("pods=1"),
            resident.clone(),
            theirs("only", "").on("full"),
        ];
        let it = guarded(profile().configuring("NodeResourcesFit", ignoring.clone()), objects);
        assert_eq!(it.review(&pod, target), expected, "{}", pod.0);
    }
}

#[test]
fn a_refusal_says_what_took_the_room_and_names_no_pod() {
    let mut it = guarded(profile(), [node("n"), theirs("tenant/bound", "cpu=1").on("n")]);
    it.cluster.hold(Lane::Requests(Verb::Bind)).when(pod("tenant/ours").requesting("cpu=2"));
    assert_eq!(it.review(&theirs("tenant/first", "cpu=500m"), "n"), "Admitted");
    assert_eq!(
        it.review(&theirs("second", "cpu=1"), "n"),
        "node n has too little cpu: it offers 4 and the pod requests 1, beside 1 for 1 bound pod, \
         2 for 1 pod that berth is binding and 500m for 1 pod that another scheduler is binding"
    );
    // As when an extender binds it.
    assert_eq!(it.review(it.cluster.pod("tenant/ours"), "n"), "Admitted");
    assert_eq!(it.review(&theirs("third", "cpu=500m"), "n"), "Admitted");
}

#[test]
fn nominated_room_is_kept_from_pods_of_no_higher_priority() {
    for (priority, is_refused) in [(99, true), (100, true), (101, false)] {
        let victims = ["a", "b"].map(|name| theirs(name, "cpu=2").on("n").lingering());
        let mut it = guarded(profile(), [node("n")].into_iter().chain(victims));
        it.cluster.when(pod("urgent").priority(100).requesting("cpu=4")).delete(pod("a"));
        let review = it.review(&theirs("p", "cpu=2").priority(priority), "n");
        let expected = if is_refused { "4 for 1 pod that berth has nominated" } else { "Admitted" };
        assert!(review.ends_with(expected), "{priority}: {review}");
    }
}

#[test]
fn an_admitted_pod_holds_its_room_until_its_binding_is_settled() {
    type Sequel = fn(&mut Guarded, Manifest);
    let cases: [(&str, Sequel, usize); 12] = [
        ("nothing is heard yet", |it, _| _ = it.cluster.wait_secs(39), 1),
        ("nothing is ever heard", |it, _| _ = it.cluster.wait_secs(40), 4),
        ("it is seen unbound", |it, pod| _ = it.cluster.apply([pod]).relist(Kind::Pod), 1),
        ("it has just failed", |it, pod| _ = it.cluster.apply([failed(pod)]).wait_secs(2), 1),
        ("it has failed", |it, pod| _ = it.cluster.apply([failed(pod)]).wait_secs(3), 4),
        (
            "an earlier attempt is heard of",
            |it, pod| _ = it.cluster.apply([unscheduled(pod, "Unschedulable")]).wait_secs(39),
            1,
        ),
        ("it is bound", |it, pod| _ = it.cluster.apply([pod.on("n")]).wait_secs(60), 1),
        ("it is bound elsewhere", |it, pod| _ = it.cluster.apply([pod.on("m")]), 4),
        ("it is deleted", |it, pod| _ = it.cluster.apply([pod.clone()]).delete(pod), 4),
        ("it is being deleted", |it, pod| _ = it.cluster.apply([pod.terminating()]), 4),
        ("it is admitted again", |it, pod| assert_eq!(it.review(&pod, "n"), "Admitted"), 1),
        ("it is admitted elsewhere", |it, pod| assert_eq!(it.review(&pod, "m"), "Admitted"), 4),
    ];
    for (case, sequel, free) in cases {
        let (mut it, admitted) = (guarded(profile(), [node("n")]), theirs("p", "cpu=3"));
        assert_eq!(it.review(&admitted, "n"), "Admitted");
        it.cluster.apply([node("m").cordoned(), pod("ours").requesting("cpu=2")]);
        it.cluster.expect("ours", Pending("Insufficient cpu"));

        sequel(&mut it, admitted);
        it.cluster.settle().expect("ours", if free == 4 { BoundTo("n") } else { Pending("cpu") });
        it.cluster.delete(pod("ours"));
        assert_eq!(it.free_cpus("n"), free, "{case}");
        assert_eq!(it.cluster.metric("berth_overfilled_nodes_total"), 0.0, "{case}");
    }
}

#[test]
fn an_error_from_before_the_review_frees_nothing() {
    let retried = failed(theirs("p", "cpu=3"));
    let mut it = guarded(profile(), [node("n"), retried.clone()]);
    assert_eq!(it.review(&retried, "n"), "Admitted");
    it.cluster.apply([retried.labelled("edited=yes")]).wait_secs(39);
    assert_eq!(it.free_cpus("n"), 1);
}

#[test]
fn a_pod_whose_bindings_keep_failing_does_not_keep_the_room() {
    let doomed = failed(theirs("doomed", "cpu=3"));
    let mut it = guarded(profile(), [node("n"), doomed.clone()]);
    assert_eq!(it.review(&doomed, "n"), "Admitted");
    it.cluster.when(pod("ours").requesting("cpu=2")).then(Pending("Insufficient cpu"));
    // kube-scheduler's backoff.
    for seconds in [1, 2] {
        it.cluster.wait_secs(seconds);
        assert_eq!(it.review(&doomed, "n"), "Admitted");
    }
    it.cluster.wait_secs(4).expect("ours", BoundTo("n"));
    assert!(it.review(&doomed, "n").contains("too little cpu"));
}

#[test]
fn an_admission_runs_out_although_the_engine_takes_no_step() {
    let mut it = guarded(profile(), [node("n")]);
    assert_eq!(it.review(&theirs("p", "cpu=3"), "n"), "Admitted");
    it.cluster.now = it.cluster.now + Duration::from_secs(40);
    assert_eq!(it.free_cpus("n"), 4);
}

#[test]
fn a_review_that_the_watch_has_overtaken_holds_no_room() {
    let mut it = guarded(profile(), [node("n"), node("m"), theirs("p", "cpu=3").on("m")]);
    assert_eq!(it.review(&theirs("p", "cpu=3"), "n"), "Admitted");
    it.cluster.settle();
    assert_eq!(it.free_cpus("n"), 4);
}

#[test]
fn a_binding_that_passes_unjudged_still_counts_and_a_dry_run_does_not() {
    let mut it = guarded(profile(), [node("n")]);
    assert_eq!([it.free_cpus("n"), it.free_cpus("n")], [4, 4]);
    assert_eq!(it.review(&theirs("a", "cpu=1").scheduled_by("overcommitter"), "n"), "Exempt");
    assert_eq!(it.review(&theirs("b", "cpu=1"), "new"), "Unjudged");
    it.cluster.apply([node("new")]);
    assert_eq!([it.free_cpus("n"), it.free_cpus("new")], [3, 3]);
}

#[test]
fn nothing_is_refused_once_the_engine_is_silent_or_stands_by() {
    let (mut it, huge) = (guarded(profile(), [node("n")]), theirs("huge", "cpu=9"));
    it.guard.judge_until(it.cluster.now + Duration::from_secs(1));
    assert!(it.review(&huge, "n").contains("too little cpu"));
    it.cluster.wait_secs(1);
    assert_eq!(it.review(&huge, "n"), "Unjudged");

    it.guard.judge_until(it.cluster.now + Duration::from_secs(1));
    let now = it.cluster.now;
    it.cluster.settle().engine.stand_by(now);
    assert_eq!(it.guard.dry_run(now, &record(&huge), "n"), Review::Unjudged);
    it.cluster.when(pod("ours").requesting("cpu=4")).then(BoundTo("n"));
}

#[test]
fn only_unbound_pods_are_kept_for_reviews() {
    let mut it = guarded(profile(), ["bound", "deleted", "missed"].map(|name| theirs(name, "")));
    let known = |it: &Guarded, name| it.guard.unbound_pod(&pod(name).key()).is_some();
    it.cluster.apply([theirs("new", ""), theirs("bound", "").on("n")]).delete(pod("deleted"));
    assert_eq!(["bound", "deleted", "missed"].map(|name| known(&it, name)), [false, false, true]);
    it.cluster.server.delete(Kind::Pod, &pod("missed").key());
    it.cluster.relist(Kind::Pod);
    assert_eq!(["missed", "new"].map(|name| known(&it, name)), [false, true]);
}

#[test]
fn a_plan_that_a_binding_has_overtaken_is_made_again_without_a_failure() {
    for (taken, turns, expected) in [("cpu=6", 2, "small"), ("cpu=5", 1, "large")] {
        let mut it = guarded(profile(), [node("large").with("cpu=8"), node("small")]);
        it.admit_meanwhile(&theirs("p", taken), "large");
        it.cluster.when(pod("ours").requesting("cpu=3")).then(BoundTo(expected));
        assert_eq!((it.cluster.attempts, it.cluster.failures("ours")), (turns, 0));
    }
}

#[test]
fn nobody_is_evicted_for_room_that_a_binding_has_taken_meanwhile() {
    for (taken, evictions) in [("cpu=2", 0), ("cpu=1", 1)] {
        let mut it = guarded(profile(), [node("n"), theirs("victim", "cpu=2").on("n")]);
        it.admit_meanwhile(&theirs("p", taken).priority(100), "n");
        it.cluster.when(pod("ours").priority(100).requesting("cpu=3"));
        assert_eq!(it.cluster.server.evicted.len(), evictions, "{taken}");
    }
}

#[test]
fn a_gang_that_loses_a_node_meanwhile_holds_no_other() {
    let mut it = guarded(profile().enabling("Coscheduling"), [node("a"), node("b")]);
    let member = |name| pod(name).labelled("scheduling.x-k8s.io/pod-group=g").requesting("cpu=4");
    it.cluster.apply([object(Kind::PodGroup, "default/g").spec(json!({"minMember": 2}))]);
    it.admit_meanwhile(&theirs("p", "cpu=1"), "b");
    it.cluster.apply([member("g0"), member("g1")]).expect("g0", Pending("gang default/g"));
    assert_eq!([it.free_cpus("a"), it.free_cpus("b")], [4, 3]);
    it.cluster.wait_secs(60).expect("g0", Bound).expect("g1", Bound);
}
