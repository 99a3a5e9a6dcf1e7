//! How long a survey of a half-empty cluster takes, and its longest step.

use std::time::Duration;

use berth_scheduler::{Kind, Options};

use crate::{
    USUAL,
    driver::{Driver, SCHEDULER},
    workloads::{Pod, small},
};

const SPEC: &str = r#"{"consolidation":{"after":"0s"}}"#;
const READY: &str = r#""status":{"conditions":[{"type":"Ready","status":"True"}]}"#;

pub(crate) fn run() {
    println!("\nA survey for consolidation, with 5,000 nodes and 150,000 pods");
    for (name, millicores) in [("half empty", 100), ("all full", 230)] {
        let mut driver = Driver::new(Options::default());
        (0..USUAL.nodes).for_each(|at| _ = driver.apply(Kind::Node, &USUAL.node(at, "")));
        for at in 0..USUAL.nodes * USUAL.pods_per_node {
            let owner =
                format!(r#"{{"kind":"ReplicaSet","name":"set-{}","controller":true}}"#, at / 25);
            let pod =
                Pod { millicores, metadata: format!(r#","ownerReferences":[{owner}]"#), ..small() };
            let json = pod.named("resident", at).on(&format!("n{}", at % USUAL.nodes)).json();
            driver.apply(Kind::Pod, &json.replacen('{', &format!("{{{READY},"), 1));
        }
        driver.serve(SPEC);
        let (start, mut steps) = (driver.now, vec![driver.step()]);
        while let Some(next) = driver.engine.next_wakeup() {
            driver.now = next;
            steps.push(driver.step());
        }
        let status = driver.engine.report(driver.now, SCHEDULER).consolidation.unwrap_or_default();
        println!(
            "{name:12}{:5} nodes freeable; {:.2?} of work in {:.0?}; the longest step {:.1?}",
            status.freeable_nodes,
            steps.iter().sum::<Duration>(),
            driver.now.since(start),
            steps.iter().max().copied().unwrap_or_default(),
        );
    }
}
