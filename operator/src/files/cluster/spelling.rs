//! Points out misspelt fields in hand-written pods, workloads and nodes.
//!
//! `resource:` for `resources:` would otherwise give a pod that fits anywhere. It is a warning and
//! no error, because the field may be one of a newer Kubernetes.

use std::{collections::BTreeMap, sync::LazyLock};

use berth_crds::{Cause, Segment, Suggestion};
use k8s_openapi::{
    Resource,
    api::{apps::v1 as apps, batch::v1 as batch, core::v1 as core},
    schemars::{JsonSchema, generate::SchemaSettings},
};
use serde_json::Value;

use super::{warnings::Warnings, workload_kinds::WorkloadKind};
use crate::files::{Manifest, Place};

type Schema = LazyLock<Value>;

static SCHEMAS: LazyLock<BTreeMap<(&str, &str), Schema>> = LazyLock::new(|| {
    BTreeMap::from([
        schema::<core::Node>(),
        schema::<core::Pod>(),
        schema::<apps::Deployment>(),
        schema::<apps::ReplicaSet>(),
        schema::<apps::StatefulSet>(),
        schema::<apps::DaemonSet>(),
        schema::<batch::CronJob>(),
        schema::<batch::Job>(),
    ])
});

fn schema<K: Resource + JsonSchema>() -> ((&'static str, &'static str), Schema) {
    let generate = || {
        let settings = SchemaSettings::default().with(|it| it.inline_subschemas = true);
        settings.into_generator().into_root_schema_for::<K>().to_value()
    };
    ((K::API_VERSION, K::KIND), LazyLock::new(generate))
}

pub(super) fn check(manifest: &Manifest, warnings: &mut Warnings) {
    if !manifest.json["metadata"]["uid"].is_null() {
        return;
    }
    let mut check = |value: &Value, kind, place: &Place| {
        let schemas = SCHEMAS.iter().filter(|(it, _)| **it == kind);
        for (_, schema) in schemas {
            walk(value, schema, &mut Vec::new(), &mut |path, name, known| {
                warnings.add(&format!("field {name}"), || {
                    let nearest = Suggestion::nearest(name, known.keys().map(String::as_str));
                    let path = path.iter().map(Step::to_segment).collect();
                    place.message_at(&path, Cause::UnknownField(nearest))
                });
            });
        }
    };
    let kind = (manifest.api_version(), manifest.kind());
    check(&manifest.json, kind, &manifest.place);
    // Of another project's workload, only the templates have a schema here.
    if let Some(custom) = WorkloadKind::find(kind.0, kind.1).filter(|it| !it.is_built_in()) {
        for template in custom.templates(&manifest.json) {
            check(template.value, ("v1", "Pod"), &manifest.place.at(&template.path));
        }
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
