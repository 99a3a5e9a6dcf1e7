//! An extender on loopback, whose answers come from a function.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use berth_e2e::runtime;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet, spawn_blocking};
use tokio_rustls::TlsAcceptor;

pub(super) enum Answer {
    Json(Value),
    Raw(Response<String>),
    /// Keeps the connection open, and says nothing.
    Silence,
}

type Script = dyn Fn(&str, &Value) -> Answer + Send + Sync;
type Calls = Arc<Mutex<Vec<(String, Value)>>>;

/// Dropping it closes its port and its connections.
pub(super) struct Extender {
    pub(super) origin: String,
    calls: Calls,
    task: JoinHandle<()>,
}

impl Extender {
    /// `script` is given the verb and the request, and may block.
    pub(super) fn start(
        tls: Option<TlsAcceptor>,
        script: impl Fn(&str, &Value) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let listener = runtime().block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let origin = format!("{scheme}://{}", listener.local_addr().unwrap());
        let calls = Calls::default();
        let task = runtime().spawn(accept(listener, tls, Arc::new(script), calls.clone()));
        Self { origin, calls, task }
    }

    /// The requests so far with this verb.
    pub(super) fn calls(&self, verb: &str) -> Vec<Value> {
        let calls = self.calls.lock().unwrap();
        calls.iter().filter(|(called, _)| called == verb).map(|(_, body)| body.clone()).collect()
    }
}

impl Drop for Extender {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    script: Arc<Script>,
    calls: Calls,
) {
    let mut connections = JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        let (tls, script, calls) = (tls.clone(), script.clone(), calls.clone());
        connections.spawn(async move {
            let Some(tls) = tls else { return serve_connection(socket, script, calls).await };
            if let Ok(stream) = tls.accept(socket).await {
                serve_connection(stream, script, calls).await;
            }
        });
    }
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    script: Arc<Script>,
    calls: Calls,
) {
    let service = service_fn(move |request| answer(request, script.clone(), calls.clone()));
    // berth hangs up on some of the answers.
    let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service).await;
}

async fn answer(
    request: Request<Incoming>,
    script: Arc<Script>,
    calls: Calls,
) -> Result<Response<Full<Bytes>>, Infallible> {
    assert_eq!(request.method(), "POST");
    assert_eq!(request.headers()["content-type"], "application/json");
    let verb = request.uri().path().strip_prefix("/scheduler/").unwrap().to_owned();
    let body = request.into_body().collect().await.unwrap().to_bytes();
    let body: Value = serde_json::from_slice(&body).unwrap();
    calls.lock().unwrap().push((verb.clone(), body.clone()));
    Ok(match spawn_blocking(move || script(&verb, &body)).await.unwrap() {
        Answer::Json(value) => Response::new(value.to_string().into()),
        Answer::Raw(response) => response.map(Full::from),
        Answer::Silence => std::future::pending().await,
    })
}
