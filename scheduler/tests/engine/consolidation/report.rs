//! Which nodes could be emptied, and what keeps the others in use.

use berth_scheduler::{Options, Registry};

use super::*;
use crate::support::generator::{Dice, for_seeds};

fn reporting(more: Value) -> Manifest {
    consolidating("Report", more)
}

#[test]
fn a_report_names_the_emptiest_nodes_and_their_moves_and_evicts_nobody() {
    let mut world =
        World::new(reporting(json!({})), 4).with(replica("web", 1), &[0, 1, 1, 2, 2, 2]);
    let daemon = pod("agent").controlled_by("DaemonSet", "agent").on("n0");
    world.cluster.when(daemon);
    let status = json!(world.run(100).status());
    let moves = json!([{"pod": "default/web-0", "from": "n0", "to": "n2"}]);
    assert_eq!(status["nodes"], json!([{"name": "n0", "pods": 1, "moves": moves}]));
    assert_eq!(status["freeableNodes"], 1);
    let reason = "Pod default/web-1 fits on no other node in use: Insufficient cpu.";
    assert_eq!(status["blocked"][0], json!({"name": "n1", "reason": reason}));
    assert_eq!(world.evictions(), 0);
    assert_eq!(given(profile(), []).report().consolidation, None);
}

#[test]
fn a_pod_moves_to_the_last_of_the_fullest_nodes_and_to_one_with_a_free_gpu_only_if_it_must() {
    for_seeds(12, |seed| {
        let (mut dice, count) = (Dice::new(seed, 0), [5, 140][seed as usize % 2]);
        let mut world = World::new(reporting(json!({})), 2).with(replica("web", 1), &[0, 1]);
        world.cluster.server.apply(pod("filler").requesting("cpu=3").on("n1"));
        let mut open = Vec::new();
        for at in 2..count {
            let (name, has_gpu) = (format!("n{at}"), dice.percent(60));
            // The first has room in any case.
            let tenths = dice.within(11..if at == 2 { 30 } else { 35 });
            let gpus = format!("vendor.io/gpu={}", u8::from(has_gpu));
            let bare = pod(&format!("bare{at}")).requesting(&format!("cpu={}m", 100 * tenths));
            world.cluster.server.apply(node(&name).with(&gpus));
            world.cluster.server.apply(bare.on(&name));
            open.extend((tenths <= 30).then_some((!has_gpu, tenths, at)));
        }
        let (.., expected) = open.into_iter().max().unwrap();
        assert_eq!(world.run(40).status().nodes[0].moves[0].to, format!("n{expected}"));
    });
}

#[test]
fn what_keeps_a_pod_where_it_is_and_what_lets_it_go() {
    let web = || replica("web", 1);
    let annotated = |key: &str, value: &str| web().metadata(json!({"annotations": {key: value}}));
    let owned = |owners: Value| web().metadata(json!({"ownerReferences": owners}));
    let volume = |source: &str, fields: Value| {
        web().pushing("spec.volumes", json!({"name": "v", source: fields}))
    };
    let safe = "cluster-autoscaler.kubernetes.io/safe-to-evict";
    let is_safe = json!({"annotations": {safe: "true"}});
    for (template, blocked, unless) in [
        (web(), None, None),
        (web().scheduled_by("other"), Some("not of a profile"), None),
        (annotated(safe, "false"), Some("annotation"), None),
        (annotated("karpenter.sh/do-not-disrupt", "true"), Some("annotation"), None),
        (
            annotated("descheduler.alpha.kubernetes.io/prefer-no-eviction", ""),
            Some("annotation"),
            None,
        ),
        (web().priority(2_000_000_000), Some("system-critical"), None),
        (owned(json!([])), Some("no controller"), None),
        (owned(json!([])).controlled_by("Job", "web"), Some("a Job"), Some("Jobs")),
        (web().labelled("scheduling.x-k8s.io/pod-group=g"), Some("a gang"), Some("Gangs")),
        (volume("emptyDir", json!({})), Some("local data"), Some("LocalData")),
        (volume("hostPath", json!({"path": "/"})), Some("local data"), Some("LocalData")),
        (volume("emptyDir", json!({"medium": "Memory"})), None, None),
        (volume("emptyDir", json!({})).metadata(is_safe), None, None),
        (web().created_at(0), Some("long enough"), None),
        (web().shunning("app=web", "kubernetes.io/hostname"), Some("anti-affinity"), None),
        (web().with_host_port(80), Some("free ports"), None),
    ] {
        let status = |more| {
            let world = World::new(reporting(more), 2).with(template.clone(), &[0, 1]);
            world.with(replica("other", 0), &[0, 1]).run(11).status()
        };
        let found = status(json!({}));
        assert_eq!(found.freeable_nodes, u32::from(blocked.is_none()), "{found:?}");
        assert!(blocked.is_none_or(|it| found.blocked[0].reason.contains(it)), "{found:?}");
        assert!(unless.is_none_or(|it| status(json!({"alsoMove": [it]})).freeable_nodes == 1));
    }
}

#[test]
fn a_last_replica_a_budget_and_a_nodes_marks_are_heeded() {
    let freeable = |more, objects: Vec<Manifest>, nodes: &[usize]| {
        let mut world = World::new(reporting(more), 2).with(replica("web", 1), nodes);
        world.cluster.apply(objects).when(pod("bare").on("n1"));
        world.run(11).status().freeable_nodes
    };
    assert_eq!(freeable(json!({}), vec![], &[0]), 0);
    assert_eq!(freeable(json!({"alsoMove": ["LastReplicas"]}), vec![], &[0]), 1);
    let kept =
        json!({"annotations": {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}});
    let second = budget("web", 1).metadata(json!({"name": "second"}));
    for (objects, expected) in [
        (vec![budget("web", 1)], 1),
        (vec![budget("web", 0)], 0),
        (vec![budget("web", 1), second], 0),
        (vec![node("n0").metadata(kept)], 0),
        (vec![node("n1").tainted("DeletionCandidateOfClusterAutoscaler:PreferNoSchedule")], 0),
        (vec![node("n1").cordoned()], 0),
    ] {
        assert_eq!(freeable(json!({}), objects, &[0, 1]), expected);
    }
}

#[test]
fn a_pod_comes_of_age_without_any_other_event() {
    let mut world =
        World::new(reporting(json!({})), 2).with(replica("web", 1).created_at(0), &[0, 1]);
    assert_eq!(world.run(11).status().freeable_nodes, 0);
    assert_eq!(world.cluster.wait_secs(40).report().consolidation.unwrap().freeable_nodes, 1);
}

#[test]
fn short_turns_find_what_one_long_turn_does() {
    let status = |steps_per_turn| {
        let mut options = Options::default();
        options.steps_per_turn = steps_per_turn;
        let mut world = World::new(profile(), 0);
        let nodes = (0..60).map(|at| node(&format!("n{at}")));
        world.cluster =
            Cluster::with_options(Registry::default(), options).given(reporting(json!({})), nodes);
        let world = world.with(replica("web", 1), &Vec::from_iter(0..60));
        let status = world.with(replica("api", 2), &Vec::from_iter(0..20)).run(15).status();
        (status.freeable_nodes, status.nodes)
    };
    assert_eq!(status(None).0, 35);
    assert_eq!(status(Some(30_000)), status(None));
}
