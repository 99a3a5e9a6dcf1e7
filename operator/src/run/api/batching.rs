//! Reads the API server's answers in batches during a burst of writes.
//!
//! Reading a socket and writing to it cost more than all other work for a pod. So while many writes
//! are in flight, a connection that has nothing more to read waits for a timer before it reads
//! again. Many answers are then handled at once, and the writes that follow them leave together. The
//! interval is a fraction of a write's latency, so the API server never runs out of requests. Outside
//! a burst nothing is delayed.

use std::{
    io,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll, ready},
    time::Duration,
};

use hyper::rt::{Read, ReadBufCursor, Write};
use tokio::time::{Instant, Sleep, sleep_until};

const BATCHES_PER_WRITE: u32 = 3;
const LONGEST_INTERVAL: Duration = Duration::from_millis(25);

/// When connections read next. Those that share it read at the same time.
#[derive(Clone, Default)]
pub(in crate::run) struct Batching(Arc<Mutex<Schedule>>);

#[derive(Default)]
struct Schedule {
    interval: Option<Duration>,
    next_read: Option<Instant>,
}

impl Batching {
    /// Sets the interval from the latency of writes during a burst. `None` means that there is no
    /// burst.
    pub(in crate::run) fn set(&self, latency: Option<Duration>) {
        self.schedule().interval =
            latency.map(|latency| (latency / BATCHES_PER_WRITE).min(LONGEST_INTERVAL));
    }

    pub(super) fn wrap<T>(&self, stream: T) -> Batched<T> {
        Batched { stream, batching: self.clone(), pause: None }
    }

    fn next_read(&self) -> Option<Instant> {
        let mut schedule = self.schedule();
        let (interval, now) = (schedule.interval?, Instant::now());
        schedule.next_read.take_if(|next| *next <= now);
        Some(*schedule.next_read.get_or_insert(now + interval))
    }

    fn schedule(&self) -> MutexGuard<'_, Schedule> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A stream that is read as its [`Batching`] says.
///
/// It does not offer vectored writes. Given those, h2 flushes after each body above 256 bytes, which
/// is a system call for every Event. Without them it gathers bodies of up to a kilobyte.
pub(super) struct Batched<T> {
    stream: T,
    batching: Batching,
    pause: Option<Pin<Box<Sleep>>>,
}

impl<T: Read + Unpin> Read for Batched<T> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        if let Some(pause) = &mut self.pause {
            ready!(pause.as_mut().poll(cx));
            self.pause = None;
        }
        let read = Pin::new(&mut self.stream).poll_read(cx, buffer);
        // The timer is not polled yet. The stream wakes this task once it has more, and so a quiet
        // connection sets no timer.
        if read.is_pending() {
            self.pause = self.batching.next_read().map(|at| Box::pin(sleep_until(at)));
        }
        read
    }
}

impl<T: Write + Unpin> Write for Batched<T> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
