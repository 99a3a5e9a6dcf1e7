//! `berth explain`: why a pod waits or where it would go, from the engine that schedules.
//!
//! The cluster is listed once into an engine that never takes a step, so nothing is written and no
//! operator is needed.

mod profiles;
mod report;
mod text;

use std::{
    collections::BTreeMap,
    error::Error,
    io::{self, BufWriter, Write},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use berth_scheduler::{
    Engine, Input, Kind, KindVersion, ObjectKey, Options, Pod, Registry, Release, Time,
};
use clap::ValueEnum;
use kube::Client;
use serde_json::{Value, value::RawValue};

use self::{profiles::Profiles, report::Explained};
use super::listing;
use crate::{
    cluster_args::ClusterArgs,
    error::{Exit, remark},
    files::{
        cluster::{Cluster, TargetCluster, WhatIf},
        printable,
    },
    release::ReleaseArgs,
    stored,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The pod, pending or bound [default: all pending pods of the namespace]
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
        let now = Time::from_unix(SystemTime::now().duration_since(UNIX_EPOCH)?);
        let mut engine = Engine::new(registry.clone(), Options::default());
        let release = match self.release.kubernetes_version {
            Some(release) => release,
            None => {
                listing::version(&client).await?.map_or(Ok(Release::default()), |it| it.parse())?
            }
        };
        engine.handle(now, Input::Release(release));

        // The files' objects are applied before the cluster's, so that an object which already
        // exists ends up as the cluster has it.
        let unapplied = self.read_files(&client, &namespace).await?;
        // Their waiting pods are applied too, or the engine would not see a gang's other members.
        let members = unapplied.pods.iter().filter(|member| member.pod.node_name().is_none());
        let members = members.map(|member| member.object.clone());
        for object in unapplied.objects.into_iter().chain(members) {
            engine.handle(now, Input::Applied(object));
        }
        load_cluster(&client, &mut engine, now).await?;
        let mut pods: Vec<_> = unapplied.pods.into_iter().map(|member| member.pod).collect();
        if self.filename.is_empty() {
            pods = self.choose_pods(&engine, &namespace)?;
        }

        let mut profiles = match &self.profile {
            Some(path) => Profiles::from_file(path, registry)?,
            None => Profiles::from_cluster(&client, registry).await?,
        };
        for pod in &pods {
            profiles.start(pod.scheduler_name(), &mut engine, now)?;
        }
        let explained = pods.iter().filter_map(|pod| {
            Some(Explained {
                pod: pod.key().to_string(),
                scheduler_name: pod.scheduler_name(),
                profile: profiles.name_for(pod.scheduler_name()),
                node: pod.node_name(),
                explanation: engine.explain(now, pod.scheduler_name(), pod)?,
            })
        });

        let mut out = BufWriter::new(io::stdout().lock());
        match self.output {
            Format::Text if pods.is_empty() => remark!("no pod is pending"),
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
        let what_if = WhatIf { afresh: true, loses: &mut |_| false };
        let mut cluster = Cluster::read_in(target, &self.filename, what_if)?;
        for warning in std::mem::take(&mut cluster.warnings).into_messages() {
            remark!("{}", warning.labelled("warning"));
        }
        if cluster.pods.is_empty() {
            return Err("the files hold no pod, and no workload that would create one".into());
        }
        Ok(cluster)
    }

    fn choose_pods(&self, engine: &Engine, namespace: &str) -> Result<Vec<Arc<Pod>>, String> {
        let Some(name) = &self.pod else {
            let is_wanted = |pod: &&Arc<Pod>| {
                pod.node_name().is_none() && (self.all_namespaces || pod.namespace() == namespace)
            };
            let mut pending: Vec<_> = engine.pods().filter(is_wanted).cloned().collect();
            pending.sort_unstable_by(|first, second| first.key().cmp(second.key()));
            return Ok(pending);
        };
        let name = ["pod/", "pods/", "po/"]
            .iter()
            .find_map(|kind| name.strip_prefix(kind))
            .unwrap_or(name);
        let key = ObjectKey::new(namespace, name);
        if let Some(pod) = engine.pods().find(|pod| *pod.key() == key) {
            return Ok(vec![pod.clone()]);
        }
        let elsewhere =
            engine.pods().filter(|pod| pod.name() == name).map(|pod| pod.namespace()).min();
        let hint = elsewhere.map(|other| format!("; try -n {other}")).unwrap_or_default();
        Err(printable(&format!(
            "pod {name:?} is not in namespace {namespace:?}, or has finished{hint}"
        )))
    }
}

async fn load_cluster(
    client: &Client,
    engine: &mut Engine,
    now: Time,
) -> Result<(), Box<dyn Error>> {
    for kind in Kind::ALL {
        let apply = |api_version: &str, json: &RawValue| {
            let version = KindVersion::find(api_version, kind.name()).unwrap_or((*kind).into());
            let object = stored::object(version, json).map(Some).unwrap_or_else(|undecodable| {
                listing::warn(kind.name(), &undecodable);
                undecodable.stand_in(*kind)
            });
            object.into_iter().for_each(|object| engine.handle(now, Input::Applied(object)));
            Ok(())
        };
        listing::each(client, (*kind).into(), apply).await?;
    }
    Ok(())
}
