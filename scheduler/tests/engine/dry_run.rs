//! Another crate's plugins in preemption: its filter in the dry run, and its own PostFilter.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use berth_scheduler::{
    Attempt, ExtensionPoint, Plugin, PluginError, Pod, PostFilter, Reads, Registry, Release,
    Severity, Sieve, View,
    preemption::{Candidate, NodeStatus, Search, find_candidates},
};

use crate::support::*;

/// Says whether a node takes `urgent`, from the names of the pods that it is shown there.
type Rule = fn(&[&str]) -> Result<bool, PluginError>;

/// A filter that writes down each node that it is asked about, as `node: pod pod`.
#[derive(Clone)]
struct Recorder {
    rule: Rule,
    calls: Arc<Mutex<Vec<String>>>,
}

impl Plugin for Recorder {
    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        for node in sieve.nodes().clone().iter().filter(|_| pod.name() == "urgent") {
            let mut pods: Vec<_> = view.pods_on(node).map(|pod| pod.name()).collect();
            pods.sort_unstable();
            self.calls.lock().unwrap().push(format!(
                "{}: {}",
                view.node(node).name(),
                pods.join(" ")
            ));
            if !(self.rule)(&pods)? {
                sieve
                    .reject_if(Severity::Resolvable, "the recorder objects", |other| other == node);
            }
        }
        Ok(())
    }
}

fn running(name: &str, node: &str, priority: i32, cpu: u32) -> Manifest {
    pod(name).on(node).priority(priority).requesting(&format!("cpu={cpu}"))
}

fn urgent() -> Manifest {
    pod("urgent").priority(100).requesting("cpu=2")
}

/// A pod for which room is held on `n`. Its gate keeps it from being placed.
fn nominated(name: &str, priority: i32) -> Manifest {
    let gated = pod(name).priority(priority).spec(json!({"schedulingGates": [{"name": "hold"}]}));
    gated.status(json!({"nominatedNodeName": "n"}))
}

/// Lets `urgent` preempt on `n`, where `victim` must go and `anchor` cannot.
fn recorded(rule: Rule, others: impl IntoIterator<Item = Manifest>) -> (Cluster, Vec<String>) {
    let (mut registry, recorder) = (Registry::default(), Recorder { rule, calls: Arc::default() });
    let calls = recorder.calls.clone();
    registry.add("Recorder", &[ExtensionPoint::Filter], move |_| Ok(recorder.clone()));
    let present =
        [node("n"), running("anchor", "n", 500, 0), running("victim", "n", 0, 4).lingering()];
    let mut cluster = Cluster::new(registry, 0).given(profile().enabling("Recorder"), present);
    cluster.apply(others).when(urgent());
    let calls = calls.lock().unwrap().clone();
    (cluster, calls)
}

#[test]
fn the_dry_run_calls_a_filter_with_and_without_the_nominated_pods_that_do_not_give_way() {
    for (others, passes) in [
        (vec![], &["n: anchor"][..]),
        (vec![nominated("lower", 99)], &["n: anchor"]),
        (vec![nominated("equal", 100)], &["n: anchor equal", "n: anchor"]),
        (
            vec![nominated("higher", 101), nominated("lower", 99)],
            &["n: anchor higher", "n: anchor"],
        ),
    ] {
        let (cluster, calls) = recorded(|_| Ok(true), others);
        assert_eq!(calls, passes.repeat(2), "once to find the plan, and once to vet it");
        assert_eq!(cluster.server.evicted, ["victim"]);
    }
}

#[test]
fn a_rejection_in_either_pass_removes_the_candidate() {
    let rules: [Rule; 2] =
        [|pods| Ok(!pods.contains(&"equal")), |pods| Ok(pods.contains(&"equal"))];
    for rule in rules {
        let (mut cluster, _) = recorded(rule, [nominated("equal", 100)]);
        cluster.then(Pending("preemption: 0/1 nodes are available: 1 the recorder objects."));
        assert!(cluster.server.evicted.is_empty());
    }
}

#[test]
fn a_filter_can_ask_for_more_victims_than_resources_do() {
    let (cluster, _) = recorded(
        |pods| Ok(!pods.contains(&"noisy")),
        [running("noisy", "n", 1, 0), running("quiet", "n", 1, 0)],
    );
    assert_eq!(cluster.server.evicted, ["noisy", "victim"]);
}

#[test]
fn after_an_error_in_either_pass_or_in_the_reprieve_nobody_on_that_node_is_evicted() {
    fn failing(fails: bool) -> Result<bool, PluginError> {
        if fails { Err(PluginError::new("no answer")) } else { Ok(true) }
    }
    let rules: [Rule; 3] = [
        |pods| failing(pods == ["anchor", "equal"]),
        |pods| failing(pods == ["anchor"]),
        |pods| failing(pods.contains(&"spared")),
    ];
    for rule in rules {
        let others = [nominated("equal", 100), running("spared", "n", 1, 0)];
        let (mut cluster, _) = recorded(rule, others.clone());
        cluster.then(Pending("preemption: running \"Recorder\" filter plugin: no answer"));
        assert!(cluster.server.evicted.is_empty());

        let elsewhere = [node("other"), running("dearer", "other", 50, 4)];
        let (cluster, _) = recorded(rule, others.into_iter().chain(elsewhere));
        assert_eq!(cluster.server.evicted, ["dearer"]);
    }
}

