//! `berth snapshot`: what scheduling needs of a cluster, as one `List` with an object on each line.

use std::{
    io::{self, BufWriter, Write},
    process::ExitCode,
};

use berth_crds::shared::counted;
use kube::Client;

use super::listing;
use crate::{
    cluster_args::ClusterArgs,
    error::{Exit, remark},
    files::{VERSION_FIELD, keep::Keep},
};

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
        let version = serde_json::Value::from(listing::version(&client).await?);
        let head =
            format!(r#"{{"apiVersion":"v1","kind":"List","{VERSION_FIELD}":{version},"items":["#);
        let mut out = BufWriter::new(io::stdout().lock());
        let mut saved = 0;
        // The List is closed only at the end, so the output of a failed snapshot is invalid JSON
        // and cannot be mistaken for a complete one.
        for collection in listing::collections() {
            let save = |keep: &Keep, mut item: serde_json::Value| {
                let api_version = item["apiVersion"].take();
                keep.apply(&mut item);
                (item["apiVersion"], item["kind"]) = (api_version, collection.kind.into());
                writeln!(out, "{}", if saved == 0 { &head } else { "," })?;
                saved += 1;
                write!(out, "{item}")
            };
            listing::each_kept(&client, collection, save).await?;
        }
        writeln!(out, "{}\n]}}", if saved == 0 { &head } else { "" })?;
        out.flush()?;
        remark!("saved {}", counted(saved, "object"));
        Ok(ExitCode::SUCCESS)
    }
}
