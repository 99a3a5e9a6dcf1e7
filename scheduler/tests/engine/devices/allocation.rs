//! Which devices a claim gets, and what its pod is told when it gets none.

use berth_scheduler::{Registry, Simulation};

use super::*;
use crate::support::{cluster::resolve, manifest::SCHEDULER};

#[test]
fn requests_get_the_first_devices_that_meet_them_all() {
    let numa = |number: u8| such_that(&format!("gpu.numa == {number}"));
    let large = format!("device.capacity['{DRIVER}'].memory.isGreaterThan(quantity('30Gi'))");
    let all_of_numa_1 = json!({"name": "b", "allocationMode": "All", "selectors": numa(1)});
    for (requests, expected) in [
        (json!([]), Ok("")),
        (json!([{}]), Ok("g0")),
        (json!([{"count": 4}]), Ok("g0 g1 g2 g3")),
        (json!([{"count": 5}]), Err(NO_DEVICES)),
        (json!([{"count": 3}, {"count": 2}]), Err(NO_DEVICES)),
        (json!([{"selectors": cel(&large)}]), Ok("g3")),
        (json!([{}, {"selectors": numa(0)}]), Ok("g1 g0")),
        (json!([{"allocationMode": "All", "selectors": numa(1)}]), Ok("g1 g2")),
        (json!([{"allocationMode": "All", "selectors": numa(9)}]), Err(NO_DEVICES)),
        (json!([{}, {"allocationMode": "All"}]), Err(NO_DEVICES)),
        (
            json!([[{"name": "a", "count": 5}, {"name": "b", "count": 2}, {"name": "c"}]]),
            Ok("g0 g1"),
        ),
        (json!([[{"name": "a", "count": 4}, {"name": "b"}], {}]), Ok("g0 g1")),
        (json!([[{"name": "a", "selectors": numa(9)}, all_of_numa_1]]), Ok("g1 g2")),
        (json!([[{"name": "a", "count": 33}, {"name": "b"}]]), Ok("g0")),
        (
            json!([{"count": 33}]),
            Err("number of requested devices 33 exceeds the claim limit of 32"),
        ),
        (json!([{"deviceClassName": "tpu"}]), Err("request r0: device class tpu does not exist.")),
        (
            json!([[{"name": "a", "deviceClassName": "x"}]]),
            Err("request r0/a: device class x does"),
        ),
    ] {
        check(vec![slice("n", &[0, 1, 1, 2]), claim("c", requests)], expected);
    }
}

#[test]
fn a_constraint_binds_the_requests_that_it_names() {
    let unmatched = json!({"matchAttribute": "other.example.com/numa"});
    for (claim, expected) in [
        (claim("c", json!([{"count": 2}])).on_one_numa_node(&[]), Ok("g1 g2")),
        (claim("c", json!([{"count": 3}])).on_one_numa_node(&[]), Err(NO_DEVICES)),
        (claim("c", json!([{}, {}, {}])).on_one_numa_node(&["r0", "r2"]), Ok("g1 g0 g2")),
        (claim("c", json!([[{"name": "a"}], {}])).on_one_numa_node(&["r0", "r1"]), Ok("g1 g2")),
        (
            claim("c", json!([[{"name": "a", "count": 3}, {"name": "b", "count": 3}]]))
                .on_one_numa_node(&["r0/a"]),
            Ok("g0 g1 g2"),
        ),
        (one_gpu("c").pushing("spec.devices.constraints", unmatched), Err(NO_DEVICES)),
        (
            claim("c", json!([{"allocationMode": "All"}])).on_one_numa_node(&[]),
            Err("request r0: cannot add device gpu.example.com/n/g1 because a claim constraint"),
        ),
        (
            claim("c", json!([[{"name": "a", "allocationMode": "All"}]])).on_one_numa_node(&[]),
            Err("request a: cannot add device gpu.example.com/n/g1"),
        ),
    ] {
        check(vec![slice("n", &[0, 1, 1, 2]), claim], expected);
    }
}

#[test]
fn all_devices_fail_at_the_first_that_is_taken_or_breaks_a_constraint() {
    const BROKEN: &str = "cannot add device gpu.example.com/n/g1";
    let all = json!({"allocationMode": "All"});
    for (taken, requests, expected) in [
        ("g0", json!([all]), NO_DEVICES),
        ("g2", json!([all]), BROKEN),
        ("g2", json!([all, {"count": 9}]), BROKEN),
    ] {
        let wanted = claim("c", requests).on_one_numa_node(&["r0"]);
        let other = one_gpu("other").allocated("n", taken);
        check(vec![slice("n", &[0, 1, 1]), other, wanted], Err(expected));
    }
}

