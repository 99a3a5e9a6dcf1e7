//! The commands beside `run`. Results go to standard output, and remarks to standard error.

pub(crate) mod explain;
pub(crate) mod import;
pub(crate) mod listing;
pub(crate) mod shadow;
pub(crate) mod simulate;
pub(crate) mod snapshot;
pub(crate) mod validate;
