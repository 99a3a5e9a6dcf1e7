//! The parts of a schema that validation needs.

use serde_json::Value;

#[derive(Debug, PartialEq)]
pub(super) enum Outline {
    /// An object of any fields.
    Open,
    Object(Vec<Field>),
    Map(Box<Outline>),
    List(Length, Box<Outline>),
    Text {
        length: Length,
        choices: Vec<String>,
        is_base64: bool,
    },
    Integer {
        min: i64,
        max: i64,
    },
    /// A quantity, as a string or an integer.
    Amount,
    Boolean,
}

#[derive(Debug, PartialEq)]
pub(super) struct Field {
    pub(super) name: String,
    pub(super) is_required: bool,
    pub(super) outline: Outline,
}

#[derive(Debug, PartialEq)]
pub(super) struct Length {
    pub(super) may_be_empty: bool,
    pub(super) max: usize,
}

impl Length {
    fn new(min: &Value, max: &Value) -> Self {
        let max = max.as_u64().and_then(|max| max.try_into().ok()).unwrap_or(usize::MAX);
        Self { may_be_empty: min.as_u64().is_none_or(|min| min == 0), max }
    }
}

/// The items of a list, or a single value alone.
fn each(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Reads a schema as schemars derives it, or as it stands in a CRD.
impl From<&Value> for Outline {
    fn from(schema: &Value) -> Self {
        if let [inner, nothing] = each(&schema["anyOf"])
            && nothing["type"] == "null"
        {
            return inner.into();
        }
        if schema["items"].is_object() {
            let length = Length::new(&schema["minItems"], &schema["maxItems"]);
            return Self::List(length, Box::new((&schema["items"]).into()));
        }
        if schema["additionalProperties"].is_object() {
            return Self::Map(Box::new((&schema["additionalProperties"]).into()));
        }
        let format = schema["format"].as_str();
        match each(&schema["type"]).first().and_then(Value::as_str) {
            _ if schema["x-kubernetes-preserve-unknown-fields"] == true => Self::Open,
            _ if schema["x-kubernetes-int-or-string"] == true => Self::Amount,
            Some("object") => {
                let field = |(name, field): (&String, &Value)| Field {
                    name: name.clone(),
                    is_required: each(&schema["required"]).iter().any(|it| it == name),
                    outline: field.into(),
                };
                let fields = schema["properties"].as_object().into_iter().flatten();
                Self::Object(fields.map(field).collect())
            }
            Some("integer") => {
                let (min, max) = match format {
                    Some("int32") => (i32::MIN.into(), i32::MAX.into()),
                    _ => (i64::MIN, i64::MAX),
                };
                Self::Integer {
                    min: schema["minimum"].as_f64().map_or(min, |min| min as i64),
                    max: schema["maximum"].as_f64().map_or(max, |max| max as i64),
                }
            }
            Some("boolean") => Self::Boolean,
            _ => {
                // A choice that has a description has a schema of its own.
                let variants = [schema].into_iter().chain(each(&schema["oneOf"]));
                let choices =
                    variants.flat_map(|it| each(&it["enum"]).iter().chain([&it["const"]]));
                Self::Text {
                    length: Length::new(&schema["minLength"], &schema["maxLength"]),
                    choices: choices.filter_map(Value::as_str).map(str::to_owned).collect(),
                    is_base64: format == Some("byte"),
                }
            }
        }
    }
}