#[test]
fn only_admin_access_shares_a_device() {
    let mut watcher = one_gpu("other").allocated("n", "g0");
    let user = watcher.clone();
    watcher.0["status"]["allocation"]["devices"]["results"][0]["adminAccess"] = true.into();
    for (other, requests, expected) in [
        (&user, json!([{}]), Ok("g1")),
        (&user, json!([{"allocationMode": "All"}]), Err(NO_DEVICES)),
        (&user, json!([{"allocationMode": "All", "adminAccess": true}]), Ok("g0 g1")),
        (&user, json!([{"adminAccess": true}, {"adminAccess": true}]), Ok("g0 g1")),
        (&watcher, json!([{"adminAccess": true}, {}]), Ok("g0 g1")),
        (&watcher, json!([{"count": 2}]), Ok("g0 g1")),
    ] {
        check(vec![slice("n", &[0, 0]), other.clone(), claim("c", requests)], expected);
    }
}

#[test]
fn a_pool_is_its_newest_slices() {
    let part = |name: &str, pool: Value, device: &str| {
        let devices = json!([{"name": device}]);
        slice("n", &[])
            .metadata(json!({"name": name}))
            .spec(json!({"pool": pool, "devices": devices}))
    };
    let (half, newer) = (json!({"resourceSliceCount": 2}), json!({"generation": 2}));
    let all = || claim("c", json!([{"allocationMode": "All"}]));
    for (objects, expected) in [
        (vec![part("a", json!({}), "old"), part("b", newer, "new"), all()], Ok("new")),
        (vec![part("a", half.clone(), "x"), part("b", half.clone(), "y"), all()], Ok("x y")),
        (vec![part("a", half.clone(), "x"), one_gpu("c")], Ok("x")),
        (
            vec![part("a", half.clone(), "x"), all()],
            Err(
                "asks for all devices, but resource pool gpu.example.com/n is currently being updated",
            ),
        ),
        (
            vec![part("a", half.clone(), "x"), part("b", half, "x"), one_gpu("c")],
            Err("pool n is invalid: duplicate device name x"),
        ),
        (vec![slice("n", &[0]).spec(json!({"driver": "other"})), one_gpu("c")], Err(NO_DEVICES)),
        (vec![slice("elsewhere", &[0]), one_gpu("c")], Err(NO_DEVICES)),
    ] {
        check(objects, expected);
    }
}

#[test]
fn a_broken_selector_is_named() {
    for (selectors, expected) in [
        (
            such_that("gpu.colour == 'red'"),
            Err("running \"DynamicResources\" filter plugin: claim default/c: selector #0: \
                 CEL runtime error: no such key: colour"),
        ),
        (such_that("gpu.numa"), Err("CEL runtime error: the result is of type int, not bool")),
        (
            cel("isURL(device.driver)"),
            Err("claim default/c: selector #0: CEL compile error: line 1, column 6: no function"),
        ),
        (json!([{"wasm": {}}]), Err("selector #0: CEL compile error")),
        // The search ends before it reaches the device for which this fails.
        (such_that("1 / (1 - gpu.numa) == 1"), Ok("g0")),
    ] {
        check(vec![slice("n", &[0, 1]), claim("c", json!([{"selectors": selectors}]))], expected);
    }
    let broken = class().spec(json!({"selectors": such_that("gpu.colour == 'red'")}));
    check(vec![slice("n", &[0]), broken, one_gpu("c")], Err("class gpu: selector #0: CEL runtime"));
}

