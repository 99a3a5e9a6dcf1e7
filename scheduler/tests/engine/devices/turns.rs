//! A search that is longer than a turn goes on in the next, and what it has found stays true.

use berth_scheduler::{Options, Registry};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::*;
use crate::support::manifest::SCHEDULER;

/// Nodes `n0`, `n1` and so on with 8 devices each. Only the last has them on NUMA node 1.
fn with_short_turns(nodes: usize, steps: u64) -> Cluster {
    let mut options = Options::default();
    options.steps_per_turn = Some(steps);
    let supply = (0..nodes).flat_map(|at| {
        let name = format!("n{at}");
        [node(&name), slice(&name, &[i64::from(at == nodes - 1); 8])]
    });
    Cluster::with_options(Registry::default(), options).given(profile(), supply.chain([class()]))
}

#[test]
fn nine_patterns_on_thousands_of_devices_end_in_the_right_answer() {
    let patterns = (1..=9).map(|at| format!(r"string(gpu.numa).matches(r'^{at}\w{{0,16}}$')"));
    let selectors = such_that(&Vec::from_iter(patterns).join(" || "));
    let mut cluster = with_short_turns(250, 500_000);
    cluster.when(claim("c", json!([{"selectors": selectors}]))).when(pod("p").claiming("c"));
    cluster.wait_secs(200).then(BoundTo("n249"));
    assert!(cluster.attempts > 5, "the work was done in {} turns", cluster.attempts);
}

#[test]
fn a_node_whose_selectors_outlast_a_turn_is_decided_however_many_they_are() {
    let selectors = (0..30).map(|at| such_that(&format!("gpu.numa > -{at}"))[0].clone());
    let mut cluster = with_short_turns(1, 40_000);
    cluster.when(claim("c", json!([{"selectors": Vec::from_iter(selectors), "count": 8}])));
    cluster.when(pod("p").claiming("c")).wait_secs(600).then(BoundTo("n0"));
    assert!(cluster.attempts > 5, "the work was done in {} turns", cluster.attempts);
}

#[test]
fn a_replica_pays_only_for_the_nodes_that_have_changed() {
    let mut cluster = with_short_turns(200, 30_000);
    cluster.apply(["first", "second", "third"].map(one_gpu));
    cluster.when(pod("first").claiming("first")).wait_secs(600).then(Bound);
    for name in ["second", "third"] {
        let before = cluster.attempts;
        cluster.when(pod(name).claiming(name)).then(Bound);
        assert_eq!(cluster.attempts - before, 1);
    }
}

#[test]
fn after_any_history_the_open_nodes_are_those_with_enough_free_devices() {
    for seed in 0..20 {
        let random = &mut Pcg64Mcg::seed_from_u64(seed);
        let mut cluster = given(profile(), [class(), claim("probe", json!([{"count": 2}]))]);
        let mut wanted_numa = None;
        for step in 0..80 {
            let name = format!("n{}", random.random_range(0..4));
            let zone = format!("z{}", random.random_range(0..2));
            let numa: Vec<i64> =
                (0..random.random_range(0..4)).map(|_| random.random_range(0..2)).collect();
            let user = one_gpu(&format!("c{}", random.random_range(0..4)));
            let pool = if random.random_bool(0.7) { &name } else { "shared" };
            let device = format!("g{}", random.random_range(0..2));
            let in_zone = json!({"key": "zone", "operator": "In", "values": [zone]});
            let reach = json!({"nodeSelectorTerms": [{"matchExpressions": [in_zone]}]});
            match random.random_range(0..12) {
                0 => cluster.delete(node(&name)),
                1 | 2 => cluster.when(node(&name).labelled(&format!("zone={zone}"))),
                3 => cluster.delete(slice(pool, &[])),
                4..=6 => cluster.when(slice(&name, &numa)),
                7 => cluster.when(
                    slice("shared", &numa).spec(json!({"nodeName": null, "nodeSelector": reach})),
                ),
                8 | 9 => cluster.when(user.allocated(pool, &device)),
                10 => cluster.delete(user),
                _ => {
                    wanted_numa = numa.first().copied();
                    let condition =
                        wanted_numa.map_or("true".into(), |it| format!("gpu.numa == {it}"));
                    cluster.when(class().spec(json!({"selectors": such_that(&condition)})))
                }
            };

            let taken: Vec<_> =
                cluster.server.list(Kind::ResourceClaim).flat_map(Manifest::devices).collect();
            let free_in = |slice: &Manifest| {
                let is_open = |it: &&Value| {
                    wanted_numa.is_none_or(|numa| it["attributes"]["numa"]["int"] == numa)
                        && !taken.contains(&format!(
                            "{}/{}",
                            slice.name(),
                            it["name"].as_str().unwrap()
                        ))
                };
                slice.0["spec"]["devices"].as_array().unwrap().iter().filter(is_open).count()
            };
            let free_on = |node: &Manifest| {
                const ZONE: &str =
                    "/spec/nodeSelector/nodeSelectorTerms/0/matchExpressions/0/values/0";
                let reaching = cluster.server.list(Kind::ResourceSlice).filter(|it| {
                    it.name() == node.name() || it.text(ZONE) == node.text("/metadata/labels/zone")
                });
                reaching.map(free_in).sum::<usize>()
            };
            let nodes = cluster.server.list(Kind::Node).filter(|it| free_on(it) >= 2);
            let expected: Vec<_> = nodes.map(|it| it.name().to_owned()).collect();

            let probe = pod("probe").claiming("probe").decode();
            let explained = cluster.engine.explain(cluster.now, SCHEDULER, probe.as_pod().unwrap());
            let mut open = Vec::from_iter(explained.unwrap().ranking.into_iter().map(|it| it.node));
            open.sort_unstable();
            assert_eq!(open, expected, "seed {seed}, step {step}");
        }
    }
}
