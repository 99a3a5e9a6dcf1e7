//! The guard, called by the real API server at loopback addresses, beside the real kube-scheduler.

use std::collections::BTreeMap;

use anyhow::Result;
use berth_e2e::{
    KubeScheduler, Object, Port, Scheduler, World,
    guard::{GuardedReplicas, VIA_LEADER, VIA_STANDBY, Via, bind},
    manifests,
    objects::{SCHEDULER, node, plugin_args, pod, profile},
    runtime,
};
use serde_json::json;

use crate::{
    berth,
    leadership::leads,
    proxy::{Fault, Proxy},
    routing,
};

const NEIGHBOUR: &str = "neighbour";
const BURSTS: usize = 20;
const NODES_PER_BURST: usize = 2;
const PODS_PER_NODE: usize = 4;

fn counted(replica: &Scheduler, result: &str) -> f64 {
    let metrics = replica.metrics().unwrap();
    metrics.sum("berth_guarded_bindings_total", &[("result", result)]).unwrap()
}

fn theirs(via: &str, name: &str, cpu: &str) -> Object {
    pod(&format!("{via}-{name}")).scheduled_by(NEIGHBOUR).cpu(cpu)
}

/// Gives each scheduler enough pods to fill a new pool of nodes alone. Returns the most pods that
/// one of those nodes has once the pool is full, and removes it all.
fn burst(world: &World, number: usize) -> usize {
    let (api, pool, room) = (world.api(), number.to_string(), NODES_PER_BURST * PODS_PER_NODE);
    let nodes = (0..NODES_PER_BURST).map(|at| node(&format!("n{pool}-{at}")).label("pool", &pool));
    let pairs = (0..room).zip([VIA_LEADER, VIA_STANDBY].iter().cycle()).flat_map(|(at, via)| {
        [theirs(via, &format!("{pool}-{at}"), "1"), pod(&format!("ours-{pool}-{at}")).cpu("1")]
    });
    let pods = pairs.map(|pod| pod.spec(json!({"nodeSelector": {"pool": pool}})));
    let (nodes, pods) = (Vec::from_iter(nodes), Vec::from_iter(pods));
    let stored = || api.list("/api/v1/namespaces/default/pods").unwrap();

    // Either the pods arrive together, or the room that they wait for does.
    if number.is_multiple_of(2) {
        api.create_all(&nodes).and_then(|()| api.create_all(&pods)).unwrap();
    } else {
        api.create_all(&pods).unwrap();
        world.eventually("the pods wait", || stored().iter().all(Object::was_attempted));
        api.create_all(&nodes).unwrap();
    }
    let (mut bound, mut waiting) = (Vec::new(), Vec::new());
    world.eventually("the pool is full", || {
        (bound, waiting) = stored().into_iter().partition(|pod| pod.node_name().is_some());
        bound.len() >= room
    });
    // A binding that is still in flight either shows in the deleted pod, or fails.
    for name in waiting.iter().map(Object::name) {
        bound.push(api.request(http::Method::DELETE, &pod(name).path(), None).unwrap());
    }
    api.delete_all(&[nodes, pods].concat()).unwrap();

    let mut per_node = BTreeMap::<_, usize>::new();
    bound.iter().filter_map(Object::node_name).for_each(|it| *per_node.entry(it).or_default() += 1);
    per_node.into_values().max().unwrap_or(0)
}

#[test]
fn beside_kube_scheduler_no_burst_overfills_a_node_until_the_guard_is_removed() -> Result<()> {
    let world = World::disposable_reference();
    let strategy = json!({"scoringStrategy": {"type": "MostAllocated"}});
    let packing = plugin_args("NodeResourcesFit", strategy);
    world.add(profile(SCHEDULER, packing.clone()));
    let _neighbour = KubeScheduler::new(NEIGHBOUR, &packing).start(&world)?;
    let replicas = GuardedReplicas::start(&world, berth())?;

    for number in 0..BURSTS {
        assert_eq!(burst(&world, number), PODS_PER_NODE, "burst {number}");
    }
    assert!(counted(&replicas.leader, "refused") > 0.0);
    assert!(counted(&replicas.standby, "forwarded") > 0.0);
    assert_eq!(replicas.leader.metrics()?.sum("berth_overfilled_nodes_total", &[]), Some(0.0));

    world.delete(&replicas.configuration);
    let overfills = (BURSTS..2 * BURSTS).any(|number| burst(&world, number) > PODS_PER_NODE);
    assert!(overfills, "the bursts do not race, so they prove nothing");
    Ok(())
}

