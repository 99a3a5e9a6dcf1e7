//! The engine's notion of time, which its caller supplies.

use std::{ops::Add, time::Duration};

use serde::{Deserialize, Deserializer};

/// An instant. The engine reads no clock; whoever drives it must never move time backwards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time {
    nanos: u64,
}

impl Time {
    /// The instant that lies `elapsed` after the Unix epoch.
    pub fn from_unix(elapsed: Duration) -> Self {
        Self::default() + elapsed
    }

    /// How long after the Unix epoch this is.
    pub fn to_unix(self) -> Duration {
        Duration::from_nanos(self.nanos)
    }

    /// How long after `earlier` this is, or zero.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.nanos.saturating_sub(earlier.nanos))
    }

    /// This instant in whole seconds, as Kubernetes stores it.
    pub fn to_timestamp(self) -> jiff::Timestamp {
        jiff::Timestamp::from_second((self.nanos / 1_000_000_000).cast_signed())
            .unwrap_or(jiff::Timestamp::MAX)
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self { nanos: self.nanos.saturating_add(span.as_nanos().try_into().unwrap_or(u64::MAX)) }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let since_epoch = jiff::Timestamp::deserialize(deserializer)?.as_duration();
        Ok(Self::from_unix(since_epoch.try_into().unwrap_or_default()))
    }
}
