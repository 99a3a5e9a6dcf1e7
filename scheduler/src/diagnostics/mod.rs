//! Says how things stand, why pods wait, and what would help. Nothing here decides anything.

mod advice;
mod explain;
mod gauges;
mod rating;
mod report;
mod unknown_scheduler;

pub(crate) use self::rating::{Outranked, Rating, rate};
pub use self::{
    explain::{Eviction, Explanation, RankedNode, RejectedNodes},
    report::Report,
};
pub(crate) use self::{gauges::gauges, report::Reporter};
