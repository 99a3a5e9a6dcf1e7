//! How long the plan for a half-empty cluster takes, and finding that a full one has none.

use std::time::Duration;

use berth_scheduler::{Kind, Options};

use crate::{
    USUAL,
    driver::{Driver, SCHEDULER},
    micros,
    workloads::{ClusterSize, Pod, small},
};

const SPEC: &str = r#"{"consolidation":{"after":"0s"}}"#;
const READY: &str = r#""status":{"conditions":[{"type":"Ready","status":"True"}]}"#;

pub(crate) fn run() {
    println!(
        "\nA plan for consolidation, with 30 pods a node. A decision frees or keeps one node."
    );
    println!(
        "{:12}{:>8}{:>10}{:>10}{:>16}{:>10}{:>14}",
        "", "nodes", "freeable", "work", "us a decision", "over", "longest step"
    );
    for (name, millicores, has_room) in [("half empty", 100, true), ("all full", 230, false)] {
        for nodes in [500, 5_000, 50_000] {
            let mut driver = start(ClusterSize { nodes, ..USUAL }, millicores);
            let (start, mut steps) = (driver.now, vec![driver.step()]);
            while let Some(next) = driver.engine.next_wakeup() {
                driver.now = next;
                steps.push(driver.step());
            }
            let status = driver.engine.report(driver.now, SCHEDULER).consolidation;
            let status = status.expect("the profile asks for it");
            let freeable = status.freeable_nodes;
            assert_eq!((freeable > 0, status.blocked.is_empty()), (has_room, has_room), "{name}");

            let work: Duration = steps.iter().sum();
            let each = micros(work) / if has_room { freeable.into() } else { nodes as f64 };
            let (over, longest) = (driver.now.since(start), steps.iter().max().unwrap_or(&work));
            println!(
                "{name:12}{nodes:8}{freeable:10}{work:>10.2?}{each:16.1}{over:>10.0?}{longest:>14.1?}"
            );
        }
    }
}

fn start(size: ClusterSize, millicores: usize) -> Driver {
    let mut driver = Driver::new(Options::default());
    (0..size.nodes).for_each(|at| _ = driver.apply(Kind::Node, &size.node(at, "")));
    for at in 0..size.nodes * size.pods_per_node {
        let owner =
            format!(r#"{{"kind":"ReplicaSet","name":"set-{}","controller":true}}"#, at / 25);
        let pod =
            Pod { millicores, metadata: format!(r#","ownerReferences":[{owner}]"#), ..small() };
        let json = pod.named("resident", at).on(&format!("n{}", at % size.nodes)).json();
        driver.apply(Kind::Pod, &json.replacen('{', &format!("{{{READY},"), 1));
    }
    driver.serve(SPEC);
    driver
}
