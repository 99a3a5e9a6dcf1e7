//! Has other schedulers' bindings reviewed, through a validating webhook on every replica.
//!
//! ```text
//! API server ──► standby ──► leader ──► the engine's ledger
//!      └───────────────────────▲
//! ```
//!
//! All of it runs on the side thread, and never waits for the scheduling loop. Whatever goes wrong,
//! the binding passes.
//!
//! A review takes room and tells how full a node is, so it is not for anyone who can reach the port.
//! An API server shows a webhook no credentials unless it was started with some. So the path holds a
//! token, which only those who may read the ValidatingWebhookConfiguration know.

mod args;
mod peer;
mod registration;
mod review;

use std::{net::SocketAddr, sync::Arc};

use berth_scheduler::Guard;
use tokio::sync::watch;

pub(super) use self::args::GuardArgs;
use self::{registration::Registration, review::Reviewer};
use super::{
    api::Connection,
    election::Term,
    health::Health,
    metrics::Metrics,
    webhooks::{Certificates, Route},
};

pub(super) struct GuardWebhook {
    pub(super) guard: Guard,
    pub(super) connection: Connection,
    /// The name of the ValidatingWebhookConfiguration.
    pub(super) configuration: String,
    pub(super) certificates: Arc<Certificates>,
    pub(super) terms: watch::Receiver<Term>,
    /// Where the replica that leads serves this webhook, if that is another one.
    pub(super) leader: watch::Receiver<Option<SocketAddr>>,
    pub(super) health: Health,
    pub(super) metrics: Metrics,
}

impl GuardWebhook {
    /// The webhook's route, and the task that keeps it registered.
    pub(super) fn start(self) -> (Route, impl Future<Output = ()>) {
        let Self { guard, connection, configuration, certificates, terms, leader, health, metrics } =
            self;
        let (sender, registered) = watch::channel(None);
        let registration = Registration {
            connection: connection.clone(),
            name: configuration,
            certificates,
            registered: sender,
            health,
        };
        let reviewer = Reviewer { guard, connection, registered, terms, leader, metrics };
        (reviewer.into_route(), registration.maintain())
    }
}
