//! The TLS server that the routing webhook and the guard share, on every replica.
//!
//! Each replica makes its own key, which never leaves the process, and adds its certificate to the
//! `caBundle` of each configuration that calls it.

mod certificate;

use std::{collections::VecDeque, sync::Arc, time::Duration};

use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
    service::TowerToHyperService,
};
use tokio::{
    net::TcpListener,
    task::JoinHandle,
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
    serve_at_most(CONNECTION_LIMIT, listener, certificates, route).await;
}

/// Past `limit` connections, the oldest is closed. If new ones had to wait instead, any pod could
/// shut the API server out by holding that many open.
async fn serve_at_most(
    limit: usize,
    listener: TcpListener,
    certificates: Arc<Certificates>,
    route: Route,
) {
    let service = warp::service(route);
    let acceptor = TlsAcceptor::from(Arc::new(certificates.into_config()));

    let mut connections = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        connections.retain(|connection| !connection.is_finished());
        if connections.len() == limit
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        let _ = socket.set_nodelay(true);
        let (handshake, service) =
            (acceptor.accept(socket), TowerToHyperService::new(service.clone()));
        connections.push_back(tokio::spawn(async move {
            if let Ok(Ok(stream)) = timeout(HANDSHAKE_DEADLINE, handshake).await {
                let mut server = auto::Builder::new(TokioExecutor::new());
                server.http1().timer(TokioTimer::new());
                server
                    .http2()
                    .timer(TokioTimer::new())
                    .keep_alive_interval(Duration::from_secs(60));
                let _ = server.serve_connection(TokioIo::new(stream), service).await;
            }
        }));
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;
    use rustls::{
        ClientConfig, RootCertStore,
        pki_types::{CertificateDer, pem::PemObject},
    };
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpStream,
    };
    use tokio_rustls::TlsConnector;
    use warp::Reply;

    use super::*;

    #[tokio::test]
    async fn idle_connections_make_way_for_a_new_one() -> Result<(), tower::BoxError> {
        let certificates = Arc::new(Certificates::default());
        let url = Some("https://127.0.0.1".to_owned());
        let mut config = WebhookClientConfig { url, ..<_>::default() };
        // The second reading finds the certificate in the bundle.
        for _ in 0..2 {
            certificates.add_to(Webhook::Guard, &mut [&mut config], jiff::Timestamp::now())?;
        }
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(&config.ca_bundle.unwrap_or_default().0)?)?;
        let tls = ClientConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let tls = TlsConnector::from(Arc::new(tls));

        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let route = warp::any().map(|| "ok".into_response()).boxed();
        tokio::spawn(serve_at_most(2, listener, certificates, route));

        let mut streams = Vec::new();
        for _ in 0..3 {
            let handshake = tls.connect(address.ip().into(), TcpStream::connect(address).await?);
            streams.push(timeout(Duration::from_secs(60), handshake).await??);
        }
        let mut answered = Vec::new();
        for mut stream in streams {
            let sent = stream.write_all(b"GET / HTTP/1.1\r\nHost: berth\r\n\r\n").await;
            answered.push(sent.is_ok() && stream.read_u8().await.is_ok());
        }
        assert_eq!(answered, [false, true, true]);
        Ok(())
    }
}
