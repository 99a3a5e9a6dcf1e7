//! Opens a stream to the API server: TCP, then the kubeconfig's proxy if it has one, then TLS.

use std::{net::SocketAddr, time::Duration};

use http::Uri;
use hyper_rustls::{
    FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream,
    builderstates::WantsProtocols1,
};
use hyper_util::{
    client::{
        legacy::connect::{
            HttpConnector,
            dns::{GaiResolver, Name},
            proxy::{SocksV5, Tunnel},
        },
        proxy::matcher::Matcher,
    },
    rt::TokioIo,
};
use kube::client::ConfigExt;
use tokio::{net::TcpStream, task::JoinSet, time::timeout};
use tower::{BoxError, Service, ServiceExt, util::BoxCloneSyncService};

use super::batching::{Batched, Batching};

/// The deadline for the name lookup and all handshakes together.
const CONNECT_DEADLINE: Duration = Duration::from_secs(30);
/// While no attempt to connect has ended, another joins them this often. One that stalled during an
/// outage would otherwise delay the recovery until its deadline.
const REDIAL_AFTER: Duration = Duration::from_secs(3);
/// A silent connection is probed after this long, and given up if the answer takes as long.
pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(5);

/// A stream to the API server or to a proxy. Only that to an `https` proxy is encrypted.
type Hop = MaybeHttpsStream<TokioIo<Batched>>;
/// Gives a stream whose other end is the API server.
type Route = BoxCloneSyncService<Uri, Hop, BoxError>;

pub(super) struct Connector {
    tls: HttpsConnector<Route>,
    server: Uri,
}

impl Connector {
    /// This blocks, since it reads certificates and may run a credential plugin.
    pub(super) fn new(config: &kube::Config, batching: Batching) -> Result<Self, BoxError> {
        Self::with_resolver(config, batching, GaiResolver::new())
    }

    fn with_resolver<R>(
        config: &kube::Config,
        batching: Batching,
        resolver: R,
    ) -> Result<Self, BoxError>
    where
        R: Service<Name, Response: Iterator<Item = SocketAddr>, Future: Send>,
        R: Clone + Send + Sync + 'static,
        R::Error: Into<BoxError>,
    {
        let mut tcp = HttpConnector::new_with_resolver(resolver);
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // This is divided among the addresses. Without it, a silent one would take all the time.
        tcp.set_connect_timeout(Some(CONNECT_DEADLINE));
        // HTTP/1.1 has no pings, so only the kernel can notice that a watch's peer is gone.
        tcp.set_keepalive(Some(KEEP_ALIVE));
        tcp.set_keepalive_interval(Some(KEEP_ALIVE / 5));
        tcp.set_keepalive_retries(Some(5));
        let tcp = tcp.map_response(move |it: TokioIo<TcpStream>| {
            TokioIo::new(batching.wrap(it.into_inner()))
        });

        let trust = config.rustls_client_config()?;
        let tls = || -> Result<HttpsConnectorBuilder<WantsProtocols1>, BoxError> {
            let tls = HttpsConnectorBuilder::new().with_tls_config(trust.clone()).https_or_http();
            Ok(match config.tls_server_name.clone() {
                Some(name) => {
                    tls.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?))
                }
                None => tls,
            })
        };
        let route = match &config.proxy_url {
            None => Route::new(tcp.map_response(Hop::Http).map_err(BoxError::from)),
            Some(url) => {
                let proxy = Matcher::builder().all(url.to_string()).build();
                let proxy = proxy.intercept(&config.cluster_url).ok_or_else(|| unsupported(url))?;
                let address = proxy.uri().clone();
                match address.scheme_str() {
                    // As in kubectl, an `https` proxy is trusted as the API server is.
                    Some("http" | "https") => {
                        let mut tunnel =
                            Tunnel::new(address, tls()?.enable_http1().wrap_connector(tcp));
                        if let Some(credentials) = proxy.basic_auth() {
                            tunnel = tunnel.with_auth(credentials.clone());
                        }
                        Route::new(tunnel.map_err(BoxError::from))
                    }
                    Some("socks5" | "socks5h") => {
                        let mut socks = SocksV5::new(address, tcp);
                        if let Some((user, password)) = proxy.raw_auth() {
                            socks = socks.with_auth(user.into(), password.into());
                        }
                        Route::new(socks.map_response(Hop::Http).map_err(BoxError::from))
                    }
                    _ => return Err(unsupported(url)),
                }
            }
        };
        let tls = tls()?.enable_all_versions().wrap_connector(route);
        Ok(Self { tls, server: config.cluster_url.clone() })
    }

    /// The result of the first attempt to end.
    pub(super) async fn connect(&self) -> Result<MaybeHttpsStream<Hop>, BoxError> {
        let mut attempts = JoinSet::new();
        loop {
            attempts
                .spawn(timeout(CONNECT_DEADLINE, self.tls.clone().oneshot(self.server.clone())));
            if let Ok(Some(ended)) = timeout(REDIAL_AFTER, attempts.join_next()).await {
                return ended?.map_err(|_| {
                    format!("no connection was made in {} s", CONNECT_DEADLINE.as_secs())
                })?;
            }
        }
    }
}

