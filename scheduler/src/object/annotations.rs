//! An object's annotations. Those of pods and nodes are kept for rules to read.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Labels;

/// The longest value of a pod's or node's annotation that the engine keeps.
///
/// Longer ones, such as kubectl's copy of the whole object, would outweigh all else.
pub const MAX_ANNOTATION_BYTES: usize = 256;

#[derive(Default, Deserialize)]
pub(super) struct Annotations(Option<BTreeMap<String, Option<String>>>);

impl Annotations {
    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.0.as_ref()?.get(key).map(|value| value.as_deref().unwrap_or_default())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.as_ref().is_none_or(BTreeMap::is_empty)
    }

    /// Interns those whose values are short.
    pub(super) fn keep(&self) -> Labels {
        let all = self
            .0
            .iter()
            .flatten()
            .filter_map(|(key, value)| Some((key.as_str(), value.as_deref()?)));
        all.filter(|(_, value)| value.len() <= MAX_ANNOTATION_BYTES)
            .map(|(key, value)| (key.into(), value.into()))
            .collect()
    }
}
