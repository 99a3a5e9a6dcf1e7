//! Attempts that take several turns.

use std::collections::BTreeMap;

use berth_scheduler::{Effect, extender};

use super::*;
use crate::support::generator::{Dice, for_seeds};

/// A few dry runs' worth.
const SHORT: u64 = 3500;

/// Nodes in three racks, each with up to four pods of one CPU that can be evicted.
fn crowded(dice: &mut Dice, nodes: usize) -> Vec<Manifest> {
    let mut objects = Vec::new();
    for at in 0..nodes {
        objects.push(node(&format!("n{at}")).labelled(&format!("rack={}", at % 3)));
        for slot in 0..dice.within(1..5) {
            let low = pod(&format!("low{at}-{slot}")).requesting("cpu=1").on(&format!("n{at}"));
            objects.push(low.priority(dice.within(0..5) as i32).labelled(dice.one_of(["db", ""])));
        }
    }
    let budget = object(Kind::PodDisruptionBudget, "default/db")
        .spec(json!({"selector": {"matchExpressions": [{"key": "db", "operator": "Exists"}]}}));
    objects.push(budget.status(json!({"disruptionsAllowed": dice.within(0..6)})));
    objects
}

/// A gang of alike or unlike members, which may preempt or be held to a rack.
fn some_gang(dice: &mut Dice, sizes: Range<usize>) -> (Vec<Manifest>, usize, bool) {
    let (size, priority, cpus) = (dice.within(sizes), dice.one_of([0, 9, 9]), dice.within(2..6));
    let topology = dice.one_of(["required", "preferred", "no"]);
    let annotations = json!({format!("scheduling.berth.dev/{topology}-topology"): "rack"});
    let members = (0..size).map(|at| {
        member("g", at).priority(priority).requesting(&format!("cpu={}", dice.within(1..cpus)))
    });
    let group = group("g", size).metadata(json!({"annotations": annotations}));
    (members.chain([group]).collect(), size, topology == "required")
}

#[test]
fn on_a_still_cluster_short_turns_decide_as_one_long_turn_does() {
    let mut resumed = 0;
    for_seeds(60, |seed| {
        let dice = &mut Dice::new(seed, 0);
        let objects = crowded(dice, 18);
        let subject = match dice.percent(30) {
            true => {
                vec![pod("p").priority(9).requesting(dice.one_of(["cpu=4", "cpu=4,memory=9Gi"]))]
            }
            false => some_gang(dice, 6..20).0,
        };
        // A gang's member may have only half of a turn, in which it must be able to preempt.
        let [long, short] = [u64::MAX, 2 * SHORT].map(|steps| {
            let mut cluster = with_turns_of(steps, Registry::default(), seed)
                .given(profile().enabling("Coscheduling"), objects.clone());
            cluster.hold(Lane::Watch(Kind::Pod));
            subject.iter().for_each(|object| cluster.server.apply(object.clone()));
            cluster.hold(Lane::Answers(Verb::Evict)).hold(Lane::Requests(Verb::Evict));
            cluster.release(Lane::Watch(Kind::Pod));
            let victims = cluster.outbox.iter().filter_map(|effect| match effect {
                Effect::Evict { victim, .. } => Some(victim.name().to_owned()),
                _ => None,
            });
            let pods = cluster.server.list(Kind::Pod).map(|pod| {
                let message = cluster.message(pod.name());
                format!(
                    "{} {:?} {:?} {message:?}",
                    pod.name(),
                    pod.node_name(),
                    pod.nominated_node()
                )
            });
            (cluster.attempts, pods.chain(victims).collect::<Vec<_>>())
        });
        assert_eq!(long.1, short.1);
        resumed += usize::from(short.0 > long.0);
    });
    assert!(resumed >= 30, "only {resumed} attempts took several turns");
}

/// The whole CPUs that bound pods take on each node.
fn cpus_by_node(cluster: &Cluster) -> BTreeMap<&str, u32> {
    let mut used = BTreeMap::new();
    for pod in cluster.server.list(Kind::Pod) {
        let cpus: u32 = pod.text("/spec/containers/0/resources/requests/cpu").parse().unwrap();
        pod.node_name().into_iter().for_each(|node| *used.entry(node).or_default() += cpus);
    }
    used
}

