//! Sends new pods to the profile whose route selects them, through a mutating webhook on every
//! replica.
//!
//! The MutatingWebhookConfiguration is installed with berth and says where the API server calls.
//! It also records each scheduler name that was routed to, so that pods which outlive their profile
//! are still found after a restart.

mod registration;
mod rules;
mod webhook;
mod workload;

use std::{collections::BTreeSet, sync::Arc};

use tokio::sync::watch;

use self::registration::Registration;
pub(crate) use self::rules::{ROUTED_LABEL, Rule, Table};
use super::{
    api::Connection,
    health::Health,
    metrics::Metrics,
    webhooks::{Certificates, Route},
};

pub(super) struct Routing {
    pub(super) certificates: Arc<Certificates>,
    pub(super) connection: Connection,
    /// The name of the MutatingWebhookConfiguration.
    pub(super) configuration: String,
    pub(super) own_namespace: String,
    pub(super) table: watch::Receiver<Arc<Table>>,
    /// Receives the scheduler names under which routed pods wait although no profile serves them.
    pub(super) orphaned: watch::Sender<BTreeSet<String>>,
    pub(super) health: Health,
    pub(super) metrics: Metrics,
}

impl Routing {
    /// The webhook's route, and the task that keeps it registered and informed.
    pub(super) fn start(self) -> (Route, impl Future<Output = ()>) {
        let Self {
            certificates,
            connection,
            configuration,
            own_namespace,
            table,
            orphaned,
            health,
            metrics,
        } = self;
        let registration = Registration::new(
            connection.clone(),
            &configuration,
            certificates,
            table.clone(),
            orphaned,
            health,
        );
        let (route, following) = webhook::start(connection, own_namespace, table, metrics);
        (route, async {
            tokio::select! {
                () = registration.maintain() => {}
                () = following => {}
            }
        })
    }
}
