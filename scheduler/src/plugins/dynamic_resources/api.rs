//! What all writes to claims have in common.

use crate::{ObjectKey, Symbol};

/// Keeps an allocated claim until its devices have been given back.
pub(super) const FINALIZER: &str = "resource.kubernetes.io/delete-protection";
pub(super) const NOT_SHOWN: &str = "the watch has not shown the write in time";

pub(super) fn claims_path(namespace: &Symbol) -> String {
    format!("/apis/resource.k8s.io/v1/namespaces/{namespace}/resourceclaims")
}

pub(super) fn claim_path(claim: &ObjectKey) -> String {
    format!("{}/{}", claims_path(&claim.namespace), claim.name)
}
