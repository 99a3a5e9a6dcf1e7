//! From a chosen node to a bound pod, by way of plugins that can suspend the attempt.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use berth_scheduler::{
    ApiRequest, ExtensionPoint, Halt, Kind, Outcome, Placement, Plugin, Progress, Registry,
    Release, Resumed,
};

use crate::support::{manifest::SCHEDULER, *};

const WAIT_SECONDS: u64 = 30;

/// Does at each point what the pod's label of that name says, and logs its calls.
#[derive(Clone, Default)]
struct Scripted {
    log: Arc<Mutex<Vec<&'static str>>>,
}

impl Scripted {
    fn act(
        &self,
        point: &'static str,
        placement: &Placement<'_>,
        resumed: Resumed,
    ) -> Result<Progress, Halt> {
        let Some(order) = placement.pod().labels().get(point) else { return Ok(Progress::Done) };
        if resumed == Resumed::Start {
            self.log.lock().unwrap().push(point);
        }
        let view = placement.view();
        let is_invited =
            view.nodes().iter().any(|node| view.node(node).labels().get("go").is_some());
        match (order, resumed) {
            ("reject", _) => Err(Halt::Rejected("not today".into())),
            ("wait", _) if !is_invited => Ok(Progress::Wait(Duration::from_secs(WAIT_SECONDS))),
            ("write", Resumed::Start) => {
                Ok(Progress::Write(ApiRequest::create("/prepare".into(), json!({}))))
            }
            ("write", Resumed::Answered(Outcome::Failed(cause))) => Err(Halt::Rejected(cause)),
            _ => Ok(Progress::Done),
        }
    }

    fn given(&self, objects: impl IntoIterator<Item = Manifest>) -> Cluster {
        use ExtensionPoint::{Bind, Permit, PostBind, PreBind, Reserve};
        let (mut registry, scripted) = (Registry::default(), self.clone());
        registry.add("Scripted", &[Reserve, Permit, PreBind, Bind, PostBind], move |_| {
            Ok(scripted.clone())
        });
        Cluster::new(registry, 0).given(profile().enabling("Scripted"), objects)
    }

    fn log(&self) -> String {
        self.log.lock().unwrap().join(" ")
    }
}

impl Plugin for Scripted {
    fn reserve(&mut self, placement: &mut Placement<'_>) -> Result<(), Halt> {
        self.act("reserve", placement, Resumed::Start).map(drop)
    }

    fn unreserve(&mut self, _: &mut Placement<'_>) {
        self.log.lock().unwrap().push("unreserve");
    }

    fn permit(
        &mut self,
        placement: &mut Placement<'_>,
        resumed: Resumed,
    ) -> Result<Progress, Halt> {
        self.act("permit", placement, resumed)
    }

    fn pre_bind(
        &mut self,
        placement: &mut Placement<'_>,
        resumed: Resumed,
    ) -> Result<Progress, Halt> {
        self.act("preBind", placement, resumed)
    }

    fn post_bind(&mut self, _: &mut Placement<'_>) {
        self.log.lock().unwrap().push("postBind");
    }
}

fn job(orders: &str) -> Manifest {
    pod("job").requesting("cpu=3").labelled(orders)
}

/// A node that takes no pod, and ends every wait.
fn signal() -> Manifest {
    node("signal").cordoned().labelled("go=yes")
}

#[test]
fn the_points_run_in_order_and_a_rejection_gives_everything_back() {
    const REJECTED: cluster::Expected = Pending("0/1 nodes are available: 1 not today.");
    for (orders, expected, log) in [
        ("reserve,permit,preBind", Bound, "reserve permit preBind postBind"),
        ("reserve,permit=write,preBind=write", Bound, "reserve permit preBind postBind"),
        ("reserve=reject,permit,preBind", REJECTED, "reserve unreserve"),
        ("reserve,permit=reject,preBind", REJECTED, "reserve permit unreserve"),
        ("reserve,permit,preBind=reject", REJECTED, "reserve permit preBind unreserve"),
    ] {
        let scripted = Scripted::default();
        let mut cluster = scripted.given([node("n")]);
        cluster.when(job(orders)).then(expected);
        assert_eq!(scripted.log(), log);
        cluster.when(pod("next").requesting("cpu=3"));
        assert_eq!(cluster.server.bound.len(), 1, "the room goes to one of the two");
    }
}

