//! The webhook's route. It admits every pod: after any failure, the pod is admitted without being
//! routed.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Namespace;
use kube::{
    ResourceExt,
    api::{DynamicObject, PartialObjectMeta},
    core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview, Operation},
    runtime::reflector::{self, ObjectRef, Store},
};
use tokio::{
    sync::{mpsc, watch},
    time::timeout,
};
use warp::{Filter, Reply};

use super::{
    rules::{self, Labels, Table},
    workload::Workload,
};
use crate::run::{
    api::{Call, Connection},
    metrics::Metrics,
    watch::custom,
    webhooks::{BODY_LIMIT, Route},
};

const LOOKUP_DEADLINE: Duration = Duration::from_secs(1);

type NamespaceMeta = PartialObjectMeta<Namespace>;

struct Router {
    connection: Connection,
    own_namespace: String,
    namespaces: Store<NamespaceMeta>,
    table: watch::Receiver<Arc<Table>>,
    metrics: Metrics,
}

/// The route, which takes any path, and the task that follows namespaces for it.
pub(super) fn start(
    connection: Connection,
    own_namespace: String,
    table: watch::Receiver<Arc<Table>>,
    metrics: Metrics,
) -> (Route, impl Future<Output = ()>) {
    let (namespaces, mut store) = reflector::store();
    let (sender, mut results) = mpsc::channel(16);
    let watching = custom::follow(connection.clone(), "/api/v1/namespaces", sender);
    let storing = async move {
        while let Some(result) = results.recv().await {
            result.iter().for_each(|event| store.apply_watcher_event(event));
        }
    };
    let router = Arc::new(Router { connection, own_namespace, namespaces, table, metrics });
    let filter =
        warp::post().and(warp::body::content_length_limit(BODY_LIMIT)).and(warp::body::json());
    let route = filter.then(move |review| {
        let router = router.clone();
        async move { warp::reply::json(&router.review(review).await.into_review()).into_response() }
    });
    (route.boxed(), async { _ = tokio::join!(watching, storing) })
}

impl Router {
    async fn review(&self, review: AdmissionReview<DynamicObject>) -> AdmissionResponse {
        let Some(request) = review.request else {
            return AdmissionResponse::invalid("the review holds no request");
        };
        let mut admitted = AdmissionResponse::from(&request);
        admitted.types = review.types;
        self.route(&request, admitted.clone()).await.unwrap_or(admitted)
    }

    async fn route(
        &self,
        request: &AdmissionRequest<DynamicObject>,
        admitted: AdmissionResponse,
    ) -> Option<AdmissionResponse> {
        let (pod, namespace) = (request.object.as_ref()?, request.namespace.as_deref()?);
        let is_new_pod = request.operation == Operation::Create && request.kind.kind == "Pod";
        let table = self.table.borrow().clone();
        if !is_new_pod
            || table.rules.is_empty()
            || !rules::is_routable(pod, namespace, &self.own_namespace)
        {
            return None;
        }
        let (workload, labels) = (Workload::of(pod, namespace), self.labels_of(namespace).await?);
        let destination = table.destination(&workload, pod.labels(), &labels)?;
        if !request.dry_run {
            self.metrics.routed.get_or_create(&[("profile", destination.to_owned())]).inc();
        }
        admitted.with_patch(serde_json::from_value(rules::patch(pod, destination)).ok()?).ok()
    }

    async fn labels_of(&self, namespace: &str) -> Option<Labels> {
        if let Some(known) = self.namespaces.get(&ObjectRef::new(namespace)) {
            return Some(known.labels().clone());
        }
        // A pod can arrive before the watch has delivered its new namespace, so the namespace is
        // read directly. Its name comes from the caller, who need not be the API server, and is
        // checked so that it cannot select another path.
        if !namespace.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return None;
        }
        let call = Call::get(format!("/api/v1/namespaces/{namespace}"));
        let found: Namespace =
            timeout(LOOKUP_DEADLINE, self.connection.fetch(&call)).await.ok()?.ok()?;
        Some(found.labels().clone())
    }
}
