//! The score against fragmentation.

use berth_scheduler::Kind;

use crate::support::{
    generator::{Dice, for_seeds},
    manifest::SCHEDULER,
    *,
};

const GPU: &str = "vendor.io/gpu";

pub(crate) fn unfragmented() -> Manifest {
    let enabled =
        json!({"plugins": {"score": {"enabled": [{"name": "Fragmentation", "weight": 10}]}}});
    profile().merged(enabled).configuring("Fragmentation", json!({"resources": [{"name": GPU}]}))
}

fn machine(name: &str, cpu: usize, gpus: usize) -> Manifest {
    node(name).with(&format!("cpu={cpu},memory=64Gi,{GPU}={gpus}"))
}

fn job(name: &str, cpu: usize, gpus: usize) -> Manifest {
    pod(name).requesting(&format!("cpu={cpu},{GPU}={gpus}"))
}

#[test]
fn a_pod_without_gpus_keeps_off_their_nodes_before_any_has_been_asked_for() {
    let mut cluster = given(unfragmented(), [machine("gpus", 64, 8), machine("plain", 8, 0)]);
    cluster.when(pod("p").requesting("cpu=4")).then(BoundTo("plain"));
}

#[test]
fn a_pod_leaves_alone_the_room_that_others_depend_on() {
    let elsewhere = |pod: Manifest| pod.scheduled_by("other");
    let of_model = |name| machine(name, 16, 2).labelled(&format!("model={name}"));
    for (objects, expected) in [
        (
            vec![of_model("x"), of_model("y"), elsewhere(job("picky", 1, 1).selecting("model=x"))],
            "y",
        ),
        (
            vec![of_model("x"), of_model("y"), elsewhere(job("picky", 1, 1).selecting("model=y"))],
            "x",
        ),
        (
            vec![machine("whole", 64, 8), machine("begun", 64, 7), elsewhere(job("large", 1, 8))],
            "begun",
        ),
        (
            vec![machine("tight", 8, 4), machine("ample", 9, 4), elsewhere(job("hungry", 8, 1))],
            "ample",
        ),
    ] {
        given(unfragmented(), objects).when(job("p", 1, 1)).then(BoundTo(expected));
    }
}

#[test]
fn explain_says_who_would_lose_on_the_node_that_is_avoided() {
    let large = job("large", 1, 8).scheduled_by("other");
    let mut cluster =
        given(unfragmented(), [machine("whole", 64, 8), machine("begun", 64, 7), large]);
    let probe = job("p", 1, 1).decode();
    let explained =
        cluster.engine.explain(cluster.now, SCHEDULER, probe.as_pod().unwrap()).unwrap();
    let avoided = &explained.ranking[1];
    assert_eq!(
        (&*avoided.node, &*avoided.remarks["Fragmentation"]),
        (
            "whole",
            "The 1 pod with 1 cpu and 8 vendor.io/gpu would lose 8 of the 8 vendor.io/gpu that such pods can still use."
        )
    );
}

#[test]
fn more_kinds_than_are_weighed_leave_out_the_rarest() {
    let rare = (0..600)
        .map(|at| pod(&format!("rare{at}")).requesting(&format!("cpu={}m,{GPU}=1", at + 1)));
    let picky = (0..300).map(|at| job(&format!("picky{at}"), 1, 1).selecting("model=x"));
    let pods = rare.chain(picky).map(|pod| pod.scheduled_by("other"));
    let nodes = ["x", "y"].map(|name| machine(name, 16, 2).labelled(&format!("model={name}")));
    given(unfragmented(), pods.chain(nodes)).when(job("p", 1, 1)).then(BoundTo("y"));
}

/// Cpu, GPUs, and the model that it has or needs.
type Size = (usize, usize, Option<usize>);

fn size_of(object: &Manifest, amounts: &str, model: &str) -> Size {
    let amount =
        |name: &str| object.0.pointer(amounts).unwrap()[name].as_str().unwrap().parse().unwrap();
    (amount("cpu"), amount(GPU), object.text(model).parse().ok())
}

