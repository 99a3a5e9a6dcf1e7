//! Pools that are incomplete or invalid, and pools that span nodes.

use super::*;

fn all() -> Manifest {
    claim("c", json!([{"allocationMode": "All"}]))
}

/// One of the two slices of the pool `n`, with one device.
fn half(node: &str, device: &str) -> Manifest {
    let name = format!("{node}-{device}");
    slice(node, &[]).named(&name).in_pool("n", 2).spec(json!({"devices": [{"name": device}]}))
}

/// Both slices of the pool `n` have a device of one name on the node `n`.
fn twins() -> Vec<Manifest> {
    vec![half("n", "x"), half("n", "x").named("twin")]
}

#[test]
fn from_1_35_only_complete_and_valid_pools_serve() {
    const INVALID: &str = "1 invalid resource pools were encountered";
    const DUPLICATE: &str = "pool n is invalid: duplicate device name x";
    let newer = json!({"pool": {"generation": 2}});
    let spare = slice("n", &[0]).named("spare").in_pool("z", 1);
    for (slices, on_1_34, on_1_35) in [
        (vec![half("n", "x")], Ok("x"), Err(NO_DEVICES)),
        (vec![half("n", "x"), spare.clone()], Ok("x"), Ok("z/g0")),
        (vec![half("n", "x"), half("m", "y")], Ok("x"), Ok("x")),
        (vec![half("n", "x"), half("m", "y").spec(newer)], Ok("x"), Err(NO_DEVICES)),
        (vec![half("n", "x"), half("m", "x")], Ok("x"), Ok("x")),
        (twins(), Err(DUPLICATE), Err(INVALID)),
        ([twins(), vec![spare]].concat(), Ok("z/g0"), Ok("z/g0")),
    ] {
        let objects = [slices, vec![one_gpu("c")]].concat();
        check_on(Release::V1_34, objects.clone(), on_1_34);
        check_on(Release::V1_35, objects, on_1_35);
    }
}

#[test]
fn all_devices_need_whole_pools_but_only_on_their_own_node() {
    for release in [Release::V1_34, Release::V1_37] {
        let unfinished = slice("m", &[0]).in_pool("m", 2);
        for (objects, expected) in [
            (vec![half("n", "x"), half("m", "y")], Ok("x")),
            (vec![node("m"), unfinished, slice("n", &[0])], Ok("g0")),
            (vec![half("n", "x")], Err("pool gpu.example.com/n is currently being updated")),
            (twins(), Err("gpu.example.com/n is currently invalid")),
        ] {
            check_on(release, [objects, vec![all()]].concat(), expected);
        }
    }
}

#[test]
fn from_1_35_a_pool_that_has_moved_to_other_nodes_is_not_waited_for() {
    let moved = half("m", "y").spec(json!({"pool": {"generation": 2}}));
    let objects = vec![half("n", "x"), moved, slice("n", &[0]).in_pool("z", 1), all()];
    check_on(Release::V1_34, objects.clone(), Err("being updated"));
    check_on(Release::V1_35, objects, Ok("z/g0"));
}

#[test]
fn a_pool_that_spans_many_nodes_is_examined_once_for_all() {
    let names = (0..600).map(|at| format!("n{at}"));
    let supply = names.flat_map(|name| [node(&name), slice(&name, &[0; 8]).in_pool("all", 600)]);
    let mut cluster = given(profile(), supply.chain([class(), one_gpu("c"), one_gpu("d")]));
    cluster.upgrade_to(Release::V1_36).when(pod("first").claiming("c")).wait_secs(60).then(Bound);
    let before = cluster.attempts;
    cluster.when(pod("second").claiming("d")).then(Bound);
    assert_eq!(cluster.attempts - before, 1);
}

#[test]
fn the_last_slice_of_a_pool_wakes_a_pod_that_needs_another_nodes_part() {
    given(profile(), [node("n"), class(), half("n", "x"), all()])
        .when(pod("p").claiming("c"))
        .then(Pending("being updated"))
        .when(half("m", "y"))
        .then(BoundTo("n"));
}

#[test]
fn a_message_names_only_a_few_unfinished_pools() {
    let names = (0..9).map(|at| format!("n{at}"));
    let supply = names.flat_map(|name| [node(&name), slice(&name, &[0]).in_pool(&name, 2)]);
    given(profile(), supply.chain([class(), all()])).when(pod("p").claiming("c")).then(Pending(
        "5 claim asks for all devices, but a resource pool is currently being updated",
    ));
}