fn change_something(cluster: &mut Cluster, dice: &mut Dice, serial: usize) {
    let (name, rack) = (format!("n{}", dice.within(0..24)), format!("rack={}", dice.within(0..3)));
    let pods = || cluster.server.list(Kind::Pod).cloned();
    let has_room = cpus_by_node(cluster).get(&*name).is_none_or(|used| *used < 4);
    let is_member = |pod: &Manifest| pod.name().starts_with('g');
    let (other, member) =
        (dice.among(pods().filter(|it| !is_member(it))), dice.among(pods().filter(is_member)));
    match dice.within(0..6) {
        0 => cluster.server.delete(Kind::Node, &node(&name).key()),
        1 => cluster.server.apply(node(&name).labelled(&rack)),
        2 => other.into_iter().for_each(|pod| cluster.server.delete(Kind::Pod, &pod.key())),
        3 if has_room => cluster
            .server
            .apply(pod(&format!("foreign{serial}")).priority(99).requesting("cpu=1").on(&name)),
        4 => member.into_iter().for_each(|pod| {
            cluster
                .server
                .apply(pod.metadata(json!({"annotations": {"seen": serial.to_string()}})));
        }),
        _ => {}
    }
}

#[test]
fn whatever_changes_between_its_turns_a_gang_starts_whole_where_it_may() {
    let (mut started, mut interrupted) = (0, 0);
    for_seeds(60, |seed| {
        let dice = &mut Dice::new(seed, 0);
        let mut cluster = with_turns_of(SHORT, Registry::default(), seed)
            .given(profile().enabling("Coscheduling"), crowded(dice, 18));
        let (gang, size, is_confined) = some_gang(dice, 2..12);
        cluster.turns_after(gang, 1);
        for serial in 0..40 {
            if !cluster.server.bound.is_empty() {
                break;
            }
            interrupted += usize::from(serial == 0 && cluster.message("g0").is_none());
            change_something(&mut cluster, dice, serial);
            cluster.now = cluster.now + std::time::Duration::from_millis(500);
            cluster.turns_after([], 1);
            assert!(cpus_by_node(&cluster).values().all(|used| *used <= 4));
        }
        let bound = cluster.server.bound.clone();
        assert!(bound.is_empty() || bound.len() == size, "{bound:?}");
        let node_of = |name: &String| cluster.find(Kind::Node, cluster.pod(name).node_name()?);
        let mut racks: Vec<_> =
            bound.iter().map(|it| node_of(it).unwrap().text("/metadata/labels/rack")).collect();
        racks.dedup();
        assert!(!is_confined || racks.len() <= 1, "{racks:?}");
        assert!(cluster.server.evicted.iter().all(|victim| victim.starts_with("low")));
        started += usize::from(!bound.is_empty());

        // A member that a trial had left on a node would still take room there.
        for pod in cluster.server.list(Kind::Pod).cloned().collect::<Vec<_>>() {
            cluster.server.delete(Kind::Pod, &pod.key());
        }
        let view = cluster.settle().engine.view();
        assert_eq!(view.nodes().iter().flat_map(|node| view.pods_on(node)).count(), 0);
    });
    assert!(started >= 30 && interrupted >= 20, "{started} started, {interrupted} interrupted");
}

/// Forty nodes that are each filled by the pod `on-n{at}` of priority `at`, and a preemptor that has
/// examined some of them.
fn halfway_through_a_preemption(spec: Manifest) -> Cluster {
    let nodes = (0..40).flat_map(|at| {
        let name = format!("n{at}");
        [node(&name), pod(&format!("on-{name}")).priority(at).requesting("cpu=4").on(&name)]
    });
    let mut cluster = with_turns_of(4000, Registry::default(), 0).given(spec, nodes);
    cluster.turns_after([pod("p").priority(99).requesting("cpu=4")], 1).expect("p", Untouched);
    cluster
}

#[test]
fn a_candidate_of_an_earlier_turn_is_examined_again_before_anyone_is_evicted() {
    let mut cluster = halfway_through_a_preemption(profile().configuring(
        "DefaultPreemption",
        json!({"protectedPods": {"selector": {"matchLabels": {"keep": "yes"}}}}),
    ));
    for at in 0..39 {
        let protected = cluster.pod(&format!("on-n{at}")).clone().labelled("keep=yes");
        cluster.server.apply(protected);
    }
    assert_eq!(cluster.settle().server.evicted, ["on-n39"]);
}

