//! Which pods an extender is asked about, and what its replies do.

use berth_scheduler::{Outcome, Simulation};

use super::*;
use crate::support::cluster::resolve;

fn filtered(kept: &[&str], failed: &[(&str, &str)], unresolvable: &[(&str, &str)]) -> Reply {
    let map = |pairs: &[(&str, &str)]| {
        pairs.iter().map(|(node, reason)| (node.to_string(), reason.to_string())).collect()
    };
    let kept = kept.iter().map(ToString::to_string).collect();
    Reply::Filter { kept, failed: map(failed), unresolvable: map(unresolvable) }
}

#[test]
fn a_filter_decides_among_the_nodes_that_plugins_pass() {
    let stranger = "claims a filtered node \"tainted\" which is not found in the input node list";
    for (reply, expected, if_ignorable) in [
        (Ok(filtered(&["b"], &[], &[])), BoundTo("b"), BoundTo("b")),
        (Ok(filtered(&["b"], &[("b", "busy")], &[])), BoundTo("b"), BoundTo("b")),
        (
            Ok(filtered(&[], &[("a", "busy"), ("b", "busy")], &[("b", "broken")])),
            Pending("0/3 nodes are available: 1 broken, 1 busy, 1 node(s) had untolerated taint"),
            Pending("1 broken, 1 busy"),
        ),
        (
            Ok(filtered(&[], &[], &[])),
            Pending("2 node(s) were rejected by extender http://127.0.0.1:9/0"),
            Pending("were rejected by extender"),
        ),
        (Ok(filtered(&["b", "tainted"], &[], &[])), Pending(stranger), BoundTo("a")),
        (Ok(Reply::Prioritize(Vec::new())), Pending("answered another question"), BoundTo("a")),
        (Err("it is down".to_owned()), Pending("it is down"), BoundTo("a")),
    ] {
        for (ignorable, expected) in [(false, expected), (true, if_ignorable)] {
            let nodes =
                [node("a").with("cpu=64"), node("b"), node("tainted").tainted("x:NoSchedule")];
            let profile = extended([json!({"filterVerb": "filter", "ignorable": ignorable})]);
            let reply = reply.clone();
            let mut cluster = playing(profile, nodes, move |_| reply.clone());
            cluster.when(pod("job").requesting("cpu=2")).then(expected);
            assert_eq!(calls(&cluster), ["job: a b"]);
        }
    }
}

#[test]
fn each_filter_gets_what_the_last_one_left_and_ignorable_ones_come_last() {
    let profile = extended([json!({"filterVerb": "f", "ignorable": true}), filter()]);
    let mut cluster = playing(profile, ["a", "b", "c"].map(node), |call| {
        keeping(call, |node| node != ["b", "a"][call.extender.index])
    });
    cluster.when(pod("job")).then(BoundTo("c"));
    assert_eq!(calls(&cluster), ["job: a b c", "job: b c"]);
}

#[test]
fn an_extender_is_called_for_pods_whose_containers_name_its_resource() {
    let init = |resources| json!({"name": "init", "resources": resources});
    for (pod, is_called) in [
        (pod("job"), false),
        (pod("job").requesting("example.com/other=0"), false),
        (pod("job").spec(json!({"overhead": {DONGLE: "1"}})), false),
        (with_dongle("job"), true),
        (pod("job").requesting(&format!("{DONGLE}=0")), true),
        (pod("job").container(json!({"resources": {"limits": {DONGLE: 0, "cpu": "1"}}})), true),
        (pod("job").pushing("spec.initContainers", init(json!({"limits": {DONGLE: "1"}}))), true),
    ] {
        let mut cluster = playing(extended([dongle_filter()]), [node("n")], agreeing);
        cluster.when(pod.clone()).then(Bound);
        assert_eq!(!calls(&cluster).is_empty(), is_called, "{}", pod.0);
    }
}

