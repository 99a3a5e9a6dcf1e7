//! The ways in which a plugin or a scheduling cycle can fail.

use berth_crds::resolved::ExtensionPoint;

use crate::{Symbol, budget::OutOfBudget};

/// Something went wrong inside a plugin. The attempt fails, and the pod is retried after a backoff.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct PluginError(String);

impl PluginError {
    /// An error whose message the pod will show.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

/// Why an attempt ended without a decision, in kube-scheduler's words.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum CycleError {
    #[error("no nodes available to schedule pods")]
    NoNodes,
    #[error("running {plugin:?} filter plugin: {error}")]
    Filter { plugin: Symbol, error: PluginError },
    /// At any other extension point.
    #[error("running {point:?} plugin {plugin:?}: {error}")]
    Plugin { point: ExtensionPoint, plugin: Symbol, error: PluginError },
    #[error(transparent)]
    OutOfBudget(#[from] OutOfBudget),
}
