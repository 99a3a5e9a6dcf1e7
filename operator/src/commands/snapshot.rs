//! `berth snapshot`: what scheduling needs of a cluster, as one `List` with an object on each line.

use std::{
    error::Error,
    io::{self, BufWriter, Write},
    marker::PhantomData,
    process::ExitCode,
};

use berth_crds::shared::counted;
use berth_scheduler::Kind;
use kube::Client;
use serde_json::{Value, value::RawValue};

use super::listing::{self, Collection, Forbidden};
use crate::{
    cluster_args::ClusterArgs,
    error::{Exit, remark},
    files::{
        VERSION_FIELD,
        cluster::{WORKLOADS, WorkloadKind},
        keep::Keep,
        printable, profiles,
    },
    stored::{self, Whole},
};

const PROFILE: &str = "SchedulerProfile";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub(crate) fn run(self) -> Exit {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(self.save())
    }

    async fn save(self) -> Exit {
        let config = self.cluster.config().await?;
        let client = Client::try_from(config)?;
        let version = Value::from(listing::version(&client).await?);
        let head =
            format!(r#"{{"apiVersion":"v1","kind":"List","{VERSION_FIELD}":{version},"items":["#);
        let mut list = List { out: BufWriter::new(io::stdout().lock()), head, saved: 0 };
        for collection in listing::collections() {
            save(&client, collection, &mut list).await?;
        }
        for collection in for_changes() {
            match save(&client, collection, &mut list).await {
                Err(error) if error.is::<Forbidden>() => {
                    let (error, kind) = (printable(&error.to_string()), collection.kind);
                    remark!("warning: {error}; `simulate --base` will know of no {kind}");
                }
                saved => saved?,
            }
        }
        remark!("saved {}", counted(list.close()?, "object"));
        Ok(ExitCode::SUCCESS)
    }
}

/// The collections that only `simulate --base` needs.
fn for_changes() -> impl Iterator<Item = Collection> {
    let workloads =
        WORKLOADS.iter().filter(|it| Kind::find(it.api_versions[0], it.name()).is_none());
    let workloads = workloads.map(|it| Collection {
        api_versions: it.api_versions,
        kind: it.name(),
        plural: it.plural,
    });
    workloads.chain([
        Collection {
            api_versions: &["autoscaling/v2"],
            kind: "HorizontalPodAutoscaler",
            plural: "horizontalpodautoscalers",
        },
        Collection {
            api_versions: &["scheduling.berth.dev/v1alpha1"],
            kind: PROFILE,
            plural: "schedulerprofiles",
        },
    ])
}

async fn save(
    client: &Client,
    collection: Collection,
    list: &mut List<impl Write>,
) -> Result<(), Box<dyn Error>> {
    let (kind, workload) =
        (collection.kind, WorkloadKind::find(collection.api_versions[0], collection.kind));
    if workload.is_none() && kind != PROFILE {
        let push = |keep: &Keep, mut item: Value| {
            let api_version = item["apiVersion"].take();
            keep.apply(&mut item);
            list.push(api_version, kind, item)
        };
        return listing::each_kept(client, collection, push).await;
    }
    // What is kept of these depends on fields that are not kept.
    let push = |api_version: &str, json: &RawValue| {
        let mut item = match stored::object(PhantomData::<Whole<Value>>, json) {
            Ok(Whole(item)) => item,
            Err(undecodable) => {
                listing::warn(kind, &undecodable);
                return Ok(());
            }
        };
        match workload {
            Some(workload) => workload.strip(&mut item),
            None if profiles::put_in_effect(&mut item) => Keep::of(kind).apply(&mut item),
            None => return Ok(()),
        }
        list.push(api_version.into(), kind, item)
    };
    listing::each(client, collection, push).await
}

/// It is closed only at the end, so the output of a failed snapshot is invalid JSON and cannot be
/// mistaken for a complete one.
struct List<W> {
    out: W,
    head: String,
    saved: usize,
}

impl<W: Write> List<W> {
    fn push(&mut self, api_version: Value, kind: &str, mut item: Value) -> io::Result<()> {
        (item["apiVersion"], item["kind"]) = (api_version, kind.into());
        writeln!(self.out, "{}", if self.saved == 0 { &self.head } else { "," })?;
        self.saved += 1;
        write!(self.out, "{item}")
    }

    /// Returns how many objects it has.
    fn close(mut self) -> io::Result<usize> {
        writeln!(self.out, "{}\n]}}", if self.saved == 0 { &self.head } else { "" })?;
        self.out.flush().map(|()| self.saved)
    }
}
