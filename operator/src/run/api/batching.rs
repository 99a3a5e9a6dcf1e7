//! Reads the API server's answers in batches while many are arriving.
//!
//! Waking up to read a socket costs more than all other work for a pod. So a connection that has
//! just read everything waits for a timer before it reads again, and many answers are then handled
//! at once. One that has been quiet for that long reads at once.

use std::{
    io::{self, IoSlice, Read, Write},
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll, ready},
    time::Duration,
};

use hyper_util::client::legacy::connect::{Connected, Connection};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::{Instant, Sleep, sleep_until},
};

/// What keeps the connections busy.
#[derive(Clone, Copy)]
pub(in crate::run) enum Traffic {
    /// Many writes are in flight, and one takes this long.
    Burst(Duration),
    Lists,
    /// Changes to the cluster, while nothing is being written.
    Updates,
}

impl Traffic {
    fn interval(self) -> Duration {
        match self {
            // The API server must never run out of requests.
            Self::Burst(latency) => (latency / 3).min(Duration::from_millis(25)),
            // HTTP/2's window should not fill in this time.
            Self::Lists => Duration::from_millis(2),
            // A new pod can be seen this much later.
            Self::Updates => Duration::from_millis(20),
        }
    }
}

/// When connections read next. Those that share it read at the same time.
#[derive(Clone, Default)]
pub(in crate::run) struct Batching(Arc<Mutex<Schedule>>);

#[derive(Default)]
struct Schedule {
    interval: Option<Duration>,
    next_read: Option<Instant>,
    /// Each [`ListInFlight`] holds a reference.
    lists: Arc<()>,
}

/// While one exists, no pause is longer than that for [`Traffic::Lists`].
pub(in crate::run) struct ListInFlight {
    _counted: Arc<()>,
}

impl Batching {
    /// With `None`, no further pause begins.
    pub(in crate::run) fn set(&self, traffic: Option<Traffic>) {
        let mut schedule = self.schedule();
        schedule.interval = traffic.map(Traffic::interval);
        schedule.next_read.take_if(|_| traffic.is_none());
    }

    pub(super) fn begin_list(&self) -> ListInFlight {
        ListInFlight { _counted: self.schedule().lists.clone() }
    }

    pub(super) fn wrap(&self, stream: TcpStream) -> Batched {
        let (socket, batching) = (Socket::Registered(stream), self.clone());
        Batched {
            socket,
            batching,
            due: None,
            pause: None,
            has_read: false,
            is_write_pending: false,
        }
    }

    fn next_read(&self) -> Option<Instant> {
        let mut schedule = self.schedule();
        let (mut interval, now) = (schedule.interval?, Instant::now());
        if Arc::strong_count(&schedule.lists) > 1 {
            interval = interval.min(Traffic::Lists.interval());
        }
        schedule.next_read.take_if(|next| *next <= now);
        Some(*schedule.next_read.get_or_insert(now + interval))
    }

    /// Whether a read that was planned for this time is still to wait for it.
    fn still_waits_for(&self, at: Instant) -> bool {
        self.schedule().next_read == Some(at) && at > Instant::now()
    }

    fn schedule(&self) -> MutexGuard<'_, Schedule> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A socket that is read as its [`Batching`] says.
pub(super) struct Batched {
    socket: Socket,
    batching: Batching,
    /// When it reads again, should more arrive before that. A quiet connection sets no timer.
    due: Option<Instant>,
    pause: Option<Pin<Box<Sleep>>>,
    /// Whether anything had arrived by the end of the last pause.
    has_read: bool,
    /// A pause must not begin then, since only a registered socket tells when the write can go on.
    is_write_pending: bool,
}

/// The runtime wakes its thread for every packet of a registered socket, whether or not a task is
/// waiting. So a socket is taken from it for a pause. It never blocks in either state.
enum Socket {
    Registered(TcpStream),
    Unregistered(std::net::TcpStream),
    /// A change between the two has failed.
    Closed,
}

impl Socket {
    fn unregister(&mut self) -> io::Result<()> {
        *self = match std::mem::replace(self, Self::Closed) {
            Self::Registered(stream) => Self::Unregistered(stream.into_std()?),
            other => other,
        };
        Ok(())
    }

    fn registered(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        *self = match std::mem::replace(self, Self::Closed) {
            Self::Unregistered(stream) => Self::Registered(TcpStream::from_std(stream)?),
            other => other,
        };
        match self {
            Self::Registered(stream) => Ok(Pin::new(stream)),
            _ => Err(io::ErrorKind::NotConnected.into()),
        }
    }

