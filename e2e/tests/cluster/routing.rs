//! The routing webhook, called by the real API server at a loopback address.

use anyhow::Result;
use berth_e2e::{
    Berth, Object, Port, World, manifests,
    objects::{namespace, node, pod, profile, replica_set},
};
use serde_json::json;

use crate::{berth, install};

const DEFAULT: &str = "default-scheduler";
const MEMBER_LABEL: &str = "scheduling.x-k8s.io/pod-group";
const MANIFEST: &str = "manifests/routing/webhook.yaml";

/// The shipped webhook's configuration, with a URL on `port` in place of the Service.
pub(crate) fn configuration(port: &Port) -> Result<Object> {
    let shipped = manifests::read(MANIFEST)?.remove(0);
    let mut webhook = shipped["webhooks"][0].clone();
    webhook["clientConfig"] = json!({"url": port.url("https")});
    // The longest allowed. A call that times out on a busy machine leaves its pod unrouted.
    webhook["timeoutSeconds"] = 30.into();
    Ok(shipped.with(json!({"webhooks": [webhook]})))
}

/// Installs the webhook's roles, and returns the operator that listens on `port`.
fn allowed_to_route(world: &World, port: &Port) -> Result<Berth> {
    world.add_all(manifests::read(MANIFEST)?.into_iter().filter(|it| it["webhooks"].is_null()));
    Ok(berth().flag("--allow-routing").flag(format!("--routing-listen=127.0.0.1:{port}")))
}

/// Installs the webhook, and returns the operator that serves it.
pub(crate) fn with_routing(world: &World, port: &Port) -> Result<Berth> {
    let installed = world.add(configuration(port)?);
    Ok(allowed_to_route(world, port)?.flag(format!("--routing-webhook={}", installed.name())))
}

pub(crate) fn unassigned(name: &str) -> Object {
    pod(name).scheduled_by(DEFAULT)
}

/// The scheduler that `pod` would get if it were created now.
pub(crate) fn destination(world: &World, pod: &Object) -> String {
    world.api().dry_run(pod).unwrap()["spec"]["schedulerName"].as_str().unwrap().to_owned()
}

#[test]
fn new_pods_go_to_the_oldest_serving_profile_that_selects_them() -> Result<()> {
    let (world, port) = (World::new(), Port::reserve()?);
    let batch = json!({"matchLabels": {"tier": "batch"}});
    let broken = json!({"score": {"enabled": [{"name": "NoSuchPlugin"}]}});
    world.add(profile("a-broken", json!({"route": {}, "plugins": broken})));
    world.add(profile("by-namespace", json!({"route": {"namespaceSelector": batch}})));
    world.add(profile("by-pod", json!({"route": {"podSelector": batch}})));
    world.add(node("a"));
    let operator = with_routing(&world, &port)?.start(&world)?;
    world.add(namespace("routed").label("tier", "batch"));

    let (labelled, inside) =
        (unassigned("p").label("tier", "batch"), unassigned("p").within("routed"));
    world.eventually("both routes are in effect", || {
        destination(&world, &labelled) == "by-pod" && destination(&world, &inside) == "by-namespace"
    });
    for (pod, expected) in [
        (labelled.clone().within("routed"), "by-namespace"),
        (unassigned("p"), DEFAULT),
        (labelled.clone().scheduled_by("another"), "another"),
        (labelled.clone().on("a"), DEFAULT),
        (labelled.clone().within("kube-system"), DEFAULT),
    ] {
        assert_eq!(destination(&world, &pod), expected, "{pod}");
    }
    assert_eq!(world.placed(&world.add(labelled)), "a");
    assert_eq!(operator.metrics()?.sum("berth_routed_pods_total", &[]), Some(1.0));
    Ok(())
}

#[test]
fn pods_are_admitted_while_berth_is_down_and_routed_again_under_a_new_certificate() -> Result<()> {
    let (world, port) = (World::new(), Port::reserve()?);
    world.add(profile("all", json!({"route": {}})));
    let routing = with_routing(&world, &port)?;
    for _ in 0..2 {
        let mut operator = routing.start(&world)?;
        world.eventually("pods are routed", || destination(&world, &unassigned("p")) == "all");
        operator.kill();
        assert_eq!(destination(&world, &unassigned("p")), DEFAULT);
    }
    Ok(())
}

#[test]
fn a_percentage_routes_whole_workloads_and_keeps_them_when_it_is_raised() -> Result<()> {
    const WORKLOADS: usize = 30;
    let (world, port) = (World::new(), Port::reserve()?);
    let canary = world.add(profile("canary", json!({"route": {"percentage": 30}})));
    let _operator = with_routing(&world, &port)?.start(&world)?;

    // Two pods of one Deployment's different ReplicaSets, and two of one gang's different controllers.
    let generated =
        || unassigned("").with(json!({"metadata": {"name": null, "generateName": "p-"}}));
    let pods_of = |at: usize| {
        ["old", "new"].map(|hash| {
            let pod = generated().owned_by(&replica_set(&format!("w{at}-{hash}")));
            match at % 2 {
                0 => pod.label("pod-template-hash", hash),
                _ => pod.label(MEMBER_LABEL, &format!("g{at}")),
            }
        })
    };
    let is_routed = |pod: Object| destination(&world, &pod) == "canary";
    let count = || (0..WORKLOADS).filter(|at| pods_of(*at).map(is_routed)[0]).count();
    let routed_whole = || {
        let ways = (0..WORKLOADS).map(|at| (at, pods_of(at).map(is_routed)));
        let whole =
            ways.inspect(|(at, [first, second])| assert_eq!(first, second, "workload {at}"));
        whole.filter(|(_, [first, _])| *first).map(|(at, _)| at).collect::<Vec<_>>()
    };

    world.eventually("the route is in effect", || count() > 0);
    let few = routed_whole();
    world.patch(&canary, json!({"spec": {"route": {"percentage": 70}}}));
    world.eventually("more are routed", || count() > few.len());
    let more = routed_whole();
    assert!(more.len() < WORKLOADS && few.iter().all(|it| more.contains(it)), "{few:?} {more:?}");
    Ok(())
}

