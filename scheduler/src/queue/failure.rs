//! How an attempt failed, and when its pod is tried again.

use std::{fmt::Display, sync::Arc, time::Duration};

use super::Cause;
use crate::{Nomination, Symbol, Time, framework::CycleError};

#[derive(Clone)]
pub(crate) struct Failure {
    pub(crate) cause: Cause,
    pub(crate) retry: Retry,
    pub(crate) nomination: Nomination,
    /// The least time before the pod is tried again, whatever changes.
    pub(crate) rest: Duration,
    /// The reason and the message for the pod's condition, if it is to say more than the cause.
    pub(crate) told: Option<(&'static str, Arc<str>)>,
}

#[derive(Clone)]
pub(crate) enum Retry {
    /// The pod is unschedulable until a change may have cured that.
    OnHint(Hints),
    /// The pod is unschedulable, but is tried again after its whole backoff.
    AfterBackoff,
    /// The pod met an error, and is tried again after its whole backoff.
    AfterError,
}

/// What wakes an unschedulable pod.
#[derive(Clone, Default)]
pub(crate) struct Hints {
    /// The plugins whose queueing hints do. Without any, a new node does.
    pub(crate) plugins: Vec<Symbol>,
    /// When it is woken in any case, if not after the usual five minutes.
    pub(crate) deadline: Option<Time>,
    pub(crate) extenders: ExtenderHint,
    /// Whether it waits out its backoff after a hint, even while no other pod is active.
    pub(crate) full_backoff: bool,
}

/// Extenders give no hints and may read anything, so any change may cure their rejections.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum ExtenderHint {
    /// No extender rejected the pod.
    #[default]
    None,
    /// It is tried again after its backoff, once anything has changed.
    NextChange,
    /// It is tried again after its backoff, since something changed while they were asked.
    Changed,
}

impl Failure {
    /// One that ends the pod's nomination.
    pub(crate) fn new(cause: Cause, retry: Retry) -> Self {
        Self { cause, retry, nomination: Nomination::Clear, rest: Duration::ZERO, told: None }
    }

    pub(crate) fn error(message: impl Display) -> Self {
        let message = message.to_string().into();
        let cause = Cause::without_nodes(&Symbol::default(), "SchedulerError", message);
        Self::new(cause, Retry::AfterError)
    }
}

impl From<CycleError> for Failure {
    fn from(error: CycleError) -> Self {
        if error != CycleError::NoNodes {
            return Self::error(error);
        }
        let message = error.to_string();
        let cause = Cause::without_nodes(&Symbol::default(), &message, message.as_str().into());
        Self::new(cause, Retry::OnHint(Hints::default()))
    }
}
