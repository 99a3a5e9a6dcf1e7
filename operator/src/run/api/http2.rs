//! A kube client on one HTTP/2 connection, with the kubeconfig's address, trust and credentials.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        self,
        connect::{Connected, Connection, HttpConnector},
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::client::{Body, ConfigExt};
use tokio::time::timeout;
use tower::{BoxError, ServiceBuilder, ServiceExt};

/// For TCP and TLS together. Short, so that a stalled attempt does not outlast an outage by much.
const CONNECT_DEADLINE: Duration = Duration::from_secs(3);
/// A silent connection is pinged after this long, and given up after as long again.
const KEEP_ALIVE: Duration = Duration::from_secs(5);

pub(super) fn client(config: &kube::Config) -> Result<kube::Client, Box<dyn std::error::Error>> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);

    let mut tls = HttpsConnectorBuilder::new()
        .with_tls_config(config.rustls_client_config()?)
        .https_or_http();
    if let Some(name) = &config.tls_server_name {
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
    }
    let connector = tls.enable_all_versions().wrap_connector(tcp).map_future(|connecting| {
        Box::pin(async { timeout(CONNECT_DEADLINE, connecting).await?.map(Unvectored) })
    });

    let pool = legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_idle_timeout(None)
        .http2_keep_alive_interval(KEEP_ALIVE)
        .http2_keep_alive_timeout(KEEP_ALIVE)
        .http2_keep_alive_while_idle(true)
        .build::<_, Body>(connector);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(kube::Client::new(service, &config.default_namespace))
}

/// A stream that does not offer vectored writes.
///
/// Given those, h2 flushes after each body above 256 bytes, which is a system call for every Event.
/// Without them it gathers bodies of up to a kilobyte in its buffer.
struct Unvectored<T>(T);

impl<T: Write + Unpin> Write for Unvectored<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

impl<T: Read + Unpin> Read for Unvectored<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl<T: Connection> Connection for Unvectored<T> {
    fn connected(&self) -> Connected {
        self.0.connected()
    }
}
