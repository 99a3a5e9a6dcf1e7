//! Connections to the API server.
//!
//! kube's own client speaks HTTP/1.1, which costs a socket for each request in flight, and retries
//! by itself, which would let a deposed leader go on writing. A [`Connection`] speaks HTTP/2
//! where it can, retries nothing and puts a deadline on every request.
//!
//! Every request takes the same way: `client` adds the address and the `credentials`, and `pool`
//! gives it to hyper, on a stream that `connector` has opened and that `batching` reads.

mod batching;
mod body;
mod client;
mod connector;
mod credentials;
mod error;
mod media_type;
mod pool;
mod unvectored;

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::Full;
use hyper::body::Incoming;
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::timeout;
use tower::{BoxError, ServiceExt};

use self::{
    batching::ListInFlight,
    body::{for_each_chunk, read},
    client::Client,
    media_type::PROTOBUF_OR_JSON,
};
pub(super) use self::{
    batching::{Batching, Traffic},
    error::ApiError,
    media_type::{JSON, JSON_PATCH, MERGE_PATCH, STRATEGIC_MERGE_PATCH, is_protobuf},
};
use super::metrics::Metrics;

/// How long an answer may take to begin, and again to arrive. Webhooks get 10 seconds by default.
pub(super) const DEADLINE: Duration = Duration::from_secs(15);
const RELOAD_INTERVAL: Duration = Duration::from_secs(3);

/// A request that can be sent many times.
#[derive(Clone, Debug)]
pub(super) struct Call {
    method: Method,
    path: String,
    body: Option<(&'static str, Bytes)>,
    deadline: Duration,
    prefers_protobuf: bool,
}

impl Call {
    pub(super) fn new(method: Method, path: impl Into<String>) -> Self {
        Self { method, path: path.into(), body: None, deadline: DEADLINE, prefers_protobuf: false }
    }

    pub(super) fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path)
    }

    pub(super) fn with(self, content_type: &'static str, body: &impl Serialize) -> Self {
        // This is enough for an Event, so that a usual body needs no reallocation.
        let mut bytes = Vec::with_capacity(640);
        serde_json::to_writer(&mut bytes, body).expect("our bodies have only strings as keys");
        Self { body: Some((content_type, bytes.into())), ..self }
    }

    pub(super) fn within(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// Asks for the answer in protobuf, which costs the API server less to write than JSON.
    pub(super) fn preferring_protobuf(self, prefers_protobuf: bool) -> Self {
        Self { prefers_protobuf, ..self }
    }

    fn to_request(&self, prefers_protobuf: bool) -> Result<Request<Full<Bytes>>, http::Error> {
        let mut request = Request::builder()
            .method(&self.method)
            .uri(&self.path)
            // The API server derives the field manager's name from the user agent.
            .header(
                header::USER_AGENT,
                HeaderValue::from_static(concat!("berth/", env!("CARGO_PKG_VERSION"))),
            );
        if prefers_protobuf {
            request = request.header(header::ACCEPT, HeaderValue::from_static(PROTOBUF_OR_JSON));
        }
        match &self.body {
            Some((content_type, body)) => request
                .header(header::CONTENT_TYPE, HeaderValue::from_static(content_type))
                .body(body.clone().into()),
            None => request.body(Full::default()),
        }
    }
}

/// A connection that is opened on first use and again whenever it breaks, and that others join while
/// it is full. Clones share it.
#[derive(Clone)]
pub(super) struct Connection(Arc<Shared>);

struct Shared {
    current: Mutex<Current>,
    config: kube::Config,
    batching: Batching,
    metrics: Metrics,
}

struct Current {
    client: Client,
    /// When the credentials were read, or `None` while they are being read again.
    loaded: Option<Instant>,
}

impl Connection {
    /// Reads the credentials, without connecting.
    pub(super) async fn new(
        config: &kube::Config,
        batching: &Batching,
        metrics: &Metrics,
    ) -> Result<Self, BoxError> {
        let client = client::new(config, batching).await?;
        Ok(Self(Arc::new(Shared {
            current: Mutex::new(Current { client, loaded: Some(Instant::now()) }),
            config: config.clone(),
            batching: batching.clone(),
            metrics: metrics.clone(),
        })))
    }

