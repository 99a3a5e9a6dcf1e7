//! `berth simulate`: what profiles would do with a cluster, answered by the engine that schedules.
//!
//! The files are read once. Each profile then gets an engine of its own, in which every waiting pod
//! arrives at once and is tried until nothing more changes.

mod html;
mod report;
mod table;
mod trial;
mod usage;

use std::{
    collections::BTreeMap,
    error::Error,
    io::{self, BufWriter, Write},
    path::PathBuf,
    process::ExitCode,
};

use berth_crds::{SchedulerProfileSpec, resolve, resolved::Profile, shared::counted};
use berth_scheduler::Registry;
use clap::ValueEnum;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use self::report::{Report, Run};
use crate::{
    error::{Exit, remark},
    files::{
        self, Message,
        cluster::{Cluster, WhatIf},
        field, profiles,
    },
    release::ReleaseArgs,
};

/// The exit code for `--fail-on`. It differs from 1, which is any error, and from 2, which is a
/// wrong command line.
const GATE_FAILED: u8 = 3;

type NamedProfiles = Vec<(String, Profile)>;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Snapshots or manifests: YAML or JSON files, folders of them, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Profiles to try, side by side. Can be repeated [default: kube-scheduler's defaults]
    #[arg(short, long = "profile", value_name = "FILE")]
    profiles: Vec<PathBuf>,
    /// Place the running pods again too, except those of DaemonSets and static pods
    #[arg(long)]
    afresh: bool,
    /// Leave out a node, or all nodes with these labels, and place their pods elsewhere. Can be
    /// repeated
    #[arg(long, value_name = "NAME|KEY=VALUE,...")]
    without: Vec<String>,
    #[command(flatten)]
    release: ReleaseArgs,
    /// Decides between nodes that score the same
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The form of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    /// Exit with 3 if any profile leaves such pods
    #[arg(long, value_name = "PODS", value_delimiter = ',')]
    fail_on: Vec<Gate>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Table,
    Json,
    Html,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Gate {
    Pending,
    Preempted,
}

impl Args {
    pub(crate) fn run(self, registry: &Registry) -> Exit {
        let Some(profiles) = self.read_profiles(registry)? else { return Ok(ExitCode::FAILURE) };
        let cluster = self.read_cluster()?;
        let mut report = Report::new(&cluster, self.seed);
        for (name, profile) in profiles {
            let outcome = trial::run(&cluster, registry, &name, &profile, self.seed)?;
            report.runs.push(Run::new(name, &cluster, outcome));
        }

        let mut out = BufWriter::new(io::stdout().lock());
        match self.output {
            Format::Table => table::write(&report, &mut out)?,
            Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?,
            Format::Html => html::write(&report, &mut out)?,
        }
        out.flush()?;
        Ok(self.gate(&report))
    }

    /// The profiles by name. If any is invalid, this prints the errors and returns `None`.
    fn read_profiles(&self, registry: &Registry) -> Result<Option<NamedProfiles>, Box<dyn Error>> {
        let mut valid = Vec::new();
        let mut errors = Vec::new();
        for path in &self.profiles {
            let mut holds_one = false;
            files::read(&[path], &mut |manifest| {
                let Some(checked) = profiles::check(&manifest, registry) else { return Ok(()) };
                holds_one = true;
                checked.warnings.into_iter().for_each(warn);
                match checked.profile {
                    Err(found) => errors.extend(found),
                    Ok(mut profile) => {
                        if !std::mem::take(&mut profile.extenders).is_empty() {
                            let text = "are not called in a simulation";
                            warn(checked.place.message_at(&field("spec.extenders"), text));
                        }
                        valid.push((checked.name, profile));
                    }
                }
                Ok(())
            })?;
            if !holds_one {
                return Err(format!("{} holds no SchedulerProfile", path.display()).into());
            }
        }
        if !errors.is_empty() {
            errors.into_iter().for_each(|error| remark!("{}", error.labelled("error")));
            return Ok(None);
        }
        if self.profiles.is_empty() {
            let defaults =
                resolve("default", &SchedulerProfileSpec::default(), &registry.catalog());
            valid.extend(defaults.profile.map(|profile| ("default".to_owned(), profile)));
        }

        // Two versions of one profile are often compared, so repeated names are numbered to keep
        // the columns apart.
        let mut uses = BTreeMap::<String, usize>::new();
        for (name, _) in &mut valid {
            let count = uses.entry(name.clone()).or_default();
            *count += 1;
            if *count > 1 {
                *name = format!("{name} ({count})");
            }
        }
        Ok(Some(valid))
    }

    fn read_cluster(&self) -> Result<Cluster, Box<dyn Error>> {
        let mut unmatched: Vec<_> = self.without.iter().collect();
        let mut loses = |node: &ObjectMeta| {
            unmatched.retain(|pattern| !matches(pattern, node));
            self.without.iter().any(|pattern| matches(pattern, node))
        };
        let what_if = WhatIf { afresh: self.afresh, loses: &mut loses };
        let mut cluster = Cluster::read(&self.files, what_if)?;
        cluster.release = self.release.kubernetes_version.unwrap_or(cluster.release);
        std::mem::take(&mut cluster.warnings).into_messages().for_each(warn);
        // A misspelt zone would remove no node, and the result would wrongly say that the cluster
        // survives its loss.
        if let Some(pattern) = unmatched.first() {
            return Err(format!("--without={pattern} matches no node").into());
        }
        if cluster.nodes().next().is_none() && cluster.lost_nodes == 0 {
            return Err("the files hold no Node; add the output of `berth snapshot`".into());
        }
        Ok(cluster)
    }

    fn gate(&self, report: &Report) -> ExitCode {
        let mut exit = ExitCode::SUCCESS;
        for run in &report.runs {
            for gate in &self.fail_on {
                let (count, state) = match gate {
                    Gate::Pending => (run.pending, "pending"),
                    Gate::Preempted => (run.preempted, "preempted"),
                };
                if count > 0 {
                    remark!("failed: {} leaves {} {state}", run.profile, counted(count, "pod"));
                    exit = ExitCode::from(GATE_FAILED);
                }
            }
        }
        exit
    }
}

fn warn(message: Message) {
    remark!("{}", message.labelled("warning"));
}

/// Whether `pattern` is the node's name, or a list of labels that the node has all of.
fn matches(pattern: &str, node: &ObjectMeta) -> bool {
    pattern.split(',').all(|part| match part.split_once('=') {
        Some((key, value)) => {
            node.labels.as_ref().and_then(|labels| labels.get(key)).is_some_and(|it| it == value)
        }
        None => node.name.as_deref() == Some(part),
    })
}
