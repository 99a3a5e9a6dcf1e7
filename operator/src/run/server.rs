//! `/healthz`, `/readyz` and `/metrics`.

use std::time::{Duration, Instant};

use http::StatusCode;
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
    time::timeout,
};
use warp::{Filter, Reply, reply};

use super::{health::Health, metrics::Metrics};

const SCRAPE_DEADLINE: Duration = Duration::from_secs(5);

/// A request for the engine's metrics, which only its own thread can read.
pub(super) type Scrape = oneshot::Sender<String>;

pub(super) async fn serve(
    listener: TcpListener,
    health: Health,
    metrics: Metrics,
    engine: mpsc::Sender<Scrape>,
) {
    let probe = |path: &'static str, check: fn(&Health, Instant) -> Result<(), String>| {
        let health = health.clone();
        warp::path(path.to_owned()).and(warp::path::end()).map(move || {
            match check(&health, Instant::now()) {
                Ok(()) => reply::with_status("ok\n".to_owned(), StatusCode::OK),
                Err(problem) => reply::with_status(problem + "\n", StatusCode::SERVICE_UNAVAILABLE),
            }
        })
    };
    let probes = probe("healthz", Health::liveness).or(probe("readyz", Health::readiness));
    let metrics = warp::path!("metrics").then(move || scrape(metrics.clone(), engine.clone()));
    warp::serve(warp::get().and(probes.or(metrics))).incoming(listener).run().await;
}

async fn scrape(metrics: Metrics, engine: mpsc::Sender<Scrape>) -> reply::Response {
    let text = timeout(SCRAPE_DEADLINE, async {
        let (request, answer) = oneshot::channel();
        engine.send(request).await.ok()?;
        let mut text = answer.await.ok()?;
        metrics.encode(&mut text).ok()?;
        Some(text)
    });
    match text.await.ok().flatten() {
        Some(text) => {
            reply::with_header(text, "content-type", "text/plain; version=0.0.4; charset=utf-8")
                .into_response()
        }
        None => reply::with_status(
            "the scheduling loop does not answer\n",
            StatusCode::SERVICE_UNAVAILABLE,
        )
        .into_response(),
    }
}