    /// Sends a request and returns a successful answer, whose body is still to stream in.
    pub(super) async fn stream(&self, call: &Call) -> Result<Response<Incoming>, ApiError> {
        self.succeed(call.to_request(call.prefers_protobuf)?, call.deadline).await
    }

    /// Sends a request and returns the whole body of a successful answer.
    pub(super) async fn send(&self, call: &Call) -> Result<Vec<u8>, ApiError> {
        read(self.stream(call).await?.into_body(), call.deadline).await
    }

    /// Sends a request and discards the body of a successful answer.
    pub(super) async fn perform(&self, call: &Call) -> Result<(), ApiError> {
        let answer = self.succeed(call.to_request(true)?, call.deadline).await?;
        for_each_chunk(answer.into_body(), call.deadline, drop).await
    }

    /// Sends a request and decodes a successful answer, which it asks for in JSON.
    pub(super) async fn fetch<T: DeserializeOwned>(&self, call: &Call) -> Result<T, ApiError> {
        let answer = self.succeed(call.to_request(false)?, call.deadline).await?;
        let body = read(answer.into_body(), call.deadline).await?;
        Ok(serde_json::from_str(&crate::stored::text(&body))?)
    }

    /// Reads an object that may not exist.
    pub(super) async fn find<T: DeserializeOwned>(
        &self,
        path: &str,
    ) -> Result<Option<T>, ApiError> {
        match self.fetch(&Call::get(path)).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// Keeps the pauses between reads short until the result is dropped.
    pub(super) fn begin_list(&self) -> ListInFlight {
        self.0.batching.begin_list()
    }

    /// This connection in the form that kube's watcher takes.
    pub(super) fn client(&self) -> kube::Client {
        let connection = self.clone();
        let service = tower::service_fn(move |request: Request<kube::client::Body>| {
            let connection = connection.clone();
            async move {
                let (head, body) = request.into_parts();
                let request = Request::from_parts(head, body.collect_bytes().await?.into());
                connection.exchange(request, DEADLINE).await
            }
        });
        kube::Client::new(service, &self.0.config.default_namespace)
    }

    async fn succeed(
        &self,
        request: Request<Full<Bytes>>,
        deadline: Duration,
    ) -> Result<Response<Incoming>, ApiError> {
        let response = self.exchange(request, deadline).await?;
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(Box::pin(refusal(response)).await)
        }
    }

    async fn exchange(
        &self,
        request: Request<Full<Bytes>>,
        deadline: Duration,
    ) -> Result<Response<Incoming>, ApiError> {
        let (method, client) = (request.method().clone(), self.current().client.clone());
        let answer = match timeout(deadline, client.oneshot(request)).await {
            Ok(answer) => answer.map_err(ApiError::transport),
            Err(_) => Err(ApiError::timed_out(deadline)),
        };
        let status = answer.as_ref().ok().map(Response::status);
        self.0.metrics.count_request(&method, status);
        if status == Some(StatusCode::UNAUTHORIZED) {
            self.reload_credentials();
        }
        answer
    }

    /// Rebuilds the client after a 401. A token is reread only now and then and a
    /// certificate never, so rotated credentials would otherwise keep failing.
    fn reload_credentials(&self) {
        if self.current().loaded.take_if(|at| at.elapsed() >= RELOAD_INTERVAL).is_none() {
            return;
        }
        let connection = self.clone();
        tokio::spawn(async move {
            let reloaded = client::new(&connection.0.config, &connection.0.batching).await;
            let mut current = connection.current();
            current.loaded = Some(Instant::now());
            if let Ok(client) = reloaded {
                current.client = client;
            }
        });
    }

    fn current(&self) -> MutexGuard<'_, Current> {
        self.0.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn refusal(response: Response<Incoming>) -> ApiError {
    let (head, body) = response.into_parts();
    ApiError::from_response(&head, &read(body, DEADLINE).await.unwrap_or_default())
}
