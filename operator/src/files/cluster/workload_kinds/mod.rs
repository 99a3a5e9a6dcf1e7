//! What is particular to each kind of workload. It knows an object's JSON, and nothing of the files.

mod field;
mod revision;
mod saved;
mod strategy;
mod table;

pub(super) use self::{
    field::Field,
    revision::{DIGEST_ANNOTATION, digest_of, normalized, saved_digest},
    table::{Identity, Replicas, Role, Source, has_ended, pods_of_job},
};
pub(crate) use self::{
    strategy::Strategy,
    table::{WORKLOADS, WorkloadKind},
};