#[test]
fn a_cure_that_came_during_a_failed_attempt_is_not_missed() {
    let nodes = (0..40).flat_map(|at| {
        let name = format!("n{at}");
        let on_it = |prefix, priority| pod(&format!("{prefix}{at}")).priority(priority).on(&name);
        [node(&name), on_it("low", 0).requesting("cpu=2"), on_it("high", 99).requesting("cpu=2")]
    });
    let nodes: Vec<_> = nodes.collect();
    let mut waited = 0;
    for at in 0..40 {
        let mut cluster =
            with_turns_of(4000, Registry::default(), 0).given(profile(), nodes.clone());
        cluster.turns_after([pod("p").priority(9).requesting("cpu=4")], 1).expect("p", Untouched);
        waited += usize::from(cluster.delete(pod(&format!("high{at}"))).server.bound.is_empty());
        cluster.wait_secs(1).expect("p", BoundTo(&format!("n{at}")));
    }
    assert!(waited > 0);
}

#[test]
fn a_new_leader_or_an_edited_profile_starts_the_attempt_over() {
    let mut cluster = halfway_through_a_preemption(profile());
    cluster.engine.stand_by(cluster.now);
    assert_eq!(cluster.settle().server.evicted, ["on-n0"]);

    let mut cluster = halfway_through_a_preemption(profile());
    cluster.set_profile(&profile().disabling("postFilter", "DefaultPreemption"));
    assert_eq!(cluster.expect("p", Pending("40 Insufficient cpu")).server.evicted, [""; 0]);
}

#[test]
fn an_extender_is_asked_once_about_a_preemption_of_several_turns() {
    let extender = json!({"urlPrefix": "http://127.0.0.1:1", "preemptVerb": "preempt"});
    let mut cluster = halfway_through_a_preemption(profile().pushing("extenders", extender));
    cluster.server.extenders = Some(Box::new(|call| {
        let extender::Question::Preempt(plans) = &call.question else { panic!("{call:?}") };
        let plans = plans.iter().filter(|plan| plan.node == *"n7");
        let uids = |plan: &extender::Plan| plan.victims.iter().map(|it| it.uid().into()).collect();
        Ok(extender::Reply::Preempt(plans.map(|it| (it.node.to_string(), (uids(it), 0))).collect()))
    }));
    assert_eq!(cluster.settle().server.evicted, ["on-n7"]);
    assert_eq!(cluster.server.calls.len(), 1);
}

#[test]
fn a_victim_that_has_become_protected_since_an_extender_allowed_it_stays() {
    let extender = json!({"urlPrefix": "http://127.0.0.1:1", "preemptVerb": "preempt"});
    let protected = json!({"protectedPods": {"selector": {"matchLabels": {"keep": "yes"}}}});
    let spec = profile().pushing("extenders", extender).configuring("DefaultPreemption", protected);
    let low = |at| pod(&format!("on-n{at}")).priority(at).requesting("cpu=4").on(&format!("n{at}"));
    let mut cluster = given(spec, [node("n0"), node("n1"), low(0), low(1)]);
    cluster.server.extenders = Some(Box::new(|call| {
        let extender::Question::Preempt(plans) = &call.question else { panic!("{call:?}") };
        let uids = |plan: &extender::Plan| plan.victims.iter().map(|it| it.uid().into()).collect();
        let plans = plans.iter().map(|it| (it.node.to_string(), (uids(it), 0)));
        Ok(extender::Reply::Preempt(plans.collect()))
    }));
    let replies = Lane::Answers(Verb::Consult(0));
    cluster.hold(replies).when(pod("p").priority(9).requesting("cpu=4"));
    cluster.edit(pod("on-n0"), |it| it.labelled("keep=yes"));
    assert_eq!(cluster.release(replies).server.evicted, ["on-n1"]);
}

