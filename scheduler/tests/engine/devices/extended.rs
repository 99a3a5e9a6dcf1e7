//! Extended resources that a device class backs.

use berth_scheduler::{Outcome, Simulation};

use super::*;
use crate::support::manifest::SCHEDULER;

/// The node `driver` has two devices, and `plugin` offers one GPU itself.
fn supply() -> [Manifest; 4] {
    [node("driver"), slice("driver", &[0, 0]), node("plugin").with(&format!("{GPU}=1")), backing()]
}

#[test]
fn a_pod_gets_devices_where_the_node_does_not_offer_the_resource() {
    let mut cluster = given(profile(), supply());
    cluster.hold(BINDS).when(gpus("two", 2));
    let name = cluster.claim_status("two")["resourceClaimName"].as_str().unwrap();
    assert!(name.starts_with("two-extended-resources-"), "{name}");
    let claim = cluster.resource_claim(name);
    assert_eq!(claim.devices(), ["driver/g0", "driver/g1"]);
    assert_eq!(claim.consumers(), ["two"]);
    assert_eq!(
        claim.text("/metadata/ownerReferences/0/uid"),
        cluster.pod("two").text("/metadata/uid")
    );
    cluster.release(BINDS).then(BoundTo("driver"));

    cluster.when(gpus("one", 1)).then(BoundTo("plugin"));
    assert_eq!((cluster.claims().len(), cluster.claim_status("one")), (1, &Value::Null));
    cluster
        .when(gpus("late", 1))
        .then(Pending("1 Insufficient vendor.io/gpu, 1 cannot allocate all claims."));
    let advice = cluster.report().diagnostics.remove(0).advice.join(" ");
    assert!(advice.contains("extended resources need 1 device of class gpu; the most"), "{advice}");
}

#[test]
fn containers_get_requests_by_the_rules_of_the_release() {
    let container = |name: &str, count: u32| json!({"name": name, "resources": {"requests": {"cpu": "1m", GPU: count}}});
    let sidecar = Manifest(container("side", 1)).merged(json!({"restartPolicy": "Always"})).0;
    let spec = json!({
        "initContainers": [container("a", 1), sidecar, container("b", 3), container("c", 4)],
        "containers": [container("main", 2)],
    });
    for (release, requests, mappings) in [
        (Release::V1_34, "0=1 1=1 2=3 3=4 4=2", "a:0 side:1 b:2 c:3 main:4"),
        (Release::V1_35, "1=1 3=2 4=2", "side:1 main:4 a:1 b:4 b:3 c:4 c:3"),
    ] {
        let mut cluster = given(profile(), [node("n"), slice("n", &[0; 11]), backing()]);
        cluster.upgrade_to(release).when(pod("p").spec(spec.clone())).then(Bound);
        let brief = |list: &Value, show: fn(&Value) -> String| {
            let all = Vec::from_iter(list.as_array().unwrap().iter().map(show)).join(" ");
            all.replace('"', "").replace("container-", "").replace("-request-1", "")
        };
        let asked = &cluster.claims()[0].0["spec"]["devices"]["requests"];
        assert_eq!(
            brief(asked, |it| format!("{}={}", it["name"], it["exactly"]["count"])),
            requests
        );
        let mapped = &cluster.claim_status("p")["requestMappings"];
        assert_eq!(
            brief(mapped, |it| format!("{}:{}", it["containerName"], it["requestName"])),
            mappings
        );
    }
}

#[test]
fn the_newest_class_answers_and_from_1_36_each_also_by_its_name() {
    let rival = |name: &str, year: u32| {
        let created = json!({"creationTimestamp": format!("{year}-01-01T00:00:00Z")});
        backing().named(name).metadata(created)
    };
    let classes = [rival("a", 2024), rival("b", 2025), rival("c", 2025)];
    let mut cluster = given(profile(), classes.into_iter().chain([node("n"), slice("n", &[0, 0])]));
    cluster.when(gpus("p", 1)).then(Bound);
    cluster
        .when(pod("q").requesting("deviceclass.resource.kubernetes.io/a=1"))
        .then(Pending("Insufficient"));
    cluster.upgrade_to(Release::V1_36).wait_secs(10).then(Bound);
    let class =
        |it: &&Manifest| it.text("/spec/devices/requests/0/exactly/deviceClassName").to_owned();
    assert_eq!(Vec::from_iter(cluster.claims().iter().map(class)), ["b", "a"]);
}

