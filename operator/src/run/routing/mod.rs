//! Sends new pods to the profile whose route selects them, through a mutating webhook on every
//! replica.
//!
//! The MutatingWebhookConfiguration is installed with berth and says where the API server calls.
//! Each replica makes its own key, which never leaves the process, and adds its certificate to the
//! configuration's `caBundle`. The configuration also records each scheduler name that was routed
//! to, so that pods which outlive their profile are still found after a restart.

mod certificate;
mod registration;
mod rules;
mod webhook;

use std::{collections::BTreeSet, sync::Arc};

use tokio::{net::TcpListener, sync::watch};

pub(super) use self::rules::{Rule, Table};
use self::{certificate::CertificateResolver, registration::Registration};
use super::{api::Connection, health::Health, metrics::Metrics};

pub(super) struct Routing {
    pub(super) listener: TcpListener,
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
    pub(super) async fn run(self) {
        let Self {
            listener,
            connection,
            configuration,
            own_namespace,
            table,
            orphaned,
            health,
            metrics,
        } = self;
        let resolver = Arc::new(CertificateResolver::default());
        let registration = Registration::new(
            connection.clone(),
            &configuration,
            resolver.clone(),
            table.clone(),
            orphaned,
            health,
        );
        tokio::select! {
            () = registration.maintain() => {}
            () = webhook::serve(listener, resolver, connection, own_namespace, table, metrics) => {}
        }
    }
}
