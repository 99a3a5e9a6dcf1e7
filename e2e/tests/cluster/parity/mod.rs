//! berth decides as kube-scheduler does.
//!
//! A seed gives a cluster, a profile and a stream of pods. Both schedulers run that profile on that
//! cluster. Each pod is given to one, what it did is undone, and the pod is given to the other. Only
//! their first attempts are compared. berth must choose one of the nodes that kube-scheduler scored
//! highest, or else give the same message, nominate the same node and evict the same pods. Between
//! pods the cluster changes, so that a stale index or cache shows.

mod cluster;
mod comparison;
mod decision;
mod devices;
mod encodings;
mod gated_devices;
mod generate;
mod reference;
mod subject;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use berth_e2e::objects::{SCHEDULER, profile};
use berth_e2e::{World, wait};
use serde_json::{Value, json};

use self::comparison::{Comparison, Difference, Settings};
use self::generate::{Case, Generator};
use crate::setting;

#[test]
fn berth_decides_as_kube_scheduler_does() {
    let first = setting("PARITY_SEED", 0);
    let (seeds, pods) = (first..first + setting("PARITY_CLUSTERS", 10), setting("PARITY_PODS", 40));
    let mut tally = Tally::new();
    let differences: Vec<_> = seeds
        .filter_map(|seed| {
            let generator = Generator::new(seed);
            let spec = generator.profile();
            let settings =
                Settings { reference_spec: spec.clone(), subject_spec: spec, lag: wait::TIMEOUT };
            let failure = compare(&generator, &settings, pods, &mut tally).err()?;
            eprintln!("PARITY_SEED={seed} PARITY_CLUSTERS=1 PARITY_PODS={pods}: {failure}\n");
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
fn berth_scores_storage_as_kube_scheduler_does() {
    let (first, mut tally) = (setting("PARITY_SEED", 0), Tally::new());
    for seed in first..first + setting("PARITY_CLUSTERS", 2) {
        let points = [[(0, 10), (100, 0)], [(20, 1), (90, 9)]][seed as usize % 2];
        let shape = points.map(|(x, y)| json!({"utilization": x, "score": y}));
        let spec = json!({
            "plugins": {"score": {"enabled": [{"name": "VolumeBinding", "weight": 20}]}},
            "pluginConfig": [{"name": "VolumeBinding", "args": {"shape": shape}}],
        });
        let settings =
            Settings { reference_spec: spec.clone(), subject_spec: spec, lag: wait::TIMEOUT };
        let (generator, pods) =
            (Generator::new(seed).with_many_claims(), setting("PARITY_PODS", 40));
        compare(&generator, &settings, pods, &mut tally)
            .unwrap_or_else(|failure| panic!("PARITY_SEED={seed}: {failure}"));
    }
    println!("{tally:?}");
    assert!(tally.contains_key(BY_STORAGE), "storage never told nodes apart");
}

#[test]
fn the_comparison_notices_a_wrong_weight() {
    let wrong =
        json!({"plugins": {"score": {"enabled": [{"name": "NodeResourcesFit", "weight": 5}]}}});
    // Only what a new berth does counts here, so there is no need to wait for the running one.
    let settings = Settings { reference_spec: json!({}), subject_spec: wrong, lag: Duration::ZERO };
    let failure = (0..10)
        .filter_map(|seed| compare(&Generator::new(seed), &settings, 40, &mut Tally::new()).err())
        .find(|failure| !failure.difference.is_cured_by_restart)
        .expect("a weight of 5 passed for one of 1");
    let Difference { expected, actual, .. } = &*failure.difference;
    assert!(
        actual.node().is_some_and(|node| expected.scores.contains_key(node)),
        "berth did not choose a feasible node, so the difference has another cause: {failure}"
    );
}

/// How many decisions of each kind were compared.
type Tally = BTreeMap<&'static str, u32>;

/// Counts, besides their kind, the decisions in which VolumeBinding preferred some nodes to others.
const BY_STORAGE: &str = "scored by storage";

/// The first pod of a cluster on which the schedulers differ.
struct Failure {
    index: u64,
    difference: Box<Difference>,
    saved_in: PathBuf,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Difference { expected, actual, is_cured_by_restart } = &*self.difference;
        let until = if *is_cured_by_restart { " until berth is restarted" } else { "" };
        writeln!(f, "pod {} differs{until}", self.index)?;
        writeln!(f, "  kube-scheduler: {:?}\n  berth:          {actual:?}", expected.outcome)?;
        for node in [expected.outcome.node(), actual.node()].into_iter().flatten() {
            let scores = expected.scores.get(node);
            writeln!(f, "  kube-scheduler's weighted scores for {node}: {scores:?}")?;
        }
        write!(f, "  saved in {}", self.saved_in.display())
    }
}

/// Gives so many pods to both schedulers.
fn compare(
    generator: &Generator,
    settings: &Settings,
    pods: u64,
    tally: &mut Tally,
) -> Result<(), Failure> {
    let mut world = World::reference();
    if let Some(gates) = generator.gates() {
        world = world.discarded();
        world.restart_apiserver_with(&[gates]).unwrap();
    }
    let mut comparison = Comparison::start(&world, generator, settings);
    for index in 0..pods {
        let case = generator.case();
        let decision = comparison.compare(&case).map_err(|difference| Failure {
            index,
            difference,
            saved_in: save(&world, &case, &settings.subject_spec),
        })?;
        *tally.entry(decision.kind()).or_default() += 1;
        let by_storage: BTreeSet<_> =
            decision.scores.values().map(|it| it.get("VolumeBinding")).collect();
        if by_storage.len() > 1 {
            *tally.entry(BY_STORAGE).or_default() += 1;
        }
        comparison.cluster.advance(&case, decision.best_nodes().first().copied());
    }
    *tally.entry("needed new schedulers").or_default() += comparison.restarts;
    comparison.cluster.assert_no_other_pod_was_evicted();
    Ok(())
}

/// Saves the cluster and the case in a form that `berth simulate` reads, and returns the folder.
fn save(world: &World, case: &Case, spec: &Value) -> PathBuf {
    let objects = [&case.storage[..], &case.nominated_pods].concat();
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
        ("objects.json", json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()),
    ] {
        std::fs::write(folder.join(file), contents).unwrap();
    }
    folder
}
