//! Calls extenders for the engine, during one term.
//!
//! The engine decides whom to call and when, and checks what comes back. This adds what it lacks:
//! whole pods and nodes (`objects`), kube-scheduler's JSON (`wire`), and HTTP (`client`, `tls`).
//! Nothing is read or kept before the first call, or for long after the last.

mod client;
mod error;
mod objects;
mod tls;
mod wire;

use std::{cell::RefCell, collections::HashMap, rc::Rc, time::Instant};

use berth_scheduler::{
    Pod,
    extender::{Call, Extender, Question, Reply},
};
use tokio::sync::Semaphore;

use self::{
    client::Clients,
    error::{Cause, Fault},
    objects::Objects,
};
use super::{logging, metrics::Metrics, outlet::Outlet};

/// How many pods one extender is asked to bind at a time.
const BINDINGS_AT_ONCE: usize = 32;

pub(super) struct Extenders {
    outlet: Rc<Outlet>,
    objects: Objects,
    clients: Clients,
    /// By URL prefix.
    binding_slots: RefCell<HashMap<String, Rc<Semaphore>>>,
    metrics: Metrics,
}

impl Extenders {
    pub(super) fn new(outlet: Rc<Outlet>, metrics: Metrics) -> Self {
        Self {
            objects: Objects::new(outlet.connection().clone()),
            clients: Clients::new(outlet.connection().clone()),
            binding_slots: RefCell::default(),
            outlet,
            metrics,
        }
    }

    pub(super) async fn consult(&self, call: &Call) -> Result<Reply, Fault> {
        let Call { extender, question, .. } = call;
        let (kind, verb) = match question {
            Question::Filter(_) => ("filter", &extender.filter_verb),
            Question::Prioritize(_) => ("prioritize", &extender.prioritize_verb),
            Question::Preempt(_) => ("preempt", &extender.preempt_verb),
        };
        let verb = verb.as_deref().unwrap_or(kind);
        let asking = async {
            let answer = self.post(extender, verb, self.request(call).await?).await?;
            match question {
                Question::Filter(_) => wire::filtered(&answer, extender.node_cache_capable),
                Question::Prioritize(_) => wire::prioritized(&answer),
                Question::Preempt(_) => wire::preempted(&answer),
            }
        };
        self.account(extender, kind, verb, asking.await)
    }

    /// Success is only the extender's word.
    pub(super) async fn bind(
        &self,
        extender: &Extender,
        pod: &Pod,
        node: &str,
    ) -> Result<(), Fault> {
        let slots = (self.binding_slots.borrow_mut().entry(extender.url_prefix.clone()))
            .or_insert_with(|| Rc::new(Semaphore::new(BINDINGS_AT_ONCE)))
            .clone();
        let _slot = slots.acquire().await;
        let verb = extender.bind_verb.as_deref().unwrap_or("bind");
        let answer = self.post(extender, verb, wire::binding(pod, node)).await;
        self.account(extender, "bind", verb, answer.and_then(|answer| wire::bound(&answer)))
    }

    pub(super) fn forget_node(&self, name: &str) {
        self.objects.forget_node(name);
    }

    /// Drops what has not been used for a while.
    pub(super) fn sweep(&self, now: Instant) {
        self.objects.sweep(now);
        self.clients.sweep(now);
        self.binding_slots.borrow_mut().retain(|_, slots| Rc::strong_count(slots) > 1);
    }

    async fn request(&self, call: &Call) -> Result<Vec<u8>, Cause> {
        let pod = self.objects.pod(&call.pod).await?.ok_or(Cause::PodGone)?;
        Ok(match (&call.question, call.extender.node_cache_capable) {
            (Question::Filter(nodes) | Question::Prioritize(nodes), true) => {
                wire::with_node_names(&pod, nodes)
            }
            (Question::Filter(nodes) | Question::Prioritize(nodes), false) => {
                wire::with_nodes(&pod, &self.objects.nodes(nodes).await?)
            }
            (Question::Preempt(plans), true) => wire::with_victim_uids(&pod, plans),
            (Question::Preempt(plans), false) => {
                wire::with_victims(&pod, plans, &self.objects.victims(plans).await?)
            }
        })
    }

    async fn post(
        &self,
        extender: &Extender,
        verb: &str,
        body: Vec<u8>,
    ) -> Result<bytes::Bytes, Cause> {
        let client = self.clients.get(extender).await?;
        self.outlet.check_mandate().await;
        let answer = client.post(extender, verb, body).await;
        if let Err(Cause::Unreachable(_) | Cause::Interrupted(_)) = answer {
            // A certificate may have been renewed.
            self.clients.forget(extender);
        }
        answer
    }

    /// No pod shows the faults that are ignored, so all are counted and logged.
    fn account<T>(
        &self,
        extender: &Extender,
        kind: &str,
        verb: &str,
        answer: Result<T, Cause>,
    ) -> Result<T, Fault> {
        let result = if answer.is_ok() { "success" } else { "error" };
        let labels = [
            ("origin", extender.origin.to_string()),
            ("verb", kind.into()),
            ("result", result.into()),
        ];
        self.metrics.extender_calls.get_or_create(&labels).inc();
        answer.map_err(|cause| {
            let fault = Fault { url_prefix: extender.url_prefix.clone(), verb: verb.into(), cause };
            if logging::is_news(&format!("{} {kind}", extender.url_prefix)) {
                tracing::warn!(error = fault.to_string(), "a call to an extender failed");
            }
            fault
        })
    }
}
