//! What every object has.

use std::{fmt, sync::Arc};

use serde::Deserialize;

use super::{Labels, List, annotations::Annotations, list::or_default};
use crate::{Symbol, Time};

/// An object's namespace, which is empty for cluster-scoped kinds, and its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    pub(crate) namespace: Symbol,
    pub(crate) name: Arc<str>,
}

impl ObjectKey {
    /// The key of `name` in `namespace`.
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    /// The namespace.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace() {
            "" => f.write_str(&self.name),
            namespace => write!(f, "{namespace}/{}", self.name),
        }
    }
}

/// The parts of `metadata` that some record keeps.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Meta {
    pub(super) namespace: Symbol,
    #[serde(deserialize_with = "or_default")]
    pub(super) name: Arc<str>,
    #[serde(deserialize_with = "or_default")]
    pub(super) uid: Box<str>,
    pub(super) resource_version: Option<String>,
    pub(super) generation: Option<i64>,
    pub(super) labels: Labels,
    pub(super) annotations: Annotations,
    pub(super) creation_timestamp: Option<Time>,
    pub(super) deletion_timestamp: Option<Time>,
    deletion_grace_period_seconds: Option<i64>,
    pub(super) finalizers: List<Symbol>,
    owner_references: List<Owner>,
}

impl Meta {
    pub(super) fn key(&self) -> ObjectKey {
        ObjectKey { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    /// Whether the object is being deleted and nothing delays that, so its removal is the next event.
    pub(super) fn is_vanishing(&self) -> bool {
        self.deletion_grace_period_seconds == Some(0) && self.finalizers.is_empty()
    }

    pub(super) fn controller(&self) -> Option<Owner> {
        self.owner_references.iter().find(|owner| owner.controller == Some(true)).cloned()
    }

    pub(super) fn controller_uid(&self) -> Option<Box<str>> {
        self.controller().map(|owner| owner.uid.as_str().into())
    }

    pub(super) fn version(&self) -> Box<str> {
        self.resource_version.as_deref().unwrap_or_default().into()
    }
}

/// The parts of `metadata` that tell one version of one object from all others.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Identity {
    namespace: Symbol,
    name: Arc<str>,
    uid: Box<str>,
    resource_version: Option<String>,
}

impl From<Identity> for Meta {
    fn from(Identity { namespace, name, uid, resource_version }: Identity) -> Self {
        Self { namespace, name, uid, resource_version, ..Self::default() }
    }
}

/// An entry of `metadata.ownerReferences`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Owner {
    pub(crate) api_version: Symbol,
    pub(crate) kind: Symbol,
    pub(crate) name: Symbol,
    uid: Symbol,
    controller: Option<bool>,
}