/// The message leaves out the rest of the URL, which may hold a password.
fn unsupported(proxy: &Uri) -> BoxError {
    let scheme = proxy.scheme_str().unwrap_or_default();
    format!("proxy-url or HTTPS_PROXY: the scheme {scheme:?} is not http, https or socks5").into()
}

#[cfg(test)]
mod tests {
    use std::{future::ready, io, net::Ipv4Addr};

    use tokio::net::{TcpListener, TcpSocket};
    use tower::service_fn;

    use super::*;

    fn config() -> kube::Config {
        let mut config = kube::Config::new(Uri::from_static("http://api.test"));
        config.root_cert = Some(Vec::new());
        config
    }

    /// A loopback address that refuses connections for as long as the socket is kept.
    fn refusing() -> io::Result<(SocketAddr, TcpSocket)> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        Ok((socket.local_addr()?, socket))
    }

    /// A loopback address that answers nothing, because its listener's backlog is full.
    async fn silent() -> io::Result<(SocketAddr, impl Sized)> {
        let (address, socket) = refusing()?;
        let (listener, mut backlog) = (socket.listen(1)?, Vec::new());
        while let Ok(stream) = timeout(Duration::from_secs(1), TcpStream::connect(address)).await {
            backlog.push(stream?);
            assert!(backlog.len() < 64, "the backlog does not fill");
        }
        Ok((address, (listener, backlog)))
    }

    #[tokio::test]
    async fn a_name_whose_first_address_is_dead_is_reached_at_its_second() -> Result<(), BoxError> {
        let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (refusing, silent, live) = (refusing()?, silent().await?, server.local_addr()?);
        for dead in [refusing.0, silent.0] {
            let resolver = service_fn(move |_| ready(io::Result::Ok([dead, live].into_iter())));
            let stream = Connector::with_resolver(&config(), Batching::default(), resolver)?
                .connect()
                .await?;
            let MaybeHttpsStream::Http(Hop::Http(mut tcp)) = stream else {
                panic!("it is encrypted")
            };
            assert_eq!(tcp.inner_mut().tcp().peer_addr()?, live);
            assert!(socket2::SockRef::from(tcp.inner_mut().tcp()).keepalive()?);
        }
        Ok(())
    }

    #[test]
    fn a_proxy_of_an_unknown_kind_is_refused_without_showing_its_password() {
        for scheme in ["ftp", "socks4"] {
            let mut config = config();
            config.proxy_url = format!("{scheme}://me:secret@127.0.0.1:1").parse().ok();
            assert_eq!(
                Connector::new(&config, Batching::default()).err().unwrap().to_string(),
                format!(
                    "proxy-url or HTTPS_PROXY: the scheme {scheme:?} is not http, https or socks5"
                )
            );
        }
    }
}
