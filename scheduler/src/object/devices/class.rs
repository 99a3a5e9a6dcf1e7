//! Device classes, and the selectors and configuration that they have in common with claims.

use std::{
    hash::{Hash, Hasher},
    sync::OnceLock,
};

use berth_crds::shared::{MAX_NESTING, OpenJson, is_too_deep};
use serde::{Deserialize, Deserializer, de::Error};

use super::{Device, Unknown, device::DEVICE};
use crate::{
    Symbol, Time,
    expression::{CompileError, Evaluated, Expression},
    intern::{Interned, pooled},
    object::{Decode, List, Meta, is_extended, list::or_default},
};

const COUNTS_AS: &str = "scheduling.berth.dev/counts-as";

#[derive(Debug, PartialEq)]
pub(crate) struct DeviceClass {
    pub(crate) name: Symbol,
    pub(crate) created: Option<Time>,
    pub(crate) selectors: List<DeviceSelector>,
    pub(crate) config: List<Config>,
    /// A resource for which pods get its devices, on the nodes that do not offer it themselves.
    pub(crate) extended_resource: Option<Symbol>,
    /// A resource as which queues count its devices, for classes that cannot back one.
    pub(crate) counts_as: Option<Symbol>,
    /// A field of its spec that berth does not know.
    pub(crate) unsupported: Option<Symbol>,
}

/// Parameters for a driver, which an allocation passes on unread.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "OpenJson")]
pub(crate) struct Config {
    /// The requests to which it applies; none means all. A class names none.
    pub(crate) requests: List<Symbol>,
    pub(crate) content: serde_json::Map<String, serde_json::Value>,
}

impl TryFrom<OpenJson> for Config {
    type Error = serde_json::Error;

    fn try_from(OpenJson(json): OpenJson) -> serde_json::Result<Self> {
        let mut content: serde_json::Map<_, _> = serde_json::from_value(json)?;
        let requests = List::deserialize(content.remove("requests").unwrap_or_default())?;
        Ok(Self { requests, content })
    }
}

impl Config {
    /// Names the first entry whose parameters are too deep to be passed on whole.
    pub(super) fn first_too_deep(entries: &[Self]) -> Option<String> {
        let at = entries.iter().position(|entry| {
            entry.content.get("opaque").is_some_and(|opaque| is_too_deep(&opaque["parameters"]))
        })?;
        Some(format!("config[{at}].opaque.parameters nested deeper than {MAX_NESTING} levels"))
    }
}

fn whole_config<'de, D: Deserializer<'de>>(deserializer: D) -> Result<List<Config>, D::Error> {
    let entries = List::deserialize(deserializer)?;
    Config::first_too_deep(&entries).map_or(Ok(entries), |cause| Err(Error::custom(cause)))
}

/// A CEL condition on a device. Equal texts share one, which is compiled when it is first needed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct DeviceSelector(Interned<Source>);

#[derive(Debug)]
struct Source {
    text: String,
    compiled: OnceLock<Result<Expression, CompileError>>,
}
pooled!(Source);

impl DeviceSelector {
    /// The steps that the next call of [`Self::compiled`] takes, unless that has been done.
    pub(crate) fn steps_to_compile(&self) -> Option<usize> {
        self.0.compiled.get().is_none().then(|| Expression::steps_to_compile(&self.0.text))
    }

    pub(crate) fn compiled(&self) -> Result<&Expression, &CompileError> {
        self.0.compiled.get_or_init(|| Expression::compile(&self.0.text, &[DEVICE])).as_ref()
    }

    /// A selector that does not compile accepts no device.
    pub(crate) fn accepts(&self, device: &Device) -> Evaluated<bool> {
        let (accepts, steps) = match (self.compiled(), device.to_value()) {
            (Ok(expression), Ok(value)) => expression.holds(&[(DEVICE.name, &value)]),
            (_, value) => (value.map(|_| false), 0),
        };
        (accepts, steps + device.steps_to_value())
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
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    selectors: List<DeviceSelector>,
    #[serde(deserialize_with = "whole_config")]
    config: List<Config>,
    extended_resource_name: Option<Symbol>,
    #[serde(flatten)]
    unknown: Unknown,
}

impl Decode for RawClass {
    type Record = DeviceClass;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_record(self) -> DeviceClass {
        let Self { metadata, spec } = self;
        DeviceClass {
            name: (*metadata.name).into(),
            created: metadata.creation_timestamp,
            selectors: spec.selectors,
            config: spec.config,
            extended_resource: spec.extended_resource_name.filter(|name| is_extended(name)),
            counts_as: metadata.annotations.get(COUNTS_AS).map(|name| name.trim().into()),
            unsupported: spec.unknown.in_use(),
        }
    }
}
