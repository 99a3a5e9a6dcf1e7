//! Checks JSON against the CRD's own schema, as the API server does.
//!
//! serde stops at the first error. This walk reports all of them, and puts a harmless stand-in
//! where a value cannot be read, so that the rest of the spec can be checked for meaning too.

use std::sync::LazyLock;

use k8s_openapi::{
    ByteString,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::{
        JSONSchemaProps as Schema, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
    },
};
use kube::CustomResourceExt;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{Cause, FieldError, FieldPath, SchedulerProfile, SchedulerProfileSpec, Suggestion};

static SPEC: LazyLock<Schema> = LazyLock::new(|| {
    let version = SchedulerProfile::crd().spec.versions.pop();
    let root = version.and_then(|version| version.schema?.open_api_v3_schema);
    root.and_then(|root| root.properties?.remove("spec")).expect("the CRD describes its spec")
});

/// Reads a spec strictly: with an error for each unknown field, wrong type and broken limit.
/// If there are errors, the spec holds what could be read and must not be served.
pub fn parse_spec(json: &Value) -> (SchedulerProfileSpec, Vec<FieldError>) {
    let mut json = if json.is_null() { Value::Object(Map::new()) } else { json.clone() };
    let mut errors = Vec::new();
    check(&mut json, &SPEC, &FieldPath::spec(), &mut errors);
    let spec = SchedulerProfileSpec::deserialize(json).unwrap_or_else(|error| {
        errors.push(FieldPath::spec().error(Cause::Other(error.to_string())));
        SchedulerProfileSpec::default()
    });
    (spec, errors)
}

fn check(value: &mut Value, schema: &Schema, path: &FieldPath, errors: &mut Vec<FieldError>) {
    let verdict = match (schema.type_.as_deref().unwrap_or_default(), &mut *value) {
        ("object", Value::Object(fields)) => return check_fields(fields, schema, path, errors),
        ("array", Value::Array(items)) => check_items(items, schema, path, errors),
        ("string", Value::String(text)) => check_string(text, schema),
        ("integer", Value::Number(number)) => check_integer(number, schema),
        ("boolean", Value::Bool(_)) => Ok(()),
        (expected, found) => {
            Err(Cause::WrongType { expected: type_name(expected), found: type_of(found) })
        }
    };
    if let Err(cause) = verdict {
        errors.push(path.clone().error(cause));
        *value = stand_in(schema);
    }
}

fn check_fields(
    fields: &mut Map<String, Value>,
    schema: &Schema,
    path: &FieldPath,
    errors: &mut Vec<FieldError>,
) {
    if schema.x_kubernetes_preserve_unknown_fields == Some(true) {
        return;
    }
    let known = || schema.properties.iter().flatten();
    let field_schema = |name: &str| match &schema.additional_properties {
        Some(JSONSchemaPropsOrBool::Schema(any)) => Some(&**any),
        _ => schema.properties.as_ref()?.get(name),
    };
    fields.retain(|name, value| {
        let Some(schema) = field_schema(name) else {
            let nearest = Suggestion::nearest(name, known().map(|(name, _)| name.as_str()));
            errors.push(path.field(name).error(Cause::UnknownField(nearest)));
            return false;
        };
        // The API server takes null for absent.
        if !value.is_null() {
            check(value, schema, &path.field(name), errors);
        }
        !value.is_null()
    });
    for (name, field) in known().filter(|(name, _)| is_required(schema, name)) {
        if !fields.contains_key(name) {
            errors.push(path.field(name).error(Cause::Required));
            fields.insert(name.clone(), stand_in(field));
        }
    }
}

fn check_items(
    items: &mut [Value],
    schema: &Schema,
    path: &FieldPath,
    errors: &mut Vec<FieldError>,
) -> Result<(), Cause> {
    check_length(items.len(), schema.min_items, schema.max_items, "items")?;
    if let Some(JSONSchemaPropsOrArray::Schema(schema)) = &schema.items {
        for (index, item) in items.iter_mut().enumerate() {
            check(item, schema, &path.index(index), errors);
        }
    }
    Ok(())
}

fn check_string(text: &str, schema: &Schema) -> Result<(), Cause> {
    check_length(text.chars().count(), schema.min_length, schema.max_length, "characters")?;
    if schema.enum_.is_some() && !choices(schema).any(|choice| choice == text) {
        let allowed = choices(schema).map(str::to_owned).collect();
        return Err(Cause::NotOneOf { value: text.to_owned(), allowed });
    }
    if schema.format.as_deref() == Some("byte")
        && ByteString::deserialize(Value::from(text)).is_err()
    {
        return Err(Cause::WrongType { expected: "base64", found: "other text" });
    }
    Ok(())
}

fn check_integer(number: &serde_json::Number, schema: &Schema) -> Result<(), Cause> {
    let value = number.as_i64().ok_or(Cause::WrongType {
        expected: "an integer",
        found: "a fraction or a number beyond 64 bits",
    })?;
    let (min, max) = match schema.format.as_deref() {
        Some("int32") => (i32::MIN.into(), i32::MAX.into()),
        _ => (i64::MIN, i64::MAX),
    };
    let min = schema.minimum.map_or(min, |min| min as i64);
    let max = schema.maximum.map_or(max, |max| max as i64);
    if value < min {
        Err(Cause::TooSmall { min, value })
    } else if value > max {
        Err(Cause::TooLarge { max, value })
    } else {
        Ok(())
    }
}

fn check_length(
    len: usize,
    min: Option<i64>,
    max: Option<i64>,
    unit: &'static str,
) -> Result<(), Cause> {
    match max.and_then(|max| usize::try_from(max).ok()) {
        Some(max) if len > max => Err(Cause::TooLong { max, len, unit }),
        _ if len == 0 && min.is_some_and(|min| min > 0) => Err(Cause::Empty),
        _ => Ok(()),
    }
}

/// A value that deserializes as the schema's type.
fn stand_in(schema: &Schema) -> Value {
    match schema.type_.as_deref() {
        Some("object") => (schema.properties.iter().flatten())
            .filter(|(name, _)| is_required(schema, name))
            .map(|(name, field)| (name.clone(), stand_in(field)))
            .collect(),
        Some("array") => Value::Array(Vec::new()),
        Some("integer") => 1.into(),
        Some("boolean") => false.into(),
        _ => choices(schema).next().unwrap_or_default().into(),
    }
}

fn is_required(schema: &Schema, field: &str) -> bool {
    schema.required.iter().flatten().any(|name| name == field)
}

fn choices(schema: &Schema) -> impl Iterator<Item = &str> {
    schema.enum_.iter().flatten().filter_map(|choice| choice.0.as_str())
}

fn type_name(schema_type: &str) -> &'static str {
    match schema_type {
        "object" => "a map",
        "array" => "a list",
        "integer" => "an integer",
        "boolean" => "true or false",
        _ => "a string",
    }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    }
}