#[test]
fn a_pod_that_plugins_reject_everywhere_is_not_asked_about() {
    let mut cluster = playing(extended([filter()]), [node("n")], agreeing);
    cluster.when(pod("job").requesting("cpu=8")).then(Pending("1 Insufficient cpu"));
    assert!(calls(&cluster).is_empty());
}

#[test]
fn a_message_stays_short_whatever_the_reasons() {
    let nodes = (0..500).map(|number| node(&format!("n{number}")));
    let mut cluster = playing(extended([filter()]), nodes, |call| {
        let reasons = offered(call).into_iter().map(|node| (node.clone(), node + &"é".repeat(999)));
        Ok(Reply::Filter { kept: vec![], failed: BTreeMap::new(), unresolvable: reasons.collect() })
    });
    cluster.when(pod("job")).then(Pending("468 node(s) were rejected by extender"));
    assert!(cluster.message("job").unwrap().len() < 10_000);
}

#[test]
fn nodes_outside_the_sample_are_offered_when_the_sample_is_rejected() {
    let profile = extended([filter()]).merged(json!({"percentageOfNodesToScore": 1}));
    let nodes = (0..300).map(|number| node(&format!("n{number}")));
    let mut cluster = playing(profile, nodes, |call| keeping(call, |node| node == "n299"));
    cluster.when(pod("job")).then(BoundTo("n299"));
    let sizes: Vec<_> = cluster.server.calls.iter().map(|call| offered(call).len()).collect();
    assert_eq!(sizes, [100, 100, 100]);
}

#[test]
fn a_profile_that_sends_whole_nodes_samples_them_unless_it_sets_a_percentage() {
    for (spec, extender, size) in [
        (json!({}), filter(), 144),
        (json!({}), json!({"prioritizeVerb": "p", "weight": 1}), 144),
        (json!({"percentageOfNodesToScore": 100}), filter(), 300),
        (json!({}), json!({"filterVerb": "filter", "nodeCacheCapable": true}), 300),
    ] {
        let nodes = (0..300).map(|number| node(&format!("n{number}")));
        let mut cluster = playing(extended([extender]).merged(spec), nodes, agreeing);
        assert_eq!(offered(&cluster.when(pod("job")).then(Bound).server.calls[0]).len(), size);
    }
}

#[test]
fn a_preempt_reply_may_add_pods_for_a_replica_as_for_the_first_preemptor() {
    let script = |call: &Call| {
        let Question::Preempt(plans) = &call.question else { return agreeing(call) };
        let node = plans[0].node.to_string();
        let victims = vec![format!("cpu-{node}"), format!("vram-{node}")];
        Ok(Reply::Preempt([(node, (victims, 0))].into()))
    };
    let running = |name: String, node| pod(&name).metadata(json!({"uid": name})).on(node);
    let objects = ["a", "b"].into_iter().flat_map(|it| {
        let cpu = running(format!("cpu-{it}"), it).requesting("cpu=4");
        [node(it), cpu, running(format!("vram-{it}"), it)]
    });
    let mut cluster = playing(extended([json!({"preemptVerb": "preempt"})]), objects, script);
    for name in ["first", "second"] {
        cluster.when(pod(name).priority(10).requesting("cpu=4")).then(Bound);
    }
    assert_eq!(cluster.server.evicted.len(), 4);
}

