//! What Fragmentation adds to a decision. Two engines fill the same cluster with the same pods.

use berth_scheduler::{Kind, Options};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::{
    USUAL,
    driver::{Driver, median},
    micros,
    workloads::Pod,
};

const PACKED: &str = r#"{"pluginConfig":[{"name":"NodeResourcesFit","args":{"scoringStrategy":
    {"type":"MostAllocated","resources":[{"name":"cpu"},{"name":"memory"},{"name":"vendor.io/gpu"}]}}}]}"#;
const UNFRAGMENTED: &str = r#"{"plugins":{"score":{"enabled":[{"name":"Fragmentation","weight":10}]}},
    "pluginConfig":[{"name":"Fragmentation","args":{"resources":[{"name":"vendor.io/gpu"}]}},
    {"name":"NodeResourcesFit","args":{"scoringStrategy":
    {"type":"MostAllocated","resources":[{"name":"cpu"},{"name":"memory"},{"name":"vendor.io/gpu"}]}}}]}"#;
const KINDS: usize = 400;
/// Of each model: cpus, GiB and GPUs.
const MODELS: [(usize, usize, usize); 4] =
    [(96, 384, 8), (104, 512, 2), (64, 256, 4), (128, 768, 8)];
/// In each quarter of the run. All of them ask for nine tenths of the GPUs.
const PODS: usize = 4_500;

fn start(spec: &'static str) -> Driver {
    let mut driver = Driver::new(Options::default());
    driver.serve(spec);
    for at in 0..USUAL.nodes {
        let (model, (cpu, memory, gpus)) = (at % MODELS.len(), MODELS[at % MODELS.len()]);
        let node = format!(
            r#"{{"metadata":{{"name":"n{at}","labels":{{"model":"m{model}"}}}},"status":{{"allocatable":
            {{"cpu":"{cpu}","memory":"{memory}Gi","vendor.io/gpu":"{gpus}","pods":"110"}}}}}}"#
        );
        driver.apply(Kind::Node, &node);
    }
    driver
}

fn pod_of_kind(kind: usize) -> Pod {
    let gpus = [1, 1, 1, 1, 1, 1, 1, 4][kind % 8];
    let selector = format!(r#","nodeSelector":{{"model":"m{}"}}"#, kind / 8 % MODELS.len());
    Pod {
        millicores: gpus * (2000 + 500 * (kind % 23)),
        mebibytes: gpus * 1024 * (8 + 2 * (kind % 19)),
        gpus,
        spec: if kind.is_multiple_of(3) && gpus == 1 { selector } else { String::new() },
        ..Pod::default()
    }
}

pub(crate) fn run() {
    let (mut drivers, mut random) = ([PACKED, UNFRAGMENTED].map(start), Pcg64Mcg::seed_from_u64(0));
    println!(
        "\nMicroseconds of deciding for one of {KINDS} kinds of pods, without and with Fragmentation"
    );
    println!("{:24}{:>26}{:>26}", "", "median", "mean");
    for quarter in 0..4 {
        let mut times = [const { Vec::new() }; 2];
        let pods = (0..PODS)
            .map(|at| pod_of_kind(random.random_range(0..KINDS)).named("job", quarter * PODS + at));
        for pods in Vec::from_iter(pods).chunks(100) {
            for (driver, times) in drivers.iter_mut().zip(&mut times) {
                times.extend(pods.iter().map(|pod| driver.schedule(pod).deciding));
            }
        }
        let medians = times.each_ref().map(|times| micros(median(times.iter().copied())));
        let means = times.map(|times| micros(times.iter().sum()) / PODS as f64);
        let cells = [medians, means].map(|[a, b]| format!("{a:10.1}{b:8.1}{:6.2} x", b / a));
        println!("{:24}{}", format!("quarter {} of the pods", quarter + 1), cells.concat());
    }
}