#[test]
fn what_uses_a_feature_that_berth_lacks_is_not_allocated() {
    let consumption = json!({"counterSet": "card", "compatibilityGroups": ["mig"]});
    let policy = json!({"value": "1", "requestPolicy": {"novel": 1}});
    for (slice, field) in [
        (offering([json!({"nodeAllocatableResources": {"cpu": {}}})]), "nodeAllocatableResources"),
        (offering([json!({"consumesCounters": [consumption]})]), "compatibilityGroups"),
        (offering([json!({"attributes": {"ports": {"ints": [1]}}})]), "ints"),
        (offering([json!({"capacity": {"memory": policy}})]), "novel"),
        (offering([json!({})]).spec(json!({"nodeName": null, "nodeGroup": "a"})), "nodeGroup"),
    ] {
        let message = format!("1 {NO_DEVICES} (berth does not support devices with {field}).");
        check(vec![one_gpu("c"), slice.clone()], Err(&message));
        check(vec![claim("c", json!([{"allocationMode": "All"}])), slice], Err(&message));
    }
    check(vec![one_gpu("c"), offering([json!({"novel": false, "others": []})])], Ok("g0"));

    let costly = offering([json!({"nodeAllocatableResources": {"cpu": {}}})]);
    let as_in_1_36 = offering([json!({"nodeAllocatableResourceMappings": {"cpu": {}}})]);
    for slice in [costly.clone(), costly.spec(json!({"novel": 1})), as_in_1_36] {
        let objects = vec![slice, one_gpu("c").allocated("n", "g0")];
        check(objects, Err("uses a device with nodeAllocatable"));
    }
    let novel = class().spec(json!({"novel": 1}));
    check(vec![slice("n", &[0]), novel, one_gpu("c")], Err("class gpu uses novel, which berth"));

    for (claim, field) in [
        (claim("c", json!([{"derivedAttributes": [{"name": "a"}]}])), "derivedAttributes"),
        (claim("c", json!([[{"name": "a", "capacity": {"limits": {"a": "1"}}}]])), "limits"),
        (claim("c", json!([{"allocationMode": "Some"}])), "allocationMode Some"),
        (one_gpu("c").pushing("spec.devices.constraints", json!({"cel": "true"})), "cel"),
    ] {
        let message = format!("claim default/c uses {field}, which berth does not support.");
        check(vec![slice("n", &[0]), claim], Err(&message));
    }
}

#[test]
fn a_search_without_end_is_cut_short_and_hides_no_easy_node() {
    // Thirteen requests for twelve devices, which a thirteenth of another kind disguises.
    let mut requests = vec![json!({"selectors": such_that("gpu.numa == 0")}); 13];
    requests.push(json!({}));
    let hard: Vec<_> = [0; 12].into_iter().chain([1, 1]).collect();
    let hasty = json!([{"name": "DynamicResources", "args": {"filterTimeout": "10ms"}}]);
    let objects = [node("a"), node("b"), class(), slice("a", &hard), claim("c", json!(requests))];
    given(profile().merged(json!({"pluginConfig": hasty})), objects)
        .when(pod("p").claiming("c"))
        .then(Pending("1 cannot allocate all claims, 1 timed out trying to allocate devices."))
        .upgrade_to(Release::V1_36)
        .wait_secs(10)
        .then(Pending("filter plugin: node a: timed out trying to allocate devices"))
        .when(slice("b", &[0; 14]))
        .wait_secs(10)
        .then(BoundTo("b"));
}

#[test]
fn plain_shortages_need_no_long_search() {
    let halves: Vec<_> = (0..62).map(|at| at % 2).collect();
    for (numa, claim) in [
        (&[0; 31][..], claim("c", json!(vec![json!({}); 32]))),
        (&halves, claim("c", json!([{"count": 32}])).on_one_numa_node(&[])),
    ] {
        check(vec![slice("n", numa), claim], Err(NO_DEVICES));
    }
}

#[test]
fn an_allocation_says_which_nodes_reach_it() {
    let east = json!({"key": "zone", "operator": "In", "values": ["east"]});
    let in_east = json!({"nodeSelectorTerms": [{"matchExpressions": [east]}]});
    let shared =
        |name: &str, reach: Value| slice(name, &[0]).spec(json!({"nodeName": null})).spec(reach);
    let zonal = |name: &str| shared(name, json!({"nodeSelector": in_east}));
    let global = |name: &str| shared(name, json!({"allNodes": true}));
    for (slices, selector) in [
        ([global("x"), global("y")], Value::Null),
        ([global("x"), zonal("y")], in_east.clone()),
        ([zonal("x"), zonal("y")], in_east.clone()),
        ([zonal("x"), slice("n", &[0])], only("n")),
    ] {
        let objects = [node("n").labelled("zone=east"), class(), claim("c", json!([{"count": 2}]))];
        let mut cluster = given(profile(), objects.into_iter().chain(slices));
        cluster.when(pod("p").claiming("c")).then(Bound);
        assert_eq!(cluster.resource_claim("c").0["status"]["allocation"]["nodeSelector"], selector);
    }
    check(vec![zonal("x"), one_gpu("c")], Err(NO_DEVICES));
}

