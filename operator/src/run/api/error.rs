//! The ways in which a request can fail, and how failures are logged.

use std::time::Duration;

use http::{StatusCode, header, response::Parts};
use serde::Deserialize;
use tower::BoxError;

use super::media_type::is_protobuf;
use crate::{error::describe, run::logging};

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

/// Why a request brought no usable answer.
#[derive(Debug, thiserror::Error)]
pub(in crate::run) enum ApiError {
    #[error("the API server answered {status}: {message}")]
    Refused { status: StatusCode, message: String, retry_after: Option<Duration> },
    /// The request may or may not have taken effect.
    #[error("no answer from the API server: {0}")]
    Unanswered(String),
    #[error("the API server's answer cannot be read: {0}")]
    Unreadable(String),
    #[error("the request cannot be expressed in HTTP: {0}")]
    Malformed(#[from] http::Error),
}

impl ApiError {
    pub(in crate::run) fn status(&self) -> Option<StatusCode> {
        match self {
            Self::Refused { status, .. } => Some(*status),
            _ => None,
        }
    }

    pub(in crate::run) fn is(&self, status: StatusCode) -> bool {
        self.status() == Some(status)
    }

    pub(in crate::run) fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Refused { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    /// Whether the same request may succeed if it is sent again.
    pub(in crate::run) fn is_transient(&self) -> bool {
        match self {
            Self::Refused { status, .. } => {
                status.is_server_error()
                    || [StatusCode::TOO_MANY_REQUESTS, StatusCode::UNAUTHORIZED].contains(status)
            }
            Self::Unanswered(_) => true,
            Self::Unreadable(_) | Self::Malformed(_) => false,
        }
    }

    /// Logs that `task` failed, unless the same failure was logged recently. A transient failure is
    /// logged once for all tasks, since an outage hits them all.
    pub(in crate::run) fn log(&self, task: &str) {
        let topic = match self.status() {
            Some(status) if self.is_transient() => status.to_string(),
            Some(status) => format!("{task} {status}"),
            None if self.is_transient() => "unanswered".to_owned(),
            None => task.to_owned(),
        };
        if logging::should_log(&topic) {
            tracing::warn!(error = %self, "cannot {task}");
        }
    }

    pub(in crate::run) fn timed_out(waited: Duration) -> Self {
        Self::Unanswered(format!("nothing came for {} s", waited.as_secs()))
    }

    pub(super) fn transport(cause: BoxError) -> Self {
        Self::Unanswered(describe(&*cause))
    }

    pub(super) fn from_response(head: &Parts, body: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct Status {
            message: String,
        }
        let status = head.status;
        let retry_after = (head.headers.get(header::RETRY_AFTER))
            .and_then(|value| value.to_str().ok()?.parse().ok())
            .map(|seconds| Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER));
        let decoded = if is_protobuf(&head.headers) {
            berth_protobuf::status(body).and_then(Status::deserialize).ok()
        } else {
            serde_json::from_slice(body).ok()
        };
        let message = decoded.map_or_else(
            || String::from_utf8_lossy(body).trim().chars().take(300).collect(),
            |body: Status| body.message,
        );
        Self::Refused { status, message, retry_after }
    }
}

impl From<serde_json::Error> for ApiError {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

impl From<berth_protobuf::Error> for ApiError {
    fn from(error: berth_protobuf::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

impl From<hyper::Error> for ApiError {
    fn from(error: hyper::Error) -> Self {
        Self::Unanswered(describe(&error))
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(answer) => Self::Refused {
                status: StatusCode::from_u16(answer.code)
                    .unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
                message: answer.message,
                retry_after: None,
            },
            kube::Error::SerdeError(error) => error.into(),
            other => Self::Unanswered(describe(&other)),
        }
    }
}
