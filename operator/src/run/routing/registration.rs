//! Keeps the MutatingWebhookConfiguration up to date, and looks for routed pods that have lost
//! their profile.

use std::{collections::BTreeSet, sync::Arc};

use http::{Method, StatusCode};
use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use kube::ResourceExt;
use serde::de::IgnoredAny;
use tokio::{sync::watch, time::timeout};

use super::rules::{ROUTED_LABEL, Table};
use crate::run::{
    api::{ApiError, Call, Connection, JSON},
    health::{Health, Part},
    logging,
    webhooks::{Certificates, INTERVAL, IssueError, PROPAGATION_DELAY, Webhook},
};

/// The scheduler names that pods were routed to, the latest last. Only these are ever adopted:
/// anyone can label a pod as routed, and must not make berth serve another scheduler's name that
/// way.
const ROUTED_TO: &str = "scheduling.berth.dev/routed-to";
const NAMES_REMEMBERED: usize = 64;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Certificate(#[from] IssueError),
}

pub(super) struct Registration {
    connection: Connection,
    name: String,
    certificates: Arc<Certificates>,
    table: watch::Receiver<Arc<Table>>,
    orphaned: watch::Sender<BTreeSet<String>>,
    health: Health,
}

impl Registration {
    pub(super) fn new(
        connection: Connection,
        name: &str,
        certificates: Arc<Certificates>,
        table: watch::Receiver<Arc<Table>>,
        orphaned: watch::Sender<BTreeSet<String>>,
        health: Health,
    ) -> Self {
        Self { connection, name: name.to_owned(), certificates, table, orphaned, health }
    }

    pub(super) async fn maintain(mut self) {
        // Until the profiles have been read, every routed pod would look orphaned.
        let _ = self.table.changed().await;
        loop {
            match self.round().await {
                Ok(true) => {
                    self.health.set(Part::Routing, None);
                    let _ = timeout(INTERVAL, self.table.changed()).await;
                    continue;
                }
                Ok(false) => {}
                Err(Error::Api(error)) if error.is(StatusCode::CONFLICT) => {}
                Err(Error::Api(error)) if error.is_transient() => {
                    error.log("register the routing webhook")
                }
                Err(error) => {
                    let problem = format!(
                        "cannot keep up the MutatingWebhookConfiguration {}: {error}",
                        self.name
                    );
                    if logging::should_log(&problem) {
                        tracing::warn!("{problem}");
                    }
                    self.health.set(Part::Routing, Some(problem));
                }
            }
            tokio::time::sleep(PROPAGATION_DELAY).await;
        }
    }

    /// Returns whether the configuration was already as it should be.
    async fn round(&mut self) -> Result<bool, Error> {
        let table = self.table.borrow_and_update().clone();
        let path = format!(
            "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/{}",
            self.name
        );
        let stored: MutatingWebhookConfiguration = self.connection.fetch(&Call::get(&path)).await?;
        let mut wanted = stored.clone();

        let mut configs: Vec<_> =
            wanted.webhooks.iter_mut().flatten().map(|it| &mut it.client_config).collect();
        self.certificates.add_to(Webhook::Routing, &mut configs, Timestamp::now())?;

        let routed_to =
            remember(stored.annotations().get(ROUTED_TO).map_or("", String::as_str), &table);
        if !routed_to.is_empty() {
            wanted.annotations_mut().insert(ROUTED_TO.to_owned(), routed_to.join(","));
        }
        if wanted != stored {
            self.connection.send(&Call::new(Method::PUT, path).with(JSON, &wanted)).await?;
        }

        let mut orphaned = BTreeSet::new();
        for name in routed_to.into_iter().filter(|name| !table.served.contains(*name)) {
            if self.has_waiting_pods(name).await? {
                orphaned.insert(name.to_owned());
            }
        }
        self.orphaned.send_if_modified(|known| std::mem::replace(known, orphaned) != *known);
        Ok(wanted == stored)
    }

    async fn has_waiting_pods(&self, scheduler_name: &str) -> Result<bool, ApiError> {
        #[derive(serde::Deserialize)]
        struct List {
            items: Vec<IgnoredAny>,
        }
        let query = form_urlencoded::Serializer::new(String::new())
            .append_pair("labelSelector", ROUTED_LABEL)
            .append_pair(
                "fieldSelector",
                &format!("spec.nodeName=,spec.schedulerName={scheduler_name}"),
            )
            // This makes the server answer from its cache, which has an index on the node's name.
            .append_pair("resourceVersion", "0")
            .finish();
        let list: List = self.connection.fetch(&Call::get(format!("/api/v1/pods?{query}"))).await?;
        Ok(!list.items.is_empty())
    }
}

/// The names in `annotation` and those that are routed to now. Past the limit, the oldest that are
/// gone drop out.
fn remember<'a>(annotation: &'a str, table: &'a Table) -> Vec<&'a str> {
    let mut names: Vec<_> = annotation.split_terminator(',').collect();
    for rule in &table.rules {
        if !names.contains(&rule.scheduler_name.as_str()) {
            names.push(&rule.scheduler_name);
        }
    }
    let is_gone = |name: &str| !table.served.contains(name);
    let surplus =
        names.iter().filter(|name| is_gone(name)).count().saturating_sub(NAMES_REMEMBERED);
    names.extract_if(.., |name| is_gone(name)).take(surplus).for_each(drop);
    names
}

#[test]
fn names_that_are_served_are_remembered_beyond_the_limit() {
    let rule = super::rules::Rule::new("new", &Default::default()).unwrap();
    let table = Table { rules: vec![rule], served: ["0".to_owned(), "new".to_owned()].into() };
    let annotation =
        (0..NAMES_REMEMBERED + 3).map(|number| number.to_string()).collect::<Vec<_>>().join(",");
    let names = remember(&annotation, &table);
    assert_eq!((&names[..2], names.last()), (&["0", "3"][..], Some(&"new")));
}