#[test]
fn every_cure_wakes_the_pod() {
    let offering = |count: u32| node("n").with(&format!("{GPU}={count}"));
    for (obstacle, cure) in [
        (class(), backing()),
        (slice("n", &[0]), slice("n", &[0, 0])),
        (slice("n", &[0]), offering(2)),
        (offering(1), node("n")),
    ] {
        given(profile(), [node("n"), slice("n", &[0, 0]), backing(), obstacle])
            .when(gpus("p", 2))
            .then(Pending("0/1 nodes"))
            .when(cure)
            .then(Bound);
    }
}

#[test]
fn no_pod_is_placed_without_its_devices() {
    let blind =
        profile().pushing("plugins.multiPoint.disabled", json!({"name": "DynamicResources"}));
    given(blind, supply()).when(gpus("p", 2)).then(Pending("2 Insufficient vendor.io/gpu"));

    let mut cluster = given(profile(), supply());
    let outage = berth_scheduler::Input::Unavailable(Kind::ResourceClaim, "claims are down".into());
    cluster.engine.handle(cluster.now, outage);
    cluster.when(gpus("two", 2)).then(Pending("1 claims are down"));
    cluster.when(gpus("one", 1)).then(BoundTo("plugin"));
}

#[test]
fn more_than_a_claim_can_hold_still_fits_a_node_that_offers_it() {
    let mut cluster = given(profile(), supply());
    cluster
        .when(node("large").with(&format!("{GPU}=64")))
        .when(gpus("p", 40))
        .then(BoundTo("large"));
}

#[test]
fn whichever_write_fails_no_claim_is_left_and_the_next_attempt_succeeds() {
    let denied = || Outcome::Failed("denied".into());
    for successes in 0..4 {
        let mut cluster = given(profile(), supply());
        let writes = Lane::Requests(Verb::Write);
        cluster.hold(writes).hold(BINDS).when(gpus("p", 2));
        for _ in 0..successes {
            cluster.pass_next(writes);
        }
        let verb = if successes < 3 { Verb::Write } else { Verb::Bind };
        cluster.refuse_next(verb, denied()).release(writes).release(BINDS).then(Pending("denied"));
        assert_eq!(cluster.claims().len(), 0, "after {successes} writes");
        cluster.wait_secs(2).then(BoundTo("driver"));
        assert_eq!(cluster.claim_status("p")["resourceClaimName"], cluster.claims()[0].name());
    }
}

#[test]
fn after_a_restart_the_claim_of_an_unfinished_attempt_is_replaced_or_forgotten() {
    let mut first = given(profile(), supply());
    first.hold(BINDS).when(gpus("p", 2));
    let stored = [first.claims()[0].clone(), first.pod("p").clone()];
    let roomy = node("driver").with(&format!("{GPU}=2"));
    for (driver, claims) in [(node("driver"), 1), (roomy, 0)] {
        let mut second =
            given(profile(), supply().into_iter().chain([driver]).chain(stored.clone()));
        second.wait_secs(10).expect("p", BoundTo("driver"));
        let said = second.events("p", "FailedScheduling")[0];
        assert!(said.contains("cannot schedule extended resource claim. deletion of"), "{said}");
        assert_eq!(second.claims().len(), claims);
        let named = second.claim_status("p")["resourceClaimName"].as_str();
        assert_eq!(named, second.claims().first().map(|claim| claim.name()));
    }
}

#[test]
fn preemption_frees_a_nodes_own_resources_but_no_device() {
    let hog = |node: &str| pod(&format!("on-{node}")).requesting("cpu=4").on(node);
    let mut cluster = given(profile(), supply());
    cluster.apply([hog("driver"), hog("plugin")]);
    cluster.when(gpus("first", 2).requesting("cpu=1").priority(1)).then(BoundTo("driver"));
    cluster.when(gpus("second", 2).priority(9)).wait_secs(10).then(Pending(NO_DEVICES));
    assert_eq!(cluster.server.evicted, ["on-driver"]);
}

