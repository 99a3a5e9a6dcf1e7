//! Checks JSON against the CRD's own schema, as the API server does.
//!
//! serde stops at the first error. This walk reports all of them, and puts a harmless placeholder
//! where a value cannot be read, so that the rest of the spec can be checked for meaning too.

mod outline;

use std::sync::LazyLock;

use k8s_openapi::ByteString;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use self::outline::{Field, Length, Outline};
use crate::{
    Cause, FieldError, FieldPath, SchedulerProfileSpec, SchedulerQueueSpec, Suggestion,
    open_json::{MAX_NESTING, is_too_deep},
};

static PROFILE: LazyLock<Outline> = LazyLock::new(outline_of_spec::<SchedulerProfileSpec>);
static QUEUE: LazyLock<Outline> = LazyLock::new(outline_of_spec::<SchedulerQueueSpec>);

/// This runs at every start, and needs only the spec's part of the CRD.
fn outline_of_spec<Spec: JsonSchema>() -> Outline {
    let settings = SchemaSettings::default().with(|it| it.inline_subschemas = true);
    Outline::from(settings.into_generator().into_root_schema_for::<Spec>().as_value())
}

/// Reads a spec strictly: with an error for each unknown field, wrong type and broken limit.
/// If there are errors, the spec holds what could be read and must not be served.
pub fn parse_spec(json: &Value) -> (SchedulerProfileSpec, Vec<FieldError>) {
    parse(json, &PROFILE)
}

pub(crate) fn parse_queue(json: &Value) -> (SchedulerQueueSpec, Vec<FieldError>) {
    parse(json, &QUEUE)
}

fn parse<T: DeserializeOwned + Default>(json: &Value, outline: &Outline) -> (T, Vec<FieldError>) {
    let mut json = if json.is_null() { Value::Object(Map::new()) } else { json.clone() };
    let mut errors = Vec::new();
    check(&mut json, outline, &FieldPath::spec(), &mut errors);
    let spec = T::deserialize(json).unwrap_or_else(|error| {
        errors.push(FieldPath::spec().error(Cause::Other(error.to_string())));
        T::default()
    });
    (spec, errors)
}

fn check(value: &mut Value, outline: &Outline, path: &FieldPath, errors: &mut Vec<FieldError>) {
    let result = match (outline, &mut *value) {
        (Outline::Open, open) if is_too_deep(open) => Err(Cause::TooDeep { max: MAX_NESTING }),
        (Outline::Open, Value::Object(_)) | (Outline::Boolean, Value::Bool(_)) => Ok(()),
        (Outline::Object(known), Value::Object(fields)) => {
            return check_fields(fields, known, path, errors);
        }
        (Outline::Map(outline), Value::Object(fields)) => {
            return fields.retain(|name, value| is_set(value, outline, &path.field(name), errors));
        }
        (Outline::List(length, outline), Value::Array(items)) => {
            check_length(items.len(), length, "items").map(|()| {
                for (index, item) in items.iter_mut().enumerate() {
                    check(item, outline, &path.index(index), errors);
                }
            })
        }
        (Outline::Text { length, choices, is_base64 }, Value::String(text)) => {
            check_length(text.chars().count(), length, "characters")
                .and_then(|()| check_text(text, choices, *is_base64))
        }
        (Outline::Integer { min, max }, Value::Number(number)) => check_integer(number, *min, *max),
        (Outline::Amount, Value::String(text)) if !text.starts_with('-') => Ok(()),
        (Outline::Amount, Value::Number(number)) if number.is_u64() => {
            return *value = number.to_string().into();
        }
        (Outline::Amount, Value::String(_) | Value::Number(_)) => Err(Cause::WrongType {
            expected: "zero or more, and in quotes unless it is whole",
            found: "a negative amount or a bare fraction",
        }),
        (expected, found) => {
            Err(Cause::WrongType { expected: type_name(expected), found: type_of(found) })
        }
    };
    if let Err(cause) = result {
        errors.push(path.clone().error(cause));
        *value = placeholder(outline);
    }
}

