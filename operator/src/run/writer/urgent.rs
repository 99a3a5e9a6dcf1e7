//! The writes for which a pod waits: bindings, evictions, and what plugins need before a binding.

use std::{sync::Arc, time::Duration};

use berth_scheduler::{ApiRequest, Outcome, Pod, Symbol};
use http::{Method, StatusCode};

use super::{bind, events::EventRecord, evict, slots::WriteKind};
use crate::run::{api::Call, fenced_client::FencedClient};

/// How long a plugin's write is retried.
const RETRY_FOR: Duration = Duration::from_secs(10);

pub(super) enum Urgent {
    Bind { pod: Arc<Pod>, node: Symbol, decision: Option<Arc<str>> },
    Evict { victim: Arc<Pod>, preemptor: Arc<Pod>, event: Box<EventRecord> },
    Plugin(ApiRequest),
}

impl Urgent {
    pub(super) fn kind(&self) -> WriteKind {
        match self {
            Self::Bind { .. } => WriteKind::Binding,
            Self::Evict { .. } => WriteKind::Eviction,
            Self::Plugin(_) => WriteKind::Plugin,
        }
    }

    /// The namespace of the object that is written. It is empty if that is cluster-scoped.
    pub(super) fn namespace(&self) -> &str {
        match self {
            Self::Bind { pod, .. } | Self::Evict { victim: pod, .. } => pod.namespace(),
            Self::Plugin(request) => {
                let mut segments = request.path.split('/').skip_while(|it| *it != "namespaces");
                segments.nth(1).unwrap_or_default()
            }
        }
    }

    /// Returns the outcome, and the Event that reports it unless the engine records that.
    pub(super) async fn carry_out(self, client: &FencedClient) -> (Outcome, Option<EventRecord>) {
        match self {
            Self::Bind { pod, node, decision } => {
                (bind::bind(client, &pod, &node, decision.as_deref()).await, None)
            }
            Self::Evict { victim, preemptor, event } => {
                let outcome = evict::evict(client, &victim, &preemptor).await;
                let is_done = matches!(outcome, Outcome::Done);
                (outcome, is_done.then_some(*event))
            }
            Self::Plugin(request) => (write_for_plugin(client, request).await, None),
        }
    }
}

async fn write_for_plugin(client: &FencedClient, request: ApiRequest) -> Outcome {
    let Ok(method) = request.method.parse::<Method>() else {
        return Outcome::Failed(format!("{:?} is no HTTP method", request.method));
    };
    let call = Call::new(method, request.path).with(request.content_type, &request.body);
    match client.send_with_retries(&call, RETRY_FOR).await {
        Ok(()) => Outcome::Done,
        Err(error) if error.is(StatusCode::NOT_FOUND) => Outcome::Gone,
        Err(error) if error.is(StatusCode::CONFLICT) => Outcome::Conflict,
        Err(error) => {
            error.log("write to a pod, a claim, a volume or a status");
            Outcome::Failed(error.to_string())
        }
    }
}

#[test]
fn a_plugins_write_counts_for_the_namespace_in_its_path() {
    for (path, namespace) in [
        ("/apis/resource.k8s.io/v1/namespaces/ml/resourceclaims/gpu/status", "ml"),
        ("/api/v1/persistentvolumes/data", ""),
    ] {
        let write = Urgent::Plugin(ApiRequest::merge_patch(path.into(), serde_json::Value::Null));
        assert_eq!(write.namespace(), namespace);
    }
}
