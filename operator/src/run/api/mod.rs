//! Connections to the API server.
//!
//! kube's own client speaks HTTP/1.1, which costs a socket for each request in flight, and retries by
//! itself, which would let a deposed leader go on writing. A [`Connection`] is one HTTP/2 connection
//! that retries nothing and puts a deadline on every request.

mod error;
mod http2;

use std::{
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use kube::client::Body;
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::timeout;

pub(super) use self::error::ApiError;
use super::metrics::Metrics;

/// How long an answer may take to begin, and again to arrive. Webhooks get 10 seconds by default.
pub(super) const DEADLINE: Duration = Duration::from_secs(15);
const RELOAD_INTERVAL: Duration = Duration::from_secs(3);

pub(super) const JSON: &str = "application/json";
pub(super) const MERGE_PATCH: &str = "application/merge-patch+json";
pub(super) const JSON_PATCH: &str = "application/json-patch+json";
pub(super) const STRATEGIC_MERGE_PATCH: &str = "application/strategic-merge-patch+json";

/// A request that can be sent many times.
#[derive(Clone, Debug)]
pub(super) struct Call {
    method: Method,
    path: String,
    body: Option<(&'static str, Bytes)>,
    deadline: Duration,
}

impl Call {
    pub(super) fn new(method: Method, path: impl Into<String>) -> Self {
        Self { method, path: path.into(), body: None, deadline: DEADLINE }
    }

    pub(super) fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path)
    }

    pub(super) fn with(self, content_type: &'static str, body: &impl Serialize) -> Self {
        let bytes = serde_json::to_vec(body).expect("our bodies have only strings as keys");
        Self { body: Some((content_type, bytes.into())), ..self }
    }

    pub(super) fn within(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    fn to_request(&self) -> Result<Request<Body>, http::Error> {
        let request = Request::builder()
            .method(&self.method)
            .uri(&self.path)
            // The API server names the manager of the fields that we write after this.
            .header(
                header::USER_AGENT,
                HeaderValue::from_static(concat!("berth/", env!("CARGO_PKG_VERSION"))),
            );
        match &self.body {
            Some((content_type, body)) => request
                .header(header::CONTENT_TYPE, HeaderValue::from_static(content_type))
                .body(body.clone().into()),
            None => request.body(Body::empty()),
        }
    }
}

/// One connection, opened on first use and again whenever it breaks. Clones share it.
#[derive(Clone)]
pub(super) struct Connection(Arc<Shared>);

struct Shared {
    /// With the time at which its credentials were read.
    client: Mutex<(kube::Client, Instant)>,
    config: kube::Config,
    metrics: Metrics,
    open: AtomicBool,
    opening: tokio::sync::Mutex<()>,
}

impl Connection {
    /// The connection's own tasks run on the runtime that is current.
    pub(super) fn new(
        config: &kube::Config,
        metrics: &Metrics,
    ) -> Result<Self, Box<dyn std::error::Error>> {
        Ok(Self(Arc::new(Shared {
            client: Mutex::new((new_client(config)?, Instant::now())),
            config: config.clone(),
            metrics: metrics.clone(),
            open: false.into(),
            opening: Default::default(),
        })))
    }

    /// Sends a request and returns the body of a successful answer as it streams in.
    pub(super) async fn stream(&self, call: &Call) -> Result<Body, ApiError> {
        let response = self.exchange(call.to_request()?, call.deadline).await?;
        if response.status().is_success() {
            Ok(response.into_body())
        } else {
            Err(ApiError::from_response(response).await)
        }
    }

    /// Sends a request and returns the whole body of a successful answer.
    pub(super) async fn send(&self, call: &Call) -> Result<Bytes, ApiError> {
        read(self.stream(call).await?, call.deadline).await
    }

    /// Sends a request and decodes a successful answer.
    pub(super) async fn fetch<T: DeserializeOwned>(&self, call: &Call) -> Result<T, ApiError> {
        Ok(serde_json::from_slice(&self.send(call).await?)?)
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

    /// This connection in the form that kube's watcher takes.
    pub(super) fn client(&self) -> kube::Client {
        let connection = self.clone();
        let service = tower::service_fn(move |request| {
            let connection = connection.clone();
            async move { connection.exchange(request, DEADLINE).await }
        });
        kube::Client::new(service, &self.0.config.default_namespace)
    }

    async fn exchange(
        &self,
        request: Request<Body>,
        deadline: Duration,
    ) -> Result<Response<Body>, ApiError> {
        let Shared { metrics, open, opening, .. } = &*self.0;
        let method = request.method().clone();
        let answer = timeout(deadline, async {
            // Until the pool knows that the server speaks HTTP/2 it would dial once for each request.
            let _turn = match open.load(Ordering::Relaxed) {
                true => None,
                false => Some(opening.lock().await).filter(|_| !open.load(Ordering::Relaxed)),
            };
            let client = self.current().0.clone();
            let answer = client.send(request).await;
            open.store(answer.is_ok(), Ordering::Relaxed);
            Ok(answer?)
        });
        let answer = answer.await.unwrap_or_else(|_| Err(ApiError::silence(deadline)));
        let status = answer.as_ref().ok().map(Response::status);
        metrics.count_request(&method, status);
        if status == Some(StatusCode::UNAUTHORIZED) {
            self.reload_credentials();
        }
        answer
    }

    /// kube reads a token file once a minute, and a certificate never again. A new client reads both now.
    fn reload_credentials(&self) {
        let mut current = self.current();
        if current.1.elapsed() >= RELOAD_INTERVAL {
            current.1 = Instant::now();
            if let Ok(client) = new_client(&self.0.config) {
                current.0 = client;
                self.0.open.store(false, Ordering::Relaxed);
            }
        }
    }

    fn current(&self) -> MutexGuard<'_, (kube::Client, Instant)> {
        self.0.client.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn new_client(config: &kube::Config) -> Result<kube::Client, Box<dyn std::error::Error>> {
    if config.proxy_url.is_none() {
        return http2::client(config);
    }
    let mut config = config.clone();
    config.default_retry = false;
    Ok(config.try_into()?)
}

async fn read(body: Body, deadline: Duration) -> Result<Bytes, ApiError> {
    Ok(timeout(deadline, body.collect_bytes()).await.map_err(|_| ApiError::silence(deadline))??)
}
