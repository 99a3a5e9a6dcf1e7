//! A loopback proxy in front of the API server, into which a test injects faults.

use std::{
    path::PathBuf,
    pin::pin,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use berth_e2e::{World, runtime};
use http::{Request, Response, header};
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};
use hyper::{
    body::{Bytes, Incoming},
    service::service_fn,
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use kube::{
    Client, Config,
    client::Body,
    config::{KubeConfigOptions, Kubeconfig},
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::{net::TcpListener, sync::watch, task::JoinHandle};
use tokio_rustls::TlsAcceptor;

/// What becomes of one request.
#[derive(Clone, Copy)]
pub(super) enum Fault {
    /// It is answered with this status, and never reaches the API server. A 429 asks for a second's pause.
    Refuse(u16),
    /// It is answered with this JSON, and never reaches the API server.
    Answer(&'static str),
    /// It takes effect, and the answer is lost.
    LoseAnswer,
    /// It is held until [`Proxy::release`].
    Hold,
    /// It is never answered.
    Hang,
    /// Its answer stays empty, so a watch shows nothing, as when the watch cache lags.
    HideEvents,
    /// It is passed on without its `Accept` header, so the answer is JSON.
    AskForJson,
    /// Its answer ends after so many bytes, as if it were whole.
    CutShort(usize),
}

#[derive(Clone, Copy, Default)]
struct Switches {
    /// Rises whenever `silent` is set or cleared. Connections of an earlier epoch are never read again.
    epoch: u32,
    /// Whether new connections are never read either.
    silent: bool,
    releases: u32,
    goaways: u32,
    /// How long a new connection waits for its TLS handshake.
    handshake_delay: Duration,
}

/// A fault for the next `left` requests whose line holds every fragment.
struct Rule {
    fragments: Vec<String>,
    fault: Fault,
    left: usize,
}

struct Shared {
    upstream: Client,
    rules: Mutex<Vec<Rule>>,
    seen: Mutex<Vec<(Instant, String)>>,
    switches: watch::Sender<Switches>,
}

pub(super) struct Proxy {
    shared: Arc<Shared>,
    accepting: JoinHandle<()>,
    pub(super) url: String,
    /// The operator's kubeconfig for the way through this proxy.
    pub(super) kubeconfig: PathBuf,
}

impl Proxy {
    pub(super) fn start(world: &World) -> Result<Self> {
        Self::speaking("h2", world)
    }

    /// `protocol` is an ALPN name: `h2` or `http/1.1`.
    pub(super) fn speaking(protocol: &str, world: &World) -> Result<Self> {
        let tls = acceptor(protocol, world)?;
        let direct = Kubeconfig::read_from(world.operator_kubeconfig(world.url())?)?;
        let (listener, upstream) = runtime().block_on(async {
            let mut config =
                Config::from_custom_kubeconfig(direct, &KubeConfigOptions::default()).await?;
            config.default_retry = false;
            anyhow::Ok((TcpListener::bind("127.0.0.1:0").await?, Client::try_from(config)?))
        })?;
        let url = format!("https://{}", listener.local_addr()?);
        let kubeconfig = world.operator_kubeconfig(&url)?;
        let shared = Arc::new(Shared {
            upstream,
            rules: Mutex::default(),
            seen: Mutex::default(),
            switches: watch::Sender::default(),
        });
        let accepting = runtime().spawn(accept(listener, tls, shared.clone()));
        Ok(Self { shared, accepting, url, kubeconfig })
    }

    /// Applies `fault` to the next `times` requests whose line, such as `POST /api/...`, holds every word of `pattern`.
    pub(super) fn inject(&self, pattern: &str, times: usize, fault: Fault) {
        let fragments = pattern.split(' ').map(str::to_owned).collect();
        self.shared.rules.lock().unwrap().push(Rule { fragments, fault, left: times });
    }

    /// Lets all later requests through.
    pub(super) fn clear_faults(&self) {
        self.shared.rules.lock().unwrap().clear();
    }

    /// Lets the held requests through.
    pub(super) fn release(&self) {
        self.shared.switches.send_modify(|switches| switches.releases += 1);
    }

    /// Has each open connection finish its requests and take no more, as a server does to shed load.
    pub(super) fn send_goaway(&self) {
        self.shared.switches.send_modify(|switches| switches.goaways += 1);
    }

    /// While `silent`, connections stay open and nothing is read from them. They never recover.
    pub(super) fn set_silent(&self, silent: bool) {
        self.shared
            .switches
            .send_modify(|it| *it = Switches { epoch: it.epoch + 1, silent, ..*it });
    }

    /// Makes every new connection take this long.
    pub(super) fn delay_handshakes(&self, delay: Duration) {
        self.shared.switches.send_modify(|switches| switches.handshake_delay = delay);
    }

    /// When the requests came whose line holds every word of `pattern`.
    pub(super) fn seen(&self, pattern: &str) -> Vec<Instant> {
        let seen = self.shared.seen.lock().unwrap();
        seen.iter()
            .filter(|(_, line)| pattern.split(' ').all(|word| line.contains(word)))
            .map(|(at, _)| *at)
            .collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

/// Serves the API server's own certificate, which every kubeconfig here trusts.
pub(super) fn acceptor(protocol: &str, world: &World) -> Result<TlsAcceptor> {
    let sandbox = world.sandbox();
    #[allow(deprecated, reason = "ring is the only provider in this workspace")]
    let mut tls = rustls::ServerConfig::builder().with_no_client_auth().with_single_cert(
        vec![CertificateDer::from_pem_file(sandbox.path("tls.crt"))?],
        PrivateKeyDer::from_pem_file(sandbox.path("tls.key"))?,
    )?;
    tls.alpn_protocols = vec![protocol.into()];
    Ok(Arc::new(tls).into())
}

async fn accept(listener: TcpListener, acceptor: TlsAcceptor, shared: Arc<Shared>) {
    let mut connections = tokio::task::JoinSet::new();
    while let Ok((socket, _)) = listener.accept().await {
        socket.set_nodelay(true).unwrap();
        let (handshake, shared) = (acceptor.accept(socket), shared.clone());
        connections.spawn(async move {
            let mut switches = shared.switches.subscribe();
            let Switches { epoch, goaways, handshake_delay, .. } = *switches.borrow();
            let mut serving = Box::pin(async {
                tokio::time::sleep(handshake_delay).await;
                let Ok(stream) = handshake.await else { return };
                let service = service_fn(|request| forward(shared.clone(), request));
                let mut server = auto::Builder::new(TokioExecutor::new());
// This is the API server's limit.
server.http2().max_concurrent_streams(100);
                let mut connection = pin!(server.serve_connection(TokioIo::new(stream), service));
                let mut switches = shared.switches.subscribe();
                tokio::select! {
                    _ = &mut connection => return,
                    () = async { drop(switches.wait_for(|now| now.goaways != goaways).await) } => {}
                }
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            });
            tokio::select! {
                biased;
                () = async { drop(switches.wait_for(|now| now.silent || now.epoch != epoch).await) } => std::future::pending().await,
                () = &mut serving => {}
            }
        });
    }
}

async fn forward(
    shared: Arc<Shared>,
    request: Request<Incoming>,
) -> Result<Response<UnsyncBoxBody<Bytes, kube::Error>>> {
    let (mut head, body) = request.into_parts();
    head.uri = head.uri.path_and_query().map_or("/", |path| path.as_str()).parse()?;
    head.version = http::Version::HTTP_11;
    let line = format!("{} {}", head.method, head.uri);
    let body = body.collect().await?.to_bytes();

    let mut switches = shared.switches.subscribe();
    let releases = switches.borrow().releases;
    let fault = (shared.rules.lock().unwrap().iter_mut())
        .find(|rule| rule.left > 0 && rule.fragments.iter().all(|fragment| line.contains(fragment)))
        .map(|rule| {
            rule.left -= 1;
            rule.fault
        });
    shared.seen.lock().unwrap().push((Instant::now(), line));

    match fault {
        Some(Fault::Refuse(code)) => {
            let status = serde_json::json!({"kind": "Status", "status": "Failure", "code": code, "message": "injected by the proxy"});
            let response = Response::builder().status(code);
            let response =
                if code == 429 { response.header(header::RETRY_AFTER, "1") } else { response };
            return Ok(response.body(Body::from(status.to_string().into_bytes()).boxed_unsync())?);
        }
        Some(Fault::Answer(json)) => {
            return Ok(Response::new(Body::from(json.as_bytes().to_vec()).boxed_unsync()));
        }
        Some(Fault::Hold) => drop(switches.wait_for(|now| now.releases != releases).await?),
        Some(Fault::Hang) => std::future::pending().await,
        Some(Fault::AskForJson) => drop(head.headers.remove(header::ACCEPT)),
        Some(Fault::LoseAnswer | Fault::HideEvents | Fault::CutShort(_)) | None => {}
    }
    let mut response = shared.upstream.send(Request::from_parts(head, body.into())).await?;
    if matches!(fault, Some(Fault::LoseAnswer)) {
        bail!("the answer is lost");
    }
    response.headers_mut().remove(header::TRANSFER_ENCODING);
    Ok(response.map(|body| match fault {
        Some(Fault::HideEvents) => {
            body.map_frame(|frame| frame.map_data(|_| Bytes::new())).boxed_unsync()
        }
        Some(Fault::CutShort(mut left)) => {
            let cut = body.map_frame(move |frame| {
                frame.map_data(|mut data: Bytes| {
                    data.truncate(left);
                    left -= data.len();
                    data
                })
            });
            cut.boxed_unsync()
        }
        _ => body.boxed_unsync(),
    }))
}
