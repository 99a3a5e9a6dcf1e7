//! What a planner is given.

use std::{sync::Arc, time::Duration};

use rand_pcg::Pcg64Mcg;

use crate::{
    Pod, Time,
    cluster::Cluster,
    framework::{ExtenderError, PluginTimer, Replies},
    metrics::Lap,
    state::{Revisions, Schedulers},
};

/// A pod's turn to be planned for.
pub(crate) struct Turn {
    pub(crate) pod: Arc<Pod>,
    /// Set if an earlier plan suspended the attempt to call an extender.
    pub(crate) resumed: Option<Box<Resumption>>,
    /// The time spent on the attempt so far, calls and waits between its turns included.
    pub(crate) took: Duration,
    /// Set once planning has begun, if there is a stopwatch.
    pub(crate) lap: Option<Lap>,
}

pub(crate) struct Resumption {
    /// What extenders have said so far, or the error that ends the attempt.
    pub(crate) replies: Result<Replies, ExtenderError>,
    /// Whether anything that they may read has changed since the first call.
    pub(crate) has_changed: bool,
}

impl Turn {
    pub(crate) fn new(pod: Arc<Pod>) -> Self {
        Self { pod, resumed: None, took: Duration::ZERO, lap: None }
    }
}

/// The means to decide. There is no outbox in it, so deciding cannot cause a write.
pub(crate) struct Context<'a> {
    /// To be changed only in a [`Trial`](super::Trial).
    pub(crate) cluster: &'a mut Cluster,
    /// Mutable because plugins keep state. A planner moves pods in their queues through its plan.
    pub(crate) schedulers: &'a mut Schedulers,
    pub(crate) revisions: Revisions,
    pub(crate) now: Time,
    pub(crate) steps_per_turn: u64,
    pub(crate) random: &'a mut Pcg64Mcg,
    /// For the plugins of the profile whose turn it is, in a sample of turns.
    pub(crate) timer: Option<&'a PluginTimer>,
}
