//! One pending pod, and the states that it goes through.

use std::{sync::Arc, time::Duration};

use super::{Cause, preemption_backoff::PreemptionBackoff};
use crate::{Condition, Pod, Symbol, Time, cluster::QuotaId, framework::PluginId};

const INITIAL_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(10);
/// After this long an unschedulable pod is tried again, in case a plugin's hints missed its cure.
pub(crate) const FLUSH_AFTER: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum PodState {
    Active {
        rank: i64,
    },
    /// It is active, but its namespace has had more than its share of the thread.
    Deferred {
        rank: i64,
        /// Whether its attempt has needed more than one turn.
        is_unfinished: bool,
    },
    /// Lets active pods go first, and is tried early when there are none.
    Backoff {
        until: Time,
        rank: i64,
    },
    /// Is not tried before its time.
    FullBackoff {
        until: Time,
    },
    Unschedulable(Wait),
    /// A PreEnqueue plugin holds it back.
    Gated(Wait),
    /// Is being decided, or on its way to being bound.
    InFlight,
}

/// What ends the wait of an unschedulable or gated pod.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Wait {
    pub(crate) until: Time,
    /// The plugins whose queueing hints do. Without any, a new node does.
    pub(crate) plugins: Vec<PluginId>,
    /// Whether any change at all brings `until` forward to the end of its backoff.
    pub(crate) on_any_change: bool,
    /// Whether a hint leads to [`PodState::FullBackoff`].
    pub(crate) full_backoff: bool,
}

impl Wait {
    pub(crate) fn for_hints(plugins: impl IntoIterator<Item = PluginId>, now: Time) -> Self {
        let (until, plugins) = (now + FLUSH_AFTER, plugins.into_iter().collect());
        Self { until, plugins, on_any_change: false, full_backoff: false }
    }
}

impl PodState {
    /// The name of kube-scheduler's queue for it.
    pub(crate) fn queue(&self) -> Option<&'static str> {
        match self {
            Self::Active { .. } | Self::Deferred { .. } => Some("active"),
            Self::Backoff { .. } | Self::FullBackoff { .. } => Some("backoff"),
            Self::Unschedulable(_) => Some("unschedulable"),
            Self::Gated(_) => Some("gated"),
            Self::InFlight => None,
        }
    }

    pub(crate) fn wait(&self) -> Option<&Wait> {
        match self {
            Self::Unschedulable(wait) | Self::Gated(wait) => Some(wait),
            _ => None,
        }
    }
}

pub(crate) struct Entry {
    pub(crate) pod: Arc<Pod>,
    pub(super) state: PodState,
    pub(super) stamp: u64,
    /// Its first stamp.
    pub(super) arrival: u64,
    pub(super) quota: Option<QuotaId>,
    pub(crate) arrived: Time,
    pub(crate) attempts: u32,
    rejections: u32,
    /// Errors since the last rejection.
    errors: u32,
    failed_at: Time,
    /// The least backoff after its latest failure.
    rest: Duration,
    /// What asking its hints has taken since its last failure, above what any pod takes.
    pub(crate) hint_steps: u64,
    /// No hint has woken it since its last failure, but [`FLUSH_AFTER`] has.
    pub(crate) was_flushed: bool,
    /// The node that is held for it.
    pub(crate) nominated: Option<Symbol>,
    /// The nomination that was last written, if any was. From then on its status only echoes ours.
    pub(crate) written_nomination: Option<Option<Symbol>>,
    /// The condition that it has, or is being given.
    pub(crate) condition: Option<Condition>,
    pub(crate) cause: Option<Cause>,
    /// How many of its victims are not yet seen to be leaving. Until then it stays unschedulable, or
    /// it would choose victims again.
    pub(crate) awaited_victims: usize,
    /// A hint came while it was awaiting victims.
    pub(crate) woken_meanwhile: bool,
    pub(crate) preemption_backoff: PreemptionBackoff,
}

impl Entry {
    pub(super) fn new(pod: Arc<Pod>, quota: Option<QuotaId>, stamp: u64, now: Time) -> Self {
        Self {
            state: PodState::InFlight,
            stamp,
            arrival: stamp,
            quota,
            arrived: now,
            attempts: 0,
            rejections: 0,
            errors: 0,
            failed_at: now,
            rest: Duration::ZERO,
            hint_steps: 0,
            was_flushed: false,
            nominated: None,
            written_nomination: None,
            condition: pod.unscheduled.as_deref().cloned(),
            cause: None,
            awaited_victims: 0,
            woken_meanwhile: false,
            preemption_backoff: PreemptionBackoff::default(),
            pod,
        }
    }

    pub(crate) fn state(&self) -> &PodState {
        &self.state
    }

    pub(crate) fn quota(&self) -> Option<QuotaId> {
        self.quota
    }

    /// Orders equals: the later it arrived or last failed, the greater.
    pub(crate) fn stamp(&self) -> u64 {
        self.stamp
    }

    pub(crate) fn backoff_ends(&self) -> Time {
        let failures = if self.errors > 0 { self.errors } else { self.rejections };
        let Some(doublings) = failures.checked_sub(1) else { return Time::default() };
        let backoff = INITIAL_BACKOFF.saturating_mul(2u32.saturating_pow(doublings));
        self.failed_at + backoff.min(MAX_BACKOFF).max(self.rest)
    }

    /// When its backoff ends, if that is after `now` and must not be cut short.
    pub(crate) fn not_before(&self, now: Time) -> Option<Time> {
        let until = match &self.state {
            PodState::FullBackoff { until } => *until,
            PodState::Unschedulable(wait) if wait.full_backoff => self.backoff_ends(),
            _ => return None,
        };
        (until > now).then_some(until)
    }

    /// Its backoff or wait is over.
    pub(crate) fn note_timeout(&mut self, now: Time) {
        self.was_flushed = matches!(self.state, PodState::Unschedulable(_))
            && now.since(self.failed_at) >= FLUSH_AFTER;
    }

    pub(super) fn count_failure(&mut self, stamp: u64, now: Time, is_error: bool, rest: Duration) {
        (self.stamp, self.failed_at, self.rest) = (stamp, now, rest);
        (self.hint_steps, self.was_flushed) = (0, false);
        self.errors = if is_error { self.errors.saturating_add(1) } else { 0 };
        self.rejections = self.rejections.saturating_add((!is_error).into());
    }
}
