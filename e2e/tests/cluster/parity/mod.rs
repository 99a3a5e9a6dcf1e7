//! berth decides as kube-scheduler does.
//!
//! A seed gives a cluster, a profile and a stream of pods. Both schedulers run that profile on that
//! cluster. Each pod is offered to one, what it did is undone, and the pod is offered to the other.
//! berth must choose one of the nodes that kube-scheduler scored highest, or else give the same
//! message, nominate the same node and evict the same pods. Between pods the cluster changes, so that
//! a stale index or cache shows.

mod arena;
mod decision;
mod devices;
mod dice;
mod generate;
mod oracle;

use std::collections::BTreeMap;
use std::env;
use std::thread::sleep;
use std::time::Duration;

use berth_e2e::objects::{SCHEDULER, profile};
use berth_e2e::{Scheduler, World};
use serde_json::{Value, json};

use self::arena::Arena;
use self::decision::Decision;
use self::generate::{Case, Generator};
use self::oracle::Oracle;
use crate::serve;

#[test]
fn berth_decides_as_kube_scheduler_does() {
    let first = setting("PARITY_SEED", 0);
    let (seeds, pods) = (first..first + setting("PARITY_CLUSTERS", 10), setting("PARITY_PODS", 40));
    let mut tally = Tally::new();
    let differences: Vec<_> = seeds
        .filter_map(|seed| {
            let generator = Generator::new(seed);
            let spec = generator.profile();
            let difference = compare(&generator, &spec, &spec, pods, &mut tally).err()?;
            eprintln!(
                "PARITY_SEED={seed} PARITY_CLUSTERS=1 PARITY_PODS={pods}: {}\n",
                difference.report
            );
            Some(seed)
        })
        .collect();
    println!("{tally:?}");
    assert!(differences.is_empty(), "the schedulers differ for the seeds {differences:?}");
    if tally.values().sum::<u32>() >= 400 {
        for kind in ["placed by score", "refused", "preempted"] {
            assert!(tally.contains_key(kind), "no pod was {kind}, so that was not compared");
        }
    }
}

#[test]
fn the_comparison_notices_a_wrong_weight() {
    let wrong =
        json!({"plugins": {"score": {"enabled": [{"name": "NodeResourcesFit", "weight": 5}]}}});
    let difference = (0..10)
        .find_map(|seed| {
            compare(&Generator::new(seed), &json!({}), &wrong, 40, &mut Tally::new()).err()
        })
        .expect("a weight of 5 passed for one of 1");
    assert!(difference.is_of_score, "the difference has another cause: {}", difference.report);
}

/// How many decisions of each kind were compared.
type Tally = BTreeMap<&'static str, u32>;

struct Difference {
    /// berth chose a feasible node, but not a best one.
    is_of_score: bool,
    report: String,
}

/// Offers so many pods to kube-scheduler running `reference` and to berth running `subject`.
fn compare(
    generator: &Generator,
    reference: &Value,
    subject: &Value,
    pods: u64,
    tally: &mut Tally,
) -> Result<(), Difference> {
    let world = World::reference();
    let mut arena = Arena::new(&world, generator);
    let mut oracle = Oracle::start(&world, reference);
    let _subject = start_subject(&world, subject);

    for index in 0..pods {
        let case = generator.case();
        let mut try_once = || {
            let expected = oracle.decide(&mut arena, &case);
            (arena.offer_expecting(&case, SCHEDULER, &expected), expected)
        };
        let (mut actual, mut expected) = try_once();
        if !expected.allows(&actual) {
            // A watch may have lagged. The difference counts if it comes again in a cluster at rest,
            // and gets several chances to, since a wrong score may only add a tie.
            *tally.entry("tried again").or_default() += 1;
            for _ in 0..5 {
                sleep(Duration::from_millis(300));
                (actual, expected) = try_once();
                if !expected.allows(&actual) {
                    return Err(difference(&world, index, &case, subject, &expected, &actual));
                }
            }
        }
        *tally.entry(expected.kind()).or_default() += 1;
        arena.move_on(&case, expected.best_nodes().first().copied());
    }
    arena.assert_no_other_pod_was_evicted();
    Ok(())
}

/// With `PARITY_SUBJECT=kube-scheduler` the comparison checks itself: it must find no difference.
fn start_subject(world: &World, spec: &Value) -> Scheduler {
    if env::var("PARITY_SUBJECT").is_ok_and(|subject| subject == "kube-scheduler") {
        return Scheduler::reference(world, SCHEDULER, spec, &[]).unwrap().ready().unwrap();
    }
    serve(world, spec.clone()).0
}

/// Describes a difference, and saves the case in a form that `berth simulate` reads.
fn difference(
    world: &World,
    index: u64,
    case: &Case,
    spec: &Value,
    expected: &Decision,
    actual: &Decision,
) -> Difference {
    let kinds = "namespaces,nodes,pods,services,replicationcontrollers,replicasets,statefulsets,poddisruptionbudgets,\
        persistentvolumes,persistentvolumeclaims,storageclasses,csidrivers,csinodes,csistoragecapacities,volumeattachments";
    let cluster =
        berth_e2e::programs::run(world.kubectl().unwrap().args(["get", kinds, "-A", "-o", "json"]))
            .unwrap();
    let folder = tempfile::Builder::new()
        .prefix("parity-")
        .tempdir_in(env!("CARGO_TARGET_TMPDIR"))
        .unwrap()
        .keep();
    for (file, contents) in [
        ("cluster.json", cluster),
        ("profile.json", profile(SCHEDULER, spec.clone()).to_string()),
        ("pod.json", case.pod.to_string()),
        (
            "companions.json",
            json!({"apiVersion": "v1", "kind": "List", "items": case.companions}).to_string(),
        ),
    ] {
        std::fs::write(folder.join(file), contents).unwrap();
    }
    let scores = [expected.node(), actual.node()].into_iter().flatten().map(|node| {
        format!("\n  kube-scheduler's weighted scores for {node}: {:?}", expected.scores.get(node))
    });
    Difference {
        is_of_score: actual.node().is_some_and(|node| expected.scores.contains_key(node)),
        report: format!(
            "pod {index} differs\n  kube-scheduler: {:?}\n  berth:          {:?}{}\n  saved in {}",
            expected.outcome,
            actual.outcome,
            scores.collect::<String>(),
            folder.display(),
        ),
    }
}

fn setting(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |set| {
        set.parse().unwrap_or_else(|error| panic!("{variable}={set}: {error}"))
    })
}
