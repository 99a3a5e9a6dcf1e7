//! The `SchedulerProfile` and `SchedulerQueue` APIs: their types, their schemas, and the rules that
//! make a spec valid.
//!
//! ```text
//! JSON ──parse_spec──► SchedulerProfileSpec ──resolve──► resolved::Profile
//!        (shape)       what the user wrote    (meaning)  what the engine runs
//! ```
//!
//! Both steps report every error at once, each with the path of its field. Types, ranges and
//! limits are stated once, in the schema: the API server and this crate both check against it.
//!
//! ```
//! use berth_crds::{Catalog, SchedulerProfileSpec, resolve, resolved::ExtensionPoint};
//!
//! let resolution = resolve("plain", &SchedulerProfileSpec::default(), &Catalog::default());
//! let profile = resolution.profile.expect("an empty spec means kube-scheduler's defaults");
//! assert_eq!(profile.plugins_at(ExtensionPoint::Bind)[0].name, "DefaultBinder");
//! ```

mod catalog;
mod consolidation_status;
mod decision;
mod extension_point;
mod findings;
mod last_good;
mod names;
mod open_json;
mod origin;
mod queue;
mod resolve;
pub mod resolved;
mod schema;
mod shape;
#[doc(hidden)]
pub mod shared;
pub mod spec;
mod status;

pub use catalog::Catalog;
pub use consolidation_status::{BlockedNode, ConsolidationStatus, FreeableNode, PodMove};
pub use decision::{ChosenBy, DecisionRecord, ScoredNode};
pub use findings::{
    Cause, Concern, FieldError, FieldPath, MAX_TOTAL_WEIGHT, Segment, Suggestion, Warning,
};
pub use names::{is_dns_subdomain, is_label_value};
pub use origin::{Origin, OriginError};
pub use queue::{
    QUEUE_LABEL, QueueSummary, SchedulerQueue, SchedulerQueueSpec, SchedulerQueueStatus,
};
pub use resolve::{Resolution, check_queue, resolve, resolve_json};
pub use shape::parse_spec;
pub use spec::{SchedulerProfile, SchedulerProfileSpec};
pub use status::{ConditionType, Diagnostic, DiagnosticCause, SchedulerProfileStatus};