#[test]
fn a_suspended_pod_holds_its_room_while_others_are_placed() {
    for orders in ["permit=wait", "preBind=wait"] {
        Scripted::default()
            .given([
                node("n"),
                job(orders),
                pod("large").requesting("cpu=2"),
                pod("small").requesting("cpu=1"),
            ])
            .expect("job", Untouched)
            .expect("large", Pending("Insufficient cpu"))
            .expect("small", Bound)
            .when(signal())
            .expect("job", BoundTo("n"));
    }
}

#[test]
fn a_wait_ends_at_its_first_deadline_however_often_it_is_resumed() {
    let mut cluster =
        Scripted::default().given([node("n"), job("permit=wait"), pod("next").requesting("cpu=2")]);
    cluster.wait_secs(WAIT_SECONDS - 1).when(pod("noise")).expect("job", Untouched).wait_secs(1);
    cluster.expect("job", Pending("rejected due to timeout")).expect("next", Bound);
}

#[test]
fn a_cure_that_comes_while_the_attempt_is_suspended_is_not_missed() {
    let mut cluster = Scripted::default().given([node("old")]);
    cluster.hold(Lane::Requests(Verb::Write)).when(job("preBind=write"));
    cluster
        .apply([node("old").cordoned(), node("new")])
        .refuse_next(Verb::Write, Outcome::Failed("too late".into()));
    cluster
        .release(Lane::Requests(Verb::Write))
        .then(Pending("too late"))
        .wait_secs(1)
        .then(BoundTo("new"));
}

#[test]
fn the_node_is_checked_again_when_an_attempt_resumes() {
    let changes: [fn(&mut Cluster) -> &mut Cluster; 4] = [
        |it| it.delete(node("old")),
        |it| it.edit(node("old"), Manifest::cordoned),
        |it| it.edit(node("old"), |node| node.with("cpu=2")),
        |it| it.apply([pod("intruder").requesting("cpu=2").on("old")]),
    ];
    for change in changes {
        let mut cluster = Scripted::default().given([node("old")]);
        change(cluster.when(job("permit=wait")).when(node("new")));
        cluster.when(signal()).wait_secs(1).then(BoundTo("new"));
    }
}

#[test]
fn a_suspended_attempt_is_undone_when_its_pod_or_its_profile_goes() {
    let changes: [fn(&mut Cluster); 4] = [
        |it| _ = it.delete(pod("job")),
        |it| _ = it.edit(pod("job"), Manifest::terminating),
        |it| it.engine.remove_profile(it.now, SCHEDULER),
        |it| it.engine.stand_by(it.now),
    ];
    for change in changes {
        let scripted = Scripted::default();
        let mut cluster = scripted.given([node("n"), job("permit=wait")]);
        change(&mut cluster);
        assert_eq!(scripted.log(), "permit unreserve");
        let view = cluster.engine.view();
        assert_eq!(view.pods_on(view.find_node("n").unwrap()).count(), 0);
    }
}

#[test]
fn a_pod_that_waits_at_permit_is_preempted_without_being_deleted() {
    let mut cluster = Scripted::default().given([node("n"), job("permit=wait")]);
    cluster
        .when(pod("urgent").priority(9).requesting("cpu=3"))
        .then(Bound)
        .expect("job", Pending("preempted"));
    assert!(cluster.server.evicted.is_empty() && cluster.events("job", "Preempted").len() == 1);
}

#[test]
fn a_late_answer_does_not_touch_the_pod_that_has_taken_the_name() {
    let mut cluster = given(profile(), [node("n")]);
    cluster
        .hold(Lane::Answers(Verb::Bind))
        .refuse_next(Verb::Bind, Outcome::Failed("denied".into()));
    cluster.when(job("")).delete(pod("job")).hold(Lane::Requests(Verb::Bind)).when(job(""));
    cluster.release(Lane::Answers(Verb::Bind)).then(Untouched);
    cluster.when(pod("next").requesting("cpu=3")).then(Pending("Insufficient cpu"));
    cluster.release(Lane::Requests(Verb::Bind)).expect("job", Bound);
}

#[test]
fn a_pod_gets_one_event_whether_the_answer_or_the_watch_comes_first() {
    for slow in [Lane::Answers(Verb::Bind), Lane::Watch(Kind::Pod)] {
        let mut cluster = given(profile(), [node("n")]);
        cluster
            .hold(Lane::Requests(Verb::Bind))
            .when(pod("job"))
            .hold(slow)
            .release(Lane::Requests(Verb::Bind));
        cluster.wait_secs(1000).release(slow);
        assert_eq!(cluster.events("job", "Scheduled"), ["Successfully assigned default/job to n"]);
        let scheduled = r#"scheduler_schedule_attempts_total{profile="berth",result="scheduled"}"#;
        assert_eq!((cluster.attempts, cluster.metric(scheduled)), (1, 1.0));
    }
}

