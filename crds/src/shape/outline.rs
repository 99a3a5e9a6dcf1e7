//! The parts of a schema that validation needs. Keeping the CRD's own `JSONSchemaProps` would take
//! a megabyte.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};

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

pub(super) struct Field {
    pub(super) name: String,
    pub(super) is_required: bool,
    pub(super) outline: Outline,
}

pub(super) struct Length {
    pub(super) may_be_empty: bool,
    pub(super) max: usize,
}

impl Length {
    fn new(min: Option<i64>, max: Option<i64>) -> Self {
        let max = max.and_then(|max| max.try_into().ok()).unwrap_or(usize::MAX);
        Self { may_be_empty: min.is_none_or(|min| min == 0), max }
    }
}

impl From<&JSONSchemaProps> for Outline {
    fn from(schema: &JSONSchemaProps) -> Self {
        let format = schema.format.as_deref();
        if let Some(JSONSchemaPropsOrArray::Schema(item)) = &schema.items {
            let length = Length::new(schema.min_items, schema.max_items);
            return Self::List(length, Box::new((&**item).into()));
        }
        if let Some(JSONSchemaPropsOrBool::Schema(value)) = &schema.additional_properties {
            return Self::Map(Box::new((&**value).into()));
        }
        match schema.type_.as_deref() {
            _ if schema.x_kubernetes_preserve_unknown_fields == Some(true) => Self::Open,
            _ if schema.x_kubernetes_int_or_string == Some(true) => Self::Amount,
            Some("object") => {
                let field = |(name, field): (&String, &JSONSchemaProps)| Field {
                    name: name.clone(),
                    is_required: schema.required.iter().flatten().any(|it| it == name),
                    outline: field.into(),
                };
                Self::Object(schema.properties.iter().flatten().map(field).collect())
            }
            Some("integer") => {
                let (min, max) = match format {
                    Some("int32") => (i32::MIN.into(), i32::MAX.into()),
                    _ => (i64::MIN, i64::MAX),
                };
                Self::Integer {
                    min: schema.minimum.map_or(min, |min| min as i64),
                    max: schema.maximum.map_or(max, |max| max as i64),
                }
            }
            Some("boolean") => Self::Boolean,
            _ => {
                let choices = schema.enum_.iter().flatten().filter_map(|it| it.0.as_str());
                Self::Text {
                    length: Length::new(schema.min_length, schema.max_length),
                    choices: choices.map(str::to_owned).collect(),
                    is_base64: format == Some("byte"),
                }
            }
        }
    }
}
