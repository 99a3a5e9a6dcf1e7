//! A simulation ends as the same cluster would, also where that takes time.

use std::time::Duration;

use berth_scheduler::{
    ApiRequest, ExtensionPoint, Halt, Kind, Placement, Plugin, PluginError, Progress, Registry,
    Resumed, Simulation,
};

use crate::support::{
    cluster::resolve,
    manifest::{HOSTNAME, object},
    *,
};

/// Binds pods in its own way, and does at Permit and PreBind what their label `do` says.
struct Custom;

impl Custom {
    fn act(placement: &Placement<'_>, resumed: Resumed) -> Result<Progress, Halt> {
        match (placement.pod().labels().get("do"), resumed) {
            (Some("fail"), _) => Err(PluginError::new("it is broken").into()),
            (Some("pause"), Resumed::TimedOut) | (None, _) => Ok(Progress::Done),
            (Some(_), _) => Ok(Progress::Wait(Duration::from_secs(600))),
        }
    }
}

impl Plugin for Custom {
    fn permit(&mut self, at: &mut Placement<'_>, resumed: Resumed) -> Result<Progress, Halt> {
        Self::act(at, resumed)
    }

    fn pre_bind(&mut self, at: &mut Placement<'_>, resumed: Resumed) -> Result<Progress, Halt> {
        Self::act(at, resumed)
    }

    fn bind(&self, pod: &berth_scheduler::Pod, node: &str) -> Option<ApiRequest> {
        Some(ApiRequest::create(format!("/bind/{}", pod.name()), json!({"node": node})))
    }
}

fn run(profile: Manifest, objects: impl IntoIterator<Item = Manifest>) -> Simulation {
    use ExtensionPoint::{Bind, Permit, PreBind};
    let mut registry = Registry::default();
    registry.add("Custom", &[Permit, PreBind, Bind], |_| Ok(Custom));
    let profile = resolve(&profile, &registry);
    let mut simulation = Simulation::new(registry, &profile, 0).unwrap();
    objects.into_iter().for_each(|object| simulation.add(object.decode()));
    assert!((0..1000).any(|_| !simulation.step()), "the simulation does not end");
    simulation
}

fn placed(simulation: &Simulation) -> Vec<&str> {
    simulation.placed().map(|pod| pod.name()).collect()
}

#[test]
fn a_gang_that_backs_off_starts_once_its_partner_has_come() {
    let partner = json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "db"}}});
    let member = |name| {
        let required = "spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution";
        pod(name).labelled("scheduling.x-k8s.io/pod-group=g").pushing(required, partner.clone())
    };
    for seconds in [0, 1, 3600] {
        let profile = profile()
            .enabling("Coscheduling")
            .configuring("Coscheduling", json!({"podGroupBackoffSeconds": seconds}));
        let group = object(Kind::PodGroup, "default/g").spec(json!({"minMember": 2}));
        let objects = [node("n"), group, member("a"), member("b"), pod("db").labelled("app=db")];
        assert_eq!(placed(&run(profile, objects)), ["a", "b", "db"], "{seconds} s of backoff");
    }
}

#[test]
fn a_pod_that_a_custom_plugin_binds_is_placed() {
    let simulation = run(profile().enabling("Custom"), [node("n"), pod("p")]);
    let nodes: Vec<_> = simulation.placed().map(|pod| pod.node_name()).collect();
    assert_eq!((nodes, simulation.pending().len()), (vec![Some("n")], 0));
}

#[test]
fn waits_run_out_and_a_pod_that_always_fails_does_not_keep_the_clock_going() {
    let pods = ["pause", "hang", "fail"].map(|name| pod(name).labelled(&format!("do={name}")));
    let simulation = run(profile().enabling("Custom"), [node("n")].into_iter().chain(pods));
    assert_eq!(placed(&simulation), ["pause"]);
    let messages: Vec<_> = simulation.pending().map(|(_, message)| message.unwrap()).collect();
    assert_eq!(
        messages,
        [
            r#"running Permit plugin "Custom": it is broken"#,
            "0/1 nodes are available: 1 rejected due to timeout after waiting at plugin Custom.",
        ]
    );
}

#[test]
fn a_pod_behind_many_that_time_out_gets_its_turn() {
    let hanging = (0..6).map(|at| pod(&format!("hang{at}")).labelled("do=hang"));
    let pods = hanging.chain([pod("last")]).map(|pod| pod.requesting("cpu=4"));
    let simulation = run(profile().enabling("Custom"), [node("n")].into_iter().chain(pods));
    assert_eq!(placed(&simulation), ["last"]);
}

#[test]
fn an_eviction_still_counts_against_its_budget_after_time_has_passed() {
    let profile = profile()
        .enabling("Custom")
        .configuring("DefaultPreemption", json!({"enforceDisruptionBudgets": true}));
    let budget = object(Kind::PodDisruptionBudget, "default/web")
        .spec(json!({"selector": {"matchLabels": {"app": "web"}}}))
        .status(json!({"disruptionsAllowed": 1}));
    let mut objects = vec![budget, node("spare").with("cpu=1"), pod("slow").labelled("do=pause")];
    for name in ["a", "b"] {
        objects.extend([node(name), pod(name).labelled("app=web").requesting("cpu=4").on(name)]);
        objects.push(pod(&format!("urgent-{name}")).priority(9).requesting("cpu=4"));
    }
    let simulation = run(profile, objects);
    assert_eq!((placed(&simulation), simulation.evicted().len()), (vec!["slow", "urgent-a"], 1));
}
