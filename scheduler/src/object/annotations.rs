//! The annotations of pods and nodes, which only rules read.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Labels;

/// Long values, such as kubectl's copy of the whole object, would outweigh all else that is kept.
const MAX_VALUE_BYTES: usize = 256;

#[derive(Default, Deserialize)]
pub(super) struct Annotations(Option<BTreeMap<String, Option<String>>>);

impl Annotations {
    /// Interns those whose values are short.
    pub(super) fn keep(&self) -> Labels {
        let all = self
            .0
            .iter()
            .flatten()
            .filter_map(|(key, value)| Some((key.as_str(), value.as_deref()?)));
        all.filter(|(_, value)| value.len() <= MAX_VALUE_BYTES)
            .map(|(key, value)| (key.into(), value.into()))
            .collect()
    }
}
