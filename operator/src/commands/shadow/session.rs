//! Passes the watches' events to the shadow, and gives it time to work.
//!
//! Each `async` method can be cancelled without losing an event.

use std::time::{Duration, Instant};

use berth_scheduler::{Release, Shadow, ShadowSummary};
use tokio::{task::yield_now, time::sleep_until};

use super::progress::Progress;
use crate::run::{
    clock,
    follower::{Event, Follower},
};

/// How long the shadow works before watches and signals are looked at.
const SLICE: Duration = Duration::from_millis(5);
/// How often the running count is renewed while nothing happens.
const TICK: Duration = Duration::from_secs(1);

pub(super) struct Session {
    shadow: Shadow,
    follower: Follower,
    progress: Progress,
}

impl Session {
    pub(super) fn new(shadow: Shadow, follower: Follower) -> Self {
        Self { shadow, follower, progress: Progress::new() }
    }

    /// Runs until the cluster has been read.
    pub(super) async fn start(&mut self) -> Result<(), String> {
        while !self.follower.has_synced() {
            self.turn().await?;
        }
        Ok(())
    }

    /// Runs until it fails.
    pub(super) async fn follow(&mut self) -> String {
        loop {
            self.progress.show(self.shadow.summary());
            if let Err(error) = self.turn().await {
                return error;
            }
        }
    }

    /// Runs until the decisions that have been seen so far are compared.
    pub(super) async fn stop(&mut self) -> Result<(), String> {
        self.shadow.stop();
        while self.shadow.next_wakeup().is_some() {
            self.turn().await?;
        }
        Ok(())
    }

    pub(super) fn finish(self) -> (Release, ShadowSummary) {
        (self.follower.release().unwrap_or_default(), self.shadow.finish())
    }

    async fn turn(&mut self) -> Result<(), String> {
        // The watches share this thread, and a timer that is already due would not let them run.
        yield_now().await;
        let due = self.shadow.next_wakeup().map_or(Instant::now() + TICK, clock::instant_of);
        tokio::select! {
            biased;
            events = self.follower.next(), if !self.shadow.is_full() => self.pass_on(events?),
            () = sleep_until(due.into()) => {}
        }
        let began = Instant::now();
        while began.elapsed() < SLICE && self.shadow.step(clock::now()) {}
        Ok(())
    }

    fn pass_on(&mut self, events: Vec<Event>) {
        let now = clock::now();
        for event in events {
            match event {
                Event::Inputs(inputs) => {
                    inputs.into_iter().for_each(|input| self.shadow.handle(now, input));
                }
                Event::Synced(is_synced) => self.shadow.set_synced(now, is_synced),
            }
        }
    }
}
