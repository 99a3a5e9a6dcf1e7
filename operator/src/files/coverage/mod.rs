//! Holds the engine's decoders, and what a snapshot keeps, to the schemas of k8s-openapi's newest
//! release. After an update of that crate, these tests name each field that needs a decision.
//!
//! No list says which fields are read. A field is read if giving it a value of the wrong type changes
//! what its object decodes to, be that a record or an error.

use std::collections::BTreeSet;

use berth_scheduler::Kind;
use k8s_openapi::{
    Resource,
    api::{
        apps::v1 as apps, core::v1 as core, policy::v1 as policy, resource::v1 as resource,
        scheduling::v1beta1 as scheduling, storage::v1 as storage,
    },
    schemars::{JsonSchema, schema_for},
};
use serde::de::DeserializeSeed;
use serde_json::{Value, json};

use super::keep::Keep;

const IRRELEVANT: &str = include_str!("irrelevant.txt");

/// The fields that the engine reads and that a simulation does without.
const NOT_SAVED: &[&str] = &[
    // It matters to a pod's own volumes only, whose decoder this one shares.
    "CinderPersistentVolumeSource.readOnly",
    // It only goes into the message of a failed binding.
    "Condition.message",
    // These are passed on to drivers, and may hold secrets.
    "DeviceClaim.config",
    "DeviceClassSpec.config",
    // These serve writes to the API server, and the waits for them.
    "ObjectMeta.deletionGracePeriodSeconds",
    "ObjectMeta.finalizers",
    "ObjectMeta.generation",
    "ObjectMeta.resourceVersion",
    "PodCondition.message",
    "PodGroupStatus.conditions",
];

/// `None` for a custom resource.
fn schema_of(kind: Kind) -> Option<Value> {
    fn of<K: Resource + JsonSchema>(kind: Kind) -> Option<Value> {
        ((K::API_VERSION, K::KIND) == (kind.api_version(), kind.name()))
            .then(|| schema_for!(K).to_value())
    }
    let schemas = [
        of::<apps::ReplicaSet>,
        of::<apps::StatefulSet>,
        of::<core::Namespace>,
        of::<core::Node>,
        of::<core::PersistentVolume>,
        of::<core::PersistentVolumeClaim>,
        of::<core::Pod>,
        of::<core::ReplicationController>,
        of::<core::ResourceQuota>,
        of::<core::Service>,
        of::<policy::PodDisruptionBudget>,
        of::<resource::DeviceClass>,
        of::<resource::DeviceTaintRule>,
        of::<resource::ResourceClaim>,
        of::<resource::ResourceSlice>,
        of::<scheduling::PodGroup>,
        of::<storage::CSIDriver>,
        of::<storage::CSINode>,
        of::<storage::CSIStorageCapacity>,
        of::<storage::StorageClass>,
        of::<storage::VolumeAttachment>,
    ];
    let schema = schemas.iter().find_map(|of| of(kind));
    let is_custom = kind.group().ends_with(".x-k8s.io") || kind == Kind::SchedulerQueue;
    assert!(schema.is_some() || is_custom, "add the type of {kind} to these schemas");
    schema
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Field(&'a str),
    Item,
}

/// Fields, each as `Type.field`.
#[derive(Default)]
struct Survey {
    /// In some place where their type occurs.
    unread: BTreeSet<String>,
    /// Read, but dropped from a snapshot.
    unsaved: BTreeSet<String>,
}

struct Walk<'a> {
    kind: Kind,
    root: &'a Value,
    path: Vec<Step<'a>>,
    survey: &'a mut Survey,
}

