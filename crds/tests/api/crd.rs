use std::{env, fs};

use berth_crds::{SchedulerProfile, SchedulerQueue};
use kube::CustomResourceExt;

const REGENERATE: &str = "BERTH_UPDATE_CRD=1 cargo test --workspace --test api crd";

#[test]
fn the_yaml_is_generated_from_the_types() {
    for crd in [SchedulerProfile::crd(), SchedulerQueue::crd()] {
        let file = format!("{}/{}.yaml", env!("CARGO_MANIFEST_DIR"), crd.spec.names.plural);
        let yaml = serde_saphyr::to_string(&crd).unwrap();
        let generated = format!("# Generated from the types in src/ by: {REGENERATE}\n{yaml}");
        if env::var_os("BERTH_UPDATE_CRD").is_some() {
            fs::write(&file, &generated).unwrap();
        }
        let saved = fs::read_to_string(&file).unwrap_or_default();
        assert!(saved == generated, "{file} is stale; run: {REGENERATE}");
    }
}

#[test]
fn every_field_is_described() {
    fn check(schema: &serde_json::Value, path: &str) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            assert!(field["description"].is_string(), "{path}.{name} has no description");
            check(field.get("items").unwrap_or(field), &format!("{path}.{name}"));
        }
    }
    for crd in
        serde_json::json!([SchedulerProfile::crd(), SchedulerQueue::crd()]).as_array().unwrap()
    {
        let root = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        assert!(root["properties"]["spec"].is_object());
        check(root, "");
    }
}

/// kubectl's own validation refuses a CRD that has one. It does not look into the items of lists.
#[test]
fn no_enum_outside_a_list_has_a_null() {
    fn check(schema: &serde_json::Value, path: &str) {
        let mut values = schema["enum"].as_array().into_iter().flatten();
        assert!(values.all(|value| !value.is_null()), "{path} needs #[schemars(with = ...)]");
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            check(field, &format!("{path}.{name}"));
        }
    }
    for crd in [SchedulerProfile::crd(), SchedulerQueue::crd()] {
        check(&serde_json::json!(crd)["spec"]["versions"][0]["schema"]["openAPIV3Schema"], "");
    }
}
