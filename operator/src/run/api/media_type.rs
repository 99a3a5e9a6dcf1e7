//! The encodings of requests and answers.

use http::{HeaderMap, header};

pub(in crate::run) const JSON: &str = "application/json";
pub(super) const PROTOBUF_OR_JSON: &str = "application/vnd.kubernetes.protobuf, application/json";
pub(in crate::run) const MERGE_PATCH: &str = "application/merge-patch+json";
pub(in crate::run) const JSON_PATCH: &str = "application/json-patch+json";
pub(in crate::run) const STRATEGIC_MERGE_PATCH: &str = "application/strategic-merge-patch+json";

/// A call that asks for protobuf may still get JSON, as for a custom resource or from a proxy.
pub(in crate::run) fn is_protobuf(headers: &HeaderMap) -> bool {
    let media_type = headers.get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok());
    media_type.is_some_and(|it| it.starts_with(berth_protobuf::MEDIA_TYPE))
}
