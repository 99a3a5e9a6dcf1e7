//! Answers one AdmissionReview of a binding: from the ledger on the leader, and through the leader
//! on a standby.

use std::{net::SocketAddr, sync::Arc, time::Instant};

use berth_scheduler::{Guard, Kind, ObjectKey, Pod, Review};
use bytes::Bytes;
use http::{StatusCode, header};
use k8s_openapi::api::core::v1::Binding;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use serde::de::DeserializeSeed;
use subtle::ConstantTimeEq;
use tokio::{sync::watch, time::timeout};
use warp::{
    Filter,
    reply::{self, Reply, Response},
};

use super::registration::{ROOT, Registered};
use crate::{
    error::describe,
    run::{
        api::{ApiError, Call, Connection, JSON},
        clock,
        election::Term,
        logging,
        metrics::Metrics,
        webhooks::{BODY_LIMIT, Route},
    },
};

/// The last segment of the path that a standby calls. What arrives there is not handed on again, or
/// two standbys could pass a review back and forth.
const FORWARDED: &str = "forwarded";
/// Each value of the metric's label `result`.
const RESULTS: [&str; 5] = ["admitted", "exempt", "forwarded", "refused", "unjudged"];

pub(super) struct Reviewer {
    pub(super) guard: Guard,
    pub(super) connection: Connection,
    pub(super) registered: watch::Receiver<Option<Arc<Registered>>>,
    pub(super) terms: watch::Receiver<Term>,
    pub(super) leader: watch::Receiver<Option<SocketAddr>>,
    pub(super) metrics: Metrics,
}

enum Answer {
    Own(Review),
    /// The leader's whole response.
    Forwarded(Bytes),
}

impl Reviewer {
    pub(super) fn into_route(self) -> Route {
        // A series that starts at 1 would hide the first refusal from `increase`.
        for result in RESULTS {
            drop(self.metrics.guarded_bindings.get_or_create(&[("result", result)]));
        }
        let reviewer = Arc::new(self);
        let is_forwarded = warp::path(FORWARDED).map(|| true).or(warp::any().map(|| false)).unify();
        let path = warp::path(ROOT).and(warp::path::param()).and(is_forwarded);
        let body = warp::body::content_length_limit(BODY_LIMIT).and(warp::body::bytes());
        let respond = move |token: String, is_forwarded, body| {
            let reviewer = reviewer.clone();
            async move { reviewer.respond(&token, is_forwarded, body).await }
        };
        warp::post().and(path).and(body).then(respond).boxed()
    }

    /// The API server takes any status but 200 for a failure, and lets the binding pass.
    async fn respond(&self, token: &str, is_forwarded: bool, body: Bytes) -> Response {
        let is_known = |it: &Arc<Registered>| it.token.as_bytes().ct_eq(token.as_bytes()).into();
        let Some(registered) = self.registered.borrow().clone().filter(is_known) else {
            return failure(StatusCode::FORBIDDEN, "the path holds no valid token".into());
        };
        let request = match parse(&body) {
            Ok(request) => request,
            Err(error) => return failure(StatusCode::BAD_REQUEST, error),
        };
        let answering = async {
            if self.terms.borrow().holds_at(Instant::now()) {
                return self.review(&request).await.map(Answer::Own);
            }
            let leader = self.leader.borrow().filter(|_| !is_forwarded)?;
            forward(&registered, leader, body).await.map(Answer::Forwarded)
        };
        let answer = timeout(registered.deadline, answering).await.ok().flatten();
        let answer = answer.unwrap_or(Answer::Own(Review::Unjudged));
        if !request.dry_run {
            self.metrics.guarded_bindings.get_or_create(&[("result", answer.result())]).inc();
        }
        answer.into_response(&request)
    }

    /// `None` if there is no such pod, or it cannot be read.
    async fn review(&self, request: &AdmissionRequest<Binding>) -> Option<Review> {
        let Binding { metadata, target } = request.object.as_ref()?;
        let key = ObjectKey::new(request.namespace.as_deref()?, metadata.name.as_deref()?);
        let node = target.name.as_deref()?;
        // A binding without a UID is for whichever pod has the name.
        let uid = metadata.uid.as_deref().filter(|uid| !uid.is_empty());
        let is_meant = |pod: &Arc<Pod>| uid.is_none_or(|uid| uid == pod.uid());
        let pod = match self.guard.unbound_pod(&key).filter(is_meant) {
            Some(pod) => pod,
            None => self.look_up(&key).await.filter(is_meant)?,
        };
        Some(match request.dry_run {
            true => self.guard.dry_run(clock::now(), &pod, node),
            false => self.guard.review(clock::now(), &pod, node),
        })
    }

    /// Reads a pod that the other scheduler's watch has shown sooner than ours.
    async fn look_up(&self, key: &ObjectKey) -> Option<Arc<Pod>> {
        let (namespace, name) = (key.namespace(), key.name());
        // The API server has not validated a Binding's name yet, which must not select another path.
        if !is_name(namespace) || !is_name(name) {
            return None;
        }
        let call = Call::get(format!("/api/v1/namespaces/{namespace}/pods/{name}"));
        let found = self.connection.send(&call).await.and_then(|bytes| {
            let text = crate::stored::text(&bytes);
            let mut json = serde_json::Deserializer::from_str(&text);
            Kind::Pod.deserialize(&mut json).map_err(ApiError::from)
        });
        match found {
            Ok(object) => return object.as_pod().cloned(),
            Err(error) if error.is(StatusCode::NOT_FOUND) => {}
            Err(error) => error.log("read a pod for the guard"),
        }
        None
    }
}

impl Answer {
    fn result(&self) -> &'static str {
        match self {
            Self::Own(Review::Admitted) => "admitted",
            Self::Own(Review::Exempt) => "exempt",
            Self::Own(Review::Refused(_)) => "refused",
            Self::Own(_) => "unjudged",
            Self::Forwarded(_) => "forwarded",
        }
    }

    fn into_response(self, request: &AdmissionRequest<Binding>) -> Response {
        let mut response = AdmissionResponse::from(request);
        match self {
            Self::Forwarded(body) => {
                let response = Response::new(body.into());
                return reply::with_header(response, header::CONTENT_TYPE, JSON).into_response();
            }
            Self::Own(Review::Refused(refusal)) => {
                response = response.deny(refusal);
                response.result.code = StatusCode::CONFLICT.as_u16();
            }
            Self::Own(_) => {}
        }
        reply::json(&response.into_review()).into_response()
    }
}

async fn forward(registered: &Registered, leader: SocketAddr, review: Bytes) -> Option<Bytes> {
    let path = format!("/{ROOT}/{}/{FORWARDED}", registered.token);
    let answer = registered.peers.post(leader, &path, review).await;
    if let Err(error) = &answer
        && logging::should_log("forward")
    {
        let error = describe(&**error);
        tracing::warn!(%leader, error, "cannot ask the leader, so bindings pass unjudged");
    }
    answer.ok()
}

fn parse(body: &[u8]) -> Result<AdmissionRequest<Binding>, String> {
    let review: AdmissionReview<Binding> = serde_json::from_slice(body)
        .map_err(|error| format!("this is no AdmissionReview of a Binding: {error}"))?;
    review.try_into().map_err(|_| "the review holds no request".into())
}

fn failure(status: StatusCode, why: String) -> Response {
    reply::with_status(why, status).into_response()
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
}

#[test]
fn only_an_objects_name_is_put_in_a_path() {
    assert!(is_name("web-0.a"));
    assert_eq!(["", "..", "a/log", "a?watch=1", "a%2Fb"].map(is_name), [false; 5]);
}