impl<'a> Walk<'a> {
    /// Goes down to the structs in a schema. `name` is that of the last type that was entered.
    fn descend(&mut self, schema: &'a Value, name: &'a str) {
        let reference =
            schema.get("$ref").or(schema.pointer("/allOf/0/$ref")).and_then(Value::as_str);
        if let Some(reference) = reference {
            let definition = self.root.pointer(&reference[1..]).expect("a local reference");
            self.descend(definition, reference.rsplit('.').next().unwrap());
        } else if let Some(items) = schema.get("items") {
            self.within(Step::Item, |walk| walk.descend(items, name));
        } else if let Some(values) = schema.get("additionalProperties") {
            self.within(Step::Field("key"), |walk| walk.descend(values, name));
        } else if let Some(fields) = schema["properties"].as_object() {
            let without = self.decoded(json!({}));
            for (field, schema) in fields {
                // These choose the decoder.
                if !self.path.is_empty() || !["apiVersion", "kind"].contains(&field.as_str()) {
                    let label = format!("{name}.{field}");
                    self.within(Step::Field(field), |walk| walk.probe(label, schema, &without));
                }
            }
        }
    }

    /// Surveys the field at the end of the path, given what the object decodes to `without` it.
    fn probe(&mut self, label: String, schema: &'a Value, without: &Result<String, String>) {
        let with = [json!(true), json!("?")].map(|value| self.decoded(value));
        if with.iter().all(|decoded| decoded == without) {
            self.survey.unread.insert(label);
        } else if !self.is_saved() {
            self.survey.unsaved.insert(label);
        } else if with.iter().any(Result::is_err) {
            // Otherwise any value will do, so the decoder takes the field as a whole.
            self.descend(schema, "");
        }
    }

    fn within(&mut self, step: Step<'a>, visit: impl FnOnce(&mut Self)) {
        self.path.push(step);
        visit(self);
        self.path.pop();
    }

    /// An object that has `value` at the end of the path, and otherwise only what leads there. Items
    /// of lists get a name, without which some count for nothing.
    fn object(&self, value: Value) -> Value {
        let completed = |mut value: Value, field: &str, default: Value| {
            value.as_object_mut().map(|fields| fields.entry(field).or_insert(default));
            value
        };
        let object = self.path.iter().rfold(value, |inner, step| match step {
            Step::Field(name) => json!({*name: inner}),
            Step::Item => json!([completed(inner, "name", json!("x"))]),
        });
        completed(object, "metadata", json!({}))
    }

    fn decoded(&self, value: Value) -> Result<String, String> {
        let decoded = self.kind.deserialize(self.object(value));
        decoded.map(|object| format!("{object:?}")).map_err(|error| error.to_string())
    }

    fn is_saved(&self) -> bool {
        let mut saved = self.object(json!(true));
        Keep::of(self.kind.name()).apply(&mut saved);
        let end = self.path.iter().fold(&saved, |value, step| match step {
            Step::Field(name) => &value[name],
            Step::Item => &value[0],
        });
        !end.is_null()
    }
}

fn survey() -> Survey {
    let mut survey = Survey::default();
    for &kind in Kind::ALL {
        let Some(root) = &schema_of(kind) else { continue };
        Walk { kind, root, path: Vec::new(), survey: &mut survey }.descend(root, kind.name());
    }
    survey
}

/// Reads paragraphs such as `Type: field field`, among comments.
fn listed_fields(text: &str) -> BTreeSet<String> {
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    let (mut fields, mut owner) = (BTreeSet::new(), "");
    for word in lines.flat_map(str::split_whitespace) {
        match word.strip_suffix(':') {
            Some(name) => owner = name,
            None => _ = fields.insert(format!("{owner}.{word}")),
        }
    }
    fields
}

#[test]
fn every_field_is_read_or_listed_as_irrelevant() {
    let (unread, listed) = (survey().unread, listed_fields(IRRELEVANT));
    let undecided: Vec<_> = unread.difference(&listed).collect();
    assert!(undecided.is_empty(), "read these, or add them to irrelevant.txt: {undecided:?}");
    let stale: Vec<_> = listed.difference(&unread).collect();
    assert!(stale.is_empty(), "these are read or gone; take them out of irrelevant.txt: {stale:?}");
}

#[test]
fn a_snapshot_keeps_every_field_that_a_simulation_reads() {
    assert_eq!(Vec::from_iter(survey().unsaved), NOT_SAVED);
}
