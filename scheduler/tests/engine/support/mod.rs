//! The simulated cluster under all tests.
//!
//! ```text
//! given(profile(), [node("small").with("cpu=4")])
//!     .when(pod("job").requesting("cpu=8"))
//!     .then(Pending("1 Insufficient cpu"));
//! ```
//!
//! `manifest` builds objects, `server` plays the API server, and `cluster` joins that to an engine
//! by lanes that a test can hold up.

pub(crate) mod cluster;
pub(crate) mod generator;
pub(crate) mod manifest;
pub(crate) mod rules;
pub(crate) mod server;

pub(crate) use serde_json::json;

pub(crate) use self::{
    cluster::{Cluster, Expected::*, Lane, given},
    manifest::{Manifest, node, pod, profile},
    server::Verb,
};
