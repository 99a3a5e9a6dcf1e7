//! The `SchedulerProfile` API.

pub mod resolved;
