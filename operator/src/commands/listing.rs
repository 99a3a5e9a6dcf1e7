//! Reads whole collections from a cluster, for the commands that look at it once.

use std::{error::Error, io, marker::PhantomData, pin::pin, time::Duration};

use berth_scheduler::{Kind, ObjectKey, Release};
use futures::AsyncReadExt;
use kube::{Client, api::ListParams, core::Request};
use serde::de::DeserializeOwned;
use serde_json::{Value, value::RawValue};
use tokio::time::timeout;

use crate::{
    error::{describe, remark},
    files::{keep::Keep, printable},
    release::{ServerVersion, VERSION_PATH},
    stored::{self, RawPage, Undecodable, Whole},
};

const PAGE_SIZE: u32 = 500;
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);

/// The user lacks the right to list a collection.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Forbidden(String);

/// The objects of one kind.
#[derive(Clone, Copy)]
pub(crate) struct Collection {
    /// Those in which it can be read, the preferred one first.
    pub(crate) api_versions: &'static [&'static str],
    pub(crate) kind: &'static str,
    pub(crate) plural: &'static str,
}

impl From<Kind> for Collection {
    fn from(kind: Kind) -> Self {
        Self { api_versions: kind.api_versions(), kind: kind.name(), plural: kind.plural() }
    }
}

/// The collections that the API server and its controllers consult for a new pod. A simulation
/// needs them to do that work itself.
pub(super) const FOR_NEW_PODS: [Collection; 4] = [
    Collection {
        api_versions: &["scheduling.k8s.io/v1"],
        kind: "PriorityClass",
        plural: "priorityclasses",
    },
    Collection {
        api_versions: &["node.k8s.io/v1"],
        kind: "RuntimeClass",
        plural: "runtimeclasses",
    },
    Collection { api_versions: &["v1"], kind: "LimitRange", plural: "limitranges" },
    Collection {
        api_versions: &["resource.k8s.io/v1", "resource.k8s.io/v1beta2", "resource.k8s.io/v1beta1"],
        kind: "ResourceClaimTemplate",
        plural: "resourceclaimtemplates",
    },
];

/// Every collection that scheduling needs.
pub(crate) fn collections() -> impl Iterator<Item = Collection> {
    Kind::ALL.iter().copied().map(Collection::from).chain(FOR_NEW_PODS)
}

/// The cluster's version, which is one that stands for a [`Release`]. If the server forbids reading
/// it, there is a warning instead, since the objects may be readable all the same.
pub(super) async fn version(client: &Client) -> Result<Option<String>, Box<dyn Error>> {
    const FAILURE: &str = "cannot read the cluster's version";
    let failure = |error: &dyn Error| format!("{FAILURE}: {}", describe(error));
    let request = http::Request::get(VERSION_PATH).body(Vec::new())?;
    let answer = timeout(PAGE_TIMEOUT, client.request::<ServerVersion>(request)).await;
    let version = match answer.map_err(|error| failure(&error))? {
        Ok(server) => server.effective(),
        Err(kube::Error::Api(status)) if status.code == 403 => {
            let (cause, default) = (printable(&status.message), Release::default());
            remark!(
                "warning: {FAILURE}: {cause}; without --kubernetes-version, {default}'s rules hold"
            );
            return Ok(None);
        }
        Err(error) => return Err(failure(&error).into()),
    };
    version.parse::<Release>().map_err(|error| failure(&error))?;
    Ok(Some(version))
}

