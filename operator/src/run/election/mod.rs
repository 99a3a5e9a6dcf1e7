//! Leader election on a Lease.
//!
//! Replicas' wall clocks are never compared. A leader may write until two thirds of the lease's
//! duration after it *sent* its last successful renewal; a standby takes over seven eighths of it
//! after it *saw* the Lease last change. Both read their own monotonic clock, which runs on while a
//! process is frozen. The gap between the two is for writes that were already on their way, and the
//! last eighth for catching up.

mod address;
mod candidate;

use std::time::{Duration, Instant};

use http::{Method, StatusCode};
use k8s_openapi::api::coordination::v1::Lease;
use tokio::{
    sync::{oneshot, watch},
    time::{sleep, timeout},
};

pub(super) use self::address::GuardAddress;
use self::candidate::Candidate;
use super::{
    api::{ApiError, Call, Connection, JSON},
    health::{Health, Part},
};

/// How often a replica that does not lead looks at the Lease.
const POLL: Duration = Duration::from_millis(500);

/// An unbroken stretch of leadership.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Term {
    /// Rises whenever someone else may have led in between. 0 before the first term.
    pub(super) number: u64,
    /// When the right to write ends unless the Lease is renewed. It is `None` if leader election is
    /// off.
    pub(super) until: Option<Instant>,
}

impl Term {
    pub(super) const WITHOUT_ELECTION: Self = Self { number: 1, until: None };

    pub(super) fn none() -> Self {
        Self { number: 0, until: Some(Instant::now()) }
    }

    pub(super) fn holds_at(&self, now: Instant) -> bool {
        self.until.is_none_or(|until| now < until)
    }
}

/// Checks before a write that the term in which it was begun still holds.
#[derive(Clone)]
pub(super) struct LeaseGuard {
    terms: watch::Receiver<Term>,
    number: u64,
}

impl LeaseGuard {
    pub(super) fn new(terms: watch::Receiver<Term>, number: u64) -> Self {
        Self { terms, number }
    }

    /// Returns at once while the term holds. Once it is over, this never returns, and the waiting
    /// write is cancelled when the leader's state is dropped.
    pub(super) async fn check(&self) {
        let holds = |term: &Term| term.number == self.number && term.holds_at(Instant::now());
        if !holds(&self.terms.borrow()) && self.terms.clone().wait_for(holds).await.is_err() {
            std::future::pending().await
        }
    }
}

pub(super) struct Elector {
    connection: Connection,
    collection: String,
    name: String,
    duration: Duration,
    candidate: Candidate,
    /// The Lease as we last wrote it, which spares a read before the next renewal.
    written: Option<Lease>,
    terms: watch::Sender<Term>,
    guard_address: GuardAddress,
    health: Health,
}

impl Elector {
    pub(super) fn new(
        connection: Connection,
        (namespace, name): (&str, &str),
        identity: String,
        duration: Duration,
        terms: watch::Sender<Term>,
        guard_address: GuardAddress,
        health: Health,
    ) -> Self {
        health.set(Part::Lease, Some("the Lease has not been read yet".into()));
        Self {
            connection,
            collection: format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"),
            name: name.to_owned(),
            duration,
            candidate: Candidate::new(name, identity, duration),
            written: None,
            terms,
            guard_address,
            health,
        }
    }

    /// Acquires and renews the Lease until told to resign, and then releases it.
    pub(super) async fn run(mut self, resign: oneshot::Receiver<()>) {
        tokio::select! {
            () = self.campaign() => {}
            Ok(()) = resign => {}
        }
        if let Err(error) = self.release().await {
            error.log("release the Lease");
        }
    }

    async fn campaign(&mut self) {
        loop {
            // While the scheduling loop hangs, the Lease is not renewed, so that another replica
            // can take over.
            if self.health.liveness(Instant::now()).is_err() {
                sleep(POLL).await;
                continue;
            }
            let deadline = self.duration / 3;
            let attempt = timeout(deadline, self.attempt())
                .await
                .unwrap_or_else(|_| Err(ApiError::timed_out(deadline)));
            let pause = match attempt {
                Ok(leading) => {
                    self.health.set(Part::Lease, None);
                    if leading { self.duration / 6 } else { POLL }
                }
                // Another replica updated the Lease first, so it is read again soon.
                Err(error) if error.is(StatusCode::CONFLICT) => POLL / 5,
                Err(error) => {
                    error.log("read or write the Lease");
                    if !error.is_transient() {
                        self.health.set(
                            Part::Lease,
                            Some(format!("cannot read or write the Lease: {error}")),
                        );
                    }
                    error.retry_after().unwrap_or(POLL)
                }
            };
            sleep(pause).await;
        }
    }

    /// Acquires or renews the Lease unless another replica holds it, and returns whether this
    /// replica leads.
    async fn attempt(&mut self) -> Result<bool, ApiError> {
        let current = match self.written.take() {
            Some(lease) => Some(lease),
            None => self.connection.find(&self.path()).await?,
        };
        let sent = Instant::now();
        let call = match current {
            Some(_) => Call::new(Method::PUT, self.path()),
            None => Call::new(Method::POST, &self.collection),
        };
        current.iter().for_each(|lease| self.guard_address.read(lease));
        let Some(mut claim) = self.candidate.claim(current, sent, jiff::Timestamp::now()) else {
            self.terms.send_if_modified(|term| {
                let deposed = term.holds_at(sent);
                term.until = term.until.min(Some(sent));
                deposed
            });
            return Ok(false);
        };
        self.guard_address.write(&mut claim);
        self.written = Some(self.connection.fetch(&call.with(JSON, &claim)).await?);
        self.terms.send_modify(|term| {
            term.number += u64::from(!term.holds_at(Instant::now()));
            term.until = Some(sent + self.duration * 2 / 3);
        });
        Ok(true)
    }

    async fn release(&mut self) -> Result<(), ApiError> {
        self.terms.send_modify(|term| term.until = Some(Instant::now()));
        let current = self.connection.find(&self.path()).await?;
        if let Some(released) = current.and_then(|lease| self.candidate.release(lease)) {
            self.connection
                .send(&Call::new(Method::PUT, self.path()).with(JSON, &released))
                .await?;
        }
        Ok(())
    }

    fn path(&self) -> String {
        format!("{}/{}", self.collection, self.name)
    }
}
