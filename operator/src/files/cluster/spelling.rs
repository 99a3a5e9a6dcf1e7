//! Points out misspelt fields in hand-written pods, workloads and nodes.
//!
//! `resource:` for `resources:` would otherwise give a pod that fits anywhere. It is a warning and
//! no error, because the field may be one of a newer Kubernetes.

use std::{collections::BTreeMap, sync::LazyLock};

use berth_crds::{Cause, Segment, Suggestion};
use k8s_openapi::{
    Resource,
    api::{apps::v1 as apps, batch::v1::Job, core::v1 as core},
    schemars::{JsonSchema, generate::SchemaSettings},
};
use serde_json::Value;

use super::warnings::Warnings;
use crate::files::Manifest;

type Schema = LazyLock<Value>;

static SCHEMAS: LazyLock<BTreeMap<&str, Schema>> = LazyLock::new(|| {
    BTreeMap::from([
        schema::<core::Node>(),
        schema::<core::Pod>(),
        schema::<apps::Deployment>(),
        schema::<apps::ReplicaSet>(),
        schema::<apps::StatefulSet>(),
        schema::<Job>(),
    ])
});

fn schema<K: Resource + JsonSchema>() -> (&'static str, Schema) {
    let generate = || {
        let settings = SchemaSettings::default().with(|it| it.inline_subschemas = true);
        settings.into_generator().into_root_schema_for::<K>().to_value()
    };
    (K::KIND, LazyLock::new(generate))
}

pub(super) fn check(manifest: &Manifest, warnings: &mut Warnings) {
    let Some(schema) = SCHEMAS.get(manifest.kind()) else { return };
    if manifest.json["metadata"]["uid"].is_null() {
        walk(&manifest.json, schema, &mut Vec::new(), &mut |path, name, known| {
            warnings.add(&format!("field {name}"), || {
                let nearest = Suggestion::nearest(name, known.keys().map(String::as_str));
                let path = path.iter().map(Step::to_segment).collect();
                manifest.place.message_at(&path, Cause::UnknownField(nearest))
            });
        });
    }
}

/// A [`Segment`] that borrows its name: nearly every path that is walked is never shown.
enum Step<'a> {
    Field(&'a str),
    Index(usize),
}

impl Step<'_> {
    fn to_segment(&self) -> Segment {
        match *self {
            Self::Field(name) => Segment::Field(name.to_owned()),
            Self::Index(index) => Segment::Index(index),
        }
    }
}

fn walk<'a>(
    value: &'a Value,
    schema: &Value,
    path: &mut Vec<Step<'a>>,
    unknown: &mut impl FnMut(&[Step], &str, &serde_json::Map<String, Value>),
) {
    match (value, &schema["properties"]) {
        (Value::Object(fields), Value::Object(known)) => {
            for (name, value) in fields {
                path.push(Step::Field(name));
                match known.get(name) {
                    Some(schema) => walk(value, schema, path, unknown),
                    None => unknown(path, name, known),
                }
                path.pop();
            }
        }
        (Value::Array(items), _) => {
            for (index, item) in items.iter().enumerate() {
                path.push(Step::Index(index));
                walk(item, &schema["items"], path, unknown);
                path.pop();
            }
        }
        _ => {}
    }
}
