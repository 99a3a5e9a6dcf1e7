//! An object's annotations. Those of pods and nodes are kept for rules to read.

use std::collections::BTreeMap;

use berth_crds::DecisionRecord;
use serde::Deserialize;

use super::Labels;

/// The longest value of a pod's or node's annotation that the engine keeps.
///
/// Longer ones, such as kubectl's copy of the whole object, would outweigh all else.
pub const MAX_ANNOTATION_BYTES: usize = 256;

/// The API server's limit on the keys and values of one object's annotations together.
const MAX_TOTAL_BYTES: usize = 256 * 1024;

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

#[derive(Default, Deserialize)]
pub(super) struct Annotations(Option<BTreeMap<String, Option<String>>>);

impl Annotations {
    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.0.as_ref()?.get(key).map(|value| value.as_deref().unwrap_or_default())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.as_ref().is_none_or(BTreeMap::is_empty)
    }

    /// Whether a decision's record could take them over the limit. The API server does not check
    /// that for a binding, and would then refuse every update of the pod, also the kubelet's.
    pub(super) fn are_full(&self) -> bool {
        let pairs = self.0.iter().flatten();
        let bytes = pairs.map(|(key, value)| key.len() + value.as_ref().map_or(0, String::len));
        bytes.sum::<usize>() + DecisionRecord::ANNOTATION.len() + DecisionRecord::MAX_BYTES
            > MAX_TOTAL_BYTES
    }

    /// Whether a pod asks the descheduler, Karpenter or Cluster Autoscaler to leave it alone.
    pub(super) fn opt_out_of_moves(&self) -> bool {
        self.get("descheduler.alpha.kubernetes.io/prefer-no-eviction").is_some()
            || self.get("karpenter.sh/do-not-disrupt").is_some_and(|value| value != "false")
            || self.get(SAFE_TO_EVICT).is_some_and(|value| value != "true")
    }

    pub(super) fn make_local_data_safe(&self) -> bool {
        self.get(SAFE_TO_EVICT) == Some("true")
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