/// Checks a field's value, unless it is null, which the API server takes for absent.
fn is_set(
    value: &mut Value,
    outline: &Outline,
    path: &FieldPath,
    errors: &mut Vec<FieldError>,
) -> bool {
    if !value.is_null() {
        check(value, outline, path, errors);
    }
    !value.is_null()
}

fn check_fields(
    fields: &mut Map<String, Value>,
    known: &[Field],
    path: &FieldPath,
    errors: &mut Vec<FieldError>,
) {
    fields.retain(|name, value| {
        let Some(field) = known.iter().find(|field| field.name == *name) else {
            let nearest = Suggestion::nearest(name, known.iter().map(|field| field.name.as_str()));
            errors.push(path.field(name).error(Cause::UnknownField(nearest)));
            return false;
        };
        is_set(value, &field.outline, &path.field(name), errors)
    });
    for Field { name, outline, .. } in known.iter().filter(|field| field.is_required) {
        if !fields.contains_key(name) {
            errors.push(path.field(name).error(Cause::Required));
            fields.insert(name.clone(), placeholder(outline));
        }
    }
}

fn check_text(text: &str, choices: &[String], is_base64: bool) -> Result<(), Cause> {
    if !choices.is_empty() && !choices.iter().any(|choice| choice == text) {
        return Err(Cause::NotOneOf { value: text.to_owned(), allowed: choices.to_vec() });
    }
    if is_base64 && ByteString::deserialize(Value::from(text)).is_err() {
        return Err(Cause::WrongType { expected: "base64", found: "other text" });
    }
    Ok(())
}

fn check_integer(number: &serde_json::Number, min: i64, max: i64) -> Result<(), Cause> {
    let value = number.as_i64().ok_or(Cause::WrongType {
        expected: "an integer",
        found: "a fraction or a number beyond 64 bits",
    })?;
    if value < min {
        Err(Cause::TooSmall { min, value })
    } else if value > max {
        Err(Cause::TooLarge { max, value })
    } else {
        Ok(())
    }
}

fn check_length(len: usize, length: &Length, unit: &'static str) -> Result<(), Cause> {
    match *length {
        Length { max, .. } if len > max => Err(Cause::TooLong { max, len, unit }),
        Length { may_be_empty: false, .. } if len == 0 => Err(Cause::Empty),
        _ => Ok(()),
    }
}

/// A value that deserializes as the outline's type.
fn placeholder(outline: &Outline) -> Value {
    match outline {
        Outline::Open | Outline::Map(_) => Map::new().into(),
        Outline::Object(fields) => (fields.iter().filter(|field| field.is_required))
            .map(|field| (field.name.clone(), placeholder(&field.outline)))
            .collect(),
        Outline::List(..) => Value::Array(Vec::new()),
        Outline::Text { choices, .. } => choices.first().cloned().unwrap_or_default().into(),
        Outline::Integer { .. } => 1.into(),
        Outline::Amount => "0".into(),
        Outline::Boolean => false.into(),
    }
}

fn type_name(outline: &Outline) -> &'static str {
    match outline {
        Outline::Open | Outline::Object(_) | Outline::Map(_) => "a map",
        Outline::List(..) => "a list",
        Outline::Text { .. } => "a string",
        Outline::Integer { .. } => "an integer",
        Outline::Amount => "a quantity",
        Outline::Boolean => "true or false",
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

#[cfg(test)]
mod tests {
    use kube::CustomResourceExt;

    use super::*;
    use crate::{SchedulerProfile, SchedulerQueue};

    #[test]
    fn a_spec_is_checked_against_the_schema_that_its_crd_has() {
        for (crd, outline) in
            [(SchedulerProfile::crd(), &*PROFILE), (SchedulerQueue::crd(), &*QUEUE)]
        {
            let schema = serde_json::json!(crd.spec.versions[0].schema);
            assert_eq!(Outline::from(&schema["openAPIV3Schema"]["properties"]["spec"]), *outline);
        }
    }
}