#[test]
fn any_number_of_long_attempts_that_take_turns_come_to_an_end() {
    let extender = json!({"urlPrefix": "http://127.0.0.1:1", "filterVerb": "filter"});
    for spec in [profile(), profile().pushing("extenders", extender)] {
        for profiles in [1, 6] {
            // The extender rejects the empty node, and no eviction frees enough on the others.
            let nodes = (0..40).flat_map(|at| {
                let name = format!("n{at}");
                let on_it = |prefix| pod(&format!("{prefix}{at}")).requesting("cpu=2").on(&name);
                [node(&name), on_it("low"), on_it("high").priority(99)]
            });
            let empty = spec.0.get("extenders").map(|_| node("empty"));
            let mut cluster =
                with_turns_of(4000, Registry::default(), 0).given(profile(), nodes.chain(empty));
            cluster.server.extenders = Some(Box::new(|_| {
                let unresolvable = [("empty".into(), "no dongle".into())].into();
                Ok(extender::Reply::Filter {
                    kept: Vec::new(),
                    failed: BTreeMap::new(),
                    unresolvable,
                })
            }));
            for at in 0..profiles {
                cluster
                    .set_profile(&spec.clone().merged(json!({"schedulerName": format!("s{at}")})));
            }
            let preemptors = (0..6).map(|at| {
                let preemptor = pod(&format!("p{at}")).priority(9).requesting("cpu=4");
                preemptor.scheduled_by(&format!("s{}", at % profiles))
            });
            cluster.turns_after(preemptors, 300);
            (0..6).for_each(|at| {
                _ = cluster.expect(&format!("p{at}"), Pending("40 Insufficient cpu"))
            });
        }
    }
}

#[test]
fn a_node_that_takes_more_than_a_turn_does_not_keep_a_preemptor_from_the_others() {
    let small = (0..100).map(|at| pod(&format!("small{at}")).requesting("cpu=40m").on("crowded"));
    let objects = [node("crowded"), node("n"), pod("low").priority(1).requesting("cpu=4").on("n")];
    with_turns_of(4000, Registry::default(), 0)
        .given(profile(), objects.into_iter().chain(small))
        .when(pod("p").priority(9).requesting("cpu=4"))
        .then(BoundTo("n"));
}

#[test]
fn a_gang_whose_first_member_needs_more_than_a_turn_is_given_up_and_holds_no_room() {
    let tolerations = Vec::from_iter((0..500).map(|at| json!({"key": format!("k{at}")})));
    let large = |at| member("g", at).requesting("cpu=2").spec(json!({"tolerations": tolerations}));
    with_turns_of(4000, Registry::default(), 0)
        .given(profile().enabling("Coscheduling"), [node("n"), group("g", 2), large(0), large(1)])
        .expect("g1", Pending(GIVEN_UP))
        .when(pod("p").requesting("cpu=4"))
        .then(Bound);
}

#[test]
fn replicas_that_share_a_survey_still_respect_a_budget_together() {
    let objects = (0..130).flat_map(|at| {
        let low = pod(&format!("low{at}")).requesting("cpu=4").on(&format!("n{at}"));
        [node(&format!("n{at}")), if at < 125 { low.labelled("app=db") } else { low.priority(5) }]
    });
    let budget = object(Kind::PodDisruptionBudget, "default/db")
        .spec(json!({"selector": {"matchLabels": {"app": "db"}}}))
        .status(json!({"disruptionsAllowed": 3}));
    let search = json!({"minCandidateNodesAbsolute": 110});
    let spec = profile().enabling("Coscheduling").configuring("DefaultPreemption", search);
    let members = (0..8).map(|at| member("g", at).priority(9).requesting("cpu=4"));
    let mut cluster = given(spec, objects.chain([budget]));
    let evicted = &cluster.apply(members.chain([group("g", 8)])).server.evicted;
    let covered = evicted.iter().filter(|name| name[3..].parse::<u32>().unwrap() < 125);
    assert_eq!((evicted.len(), covered.count()), (8, 3));
}

#[test]
fn a_victim_that_changes_and_changes_back_between_two_turns_is_evicted() {
    for seed in 0..8 {
        let nodes = (0..40).flat_map(|at| {
            let name = format!("n{at}");
            [node(&name), pod(&format!("on-{name}")).priority(at).requesting("cpu=4").on(&name)]
        });
        let mut cluster = with_turns_of(4000, Registry::default(), seed).given(profile(), nodes);
        cluster.turns_after([pod("p").priority(99).requesting("cpu=4")], 1);
        for ready in ["True", "False"] {
            let status = json!({"conditions": [{"type": "Ready", "status": ready}]});
            let pod = cluster.pod("on-n0").clone().status(status);
            cluster.server.apply(pod);
            cluster.exchange();
        }
        assert_eq!(cluster.settle().server.evicted, ["on-n0"], "seed {seed}");
    }
}