#[test]
fn an_allocation_carries_the_configuration_that_applies() {
    let opaque = |mode: &str| json!({"driver": DRIVER, "parameters": {"mode": mode}});
    let config = json!([
        {"opaque": opaque("every")},
        {"opaque": opaque("unused"), "requests": ["r1/a"]},
        {"opaque": opaque("second"), "requests": ["r1"]},
    ]);
    let wanted = claim("c", json!([{}, [{"name": "a", "count": 9}, {"name": "b"}]]));
    let mut cluster = given(
        profile(),
        [
            node("n"),
            slice("n", &[0, 0]),
            class().spec(json!({"config": [{"opaque": opaque("class")}]})),
            wanted.spec(json!({"devices": {"config": config}})),
        ],
    );
    cluster.when(pod("p").claiming("c")).then(Bound);
    assert_eq!(
        cluster.resource_claim("c").0["status"]["allocation"]["devices"],
        json!({
            "results": [
                {"request": "r0", "driver": DRIVER, "pool": "n", "device": "g0"},
                {"request": "r1/b", "driver": DRIVER, "pool": "n", "device": "g1"},
            ],
            "config": [
                {"source": "FromClass", "opaque": opaque("class"), "requests": ["r0", "r1/b"]},
                {"source": "FromClaim", "opaque": opaque("every")},
                {"source": "FromClaim", "opaque": opaque("second"), "requests": ["r1"]},
            ],
        })
    );

    let both = claim("d", json!([{"adminAccess": true}, {"adminAccess": true}]));
    cluster.upgrade_to(Release::V1_37).when(both).when(pod("q").claiming("d"));
    assert_eq!(
        cluster.resource_claim("d").0["status"]["allocation"]["devices"]["config"],
        json!([{"source": "FromClass", "opaque": opaque("class")}])
    );
}

#[test]
fn earlier_alternatives_score_higher_from_1_35() {
    let ways = json!([{"name": "a", "count": 3}, {"name": "b", "count": 2}, {"name": "c"}]);
    let supply = [("one", 1), ("two", 2), ("three", 3)]
        .into_iter()
        .flat_map(|(name, count)| [node(name), slice(name, &vec![0; count])]);
    let mut cluster = given(profile(), supply.chain([class(), claim("c", json!([ways]))]));
    let probe = pod("probe").claiming("c").decode();
    let mut scores = |release| {
        cluster.upgrade_to(release);
        let explained = cluster.engine.explain(cluster.now, SCHEDULER, probe.as_pod().unwrap());
        let ranking = explained.unwrap().ranking.into_iter();
        Vec::from_iter(
            ranking.filter_map(|it| Some((it.node, *it.scores.get("DynamicResources")?))),
        )
    };
    assert_eq!(scores(Release::V1_34), []);
    let expected = [("three", 200), ("two", 174), ("one", 150)];
    assert_eq!(scores(Release::V1_35), expected.map(|(node, score)| (node.to_owned(), score)));
    cluster.when(pod("p").claiming("c")).then(BoundTo("three"));

    // The second entry of an allocated claim adds 7 to the 6 and the 7 of the two nodes left.
    let results = ["x", "y"].map(|it| json!({"request": "r0/b", "pool": "far", "device": it}));
    let status = json!({"allocation": {"devices": {"results": results}}});
    cluster.apply([claim("earlier", json!([ways])).status(status), claim("d", json!([ways]))]);
    let probe = pod("probe").claiming("earlier").claiming("d");
    assert_eq!(cluster.scores("DynamicResources", &probe), [184, 200]);
}

#[test]
fn the_first_beta_version_means_the_same() {
    let old = json!({"apiVersion": "resource.k8s.io/v1beta1"});
    let on_numa = |numa: i64| json!({"basic": {"attributes": {"numa": {"int": numa}}}});
    let request =
        subrequest(json!({"name": "r0", "count": 2, "selectors": such_that("gpu.numa == 1")}));
    let wanted = one_gpu("c").spec(json!({"devices": {"requests": [request]}}));
    check(
        vec![offering([1, 0, 1].map(on_numa)).merged(old.clone()), wanted.merged(old)],
        Ok("g0 g2"),
    );
}

#[test]
fn a_simulation_uses_devices_up() {
    let registry = Registry::default();
    let mut simulation =
        Simulation::new(registry.clone(), &resolve(&profile(), &registry), 0).unwrap();
    let claims = ["x", "y", "z"].map(one_gpu);
    let pods = [("a", "x"), ("b", "x"), ("c", "y"), ("d", "z")].map(|(it, c)| pod(it).claiming(c));
    for object in [node("n"), class(), slice("n", &[0, 0])].iter().chain(&claims).chain(&pods) {
        simulation.add(object.decode());
    }
    while simulation.step() {}
    assert_eq!(simulation.placed().map(|pod| pod.name()).collect::<Vec<_>>(), ["a", "b", "c"]);
    assert!(simulation.pending().all(|(_, message)| message.unwrap().contains(NO_DEVICES)));
}
