//! The engine's notion of time, which its caller supplies.

use std::{fmt, ops::Add, time::Duration};

use serde::{Deserialize, Deserializer, de};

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

/// Reads RFC 3339 in any year. A time before 1970 or after 2554 becomes the nearest that a [`Time`]
/// can hold.
impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Rfc3339;

        impl de::Visitor<'_> for Rfc3339 {
            type Value = Time;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a time, such as 2026-01-05T09:12:00Z")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Time, E> {
                parse(text).ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
            }

            // Only protobuf has seconds. JSON's reader refuses a number where a string is asked for.
            fn visit_i64<E>(self, seconds: i64) -> Result<Time, E> {
                Ok(Time::from_unix(Duration::from_secs(seconds.try_into().unwrap_or(0))))
            }
        }

        deserializer.deserialize_str(Rfc3339)
    }
}

/// The API server writes years that jiff refuses: negative ones, ones of more than four digits, and
/// the last day of 9999. So the year is read here, and jiff checks the rest.
fn parse(text: &str) -> Option<Time> {
    let (year, rest) = text.split_at(1 + text.get(1..)?.find('-')?);
    match year.parse::<i64>().ok().filter(|_| year.len() >= 4)? {
        0..9999 => {
            let since_epoch = text.parse::<jiff::Timestamp>().ok()?.as_duration();
            Some(Time::from_unix(since_epoch.try_into().unwrap_or_default()))
        }
        distant => {
            // A leap year has every day that any year has.
            format!("2000{rest}").parse::<jiff::Timestamp>().ok()?;
            Some(Time { nanos: if distant < 0 { 0 } else { u64::MAX } })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_in_any_year() {
        for (text, nanos) in [
            ("1970-01-01T01:00:01.5+01:00", Some(1_500_000_000)),
            ("0000-01-01T00:00:00Z", Some(0)),
            ("-0001-12-31T14:00:00Z", Some(0)),
            ("9999-12-31T23:59:59Z", Some(u64::MAX)),
            ("10000-02-29T23:58:59Z", Some(u64::MAX)),
            ("292277026596-12-04T15:30:07Z", Some(u64::MAX)),
            ("9999-13-01T00:00:00Z", None),
            ("2026-01-05", None),
            ("é-", None),
            ("", None),
        ] {
            assert_eq!(parse(text).map(|time| time.nanos), nanos, "{text}");
        }
    }

    #[test]
    fn fuzzed_times_agree_with_jiff_wherever_it_reads_them() {
        let corpus = berth_fuzz::Corpus {
            samples: &[
                "2026-01-05T09:12:00Z",
                "9999-12-30T01:00:00.5-08:00",
                "-0001-02-28T00:00:00Z",
            ],
            tokens: &["-", "+", "T", "Z", ":", ".", "1", "60", "1969", "2555", "é"],
        };
        corpus.fuzz(20_000, |input| {
            let text = String::from_utf8_lossy(input);
            let Some(time) = parse(&text) else { return false };
            if let Ok(timestamp) = text.parse::<jiff::Timestamp>() {
                assert_eq!(
                    i128::from(time.nanos),
                    timestamp.as_nanosecond().clamp(0, u64::MAX.into())
                );
            }
            true
        });
    }
}
