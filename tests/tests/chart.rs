//! The chart's copies of other files.
//!
//! Helm reads nothing outside a chart's folder, and Flux drops symbolic links, so the chart holds
//! copies of what it shares with kustomize.

use std::{collections::BTreeSet, env, fs, path::Path};

const UPDATE: &str = "BERTH_UPDATE_CHART=1 cargo test --workspace --test chart";

/// Each folder of the chart that holds copies, and the files that it holds copies of.
const COPIES: [(&str, &[&str]); 2] = [
    ("manifests/chart/crds", &["crds/schedulerprofiles.yaml", "crds/schedulerqueues.yaml"]),
    (
        "manifests/chart/files",
        &[
            "manifests/base/flow-schemas.yaml",
            "manifests/base/rbac.yaml",
            "manifests/base/user-roles.yaml",
            "manifests/gangs/podgroup-roles.yaml",
            "manifests/gangs/podgroups.yaml",
            "manifests/guard/component/guard.yaml",
            "manifests/monitoring/alerts.yaml",
            "manifests/monitoring/dashboard.json",
            "manifests/routed-gangs/refusal/gang-webhook.yaml",
            "manifests/routing/webhook.yaml",
        ],
    ),
];

#[test]
fn the_chart_holds_exact_copies_and_no_links() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    for (folder, originals) in COPIES {
        let mut copies = BTreeSet::new();
        for original in originals.iter().map(|original| root.join(original)) {
            let copy = root.join(folder).join(original.file_name().unwrap());
            assert!(!copy.is_symlink(), "{copy:?} is a symbolic link");
            if env::var_os("BERTH_UPDATE_CHART").is_some() {
                fs::copy(&original, &copy).unwrap();
            }
            assert!(
                fs::read(&copy).ok() == Some(fs::read(&original).unwrap()),
                "{copy:?} is not a copy of {original:?}; run: {UPDATE}"
            );
            copies.insert(copy);
        }
        let found = fs::read_dir(root.join(folder)).unwrap().map(|entry| entry.unwrap().path());
        assert_eq!(BTreeSet::from_iter(found), copies, "{folder} holds a file with no original");
    }
}
