//! Consolidation, with the real controllers and the real Eviction API.

use std::collections::BTreeSet;

use berth_e2e::objects::{SCHEDULER, node, object, pod, profile, replica_set};
use berth_e2e::programs::run;
use berth_e2e::{Controllers, Object, World, wait};
use serde_json::{Value, json};

use crate::berth;

fn nodes_in_use(world: &World) -> usize {
    let pods = world.api().pods().unwrap();
    BTreeSet::from_iter(pods.iter().filter_map(Object::node_name)).len()
}

#[test]
fn nodes_are_reported_and_then_emptied_once_the_flag_and_the_budget_allow() {
    let world = World::disposable();
    world.add_all(["a", "b", "c"].map(node));
    let spec = json!({"consolidation": {"mode": "Evict", "after": "0s"}});
    let profile = world.add(profile(SCHEDULER, spec));
    let operator = berth().start(&world).unwrap();
    let _controllers = Controllers::start(&world, &["replicaset", "disruption"]).unwrap();
    let template = pod("").cpu("1").spec(json!({"terminationGracePeriodSeconds": 30}));
    world.add(
        replica_set("web").spec(json!({"replicas": 3, "template": {"spec": template["spec"]}})),
    );

    let refused = world.reports(&profile, "Ready", "False");
    assert_eq!(refused.condition("Ready").unwrap()["reason"], "ConsolidationNotAllowed");
    let consolidation = || world.read(&profile)["status"]["consolidation"].clone();
    world.eventually("two nodes are reported", || consolidation()["freeableNodes"] == 2);
    assert_eq!(nodes_in_use(&world), 3);
    let command = |args: &[&str]| run(world.configure(berth().command().args(args))).unwrap();
    let snapshot = world.sandbox().write("snapshot.json", command(&["snapshot"])).unwrap();
    let offline = command(&["simulate", snapshot.to_str().unwrap(), "--consolidate", "-o", "json"]);
    let offline: Value = serde_json::from_str(&offline).unwrap();
    let planned = [0, 1].map(|at| consolidation()["nodes"][at]["moves"][0].clone());
    assert_eq!(offline["runs"][0]["moves"], json!(planned));

    drop(operator);
    let budget = object("policy/v1", "PodDisruptionBudget", "web").within("default");
    let budget = world
        .add(budget.spec(json!({"selector": {"matchLabels": {"app": "web"}}, "minAvailable": 3})));
    let operator = berth().flag("--allow-consolidation").start(&world).unwrap();
    world.eventually("the budget is named", || {
        consolidation()["blocked"][0]["reason"].to_string().contains("budget")
    });
    world.patch(&budget, json!({"spec": {"minAvailable": 2}}));
    let is_done = || {
        let emptied = operator.metrics()?.sum("berth_consolidation_emptied_nodes_total", &[]);
        Ok((emptied == Some(2.0)).then_some(()))
    };
    wait::within(3 * wait::TIMEOUT, "two nodes are emptied", is_done).unwrap();
    assert_eq!(nodes_in_use(&world), 1);
    assert_eq!(
        operator.metrics().unwrap().sum("berth_consolidation_evictions_total", &[]),
        Some(2.0)
    );
}
