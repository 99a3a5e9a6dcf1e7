//! One HTTP/2 connection, opened on first use and again whenever it breaks.
//!
//! This drives h2 itself: hyper's pool would put two channels and a task between each binding and
//! the socket.

use std::{
    io,
    pin::Pin,
    sync::{Mutex, MutexGuard, OnceLock, PoisonError},
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use h2::{Ping, PingPong, RecvStream, client::SendRequest};
use http::{Request, Response, Uri, header};
use http_body_util::Full;
use hyper::{
    body::Frame,
    rt::{Read, ReadBufCursor, Write},
};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::{
    client::legacy::{
        self,
        connect::{Connection, HttpConnector},
    },
    rt::{TokioExecutor, TokioIo},
};
use tokio::{
    net::TcpStream,
    task::{JoinHandle, JoinSet},
    time::{sleep, timeout},
};
use tower::{BoxError, ServiceExt};

use super::body::{Body, boxed};

/// The deadline for the TCP and TLS handshakes together.
pub(super) const CONNECT_DEADLINE: Duration = Duration::from_secs(30);
/// While no attempt to connect has ended, another joins them this often. One that stalled during an
/// outage would otherwise delay the recovery until its deadline.
const REDIAL_AFTER: Duration = Duration::from_secs(3);
/// The connection is pinged this often, and given up if the answer takes as long.
const KEEP_ALIVE: Duration = Duration::from_secs(5);
/// How many bytes the server may send ahead of our reading, for one answer and for all.
const STREAM_WINDOW: u32 = 512 << 10;
const CONNECTION_WINDOW: u32 = 4 << 20;

pub(super) type Connector = HttpsConnector<HttpConnector>;

type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;

pub(super) struct Transport {
    connector: Connector,
    server: Uri,
    session: Mutex<Option<SendRequest<Bytes>>>,
    /// Held while connecting, so that concurrent requests share one new connection. The task
    /// outlives a request that gives up, and the next request goes on waiting for it.
    dialling: tokio::sync::Mutex<Option<JoinHandle<Result<Stream, BoxError>>>>,
    /// Set once the server has turned out not to speak HTTP/2, as `kubectl proxy` does not.
    fallback: OnceLock<legacy::Client<Connector, Full<Bytes>>>,
}

impl Transport {
    pub(super) fn new(connector: Connector, server: Uri) -> Self {
        Self {
            connector,
            server,
            session: Mutex::default(),
            dialling: Default::default(),
            fallback: OnceLock::new(),
        }
    }

    pub(super) async fn send(
        &self,
        request: Request<Full<Bytes>>,
    ) -> Result<Response<Body>, BoxError> {
        // Connecting is rare, so its future is boxed. Otherwise it would enlarge the future of
        // every request.
        let session = match self.open_session().await {
            None if self.fallback.get().is_none() => Box::pin(self.dial()).await?,
            session => session,
        };
        let Some(mut session) = session else {
            let pool = self.fallback.get_or_init(|| {
                legacy::Client::builder(TokioExecutor::new()).build(self.connector.clone())
            });
            return Ok(pool.request(request).await?.map(boxed));
        };
        let response = {
            let (mut head, body) = request.into_parts();
            let body = body.into_inner();
            if let Some(body) = &body {
                head.headers.insert(header::CONTENT_LENGTH, body.len().into());
            }
            let (response, mut stream) =
                session.send_request(Request::from_parts(head, ()), body.is_none())?;
            if let Some(body) = body {
                stream.send_data(body, true)?;
            }
            response
        };
        Ok(response.await?.map(|stream| boxed(Incoming(stream))))
    }

    /// The session, unless it has broken or the server has asked us to go away.
    async fn open_session(&self) -> Option<SendRequest<Bytes>> {
        let session = self.session().clone()?;
        session.ready().await.ok()
    }

    /// Gives no session if the server does not speak HTTP/2.
    async fn dial(&self) -> Result<Option<SendRequest<Bytes>>, BoxError> {
        let mut dialling = self.dialling.lock().await;
        if let Some(session) = self.open_session().await {
            return Ok(Some(session));
        }
        let start = || tokio::spawn(connect(self.connector.clone(), self.server.clone()));
        let connected = dialling.get_or_insert_with(start).await;
        *dialling = None;
        let stream = connected??;
        if !stream.connected().is_negotiated_h2() {
            return Ok(None);
        }
        let (session, mut connection) = h2::client::Builder::new()
            .enable_push(false)
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            // This applies only until the server's settings give its own limit.
            .initial_max_send_streams(100)
            .handshake(TokioIo::new(Unvectored(stream)))
            .await?;
        let pings = connection.ping_pong().ok_or("a new connection cannot be pinged")?;
        // Dropping the connection fails every request on it, which is how its end is reported.
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = connection => {}
                () = until_silent(pings) => {}
            }
        });
        *self.session() = Some(session.clone());
        Ok(Some(session))
    }

    fn session(&self) -> MutexGuard<'_, Option<SendRequest<Bytes>>> {
        self.session.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The result of the first attempt to end.
async fn connect(connector: Connector, server: Uri) -> Result<Stream, BoxError> {
    let mut attempts = JoinSet::new();
    loop {
        attempts.spawn(timeout(CONNECT_DEADLINE, connector.clone().oneshot(server.clone())));
        if let Ok(Some(ended)) = timeout(REDIAL_AFTER, attempts.join_next()).await {
            return ended??;
        }
    }
}

async fn until_silent(mut pings: PingPong) {
    loop {
        sleep(KEEP_ALIVE).await;
        if !matches!(timeout(KEEP_ALIVE, pings.ping(Ping::opaque())).await, Ok(Ok(_))) {
            return;
        }
    }
}

/// A response body that releases flow-control capacity as it is read, so that the server can send
/// more.
struct Incoming(RecvStream);

impl hyper::body::Body for Incoming {
    type Data = Bytes;
    type Error = h2::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, h2::Error>>> {
        Poll::Ready(match ready!(self.0.poll_data(cx)) {
            Some(Ok(chunk)) => {
                // This fails only on a stream that has ended, which needs no more capacity.
                let _ = self.0.flow_control().release_capacity(chunk.len());
                Some(Ok(Frame::data(chunk)))
            }
            // A server that responds before it has read the whole request resets the stream with
            // `NO_ERROR`. The response is complete, so this is no failure.
            Some(Err(error))
                if error.is_reset() && error.reason() == Some(h2::Reason::NO_ERROR) =>
            {
                None
            }
            Some(Err(error)) => Some(Err(error)),
            None => None,
        })
    }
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