/// Before 1.36 it rejects the nodes that have the label `closed`.
struct Closing;

impl Plugin for Closing {
    fn reads(&self) -> Reads {
        Reads::OneNode
    }

    fn filter(&self, _: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        sieve.reject_if(Severity::Resolvable, "closed", |node| {
            view.release() < Release::V1_36 && view.node(node).labels().get("closed").is_some()
        });
        Ok(())
    }
}

#[test]
fn replicas_that_only_the_dry_run_has_rejected_all_preempt_once_that_is_cured() {
    let cures: [fn(&mut Cluster); 2] =
        [|cluster| _ = cluster.when(node("n")), |cluster| _ = cluster.upgrade_to(Release::V1_36)];
    for cure in cures {
        let mut registry = Registry::default();
        registry.add("Closing", &[ExtensionPoint::Filter], |_| Ok(Closing));
        let present = [node("n").labelled("closed=yes"), running("victim", "n", 0, 4)];
        let mut cluster = Cluster::new(registry, 0).given(profile().enabling("Closing"), present);
        cluster.when(urgent()).when(urgent().metadata(json!({"name": "replica"})));
        cluster.delete(urgent()).then(Pending("preemption: 0/1 nodes are available: 1 closed."));
        cure(&mut cluster);
        cluster.wait_secs(11).then(Bound);
    }
}

struct OwnPostFilter<F>(F);

impl<F: Fn(&Attempt<'_>) -> PostFilter> Plugin for OwnPostFilter<F> {
    fn post_filter(&self, attempt: &Attempt<'_>) -> Result<PostFilter, PluginError> {
        Ok(self.0(attempt))
    }
}

/// Two candidates, and one node of each other kind.
fn surveyed(
    decide: impl Fn(&Attempt<'_>) -> PostFilter + Clone + Send + Sync + 'static,
) -> Cluster {
    let mut registry = Registry::default();
    registry.add("Own", &[ExtensionPoint::PostFilter], move |_| Ok(OwnPostFilter(decide.clone())));
    let own_way = profile().disabling("postFilter", "DefaultPreemption").enabling("Own");
    let mut cluster =
        Cluster::new(registry, 0).given(own_way, ["cheap", "dear", "equal", "mixed"].map(node));
    cluster.apply([
        node("closed").cordoned(),
        running("a", "cheap", 1, 4),
        running("b", "dear", 2, 4),
    ]);
    cluster.apply([
        running("c", "equal", 100, 4),
        running("d", "mixed", 100, 3),
        running("e", "mixed", 0, 1),
    ]);
    cluster.when(urgent());
    cluster
}

fn statuses(search: Search) -> BTreeMap<String, String> {
    let seen = Arc::new(Mutex::new(BTreeMap::new()));
    let record = seen.clone();
    let cluster = surveyed(move |attempt| {
        let (survey, again) = (find_candidates(attempt, search), find_candidates(attempt, search));
        for node in attempt.view().nodes().iter() {
            assert_eq!(survey.status(node), again.status(node), "the search keeps no state");
            let status = match survey.status(node) {
                NodeStatus::Candidate(plan) => format!("evict {}", plan.victims()[0].name()),
                NodeStatus::StillUnfit(why) => format!("{}: {}", why[0].plugin(), why[0].reason()),
                other => format!("{other:?}"),
            };
            record.lock().unwrap().insert(attempt.view().node(node).name().into(), status);
        }
        PostFilter::Pass(String::new())
    });
    assert!(cluster.server.evicted.is_empty(), "finding candidates evicts nobody");
    seen.lock().unwrap().clone()
}

#[test]
fn finding_candidates_gives_every_node_a_status() {
    let expected = [
        ("cheap", "evict a"),
        ("closed", "Unhelpful"),
        ("dear", "evict b"),
        ("equal", "NoVictims"),
        ("mixed", "NodeResourcesFit: Insufficient cpu"),
    ];
    assert_eq!(
        statuses(Search::EXHAUSTIVE),
        expected.map(|(node, it)| (node.into(), it.into())).into()
    );

    let short = statuses(Search::until(1));
    let mut candidates = [&short["cheap"][..5], &short["dear"][..5]];
    candidates.sort_unstable();
    assert_eq!(candidates, ["NotEx", "evict"]);
}

#[test]
fn another_crates_post_filter_can_choose_among_the_candidates() {
    let mut cluster = surveyed(|attempt| {
        let survey = find_candidates(attempt, Search::EXHAUSTIVE);
        let dearest = survey.candidates().max_by_key(|plan| plan.victims()[0].priority());
        PostFilter::Preempt(dearest.unwrap().clone())
    });
    assert_eq!(cluster.then(BoundTo("dear")).server.evicted, ["b"]);
}

#[test]
fn a_plan_that_would_not_make_room_evicts_nobody() {
    for (target, source) in [("mixed", "mixed"), ("equal", "cheap")] {
        let mut cluster = surveyed(move |attempt| {
            let node = |name| attempt.view().find_node(name).unwrap();
            let lesser = attempt.view().pods_on(node(source)).filter(|pod| pod.priority() < 100);
            PostFilter::Preempt(Candidate::new(node(target), lesser.cloned().collect()))
        });
        assert!(cluster.then(Pending("would not make room")).server.evicted.is_empty());
    }
}