#[test]
fn a_preempt_reply_may_add_the_pods_that_the_profile_lets_the_pod_evict() {
    // With `cpu=0` berth needs no victim itself, and only the extender's filter rejects the node.
    for (cpu, added, victims) in [
        ("cpu=4", "vram", &["cpu", "vram"][..]),
        ("cpu=0", "vram", &["vram"]),
        ("cpu=0", "equal", &[]),
        ("cpu=4", "protected", &[]),
        ("cpu=4", "budgeted", &[]),
    ] {
        let is_freed = std::rc::Rc::new(std::cell::Cell::new(false));
        let script = move |call: &Call| match &call.question {
            Question::Preempt(plans) => {
                let uids = plans[0].victims.iter().map(|it| it.uid()).chain([added]);
                is_freed.set(added == "vram");
                Ok(Reply::Preempt([("n".into(), (uids.map(String::from).collect(), 0))].into()))
            }
            _ if is_freed.get() => agreeing(call),
            _ => {
                let failed = [("n".into(), "no vram".into())].into();
                Ok(Reply::Filter { kept: Vec::new(), failed, unresolvable: BTreeMap::new() })
            }
        };
        let protections = json!({
            "enforceDisruptionBudgets": true,
            "protectedPods": {"selector": {"matchLabels": {"app": "protected"}}},
        });
        let profile = extended([json!({"filterVerb": "filter", "preemptVerb": "preempt"})])
            .configuring("DefaultPreemption", protections);
        let running = |name| {
            pod(name).metadata(json!({"uid": name})).labelled(&format!("app={name}")).on("n")
        };
        let budget = manifest::object(berth_scheduler::Kind::PodDisruptionBudget, "default/b")
            .spec(json!({"selector": {"matchLabels": {"app": "budgeted"}}}));
        let objects =
            [node("n"), budget, running("cpu").requesting("cpu=4"), running("equal").priority(9)];
        let objects = objects.into_iter().chain(["vram", "protected", "budgeted"].map(running));

        let mut cluster = playing(profile, objects, script);
        cluster.when(pod("job").priority(9).requesting(cpu));
        cluster.then(if victims.is_empty() {
            Pending("which the pod may not evict")
        } else {
            Bound
        });
        assert_eq!(cluster.server.evicted, victims, "{cpu} with {added}");
    }
}

#[test]
fn a_score_counts_ten_times_its_weight() {
    // The plugins put the idle node 50 points ahead.
    for (scores, weight, winner) in [
        (Ok(vec![("busy", 4)]), 1, "idle"),
        (Ok(vec![("busy", 6)]), 1, "busy"),
        (Ok(vec![("busy", 3)]), 2, "busy"),
        (Ok(vec![("busy", 3), ("busy", 3)]), 1, "busy"),
        (Ok(vec![("idle", -6)]), 1, "busy"),
        (Ok(vec![("busy", i64::MAX), ("idle", i64::MIN)]), 1000, "busy"),
        (Ok(vec![("cordoned", 10), ("unknown", 10)]), 9, "idle"),
        (Err("it is down".to_owned()), 1, "idle"),
    ] {
        let old = pod("old").requesting("cpu=2,memory=4Gi").on("busy");
        let objects = [node("busy"), node("idle"), node("cordoned").cordoned(), old];
        let reply = scores.map(|scores| {
            Reply::Prioritize(scores.iter().map(|(node, it)| (node.to_string(), *it)).collect())
        });
        let profile = extended([json!({"prioritizeVerb": "rank", "weight": weight})]);
        playing(profile, objects, move |_| reply.clone())
            .when(pod("job").requesting("cpu=1,memory=2Gi"))
            .then(BoundTo(winner));
    }
}

#[test]
fn a_single_node_is_not_scored() {
    let profile = extended([json!({"filterVerb": "f", "prioritizeVerb": "p", "weight": 1})]);
    let mut cluster = playing(profile, ["a", "b"].map(node), |it| keeping(it, |node| node == "b"));
    cluster.when(pod("job")).then(BoundTo("b"));
    assert_eq!(calls(&cluster), ["job: a b"]);
}