#[test]
fn a_pod_that_someone_else_binds_first_counts_where_it_really_is() {
    given(profile(), [node("chosen")])
        .hold(Lane::Requests(Verb::Bind))
        .when(job(""))
        .apply([node("real"), job("").on("real")])
        .release(Lane::Requests(Verb::Bind))
        .when(pod("next").requesting("cpu=3"))
        .then(BoundTo("chosen"));
}

#[test]
fn the_extension_points_after_the_choice_of_a_node_are_timed_in_a_sample() {
    thread_local!(static READINGS: std::cell::Cell<u64> = const { std::cell::Cell::new(0) });
    let mut options = berth_scheduler::Options::default();
    options.stopwatch = Some(|| Duration::from_secs(READINGS.get()));
    let mut cluster =
        Cluster::with_options(Registry::default(), options).given(profile(), [node("n")]);
    cluster.refuse_next(Verb::Bind, Outcome::Failed("refused".into())).when(pod("first"));
    cluster.apply((0..9).map(|at| pod(&format!("untimed{at}"))));
    cluster.hold(Lane::Requests(Verb::Bind)).when(pod("slow"));
    READINGS.set(3);
    cluster.release(Lane::Requests(Verb::Bind));

    for (point, status, count, seconds) in [
        ("Reserve", "Success", 2.0, 0.0),
        ("Permit", "Success", 2.0, 0.0),
        ("PreBind", "Success", 2.0, 0.0),
        ("Bind", "Error", 1.0, 0.0),
        ("Unreserve", "Success", 1.0, 0.0),
        ("Bind", "Success", 1.0, 3.0),
        ("PostBind", "Success", 1.0, 0.0),
    ] {
        let labels = format!(r#"{{extension_point="{point}",profile="berth",status="{status}"}}"#);
        let read = |part| {
            cluster.metric(&format!(
                "scheduler_framework_extension_point_duration_seconds_{part}{labels}"
            ))
        };
        assert_eq!((read("count"), read("sum")), (count, seconds), "{labels}");
    }
}

#[test]
fn from_1_35_a_pod_that_waits_shows_its_node_and_takes_its_room_once() {
    for orders in ["permit=wait", "preBind=wait"] {
        let mut cluster = Scripted::default().given([node("n")]);
        assert_eq!(cluster.when(job(orders)).pod("job").nominated_node(), None);

        let mut cluster = Scripted::default().given([node("n")]);
        cluster.upgrade_to(Release::V1_35).when(job(orders)).then(NominatedTo("n"));
        cluster.when(pod("rest").requesting("cpu=1")).then(Bound);
        cluster.when(signal()).expect("job", BoundTo("n"));
    }
}

#[test]
fn a_pod_that_does_not_wait_gets_no_status() {
    let mut cluster = Scripted::default().given([node("n")]);
    cluster.upgrade_to(Release::V1_37).hold(Lane::Requests(Verb::Bind)).when(job("permit,preBind"));
    assert_eq!(cluster.then(Untouched).pod("job").nominated_node(), None);
}

#[test]
fn the_node_is_taken_back_when_the_wait_fails_or_is_called_off() {
    let ends: [fn(&mut Cluster); 2] = [
        |cluster| _ = cluster.wait_secs(WAIT_SECONDS),
        |cluster| {
            cluster.engine.remove_profile(cluster.now, SCHEDULER);
            cluster.settle();
        },
    ];
    for end in ends {
        let mut cluster = Scripted::default().given([node("n")]);
        cluster.upgrade_to(Release::V1_35).when(job("permit=wait")).then(NominatedTo("n"));
        end(&mut cluster);
        assert_eq!(cluster.pod("job").nominated_node(), None);
    }
}

#[test]
fn from_1_36_a_victim_at_pre_bind_is_requeued_and_not_deleted() {
    for (release, expected) in [(Release::V1_35, Gone), (Release::V1_36, Pending("1 preempted"))] {
        let mut cluster = Scripted::default().given([node("n")]);
        cluster.upgrade_to(release).when(job("preBind=wait"));
        cluster.when(pod("urgent").requesting("cpu=3").priority(9)).then(Bound);
        let events = cluster.expect("job", expected).events("job", "Preempted");
        let says_so = events.iter().any(|it| it.ends_with("on node n (in kube-scheduler memory)."));
        assert_eq!(says_so, release == Release::V1_36, "{events:?}");
    }
}
