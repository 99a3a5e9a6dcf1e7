//! Says how things stand, why pods wait, and what would help. Nothing here decides anything.

mod advice;
mod advice_cache;
mod explain;
mod gauges;
mod rating;
mod report;
mod unknown_scheduler;

pub(crate) use self::rating::{Outranked, Rating, rate};
pub(crate) use self::{explain::explain, gauges::gauges, report::Reporter};
pub use self::{
    explain::{Eviction, Explanation, RankedNode, RejectedNodes},
    report::Report,
};