#[test]
fn a_preemption_is_narrowed_to_what_was_offered_and_still_makes_room() {
    let none = "preemption: no candidate node for preemption";
    let ok = |nodes: &[(&str, &[&str], usize)]| {
        let plans = nodes.iter().map(|(node, uids, violations)| {
            (node.to_string(), (uids.iter().map(ToString::to_string).collect(), *violations))
        });
        Ok(Reply::Preempt(plans.collect()))
    };
    let (cheap, dear): (&[&str], &[&str]) = (&["cheap"], &["dear-1", "dear-2"]);
    for (reply, expected, if_ignorable) in [
        (ok(&[("a", cheap, 0), ("b", dear, 0)]), BoundTo("a"), BoundTo("a")),
        (ok(&[("a", cheap, 1), ("b", dear, 0)]), BoundTo("b"), BoundTo("b")),
        (ok(&[("b", dear, 0)]), BoundTo("b"), BoundTo("b")),
        (ok(&[]), Pending(none), Pending(none)),
        (ok(&[("b", &["dear-1"], 0)]), Pending(none), Pending(none)),
        (ok(&[("a", &[], 0), ("b", dear, 0)]), Pending("at least one victim pod"), BoundTo("b")),
        (ok(&[("a", &["cheap", "vip"], 0)]), Pending("victim with UID \"vip\""), BoundTo("a")),
        (ok(&[("c", cheap, 0)]), Pending("node \"c\" which it was not offered"), BoundTo("a")),
        (Err("it is down".to_owned()), Pending("preemption: it is down"), BoundTo("a")),
    ] {
        for (ignorable, expected) in [(false, expected), (true, if_ignorable)] {
            let running = |name, cpu: &str, priority, node| {
                pod(name).metadata(json!({"uid": name})).requesting(cpu).priority(priority).on(node)
            };
            let objects = [
                node("a"),
                node("b"),
                running("cheap", "cpu=4", 0, "a"),
                running("vip", "cpu=0", 1000, "a"),
                running("dear-1", "cpu=2", 10, "b"),
                running("dear-2", "cpu=2", 10, "b"),
            ];
            let profile = extended([json!({"preemptVerb": "preempt", "ignorable": ignorable})]);
            let reply = reply.clone();
            let mut cluster = playing(profile, objects, move |_| reply.clone());
            cluster.when(pod("job").requesting("cpu=4").priority(100)).then(expected);
            let victims = match expected {
                BoundTo("a") => cheap,
                BoundTo(_) => dear,
                _ => &[],
            };
            assert_eq!(cluster.server.evicted, victims);
            assert_eq!(calls(&cluster), ["job: a b"]);
        }
    }
}

#[test]
fn the_nominated_node_is_offered_first_and_alone() {
    for (wanted, expected) in [("a", &["job: a"][..]), ("b", &["job: a", "job: b c"])] {
        let nodes = ["a", "b", "c"].map(node);
        let mut cluster =
            playing(extended([filter()]), nodes, move |it| keeping(it, |node| node == wanted));
        cluster.when(pod("job").status(json!({"nominatedNodeName": "a"}))).then(BoundTo(wanted));
        assert_eq!(calls(&cluster), expected);
    }
}

#[test]
fn a_failed_binding_gives_the_room_back_unless_the_extender_is_ignorable() {
    for (ignorable, expected, rival) in
        [(false, Pending("locked"), Bound), (true, Bound, Pending("Insufficient cpu"))]
    {
        let resources = json!([{"name": DONGLE, "ignoredByScheduler": true}]);
        let binder =
            json!({"bindVerb": "b", "ignorable": ignorable, "managedResources": resources});
        given(extended([binder]), [node("n")])
            .refuse_next(Verb::BindThrough, Outcome::Failed("locked".into()))
            .when(with_dongle("job").requesting("cpu=4"))
            .then(expected)
            .hold(Lane::Requests(Verb::BindThrough))
            .when(pod("rival").requesting("cpu=4"))
            .then(rival);
    }
}

#[test]
fn simulations_and_explanations_go_on_without_extenders() {
    let spec = extended([json!({"filterVerb": "filter", "bindVerb": "bind"})]);
    let profile = resolve(&spec, &Registry::default());
    let mut simulation = Simulation::new(Registry::default(), &profile, 0).unwrap();
    [node("n"), pod("job")].iter().for_each(|object| simulation.add(object.decode()));
    while simulation.step() {}
    assert_eq!(simulation.placed().len(), 1);

    let (mut cluster, job) = (given(spec, [node("n")]), pod("job").decode());
    let explanation = cluster.engine.explain(cluster.now, "berth", job.as_pod().unwrap()).unwrap();
    assert_eq!(explanation.ranking[0].node, "n");
    assert!(cluster.engine.poll_effect().is_none());
}
