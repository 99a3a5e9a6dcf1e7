//! Reads whole collections from a cluster, for the commands that look at it once.

use std::{error::Error, io, time::Duration};

use berth_scheduler::Kind;
use kube::{
    Client,
    api::ListParams,
    core::{ListMeta, Request},
};
use serde::Deserialize;
use serde_json::Value;

use crate::error::describe;

const PAGE_SIZE: u32 = 500;
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);

/// A collection's `apiVersion`, kind and plural.
pub(super) type Collection = (&'static str, &'static str, &'static str);

/// The collections that the API server and its controllers consult for a new pod. A simulation
/// needs them to do that work itself.
pub(super) const FOR_NEW_PODS: [Collection; 4] = [
    ("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses"),
    ("node.k8s.io/v1", "RuntimeClass", "runtimeclasses"),
    ("v1", "LimitRange", "limitranges"),
    ("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates"),
];

/// Every collection that scheduling needs.
pub(crate) fn collections() -> impl Iterator<Item = Collection> {
    Kind::ALL
        .iter()
        .map(|kind| (kind.api_version(), kind.name(), kind.plural()))
        .chain(FOR_NEW_PODS)
}

#[derive(Deserialize)]
struct Page {
    metadata: ListMeta,
    items: Vec<serde_json::Map<String, Value>>,
}

/// Calls `visit` with each object, its `apiVersion` and `kind` filled in. Finished pods are left
/// out, unless they count towards a gang.
pub(super) async fn each(
    client: &Client,
    collection @ (_, kind, _): Collection,
    mut visit: impl FnMut(Value) -> io::Result<()>,
) -> Result<(), Box<dyn Error>> {
    let all = ListParams::default().limit(PAGE_SIZE);
    if kind != "Pod" {
        return each_of(client, collection, all, visit).await;
    }
    let unfinished = all.clone().fields("status.phase!=Succeeded,status.phase!=Failed");
    each_of(client, collection, unfinished, &mut visit).await?;
    let members = all.fields("status.phase=Succeeded").labels("scheduling.x-k8s.io/pod-group");
    each_of(client, collection, members, visit).await
}

async fn each_of(
    client: &Client,
    collection @ (api_version, kind, plural): Collection,
    mut params: ListParams,
    mut visit: impl FnMut(Value) -> io::Result<()>,
) -> Result<(), Box<dyn Error>> {
    loop {
        let fetched = fetch(client, collection, &params).await;
        let Some(page) =
            fetched.map_err(|error| format!("cannot list {plural}: {}", describe(&*error)))?
        else {
            return Ok(());
        };
        for mut item in page.items.into_iter().map(Value::Object) {
            (item["apiVersion"], item["kind"]) = (api_version.into(), kind.into());
            visit(item)?;
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(());
        }
    }
}

/// One page, or nothing if the cluster is too old to serve the collection or lacks its CRD.
async fn fetch(
    client: &Client,
    (api_version, _, plural): Collection,
    params: &ListParams,
) -> Result<Option<Page>, Box<dyn Error>> {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let request = Request::new(format!("/{root}/{api_version}/{plural}")).list(params)?;
    match tokio::time::timeout(PAGE_TIMEOUT, client.request(request)).await? {
        Ok(page) => Ok(Some(page)),
        // Every cluster serves the core group, so a 404 there means that this is no cluster.
        Err(kube::Error::Api(status)) if status.code == 404 && root == "apis" => Ok(None),
        Err(kube::Error::Api(status)) => Err(status.message.into()),
        Err(error) => Err(error.into()),
    }
}