#[test]
fn one_ledger_judges_every_kind_of_binding_through_either_replica() -> Result<()> {
    let world = World::disposable();
    world.add_all([profile(SCHEDULER, json!({})), node("a")]);
    let exempting = berth().flag("--guard-exempt-scheduler=overcommitter");
    let GuardedReplicas { leader, standby, .. } = &GuardedReplicas::start(&world, exempting)?;
    world.placed(&world.add(pod(&format!("{VIA_LEADER}-ours")).cpu("1")));

    // Its gate makes the API server fail its binding after the review, so only the ledger has it.
    let gated = json!({"schedulingGates": [{"name": "example.com/wait"}]});
    let in_flight = world.add(theirs(VIA_STANDBY, "gated", "2").spec(gated));
    let fitting = world.add(theirs(VIA_LEADER, "fitting", "3"));
    assert_eq!(bind(&world, &fitting, "a", Via::DryRun)?, None);
    bind(&world, &in_flight, "a", Via::Subresource).unwrap_err();

    for pod in [&fitting, &world.add(theirs(VIA_STANDBY, "fitting", "3"))] {
        for via in [Via::Subresource, Via::Collection, Via::DryRun] {
            let refusal = bind(&world, pod, "a", via)?.unwrap_or_default();
            let cause = "2 for 1 pod that another scheduler is binding";
            assert!(refusal.contains(cause), "{} by {via:?}: {refusal}", pod.name());
        }
    }
    world.pending(&world.add(pod("late").cpu("2")), "Insufficient cpu");
    let exempt = world.add(theirs(VIA_LEADER, "exempt", "9").scheduled_by("overcommitter"));
    assert_eq!(bind(&world, &exempt, "a", Via::Collection)?, None);

    // Neither berth's own binding nor a dry run is among them.
    let results = ["admitted", "refused", "exempt", "unjudged", "forwarded"];
    assert_eq!(results.map(|result| counted(leader, result)), [1.0, 4.0, 1.0, 0.0, 0.0]);
    assert_eq!(results.map(|result| counted(standby, result)), [0.0, 0.0, 0.0, 0.0, 3.0]);
    Ok(())
}

#[test]
fn bindings_pass_while_no_leader_answers_and_are_judged_again_by_the_next() -> Result<()> {
    let world = World::disposable();
    world.add(node("a"));
    let mut replicas = GuardedReplicas::start(&world, berth())?;
    let huge = [VIA_LEADER, VIA_STANDBY].map(|via| world.add(theirs(via, "huge", "9")));
    let is_refused = |pod| bind(&world, pod, "a", Via::DryRun).unwrap().is_some();
    assert_eq!(huge.each_ref().map(is_refused), [true; 2]);

    replicas.leader.kill();
    assert!(!is_refused(&huge[0]));
    assert!(!is_refused(&huge[1]) || leads(&replicas.standby));
    world.eventually("the new leader judges", || is_refused(&huge[1]));
    Ok(())
}

#[test]
fn a_pod_that_the_watch_has_not_shown_is_looked_up_and_counted() -> Result<()> {
    let world = World::disposable();
    world.add(node("a"));
    let proxy = Proxy::start(&world)?;
    proxy.inject("/api/v1/pods watch=true", usize::MAX, Fault::HideEvents);
    let _replicas = GuardedReplicas::start(&world, berth().kubeconfig(&proxy.kubeconfig))?;

    let [first, second] = ["first", "second"].map(|name| world.add(theirs(VIA_LEADER, name, "3")));
    assert_eq!(bind(&world, &first, "a", Via::Collection)?, None);
    let refusal = bind(&world, &second, "a", Via::Subresource)?.unwrap_or_default();
    assert!(refusal.contains("3 for 1 pod that another scheduler is binding"), "{refusal}");
    Ok(())
}

#[test]
fn beside_routing_the_guard_answers_only_at_its_token_and_can_be_removed() -> Result<()> {
    let (world, port) = (World::disposable(), Port::reserve()?);
    world.add_all([profile("all", json!({"route": {}})), node("a")]);
    let mut installed = manifests::read("manifests/guard/component/guard.yaml")?;
    let mut webhook = installed[0]["webhooks"][0].clone();
    webhook["clientConfig"] = json!({"url": port.url("https")});
    installed[0] = installed[0].clone().with(json!({"webhooks": [webhook]}));
    let configuration = world.add_all(installed).remove(0);
    let operator = routing::with_routing(&world, &port)?.flag("--guard-bindings").start(&world)?;

    let (huge, unassigned) = (world.add(theirs("p", "huge", "9")), routing::unassigned("p"));
    world.eventually("both webhooks answer", || {
        routing::destination(&world, &unassigned) == "all"
            && bind(&world, &huge, "a", Via::DryRun).unwrap().is_some()
    });

    let stored = world.read(&configuration);
    let url = stored["webhooks"][0]["clientConfig"]["url"].as_str().unwrap();
    let post = |path: &str| {
        let mut config = kube::Config::new(port.url("https").parse()?);
        config.accept_invalid_certs = true;
        let request = http::Request::post(path).body(b"{}".to_vec())?;
        runtime().block_on(async {
            anyhow::Ok(
                kube::Client::try_from(config)?.send(request.map(Into::into)).await?.status(),
            )
        })
    };
    // With the token, the request gets as far as its body.
    assert_eq!(post(url.strip_prefix(&port.url("https")).unwrap())?, 400);
    for path in ["/guard/wrong", "/guard/wrong/forwarded"] {
        assert_eq!(post(path)?, 403, "{path}");
    }
    assert_eq!(counted(&operator, "admitted"), 0.0);

    // The Service has only ready replicas, so routing depends on this.
    world.delete(&configuration);
    world.eventually("the guard's removal is noticed", || {
        operator.log().contains("cannot keep up the ValidatingWebhookConfiguration")
    });
    world.consistently("it stays ready", || operator.fetch("/readyz").is_ok());
    Ok(())
}
