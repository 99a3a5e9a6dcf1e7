//! Timings of single plugins, taken for a sample of attempts.

use std::{cell::RefCell, time::Duration};

use berth_crds::resolved::ExtensionPoint;

use super::{PluginError, PluginId, PostFilter, PreFilter, PreScore, Severity};

/// One call of a plugin.
pub(crate) struct Timing {
    pub(crate) point: ExtensionPoint,
    pub(crate) plugin: PluginId,
    /// As kube-scheduler names its status codes.
    pub(crate) status: &'static str,
    pub(crate) took: Duration,
}

/// Collects the timings of one attempt.
pub(crate) struct PluginTimer {
    stopwatch: fn() -> Duration,
    timings: RefCell<Vec<Timing>>,
}

impl PluginTimer {
    pub(crate) fn new(stopwatch: fn() -> Duration) -> Self {
        Self { stopwatch, timings: RefCell::default() }
    }

    pub(crate) fn into_timings(self) -> Vec<Timing> {
        self.timings.into_inner()
    }
}

/// Calls a plugin, and times that if there is a timer.
#[inline(always)]
pub(super) fn time<T: Status>(
    timer: Option<&PluginTimer>,
    point: ExtensionPoint,
    plugin: PluginId,
    call: impl FnOnce() -> Result<T, PluginError>,
) -> Result<T, PluginError> {
    let Some(PluginTimer { stopwatch, timings }) = timer else { return call() };
    let began = stopwatch();
    let answer = call();
    let (took, status) =
        (stopwatch().saturating_sub(began), answer.as_ref().map_or("Error", T::status));
    timings.borrow_mut().push(Timing { point, plugin, status, took });
    answer
}

pub(super) trait Status {
    fn status(&self) -> &'static str {
        "Success"
    }
}

impl Status for () {}

impl Status for PreFilter {
    fn status(&self) -> &'static str {
        match self {
            Self::Run | Self::Only(_) => "Success",
            Self::Skip => "Skip",
            Self::Reject(Severity::Resolvable, _) => "Unschedulable",
            Self::Reject(Severity::Unresolvable, _) => "UnschedulableAndUnresolvable",
        }
    }
}

impl Status for PreScore {
    fn status(&self) -> &'static str {
        if *self == Self::Skip { "Skip" } else { "Success" }
    }
}

impl Status for PostFilter {
    fn status(&self) -> &'static str {
        match self {
            Self::Preempt(_) => "Success",
            Self::Pass(_) | Self::PassAndRelease(_) | Self::PassAndWrite(..) => "Unschedulable",
            Self::Stop(_) => "UnschedulableAndUnresolvable",
        }
    }
}
