//! The TLS server that the routing webhook and the guard share, on every replica.
//!
//! Each replica makes its own key, which never leaves the process, and adds its certificate to the
//! `caBundle` of each configuration that calls it.

mod certificate;

use std::{sync::Arc, time::Duration};

use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
    service::TowerToHyperService,
};
use tokio::{
    net::TcpListener,
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use warp::{Filter, filters::BoxedFilter, reply::Response};

pub(super) use self::certificate::{Certificates, IssueError, Webhook, host, provider};

/// The API server takes no object above 3 MiB.
pub(super) const BODY_LIMIT: u64 = 4 << 20;
/// How often a configuration is read, to notice that something has undone our part of it.
pub(super) const INTERVAL: Duration = Duration::from_secs(5);
/// Time for every API server to learn of a new certificate before it is presented.
pub(super) const PROPAGATION_DELAY: Duration = Duration::from_secs(1);
const CONNECTION_LIMIT: usize = 512;
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(5);

/// The requests that one webhook answers.
pub(super) type Route = BoxedFilter<(Response,)>;

/// One route that offers each request to these in turn, if there are any.
pub(super) fn first_of(routes: impl IntoIterator<Item = Route>) -> Option<Route> {
    routes.into_iter().reduce(|first, second| first.or(second).unify().boxed())
}

pub(super) async fn serve(listener: TcpListener, certificates: Arc<Certificates>, route: Route) {
    let service = warp::service(route);
    let acceptor = TlsAcceptor::from(Arc::new(certificates.into_config()));

    let slots = Arc::new(Semaphore::new(CONNECTION_LIMIT));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let Ok((socket, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let _ = socket.set_nodelay(true);
        let (handshake, service) =
            (acceptor.accept(socket), TowerToHyperService::new(service.clone()));
        tokio::spawn(async move {
            if let Ok(Ok(stream)) = timeout(HANDSHAKE_DEADLINE, handshake).await {
                let mut server = auto::Builder::new(TokioExecutor::new());
                server.http1().timer(TokioTimer::new());
                server
                    .http2()
                    .timer(TokioTimer::new())
                    .keep_alive_interval(Duration::from_secs(60));
                let _ = server.serve_connection(TokioIo::new(stream), service).await;
            }
            drop(slot);
        });
    }
}
