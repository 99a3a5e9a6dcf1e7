//! Device classes, and the selectors and configuration that they have in common with claims.

use std::{
    hash::{Hash, Hasher},
    sync::OnceLock,
};

use serde::{Deserialize, Deserializer};

use super::{Device, slice::DEVICE};
use crate::{
    Symbol,
    expression::{CompileError, Expression, RunError},
    intern::{Interned, pooled},
    object::{Decode, List, Meta, list::or_default},
};

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct DeviceClass {
    pub(crate) selectors: List<DeviceSelector>,
    pub(crate) config: List<Config>,
}

/// Parameters for a driver, which an allocation passes on unread.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub(crate) struct Config {
    /// The requests to which it applies; none means all. A class names none.
    #[serde(default)]
    pub(crate) requests: List<Symbol>,
    #[serde(flatten)]
    pub(crate) content: serde_json::Map<String, serde_json::Value>,
}

/// A CEL condition on a device. Equal texts share one, which is compiled when it is first needed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct DeviceSelector(Interned<Source>);

#[derive(Debug)]
struct Source {
    text: String,
    compiled: OnceLock<Result<Expression, CompileError>>,
}
pooled!(Source);

impl DeviceSelector {
    pub(crate) fn compiled(&self) -> Result<&Expression, &CompileError> {
        self.0.compiled.get_or_init(|| Expression::compile(&self.0.text, &[DEVICE])).as_ref()
    }

    /// A selector that does not compile accepts no device.
    pub(crate) fn accepts(&self, device: &Device) -> Result<bool, RunError> {
        let Ok(expression) = self.compiled() else { return Ok(false) };
        expression.holds(&[(DEVICE.name, &device.to_value()?)])
    }
}

impl<'de> Deserialize<'de> for DeviceSelector {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Selector {
            cel: Option<Cel>,
        }

        #[derive(Deserialize)]
        struct Cel {
            expression: Option<String>,
        }

        // A selector that is not CEL gets an empty text, which fails to compile and is reported as
        // such.
        let text = Selector::deserialize(deserializer)?.cel.and_then(|cel| cel.expression);
        Ok(Self(Interned::new(Source {
            text: text.unwrap_or_default(),
            compiled: OnceLock::new(),
        })))
    }
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Source {}

impl Hash for Source {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.hash(state);
    }
}

#[derive(Deserialize)]
pub(in crate::object) struct RawClass {
    metadata: Meta,
    #[serde(default, deserialize_with = "or_default")]
    spec: DeviceClass,
}

impl Decode for RawClass {
    type Record = DeviceClass;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_record(self) -> DeviceClass {
        self.spec
    }
}
