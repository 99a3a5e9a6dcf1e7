//! The resource claims that a pod refers to.

use std::{ops::Deref, sync::Arc};

use serde::Deserialize;

use super::List;

/// A single pointer, which is null for most pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PodClaims(Option<Arc<List<PodClaim>>>);

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum PodClaim {
    Named(Arc<str>),
    /// Made from a template, for this pod alone.
    Generated(Arc<str>),
    /// Still to be made from a template.
    Awaited,
}

/// An entry of `spec.resourceClaims`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ClaimReference {
    name: Option<Box<str>>,
    resource_claim_name: Option<Arc<str>>,
}

/// An entry of `status.resourceClaimStatuses`, which has the same form.
pub(super) type ClaimStatus = ClaimReference;

impl PodClaims {
    pub(super) fn new(references: &[ClaimReference], statuses: &[ClaimStatus]) -> Self {
        let resolve = |reference: &ClaimReference| {
            if let Some(name) = &reference.resource_claim_name {
                return Some(PodClaim::Named(name.clone()));
            }
            match statuses.iter().find(|status| status.name == reference.name) {
                // A status without a claim says that none is needed.
                Some(status) => status.resource_claim_name.clone().map(PodClaim::Generated),
                None => Some(PodClaim::Awaited),
            }
        };
        let claims: List<_> = references.iter().filter_map(resolve).collect();
        Self((!claims.is_empty()).then(|| Arc::new(claims)))
    }
}

impl Deref for PodClaims {
    type Target = [PodClaim];

    fn deref(&self) -> &[PodClaim] {
        self.0.as_deref().map_or(&[], List::deref)
    }
}

impl PodClaim {
    pub(crate) fn name(&self) -> Option<&Arc<str>> {
        match self {
            Self::Named(name) | Self::Generated(name) => Some(name),
            Self::Awaited => None,
        }
    }
}
