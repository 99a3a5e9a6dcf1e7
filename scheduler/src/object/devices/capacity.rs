//! A device's capacities, and how much of them a request consumes.

use std::{
    fmt,
    ops::{AddAssign, SubAssign},
};

use serde::{Deserialize, Serialize, Serializer};

use super::Unknown;
use crate::{
    Symbol,
    object::{List, Quantity},
};

/// Thousandths of a capacity or a counter. It is bounded as it is read, so that sums are exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(from = "Quantity")]
pub(crate) struct Amount(i128);

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Capacity {
    #[serde(default)]
    pub(crate) value: Quantity,
    request_policy: Option<Box<RequestPolicy>>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RequestPolicy {
    default: Option<Amount>,
    valid_values: List<Amount>,
    valid_range: Option<Range>,
    #[serde(flatten)]
    unknown: Unknown,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Range {
    min: Amount,
    max: Option<Amount>,
    step: Option<Amount>,
}

impl Capacity {
    /// What one allocation consumes if it requests this much or nothing, unless the policy refuses it.
    pub(crate) fn consumed_by(&self, requested: Option<Amount>) -> Option<Amount> {
        let policy = self.request_policy.as_deref();
        let Some(requested) = requested else {
            return Some(policy.and_then(|it| it.default).unwrap_or(self.value.into()));
        };
        match policy {
            Some(RequestPolicy { valid_range: Some(range), .. }) => range.round_up(requested),
            Some(RequestPolicy { valid_values, .. }) if !valid_values.is_empty() => {
                valid_values.iter().copied().filter(|value| *value >= requested).min()
            }
            _ => Some(requested),
        }
    }

    pub(super) fn unsupported(&self) -> Option<Symbol> {
        self.unknown.in_use().or_else(|| self.request_policy.as_ref()?.unknown.in_use())
    }
}

impl Range {
    fn round_up(&self, requested: Amount) -> Option<Amount> {
        let step = self.step.map_or(1, |step| step.0.max(1));
        let above = (requested.0 - self.min.0).max(0);
        let rounded = Amount(self.min.0 + (above + step - 1) / step * step);
        self.max.is_none_or(|max| rounded <= max).then_some(rounded)
    }
}

impl Amount {
    pub(crate) fn is_negative(self) -> bool {
        self.0 < 0
    }
}

impl From<Quantity> for Amount {
    fn from(quantity: Quantity) -> Self {
        Self(quantity.signed_millis().clamp(0, 1 << 96))
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl SubAssign for Amount {
    fn sub_assign(&mut self, other: Self) {
        self.0 -= other.0;
    }
}

/// As a quantity. It has a binary suffix unless it is a round decimal number.
impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = self.0 / 1000;
        let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..=6_u32);
        match binary.filter(|(_, power)| units % 1024_i128.pow(*power) == 0).last() {
            _ if self.0 % 1000 != 0 => write!(f, "{}m", self.0),
            Some((suffix, power)) if units % 1000 != 0 => {
                write!(f, "{}{suffix}", units / 1024_i128.pow(power))
            }
            _ => write!(f, "{units}"),
        }
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
