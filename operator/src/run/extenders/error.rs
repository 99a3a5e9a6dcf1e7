//! Why a call to an extender failed.

use std::time::Duration;

use http::StatusCode;

use super::tls::TlsError;
use crate::run::api::ApiError;

/// The most text that an extender can put into a pod's status and the log.
const MAX_TEXT_BYTES: usize = 1024;

/// Why a call brought no usable answer, in the words that the pod will show.
#[derive(Debug, thiserror::Error)]
#[error("failed {verb} with extender at URL {url_prefix}/{verb}{}{}", cause.separator(), clipped(&cause.to_string()))]
pub(in crate::run) struct ExtenderError {
    pub(super) url_prefix: String,
    pub(super) verb: String,
    pub(super) cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("code {}", .0.as_u16())]
    Status(StatusCode),
    /// Its answer has an `Error`.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Interrupted(String),
    #[error("timeout: no answer within {0:?}")]
    Timeout(Duration),
    #[error("the answer is too large: the limit is {0} bytes")]
    TooLarge(usize),
    #[error("the answer is invalid: {0}")]
    Invalid(#[from] serde_json::Error),
    #[error("tlsConfig: {0}")]
    Tls(#[from] TlsError),
    #[error("cannot read what it is to be sent: {0}")]
    Objects(#[from] ApiError),
    #[error("the pod is gone")]
    PodGone,
}

impl Cause {
    /// The punctuation before the cause. It is kube-scheduler's, because alerts may match on the
    /// whole message.
    fn separator(&self) -> &'static str {
        if matches!(self, Self::Status(_)) { ", " } else { ": " }
    }
}

impl ExtenderError {
    /// Whether the extender may have got the request, and may still be acting on it.
    pub(in crate::run) fn is_in_doubt(&self) -> bool {
        matches!(
            self.cause,
            Cause::Timeout(_) | Cause::Interrupted(_) | Cause::Status(StatusCode::GATEWAY_TIMEOUT)
        )
    }
}

fn clipped(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_BYTES)]
}