#[test]
fn a_gang_gets_all_of_its_devices_or_makes_no_claim() {
    let member = |name| gpus(name, 1).labelled("scheduling.x-k8s.io/pod-group=job");
    let spec = json!({"minMember": 4, "minResources": {GPU: 4}});
    let mut cluster = given(profile().enabling("Coscheduling"), supply());
    cluster.when(object(Kind::PodGroup, "default/job").spec(spec));
    cluster.apply(["a", "b", "c", "d"].map(member)).expect("a", Pending("3 of 4 fit"));
    assert_eq!(cluster.server.writes.iter().filter(|it| it.path.contains("claims")).count(), 0);
    cluster.when(slice("driver", &[0; 3])).wait_secs(10);
    assert_eq!((cluster.server.bound.len(), cluster.claims().len()), (4, 3));
}

#[test]
fn from_1_35_devices_count_in_the_score_as_they_come_and_go() {
    let strategy = json!({"type": "MostAllocated", "resources": [{"name": GPU, "weight": 1}]});
    let packing = profile().configuring("NodeResourcesFit", json!({"scoringStrategy": strategy}));
    let objects =
        [node("driver"), slice("driver", &[0; 4]), node("plugin").with(&format!("{GPU}=5"))];
    let mut cluster = given(packing, objects.into_iter().chain([backing()]));
    let scores = |cluster: &mut Cluster| {
        let probe = gpus("probe", 1).decode();
        let explained = cluster.engine.explain(cluster.now, SCHEDULER, probe.as_pod().unwrap());
        let mut ranking = explained.unwrap().ranking;
        ranking.sort_by_key(|it| it.node.clone());
        Vec::from_iter(ranking.iter().map(|it| it.scores["NodeResourcesFit"]))
    };
    assert_eq!(scores(&mut cluster), [0, 20]);
    assert_eq!(scores(cluster.upgrade_to(Release::V1_35)), [25, 20]);
    assert_eq!(scores(cluster.when(one_gpu("other").allocated("driver", "g0"))), [50, 20]);
    cluster.when(gpus("first", 1)).then(BoundTo("driver"));
    cluster.when(slice("driver", &[0; 30])).when(gpus("second", 1)).then(BoundTo("plugin"));
}

#[test]
fn from_1_35_devices_count_in_the_balance() {
    let resources = json!({"resources": [{"name": "cpu"}, {"name": GPU}]});
    let plugin = "NodeResourcesBalancedAllocation";
    let mut cluster = given(profile().configuring(plugin, resources), supply());
    // It takes a quarter of either node's CPUs, half of the devices and all of the offered GPUs.
    let probe = gpus("probe", 1).requesting("cpu=1");
    assert_eq!(cluster.scores(plugin, &probe), [100, 62]);
    assert_eq!(cluster.upgrade_to(Release::V1_35).scores(plugin, &probe), [87, 62]);
    cluster.when(one_gpu("other").allocated("driver", "g0"));
    assert_eq!(cluster.scores(plugin, &probe), [62, 62]);
}

#[test]
fn devices_do_not_stand_in_for_overhead() {
    let objects = [node("n").with("vendor.io/nic=1"), slice("n", &[0]), backing()];
    given(profile(), objects)
        .when(pod("p").requesting("vendor.io/nic=1").spec(json!({"overhead": {GPU: 1}})))
        .then(Pending("Insufficient vendor.io/gpu"));
}

#[test]
fn a_simulation_uses_the_devices_up() {
    let registry = Registry::default();
    let mut simulation =
        Simulation::new(registry.clone(), &resolve(&profile(), &registry), 0).unwrap();
    let pods = ["a", "b", "c", "d"].map(|name| gpus(name, 1));
    supply().iter().chain(&pods).for_each(|it| simulation.add(it.decode()));
    while simulation.step() {}
    assert_eq!((simulation.placed().len(), simulation.pending().len()), (3, 1));
}

#[test]
fn a_pod_that_is_placed_afresh_gives_up_its_devices_and_keeps_its_turn() {
    let supply = [node("n"), slice("n", &[0]), backing()];
    let mut cluster = given(profile(), supply.clone());
    cluster.when(gpus("running", 1).requesting("cpu=4")).then(Bound);
    let registry = Registry::default();
    let mut simulation =
        Simulation::new(registry.clone(), &resolve(&profile(), &registry), 0).unwrap();
    supply.iter().chain(cluster.claims()).for_each(|it| simulation.add(it.decode()));
    simulation.add_unbound(cluster.pod("running").decode());
    simulation.add(pod("younger").requesting("cpu=4").decode());
    while simulation.step() {}
    assert_eq!(Vec::from_iter(simulation.placed().map(|pod| pod.name())), ["running"]);
}
