//! An object that was read from a file.

use serde_json::Value;

use super::{message::Message, place::Place};

/// One Kubernetes object of a file.
#[derive(Clone, Debug)]
pub(crate) struct Manifest {
    /// A map that has a `kind`.
    pub(crate) json: Value,
    pub(crate) place: Place,
}

impl Manifest {
    pub(crate) fn kind(&self) -> &str {
        self.json["kind"].as_str().unwrap_or_default()
    }

    pub(crate) fn api_version(&self) -> &str {
        self.json["apiVersion"].as_str().unwrap_or_default()
    }

    /// The API group, which is empty for the core kinds.
    pub(crate) fn group(&self) -> &str {
        group_of(self.api_version())
    }
}

pub(super) fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// Takes each object as it is read. An error ends the reading of that file.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(Manifest) -> Result<(), Message>;