/// Each node's loss, straight from the definition.
fn losses(cluster: &Cluster, (cpu, gpus): (usize, usize)) -> Vec<Option<f64>> {
    let of_pod = |pod: &Manifest| {
        size_of(pod, "/spec/containers/0/resources/requests", "/spec/nodeSelector/model")
    };
    let pods = || cluster.server.list(Kind::Pod);
    let nodes = cluster.server.list(Kind::Node).map(|node| {
        let all = size_of(node, "/status/allocatable", "/metadata/labels/model");
        let own = pods().filter(|pod| pod.node_name() == Some(node.name())).map(of_pod);
        (all, own.fold(all, |free, pod| (free.0 - pod.0, free.1 - pod.1, free.2)))
    });
    let nodes: Vec<_> = nodes.collect();
    let usable = |pod: Size, free: Size| {
        let fits = pod.0 <= free.0 && pod.1 <= free.1 && pod.2.is_none_or(|it| Some(it) == free.2);
        if fits { free.1 as f64 } else { 0.0 }
    };
    let weighted = pods().map(of_pod).filter(|pod| pod.1 > 0).filter_map(|pod| {
        let in_all: f64 = nodes.iter().map(|(_, free)| usable(pod, *free)).sum();
        (in_all > 0.0).then(|| (pod, pod.1 as f64 / (in_all + pod.1 as f64)))
    });
    let weighted: Vec<_> = weighted.collect();
    let worth = |all: Size, free: Size| {
        let unseen = (free.1 as f64).min((all.1 * free.0) as f64 / all.0 as f64);
        0.05 * unseen
            + weighted.iter().map(|(pod, weight)| weight * usable(*pod, free)).sum::<f64>()
    };
    let weights = 0.05 + weighted.iter().map(|(_, weight)| weight).sum::<f64>();
    let mean = weighted.iter().map(|(pod, _)| pod.1).sum::<usize>().max(1) as f64
        / weighted.len().max(1) as f64;
    let loss = |&(all, free): &(Size, Size)| {
        let left = (free.0.checked_sub(cpu)?, free.1.checked_sub(gpus)?, free.2);
        Some((worth(all, free) - worth(all, left)) / weights / mean)
    };
    nodes.iter().map(loss).collect()
}

#[test]
fn after_any_history_and_after_a_restart_the_scores_are_those_of_the_definition() {
    let mut differing = 0;
    for_seeds(30, |seed| {
        let mut dice = Dice::new(seed, 1);
        let mut cluster = given(unfragmented(), []);
        for step in 0..30 {
            let (cpu, gpus, model) = (dice.within(1..9), dice.within(0..3), dice.within(0..4));
            let (name, label) = (format!("o{step:02}"), format!("model={model}"));
            match dice.within(0..8) {
                0 | 1 => cluster.when(machine(&name, 4 * cpu, 4 * gpus).labelled(&label)),
                2 => cluster.delete(pod(&format!("o{:02}", dice.within(0..step + 1)))),
                3 => cluster.when(job(&name, cpu, gpus).selecting(&label)),
                _ => cluster.when(job(&name, cpu, gpus)),
            };
            let losses: Vec<_> = losses(&cluster, (cpu, gpus)).into_iter().flatten().collect();
            let least = losses.iter().copied().fold(f64::INFINITY, f64::min);
            let scores = cluster.scores("Fragmentation", &job("probe", cpu, gpus));
            if scores.iter().all(|score| *score == 0) {
                assert!(losses.iter().all(|loss| *loss == 0.0), "{losses:?}");
                continue;
            }
            assert_eq!(scores.len(), losses.len());
            for (score, loss) in scores.iter().zip(&losses) {
                let expected = 1.0 / (0.01 + loss - least);
                assert!(
                    (f64::from(*score) / 10.0 - expected).abs() <= 0.51,
                    "{scores:?} {losses:?}"
                );
                differing += usize::from(*score < 1000);
            }
            if step % 10 == 9 {
                cluster.replace_engine(&unfragmented());
                assert_eq!(
                    cluster.settle().scores("Fragmentation", &job("probe", cpu, gpus)),
                    scores
                );
            }
        }
    });
    assert!(differing > 100);
}