#[test]
fn only_members_of_gangs_are_refused_while_berth_is_down() -> Result<()> {
    let (world, port) = (World::new(), Port::reserve()?);
    let built = install::kustomize("manifests/routed-gangs");
    let shipped = install::find(&built, "MutatingWebhookConfiguration").clone();
    let mut webhooks = shipped["webhooks"].clone();
    for webhook in webhooks.as_array_mut().into_iter().flatten() {
        webhook["clientConfig"] = json!({"url": port.url("https")});
        webhook["timeoutSeconds"] = 30.into();
    }
    let installed = world.add(shipped.with(json!({"webhooks": webhooks})));
    let selected = json!({"podSelector": {"matchLabels": {"tier": "batch"}}});
    world.add(profile("gangs", json!({"route": selected})));
    let routing =
        allowed_to_route(&world, &port)?.flag(format!("--routing-webhook={}", installed.name()));

    let unselected = unassigned("p").label(MEMBER_LABEL, "train");
    let member = unselected.clone().label("tier", "batch");
    let is_routed =
        || world.api().dry_run(&member).is_ok_and(|it| it["spec"]["schedulerName"] == "gangs");
    let mut operator = routing.start(&world)?;
    world.eventually("members are routed", is_routed);
    assert_eq!(destination(&world, &unselected), DEFAULT);

    operator.kill();
    let refusal = format!("{:#}", world.api().dry_run(&member).unwrap_err());
    assert!(refusal.contains("gangs.route.scheduling.berth.dev"), "{refusal}");
    for (pod, expected) in [
        (unassigned("p"), DEFAULT),
        (unassigned("p").label("tier", "batch"), DEFAULT),
        (unassigned("p").label(MEMBER_LABEL, ""), DEFAULT),
        (member.clone().scheduled_by("gangs"), "gangs"),
        (member.clone().on("a"), DEFAULT),
        (member.clone().within("kube-system"), DEFAULT),
    ] {
        assert_eq!(destination(&world, &pod), expected, "{pod}");
    }

    let _operator = routing.start(&world)?;
    world.eventually("members are routed again", is_routed);
    Ok(())
}

#[test]
fn a_routed_pod_that_outlives_its_profile_is_still_placed_even_after_a_restart() -> Result<()> {
    let (world, port) = (World::new(), Port::reserve()?);
    let deleted = world.add(profile("deleted", json!({"route": {}})));
    let routing = with_routing(&world, &port)?;
    let mut operator = routing.start(&world)?;
    world.eventually("pods are routed", || destination(&world, &unassigned("p")) == "deleted");
    let routed = world.add(unassigned("routed"));
    world.pending(&routed, "no nodes available");
    let impostor = world
        .add(pod("impostor").scheduled_by("another").label("scheduling.berth.dev/routed", "true"));

    world.delete(&deleted);
    world.eventually("pods are no longer routed", || {
        destination(&world, &unassigned("p")) == DEFAULT
    });
    operator.kill();
    let _operator = routing.start(&world)?;
    world.add(node("a"));
    world.placed(&routed);
    world.stays_unbound(&impostor);
    Ok(())
}

#[test]
fn another_schedulers_webhook_sees_a_pod_before_it_is_routed() -> Result<()> {
    let (world, port, closed) = (World::new(), Port::reserve()?, Port::reserve()?);
    world.add(profile("all", json!({"route": {}})));
    let _operator = with_routing(&world, &port)?.start(&world)?;
    world.eventually("pods are routed", || destination(&world, &unassigned("gpu")) == "all");

    // Nothing serves this webhook, so a refusal shows that it was called for a pod not yet routed.
    let mut webhook = configuration(&closed)?["webhooks"][0].clone();
    let wanted =
        format!("object.metadata.name == 'gpu' && object.spec.schedulerName == '{DEFAULT}'");
    webhook["name"] = "other.example.com".into();
    webhook["matchConditions"] = json!([{"name": "unclaimed", "expression": wanted}]);
    webhook["failurePolicy"] = "Fail".into();
    for name in ["hami-webhook", "volcano-admission", "yunikorn-admission"] {
        let other =
            world.add(configuration(&closed)?.named(name).with(json!({"webhooks": [webhook]})));
        world.eventually(&format!("{name} is called"), || {
            let admitted = world.api().dry_run(&unassigned("gpu"));
            admitted.is_err_and(|error| format!("{error:#}").contains("other.example.com"))
        });
        assert_eq!(destination(&world, &unassigned("p")), "all");
        world.delete(&other);
        world.eventually("it is gone", || world.api().dry_run(&unassigned("gpu")).is_ok());
    }
    Ok(())
}

#[test]
fn a_configuration_named_berth_is_served_by_default_and_does_no_harm_once_it_is_replaced()
-> Result<()> {
    let (world, port) = (World::new(), Port::reserve()?);
    world.add(profile("all", json!({"route": {}})));
    world.add(configuration(&port)?.named("berth"));
    let released = allowed_to_route(&world, &port)?;
    let mut operator = released.start(&world)?;
    world.eventually("pods are routed", || destination(&world, &unassigned("p")) == "all");
    operator.kill();

    let successor = world.add(configuration(&port)?);
    let _operator =
        released.flag(format!("--routing-webhook={}", successor.name())).start(&world)?;
    world.eventually("pods are routed again", || destination(&world, &unassigned("p")) == "all");
    Ok(())
}
