//! `berth snapshot`: what scheduling needs of a cluster, as one `List` with an object on each line.

use std::{
    error::Error,
    io::{self, BufWriter, Write},
    process::ExitCode,
    time::Duration,
};

use berth_scheduler::Kind;
use kube::{
    Client,
    api::ListParams,
    core::{ListMeta, Request},
};
use serde::Deserialize;
use serde_json::Value;

use super::counted;
use crate::{
    cli::{ClusterArgs, Exit, describe},
    files::keep::Keep,
};

const HEAD: &str = r#"{"apiVersion":"v1","kind":"List","items":["#;
const PAGE_SIZE: u32 = 500;
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);

/// A collection's `apiVersion`, kind and plural.
type Collection = (&'static str, &'static str, &'static str);

/// What the API server and its controllers apply to a new pod, which a simulation does for them.
const FOR_NEW_PODS: [Collection; 4] = [
    ("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses"),
    ("node.k8s.io/v1", "RuntimeClass", "runtimeclasses"),
    ("v1", "LimitRange", "limitranges"),
    ("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates"),
];

pub(crate) fn collections() -> impl Iterator<Item = Collection> {
    Kind::ALL
        .iter()
        .map(|kind| (kind.api_version(), kind.name(), kind.plural()))
        .chain(FOR_NEW_PODS)
}

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Deserialize)]
struct Page {
    metadata: ListMeta,
    items: Vec<serde_json::Map<String, Value>>,
}

impl Args {
    pub(crate) fn run(self) -> Exit {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(self.save())
    }

    async fn save(self) -> Exit {
        let config = self.cluster.config().await?;
        let client = Client::try_from(config)?;
        let mut out = BufWriter::new(io::stdout().lock());
        let mut saved = 0;
        // The List is closed only at the end, so a snapshot that failed cannot be taken for whole.
        for collection @ (api_version, kind, plural) in collections() {
            let keep = Keep::of(kind);
            let mut next = None;
            loop {
                let page = match fetch(&client, collection, next).await {
                    Ok(Some(page)) => page,
                    Ok(None) => break,
                    Err(error) => Err(format!("cannot list {plural}: {}", describe(&*error)))?,
                };
                for item in page.items {
                    let mut item = Value::Object(item);
                    keep.apply(&mut item);
                    (item["apiVersion"], item["kind"]) = (api_version.into(), kind.into());
                    writeln!(out, "{}", if saved == 0 { HEAD } else { "," })?;
                    write!(out, "{item}")?;
                    saved += 1;
                }
                next = page.metadata.continue_.filter(|token| !token.is_empty());
                if next.is_none() {
                    break;
                }
            }
        }
        writeln!(out, "{}\n]}}", if saved == 0 { HEAD } else { "" })?;
        out.flush()?;
        eprintln!("saved {}", counted(saved, "object"));
        Ok(ExitCode::SUCCESS)
    }
}

/// One page, or nothing if the cluster is too old to serve the collection.
async fn fetch(
    client: &Client,
    (api_version, kind, plural): Collection,
    continue_token: Option<String>,
) -> Result<Option<Page>, Box<dyn Error>> {
    let mut params = ListParams { continue_token, ..ListParams::default().limit(PAGE_SIZE) };
    if kind == "Pod" {
        params = params.fields("status.phase!=Succeeded,status.phase!=Failed");
    }
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let request = Request::new(format!("/{root}/{api_version}/{plural}")).list(&params)?;
    match tokio::time::timeout(PAGE_TIMEOUT, client.request(request)).await? {
        Ok(page) => Ok(Some(page)),
        Err(kube::Error::Api(status))
            if status.code == 404 && api_version.starts_with("resource.k8s.io/") =>
        {
            Ok(None)
        }
        Err(kube::Error::Api(status)) => Err(status.message.into()),
        Err(error) => Err(error.into()),
    }
}
