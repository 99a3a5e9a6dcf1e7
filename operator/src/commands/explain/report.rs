//! The result of `berth explain`. Its JSON is part of berth's interface.

use berth_scheduler::Explanation;
use serde::Serialize;

/// The explanation of one pod.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Explained<'a> {
    pub(super) pod: String,
    pub(super) scheduler_name: &'a str,
    /// The profile that was used, or `None` for kube-scheduler's defaults.
    pub(super) profile: Option<&'a str>,
    /// The node that it is bound to.
    pub(super) node: Option<&'a str>,
    #[serde(flatten)]
    pub(super) explanation: Explanation,
}