/// Calls `visit` with what [`Keep`] keeps of each object, its `apiVersion` and `kind` filled in.
pub(super) async fn each_kept(
    client: &Client,
    collection @ Collection { kind, .. }: Collection,
    mut visit: impl FnMut(&Keep, Value) -> io::Result<()>,
) -> Result<(), Box<dyn Error>> {
    let keep = Keep::of(kind);
    let read = |api_version: &str, raw: &RawValue| match keep.read(raw) {
        Ok(mut object) => {
            (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
            visit(&keep, object)
        }
        Err(error) => {
            warn(kind, &Undecodable::new(raw, error.to_string()));
            Ok(())
        }
    };
    each(client, collection, read).await
}

pub(super) fn warn(kind: &str, Undecodable { metadata, cause, .. }: &Undecodable) {
    let key = ObjectKey::new(&metadata.namespace, &metadata.name);
    remark!("warning: {}", printable(&format!("{kind} {key} cannot be decoded: {cause}")));
}

/// Calls `visit` with the `apiVersion` and the JSON of each object, in the first version that the
/// cluster serves. Finished pods are left out, unless they count towards a gang.
pub(super) async fn each(
    client: &Client,
    Collection { api_versions, kind, plural }: Collection,
    mut visit: impl FnMut(&'static str, &RawValue) -> io::Result<()>,
) -> Result<(), Box<dyn Error>> {
    let all = ListParams::default().limit(PAGE_SIZE);
    let selections = match kind {
        "Pod" => vec![
            all.clone().fields("status.phase!=Succeeded,status.phase!=Failed"),
            all.fields("status.phase=Succeeded").labels("scheduling.x-k8s.io/pod-group"),
        ],
        _ => vec![all],
    };
    for params in selections {
        for &api_version in api_versions {
            let visit = |json: &RawValue| visit(api_version, json);
            if each_of(client, (api_version, plural), params.clone(), visit).await? {
                break;
            }
        }
    }
    Ok(())
}

/// Calls `visit` with each object of a core kind that the field selector selects in one namespace.
pub(super) async fn each_within<K: DeserializeOwned>(
    client: &Client,
    namespace: &str,
    (plural, fields): (&str, &str),
    mut visit: impl FnMut(K),
) -> Result<(), Box<dyn Error>> {
    let path = format!("namespaces/{namespace}/{plural}");
    let params = ListParams::default().limit(PAGE_SIZE).fields(fields);
    let read = |json: &RawValue| {
        match stored::object(PhantomData::<Whole<K>>, json) {
            Ok(Whole(object)) => visit(object),
            Err(undecodable) => warn(plural, &undecodable),
        }
        Ok(())
    };
    each_of(client, ("v1", &path), params, read).await.map(drop)
}

/// Returns whether the cluster serves this `apiVersion` and plural.
async fn each_of(
    client: &Client,
    resource @ (_, plural): (&str, &str),
    mut params: ListParams,
    mut visit: impl FnMut(&RawValue) -> io::Result<()>,
) -> Result<bool, Box<dyn Error>> {
    let failure = |error: &dyn Error| format!("cannot list {plural}: {}", describe(error));
    loop {
        let fetched = timeout(PAGE_TIMEOUT, fetch(client, resource, &params)).await;
        let fetched = fetched.map_err(|error| failure(&error))?;
        let bytes = match fetched {
            Ok(Some(bytes)) => bytes,
            Ok(None) => return Ok(false),
            Err(error) if error.is::<Forbidden>() => return Err(Forbidden(failure(&*error)).into()),
            Err(error) => return Err(failure(&*error).into()),
        };
        let text = stored::text(&bytes);
        let page: RawPage = serde_json::from_str(&text).map_err(|error| failure(&error))?;
        page.items.into_iter().flatten().try_for_each(&mut visit)?;
        if page.metadata.next_page.is_empty() {
            return Ok(true);
        }
        params.continue_token = Some(page.metadata.next_page);
    }
}

/// One page, or nothing if the cluster is too old to serve the collection or lacks its CRD.
async fn fetch(
    client: &Client,
    (api_version, plural): (&str, &str),
    params: &ListParams,
) -> Result<Option<Vec<u8>>, Box<dyn Error>> {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let request = Request::new(format!("/{root}/{api_version}/{plural}")).list(params)?;
    match client.request_stream(request).await {
        Ok(body) => {
            let mut bytes = Vec::new();
            pin!(body).read_to_end(&mut bytes).await?;
            Ok(Some(bytes))
        }
        // Every cluster serves the core group, so a 404 there means that this is no cluster.
        Err(kube::Error::Api(status)) if status.code == 404 && root == "apis" => Ok(None),
        Err(kube::Error::Api(status)) => {
            let may_be_absent = status.code == 403 && root == "apis";
            // Quotas only add a hint to a gang's message, which is no reason to need a wider role.
            let is_dispensable = status.code == 403 && plural == Kind::ResourceQuota.plural();
            if is_dispensable || may_be_absent && is_absent(client, api_version, plural).await {
                return Ok(None);
            }
            // A role from before there were queues still serves.
            if status.code == 403 && plural == Kind::SchedulerQueue.plural() {
                remark!("warning: queues are left out: {}", printable(&status.message));
                return Ok(None);
            }
            Err(match status.code {
                403 => Forbidden(status.message).into(),
                _ => status.message.into(),
            })
        }
        Err(error) => Err(error.into()),
    }
}

/// A role without the collection is refused even where there is none, which discovery tells.
async fn is_absent(client: &Client, api_version: &str, plural: &str) -> bool {
    match client.list_api_group_resources(api_version).await {
        Ok(served) => served.resources.iter().all(|resource| resource.name != plural),
        Err(error) => matches!(error, kube::Error::Api(status) if status.code == 404),
    }
}
