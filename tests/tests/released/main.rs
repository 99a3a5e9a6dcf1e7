//! What a release stored can still be read.
//!
//! The files in `0.1.0/` are as that release wrote them on a real control plane. Never edit them.
//!
//! - `profile.json` is a SchedulerProfile as the API server returned it. A misspelt plugin was added to
//!   its spec while pods were waiting, so its status holds a last good spec that differs.
//! - `snapshot.json` is the output of `berth snapshot`, with an object of every kind that it saves.

use std::fs;
use std::path::{Path, PathBuf};

use berth_crds::resolved::ExtensionPoint;
use berth_crds::{Catalog, ConditionType, SchedulerProfile, resolve};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

#[test]
fn a_profile_and_its_status_lose_nothing_when_they_are_read_and_written_again() {
    assert_eq!(json!(stored_profile()), stored_json());
}

#[test]
fn the_status_means_what_it_meant() {
    let status = stored_profile().status.unwrap();
    let conditions = [ConditionType::Ready, ConditionType::Serving, ConditionType::Stalled];
    assert_eq!(conditions.map(|condition| status.is(condition)), [false, true, true]);
    assert_eq!((status.observed_generation, status.pending_pods, status.warnings.len()), (2, 3, 4));
    let largest = &status.diagnostics[0];
    assert_eq!((largest.count, &*largest.causes[0].reason), (2, "Insufficient cpu"));
    assert_eq!(largest.advice[2], "Tolerating dedicated=training:NoSchedule would open 1 node.");
}

#[test]
fn the_last_good_spec_resolves_to_the_plugins_and_weights_that_were_in_effect() {
    let stored = stored_profile().status.unwrap();
    let (generation, spec) = stored.last_good().expect("the last good spec can be read");
    assert_eq!((generation, Some(json!(spec))), (1, stored.last_good_spec.clone()));

    let profile = resolve("packing", &spec, &Catalog::default()).profile.unwrap();
    assert_eq!(profile.scheduler_name, "packer");
    // Later releases may enable more plugins by default.
    let filters = profile.plugins_at(ExtensionPoint::Filter).iter().map(|plugin| &plugin.name);
    let kept: Vec<_> = filters.filter(|name| stored.plugins["filter"].contains(name)).collect();
    assert_eq!(kept, Vec::from_iter(&stored.plugins["filter"]));
    for (name, weight) in &stored.score_weights {
        let scorer = profile.plugins_at(ExtensionPoint::Score).iter().find(|it| it.name == *name);
        assert_eq!(scorer.map(|plugin| plugin.weight), Some(*weight), "{name}");
    }
}

#[test]
fn validate_accepts_the_last_good_spec_and_refuses_only_the_misspelt_plugin() {
    berth().arg("validate").arg(last_good_profile().path()).assert().success();

    let refusal = berth().arg("validate").arg(file("profile.json")).assert().code(1);
    let report = str::from_utf8(&refusal.get_output().stdout).unwrap();
    assert!(report.contains(r#"no plugin is named "NodeAfinity""#), "{report}");
    assert!(report.contains("1 profile: 1 error,"), "{report}");
}

#[test]
fn a_snapshot_is_simulated_whole() {
    let profile = last_good_profile();
    let mut command = berth();
    command.args(["simulate", "-o", "json", "--profile"]).arg(profile.path());
    let output = command.arg(file("snapshot.json")).assert().success().get_output().clone();
    // The profile has settings without effect. Any other warning is about the snapshot.
    for warning in str::from_utf8(&output.stderr).unwrap().lines() {
        assert!(warning.starts_with(profile.path().to_str().unwrap()), "{warning}");
    }

    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!([&report["nodes"], &report["running"], &report["waiting"]], [4, 3, 11]);
    // Each of these pods has one feasible node, so no score or seed decides.
    let placements = json!({
        // Only the west has storage capacity for its claim.
        "default/builder": "west-1",
        // Its volume is in the east, where the other node is cordoned.
        "default/db-0": "east-1",
        // Its ReplicaSet has a pod in the east.
        "default/web-1": "west-1",
        // It gets the one GPU that is not allocated.
        "ml/infer-0": "gpu-1",
        // The gang selects the west, where the other node lacks cpu.
        "ml/train-0": "gpu-1",
        "ml/train-1": "gpu-1",
    });
    assert_eq!(report["runs"][0]["placements"], placements);

    let groups = report["runs"][0]["pendingGroups"].as_array().unwrap();
    for (pods, cause) in [
        (json!(["default/report-0", "default/report-1"]), "2 Insufficient cpu"),
        (json!(["default/archiver"]), "2 node(s) didn't match Pod's node affinity/selector"),
        (json!(["default/shipper"]), "1 node(s) exceed max volume count"),
        (json!(["ml/infer-1"]), "3 cannot allocate all claims"),
    ] {
        let message =
            groups.iter().find(|it| it["pods"] == pods).and_then(|it| it["message"].as_str());
        assert!(message.is_some_and(|message| message.contains(cause)), "{pods}: {groups:#?}");
    }
}

fn berth() -> assert_cmd::Command {
    assert_cmd::Command::new(env!("CARGO_BIN_EXE_berth-tests"))
}

fn file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/0.1.0").join(name)
}

fn stored_json() -> Value {
    serde_json::from_slice(&fs::read(file("profile.json")).unwrap()).unwrap()
}

fn stored_profile() -> SchedulerProfile {
    serde_json::from_value(stored_json()).unwrap()
}

/// The stored profile, with its last good spec in place of the invalid one.
fn last_good_profile() -> NamedTempFile {
    let mut profile = stored_json();
    profile["spec"] = profile["status"]["lastGoodSpec"].clone();
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, profile.to_string()).unwrap();
    file
}
