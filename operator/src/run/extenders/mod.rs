//! Calls extenders for the engine, during one term.
//!
//! The engine decides whom to call and when, and checks what comes back. This adds what it lacks:
//! whole pods and nodes (`objects`), kube-scheduler's JSON (`wire`), and HTTP (`client`, `tls`).
//! Nothing is read or kept before the first call, or for long after the last.

mod client;
mod error;
mod objects;
mod slots;
mod tls;
mod wire;

use std::{rc::Rc, time::Instant};

use berth_scheduler::{
    Pod,
    extender::{Call, Extender, Question, Reply},
};

use self::{
    client::Clients,
    error::{Cause, ExtenderError},
    objects::Objects,
    slots::BindSlots,
};
use super::{fenced_client::FencedClient, logging, metrics::Metrics};

pub(super) struct Extenders {
    fenced_client: Rc<FencedClient>,
    objects: Objects,
    clients: Clients,
    bind_slots: BindSlots,
    metrics: Metrics,
}

impl Extenders {
    pub(super) fn new(fenced_client: Rc<FencedClient>, metrics: Metrics) -> Self {
        Self {
            objects: Objects::new(fenced_client.connection().clone()),
            clients: Clients::new(fenced_client.connection().clone()),
            bind_slots: BindSlots::default(),
            fenced_client,
            metrics,
        }
    }

    pub(super) async fn call(&self, call: &Call) -> Result<Reply, ExtenderError> {
        let Call { extender, question, .. } = call;
        let (kind, verb) = match question {
            Question::Filter(_) => ("filter", &extender.filter_verb),
            Question::Prioritize(_) => ("prioritize", &extender.prioritize_verb),
            Question::Preempt(_) => ("preempt", &extender.preempt_verb),
        };
        let verb = verb.as_deref().unwrap_or(kind);
        let exchange = async {
            let answer = self.post(extender, verb, self.request(call).await?).await?;
            match question {
                Question::Filter(_) => wire::filtered(&answer, extender.node_cache_capable),
                Question::Prioritize(_) => wire::prioritized(&answer),
                Question::Preempt(_) => wire::preempted(&answer),
            }
        };
        self.record_call(extender, kind, verb, exchange.await)
    }

    /// Asks the extender to bind the pod. `Ok` means only that it reported success, so the caller
    /// must check the pod.
    pub(super) async fn bind(
        &self,
        extender: &Extender,
        pod: &Pod,
        node: &str,
    ) -> Result<(), ExtenderError> {
        let _slot = self.bind_slots.take(&extender.url_prefix, pod.namespace()).await;
        let verb = extender.bind_verb.as_deref().unwrap_or("bind");
        let answer = self.post(extender, verb, wire::binding(pod, node)).await;
        self.record_call(extender, "bind", verb, answer.and_then(|answer| wire::bound(&answer)))
    }

    pub(super) fn forget_node(&self, name: &str) {
        self.objects.forget_node(name);
    }

    /// Drops what has not been used for a while.
    pub(super) fn sweep(&self, now: Instant) {
        self.objects.sweep(now);
        self.clients.sweep(now);
        self.bind_slots.sweep();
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
        self.fenced_client.check_lease().await;
        let answer = client.post(extender, verb, body).await;
        if let Err(Cause::Unreachable(_) | Cause::Interrupted(_)) = answer {
            // The failure may be due to a rotated certificate, so the next call builds a new client
            // from the Secret.
            self.clients.forget(extender);
        }
        answer
    }

    /// Counts the call and logs a failure. An ignorable extender's failures appear in no pod's
    /// status, and would otherwise go unnoticed.
    fn record_call<T>(
        &self,
        extender: &Extender,
        kind: &str,
        verb: &str,
        answer: Result<T, Cause>,
    ) -> Result<T, ExtenderError> {
        let result = if answer.is_ok() { "success" } else { "error" };
        let labels = [
            ("origin", extender.origin.to_string()),
            ("verb", kind.into()),
            ("result", result.into()),
        ];
        self.metrics.extender_calls.get_or_create(&labels).inc();
        answer.map_err(|cause| {
            let error =
                ExtenderError { url_prefix: extender.url_prefix.clone(), verb: verb.into(), cause };
            if logging::should_log(&format!("{} {kind}", extender.url_prefix)) {
                tracing::warn!(error = error.to_string(), "a call to an extender failed");
            }
            error
        })
    }
}
