//! Amounts of cpu and memory, read without berth's parser.

use std::array::from_fn;

use anyhow::{Context, Result};
use berth_e2e::Object;
use serde_json::Value;

/// The label of a pod whose claim no device satisfies. It is counted as asking for more than any node has.
pub(super) const NO_SUCH_DEVICE: &str = "soak/no-such-device";

const NAMES: [&str; 2] = ["cpu", "memory"];

/// In thousandths. An amount that is too large to count is the largest there is.
#[derive(Clone, Copy, Debug)]
pub(super) struct Resources([u64; NAMES.len()]);

impl Resources {
    pub(super) fn offered_by(node: &Object) -> Result<Self> {
        Self::read(&node["status"]["allocatable"])
    }

    /// The pod must have one container.
    pub(super) fn requested_by(pod: &Object) -> Result<Self> {
        if pod["metadata"]["labels"][NO_SUCH_DEVICE].is_string() {
            return Ok(Self([u64::MAX; NAMES.len()]));
        }
        Self::read(&pod["spec"]["containers"][0]["resources"]["requests"])
    }

    /// What is left, which is never less than nothing.
    pub(super) fn less(self, taken: Self) -> Self {
        self.combine(taken, u64::saturating_sub)
    }

    pub(super) fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self(from_fn(|at| with(self.0[at], other.0[at])))
    }

    /// How many pods with these requests it has room for.
    pub(super) fn room_for(self, requests: Self) -> usize {
        let each =
            self.0.iter().zip(requests.0).filter_map(|(free, asked)| free.checked_div(asked));
        each.min().and_then(|count| count.try_into().ok()).unwrap_or(usize::MAX)
    }

    fn read(list: &Value) -> Result<Self> {
        let [cpu, memory] = NAMES.map(|name| list[name].as_str().map_or(Ok(0), thousandths));
        Ok(Self([cpu?, memory?]))
    }
}

/// Floating point is exact for the ordinary amounts of this test, and near enough for the huge ones.
fn thousandths(quantity: &str) -> Result<u64> {
    let binary = |power| 2f64.powi(power);
    let units =
        [("", 1.0), ("m", 1e-3), ("Mi", binary(20)), ("Gi", binary(30)), ("Ei", binary(60))];
    let amount = units.iter().find_map(|(suffix, unit)| {
        Some(quantity.strip_suffix(suffix)?.parse::<f64>().ok()? * unit)
    });
    Ok((amount.with_context(|| format!("cannot read {quantity:?}"))? * 1000.0).round() as u64)
}
