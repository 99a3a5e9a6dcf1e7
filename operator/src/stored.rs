//! Reads objects as the API server has stored them, so that a fault in one stays with that one.
//!
//! Some fields, such as a claim's parameters and any object's `managedFields`, come back with the
//! bytes and the nesting that their author sent. Whatever the API server sends is therefore turned
//! into text by [`text`], and the objects in it are decoded one by one.

use std::borrow::Cow;

use berth_crds::shared::OpenJson;
use berth_scheduler::{Kind, Object};
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, DeserializeSeed, Error},
};
use serde_json::{Value, value::RawValue};

/// Bytes that are not UTF-8 become U+FFFD, as they do for clients that are written in Go.
pub(crate) fn text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode_without_bom_handling(bytes).0
}

/// The metadata of a list, a bookmark or an undecodable object.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Metadata {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) resource_version: String,
    #[serde(rename = "continue")]
    pub(crate) next_page: String,
}

#[derive(Default, Deserialize)]
pub(crate) struct WithMetadata {
    pub(crate) metadata: Metadata,
}

/// A list's page, whose items are still to be decoded.
#[derive(Deserialize)]
pub(crate) struct RawPage<'a> {
    pub(crate) metadata: Metadata,
    #[serde(borrow)]
    pub(crate) items: Option<Vec<&'a RawValue>>,
}

/// A whole object but for its `managedFields`, read as [`OpenJson`].
pub(crate) struct Whole<K>(pub(crate) K);

impl<'de, K: DeserializeOwned> Deserialize<'de> for Whole<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let OpenJson(mut json) = OpenJson::deserialize(deserializer)?;
        if let Some(Value::Object(metadata)) = json.get_mut("metadata") {
            metadata.remove("managedFields");
        }
        K::deserialize(json).map(Self).map_err(Error::custom)
    }
}

#[derive(Debug)]
pub(crate) struct Undecodable {
    pub(crate) metadata: Box<Metadata>,
    /// The field, and what is wrong with it.
    pub(crate) cause: String,
    as_pod: Option<Object>,
}

impl Undecodable {
    pub(crate) fn new<'a>(raw: impl Deserializer<'a> + Copy, cause: String) -> Self {
        let metadata = Box::new(WithMetadata::deserialize(raw).unwrap_or_default().metadata);
        Self { metadata, as_pod: Object::unreadable_pod(raw, &cause).ok(), cause }
    }

    /// What the engine is given in its place, if it is a pod. Left out, a bound pod's room would
    /// count as free.
    pub(crate) fn stand_in(&self, kind: Kind) -> Option<Object> {
        self.as_pod.clone().filter(|_| kind == Kind::Pod)
    }
}

pub(crate) fn object<'a, S: DeserializeSeed<'a> + Copy>(
    seed: S,
    raw: &'a RawValue,
) -> Result<S::Value, Undecodable> {
    seed.deserialize(raw).or_else(|_| {
        // Tracking the path is slow, so that is left to a second pass.
        let mut track = serde_path_to_error::Track::new();
        let tracked = seed.deserialize(serde_path_to_error::Deserializer::new(raw, &mut track));
        tracked.map_err(|error| {
            // The line and column refer to JSON that the user has never seen.
            let text = error.to_string();
            let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
            Undecodable::new(raw, format!("{}: {cause}", track.path()))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_undecodable_pod_names_its_field_and_has_a_stand_in_on_its_node() {
        let json = r#"{"metadata": {"namespace": "n", "name": "p", "uid": "7"},
            "spec": {"overhead": {"cpu": "lots"}, "nodeName": "a"}}"#;
        let odd = object(Kind::Pod, serde_json::from_str(json).unwrap()).unwrap_err();
        let cause = r#"spec.overhead.cpu: "lots" is not a quantity, such as 250m, 1.5 or 2Gi"#;
        assert_eq!(odd.cause, cause);
        let stand_in = odd.stand_in(Kind::Pod).unwrap();
        let pod = stand_in.as_pod().unwrap();
        assert_eq!((&*pod.key().to_string(), pod.uid(), pod.node_name()), ("n/p", "7", Some("a")));
        assert!(odd.stand_in(Kind::Node).is_none());
    }
}
