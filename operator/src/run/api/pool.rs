//! Finds a connection for each request: one that speaks HTTP/2 and is not full, or an idle one that
//! speaks HTTP/1.1 if the server offers nothing else, as with `kubectl proxy`.
//!
//! hyper-util's pool is not used, for two reasons. While it has no connection it opens one for every
//! request, so a burst of bindings would begin with 64 TLS handshakes. And it abandons a connection
//! along with its request, so one that takes longer than a request may would never be made.

use std::sync::{
    Arc, Mutex, MutexGuard, PoisonError,
    atomic::{AtomicBool, Ordering},
};

use bytes::Bytes;
use http::{Request, Response, Uri, header};
use http_body_util::Full;
use hyper::{
    body::Incoming,
    client::conn::{TrySendError, http1, http2},
};
use hyper_util::{
    client::legacy::connect::Connection,
    rt::{TokioExecutor, TokioTimer},
};
use tower::BoxError;

use super::{
    connector::{Connector, KEEP_ALIVE},
    unvectored::Unvectored,
};

/// How many bytes the server may send ahead of our reading, for one answer and for all.
const STREAM_WINDOW: u32 = 512 << 10;
const CONNECTION_WINDOW: u32 = 4 << 20;
/// How many requests may await their answers on one HTTP/2 connection. The API server allows 100,
/// which include those whose answers are being read. More would wait behind any that hang.
const MOST_UNANSWERED: usize = 96;

type Outgoing = Request<Full<Bytes>>;

pub(super) struct Pool {
    connector: Connector,
    senders: Mutex<Vec<Sender>>,
    /// Held while connecting, so that concurrent requests share one new connection.
    connecting: Arc<tokio::sync::Mutex<()>>,
    /// Whether the latest connection speaks HTTP/1.1, in which case there is none to share.
    speaks_http1: AtomicBool,
}

enum Sender {
    Http1(http1::SendRequest<Full<Bytes>>),
    /// The pool and each request that awaits its answer hold one reference.
    Http2(Arc<http2::SendRequest<Full<Bytes>>>),
}

impl Pool {
    pub(super) fn new(connector: Connector) -> Arc<Self> {
        Arc::new(Self {
            connector,
            senders: Mutex::default(),
            connecting: Arc::default(),
            speaks_http1: AtomicBool::new(false),
        })
    }

    /// Sends a request at most once.
    pub(super) async fn send(
        self: &Arc<Self>,
        mut request: Outgoing,
    ) -> Result<Response<Incoming>, BoxError> {
        loop {
            let (mut checkout, is_new) = match self.check_out() {
                Some(checkout) => (checkout, false),
                // Connecting is rare, so its future is boxed. Otherwise it would enlarge the future
                // of every request.
                None => (Box::pin(self.connect()).await?, true),
            };
            match checkout.send(request).await? {
                Ok(response) => return Ok(response),
                // hyper hands back a request of which it has sent nothing, as after a GOAWAY.
                Err(mut error) => match error.take_message() {
                    Some(unsent) if !is_new => request = unsent,
                    _ => return Err(error.into_error().into()),
                },
            }
        }
    }

    fn check_out(self: &Arc<Self>) -> Option<Checkout> {
        let mut senders = self.senders();
        senders.retain(|sender| !sender.is_closed());
        let at = senders.iter().position(Sender::is_ready)?;
        let sender = match &senders[at] {
            Sender::Http2(shared) => Sender::Http2(shared.clone()),
            Sender::Http1(_) => senders.swap_remove(at),
        };
        Some(Checkout { sender: Some(sender), pool: self.clone() })
    }

    async fn connect(self: &Arc<Self>) -> Result<Checkout, BoxError> {
        let turn = self.connecting.clone().lock_owned().await;
        if let Some(checkout) = self.check_out() {
            return Ok(checkout);
        }
        let turn = (!self.speaks_http1.load(Ordering::Relaxed)).then_some(turn);
        let pool = self.clone();
        // The task outlives a request that gives up, and leaves its connection to the next one.
        let connecting = tokio::spawn(async move {
            let _turn = turn;
            let sender = pool.handshake().await?;
            pool.speaks_http1.store(matches!(sender, Sender::Http1(_)), Ordering::Relaxed);
            if let Sender::Http2(shared) = &sender {
                pool.senders().push(Sender::Http2(shared.clone()));
            }
            Ok(Checkout { sender: Some(sender), pool })
        });
        connecting.await?
    }

    /// A connection's task is not awaited, because its end fails every request on it.
    async fn handshake(&self) -> Result<Sender, BoxError> {
        let stream = self.connector.connect().await?;
        let is_http2 = stream.connected().is_negotiated_h2();
        let stream = Unvectored(stream);
        if !is_http2 {
            let (sender, connection) = http1::handshake(stream).await?;
            tokio::spawn(connection);
            return Ok(Sender::Http1(sender));
        }
        let (sender, connection) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(KEEP_ALIVE)
            .keep_alive_timeout(KEEP_ALIVE)
            .keep_alive_while_idle(true)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .handshake(stream)
            .await?;
        tokio::spawn(connection);
        Ok(Sender::Http2(Arc::new(sender)))
    }

    fn senders(&self) -> MutexGuard<'_, Vec<Sender>> {
        self.senders.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Sender {
    fn is_closed(&self) -> bool {
        match self {
            Self::Http1(sender) => sender.is_closed(),
            Self::Http2(sender) => sender.is_closed(),
        }
    }

    /// An HTTP/1.1 connection is not ready until its last answer has been read to the end.
    fn is_ready(&self) -> bool {
        match self {
            Self::Http1(sender) => sender.is_ready(),
            Self::Http2(sender) => Arc::strong_count(sender) <= MOST_UNANSWERED,
        }
    }
}

/// A connection for one request. If it was taken out of the pool, dropping this puts it back.
struct Checkout {
    /// Only the destructor takes it.
    sender: Option<Sender>,
    pool: Arc<Pool>,
}

impl Checkout {
    async fn send(
        &mut self,
        request: Outgoing,
    ) -> Result<Result<Response<Incoming>, TrySendError<Outgoing>>, BoxError> {
        Ok(match self.sender.as_mut().ok_or("the connection is gone")? {
            Sender::Http1(sender) => sender.try_send_request(in_origin_form(request)?).await,
            Sender::Http2(shared) => {
                http2::SendRequest::clone(shared).try_send_request(request).await
            }
        })
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        if let Some(sender @ Sender::Http1(_)) = self.sender.take() {
            self.pool.senders().push(sender);
        }
    }
}

/// HTTP/1.1 has the server's name in a header, and only the path in the request line.
fn in_origin_form(mut request: Outgoing) -> Result<Outgoing, http::Error> {
    let uri = std::mem::take(request.uri_mut()).into_parts();
    if let Some(authority) = uri.authority {
        request.headers_mut().insert(header::HOST, authority.as_str().try_into()?);
    }
    *request.uri_mut() = uri.path_and_query.map(Uri::from).unwrap_or_default();
    Ok(request)
}
