//! `berth explain`: why a pod waits, where it would go, or why it went where it did.
//!
//! With the right to read the cluster, the answer comes from the engine that schedules (`live`).
//! Without it, and for a pod that is gone, it comes from what the scheduler has recorded (`records`).

mod live;
mod profiles;
mod records;
mod report;
mod text;
mod unserved;

use std::{
    collections::BTreeMap,
    error::Error,
    io::{self, BufWriter, Write},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
};

use berth_scheduler::{Kind, ObjectKey, Pod, Registry, Release};
use clap::ValueEnum;
use kube::Client;
use serde_json::Value;

use self::{live::LiveCluster, profiles::Profiles, report::Explained};
use super::listing::{self, Forbidden};
use crate::{
    cluster_args::ClusterArgs,
    error::{Exit, remark},
    files::{
        cluster::{Cluster, TargetCluster, WhatIf},
        printable,
    },
    release::ReleaseArgs,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The pod: pending, bound or recently gone [default: all pending pods of the namespace]
    #[arg(value_name = "POD")]
    pod: Option<String>,
    /// The namespace [default: that of the kubeconfig's context]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Explain the pending pods of all namespaces
    #[arg(short = 'A', long, conflicts_with_all = ["pod", "filename"])]
    all_namespaces: bool,
    /// Explain the pods or workloads in a file as if they were created now. Can be repeated
    #[arg(short, long, value_name = "FILE", conflicts_with = "pod")]
    filename: Vec<PathBuf>,
    /// Judge by this profile, not by the one that serves the pod's schedulerName
    #[arg(short, long, value_name = "FILE")]
    profile: Option<PathBuf>,
    #[command(flatten)]
    release: ReleaseArgs,
    /// The form of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    #[command(flatten)]
    cluster: ClusterArgs,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Args {
    pub(crate) fn run(self, registry: &Registry) -> Exit {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(self.explain(registry))
    }

    async fn explain(self, registry: &Registry) -> Exit {
        let config = self.cluster.config().await?;
        let namespace = self.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let client = Client::try_from(config)?;
        let name = self.pod.as_deref().map(|name| {
            ["pod/", "pods/", "po/"].iter().find_map(|kind| name.strip_prefix(kind)).unwrap_or(name)
        });

        let needs_cluster =
            self.all_namespaces || !self.filename.is_empty() || self.profile.is_some();
        let missing = match self.load(&client, &namespace, name, registry).await {
            Ok((mut cluster, pods)) if name.is_none() || !pods.is_empty() => {
                return self.print(cluster.explain(&pods)?);
            }
            Ok((cluster, _)) => {
                let namesakes = cluster.pods().filter(|pod| Some(pod.name()) == name);
                namesakes
                    .map(|pod| format!("; try -n {}", pod.namespace()))
                    .min()
                    .unwrap_or_default()
            }
            Err(error) if error.is::<Forbidden>() && needs_cluster => {
                let hint = "-A, -f and -p need to read the whole cluster; without them, rights in one namespace are enough";
                return Err(format!("{error}; {hint}").into());
            }
            Err(error) if error.is::<Forbidden>() => {
                remark!(
                    "showing what the scheduler has recorded, since you may not read the whole cluster"
                );
                String::new()
            }
            Err(error) => return Err(error),
        };
        let recorded = records::read(&client, &namespace, name).await?;
        if let (Some(name), []) = (name, &*recorded) {
            let error = format!(
                "pod {name:?} is not in namespace {namespace:?}, and no Event tells of it{missing}"
            );
            return Err(printable(&error).into());
        }
        if !missing.is_empty() {
            remark!(
                "{}",
                printable(&format!("the pod is not in namespace {namespace:?}{missing}"))
            );
        }
        self.print(recorded.into_iter())
    }

    /// The cluster, and the pods in it or in the files that are asked about.
    async fn load(
        &self,
        client: &Client,
        namespace: &str,
        name: Option<&str>,
        registry: &Registry,
    ) -> Result<(LiveCluster, Vec<Arc<Pod>>), Box<dyn Error>> {
        let release = match self.release.kubernetes_version {
            Some(release) => release,
            None => {
                listing::version(client).await?.map_or(Ok(Release::default()), |it| it.parse())?
            }
        };
        let profiles = match &self.profile {
            Some(path) => Profiles::from_file(path, registry)?,
            None => Profiles::from_cluster(client, registry).await?,
        };
        let mut cluster = LiveCluster::new(registry, profiles, release)?;

        // The files' objects are applied before the cluster's, so that an object which already
        // exists ends up as the cluster has it.
        let unapplied = self.read_files(client, namespace).await?;
        unapplied.objects.into_iter().for_each(|object| cluster.apply(object));
        let named = name.map(|name| ObjectKey::new(namespace, name));
        cluster.load(client, named.as_ref()).await?;
        if !self.filename.is_empty() {
            let pods = cluster.admit(unapplied.pods.into_iter().map(|member| member.object));
            return Ok((cluster, pods));
        }

        let is_wanted = |pod: &&Arc<Pod>| match &named {
            Some(key) => pod.key() == key,
            None => {
                pod.node_name().is_none() && (self.all_namespaces || pod.namespace() == namespace)
            }
        };
        let mut pods: Vec<_> = cluster.pods().filter(is_wanted).cloned().collect();
        pods.sort_unstable_by(|first, second| first.key().cmp(second.key()));
        Ok((cluster, pods))
    }

    fn print(&self, explained: impl Iterator<Item = Explained>) -> Exit {
        let (mut explained, mut out) = (explained.peekable(), BufWriter::new(io::stdout().lock()));
        match self.output {
            Format::Text if explained.peek().is_none() => remark!("no pod is pending"),
            Format::Text => text::write(explained, &mut out)?,
            Format::Json => {
                let pods: Vec<_> = explained.collect();
                serde_json::to_writer_pretty(&mut out, &BTreeMap::from([("pods", pods)]))?;
                writeln!(out)?;
            }
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }

    /// The files' objects, with their pods as this cluster's API server would admit them.
    async fn read_files(
        &self,
        client: &Client,
        namespace: &str,
    ) -> Result<Cluster, Box<dyn Error>> {
        if self.filename.is_empty() {
            return Ok(Cluster::default());
        }
        let mut objects = Vec::new();
        for collection in listing::FOR_NEW_PODS.into_iter().chain([Kind::StorageClass.into()]) {
            listing::each_kept(client, collection, |_, object| {
                objects.push(object);
                Ok(())
            })
            .await?;
        }
        let target = TargetCluster { namespace, objects: Value::Array(objects).to_string() };
        let what_if = WhatIf { afresh: true, replays: false, loses: &mut |_| false };
        let mut cluster = Cluster::read_in(target, &self.filename, what_if)?;
        for warning in std::mem::take(&mut cluster.warnings).into_messages() {
            remark!("{}", warning.labelled("warning"));
        }
        if cluster.pods.is_empty() {
            return Err("the files hold no pod, and no workload that would create one".into());
        }
        Ok(cluster)
    }
}