    /// Returns `None` if the socket is registered, or is not ready for the operation.
    fn try_unregistered(
        &mut self,
        operation: impl FnOnce(&mut std::net::TcpStream) -> io::Result<usize>,
    ) -> Option<io::Result<usize>> {
        let Self::Unregistered(stream) = self else { return None };
        let would_block = |error: &io::Error| error.kind() == io::ErrorKind::WouldBlock;
        Some(operation(stream)).filter(|result| !result.as_ref().is_err_and(would_block))
    }
}

impl AsyncRead for Batched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            let due = self.due.take().filter(|_| !self.is_write_pending);
            if let Some(at) = due.filter(|at| self.batching.still_waits_for(*at)) {
                self.socket.unregister()?;
                self.pause = Some(Box::pin(sleep_until(at)));
            }
            if let Some(pause) = &mut self.pause {
                ready!(pause.as_mut().poll(cx));
                self.pause = None;
            }
            if let Some(read) =
                self.socket.try_unregistered(|it| it.read(buffer.initialize_unfilled()))
            {
                buffer.advance(read?);
                self.has_read = true;
                return Poll::Ready(Ok(()));
            }
            // After a batch that was not empty, the next one will hardly be.
            if !std::mem::take(&mut self.has_read) {
                break;
            }
            self.due = self.batching.next_read();
        }
        let read = self.socket.registered()?.poll_read(cx, buffer);
        if read.is_pending() {
            self.due = self.batching.next_read();
        }
        read
    }
}

impl AsyncWrite for Batched {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = match self.socket.try_unregistered(|it| it.write_vectored(slices)) {
            Some(written) => Poll::Ready(written),
            None => self.socket.registered()?.poll_write_vectored(cx, slices),
        };
        self.is_write_pending = written.is_pending();
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.socket.registered()?.poll_shutdown(cx)
    }
}

impl Connection for Batched {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
    };

    use super::*;

    impl Batched {
        pub(in crate::run::api) fn tcp(&mut self) -> &TcpStream {
            self.socket.registered().unwrap().get_mut()
        }
    }

    async fn connect(batching: &Batching) -> io::Result<(Batched, TcpStream)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let client = TcpStream::connect(listener.local_addr()?).await?;
        Ok((batching.wrap(client), listener.accept().await?.0))
    }

    #[tokio::test]
    async fn what_follows_a_read_waits_for_its_batch_unless_batching_has_ended() -> io::Result<()> {
        for traffic in [Some(Traffic::Updates), None] {
            let batching = Batching::default();
            let (mut client, mut server) = connect(&batching).await?;
            batching.set(Some(Traffic::Updates));
            // So distant a read makes the test independent of the machine's speed.
            batching.schedule().next_read = Some(Instant::now() + Duration::from_secs(3600));
            assert!(futures::poll!(std::pin::pin!(client.read_u8())).is_pending());
            batching.set(traffic);
            server.write_u8(7).await?;
            let patience = Duration::from_millis(if traffic.is_some() { 50 } else { 30_000 });
            let read = tokio::time::timeout(patience, client.read_u8()).await.ok().transpose()?;
            assert_eq!(read, traffic.is_none().then_some(7));
        }
        Ok(())
    }

    #[test]
    fn a_list_in_flight_shortens_the_pauses_between_updates() {
        let batching = Batching::default();
        let plan_anew = || {
            batching.set(None);
            batching.set(Some(Traffic::Updates));
            batching.next_read().unwrap()
        };
        let list = batching.begin_list();
        assert!(plan_anew() <= Instant::now() + Traffic::Lists.interval());
        drop(list);
        assert!(Instant::now() + Traffic::Updates.interval() <= plan_anew());
    }

    #[tokio::test]
    async fn no_byte_is_lost_while_both_directions_fill_up_between_pauses() -> io::Result<()> {
        let batching = Batching::default();
        batching.set(Some(Traffic::Lists));
        let (client, mut server) = connect(&batching).await?;
        let echo = tokio::spawn(async move {
            let (mut from, mut to) = server.split();
            tokio::io::copy(&mut from, &mut to).await
        });
        let sent: Vec<_> = (0..4_000_000u32).flat_map(u32::to_le_bytes).collect();
        let ((mut from, mut to), mut received) = (tokio::io::split(client), Vec::new());
        let send = async { to.write_all(&sent).await.and(to.shutdown().await) };
        tokio::try_join!(send, from.read_to_end(&mut received))?;
        assert!(received == sent && echo.await?? == sent.len() as u64);
        Ok(())
    }
}
