//! `berth simulate`: what profiles would do with a cluster, answered by the engine that schedules.
//!
//! The files are read once. Each profile then gets an engine of its own, in which every waiting pod
//! arrives at once and is tried until nothing more changes. With `--base` there is one engine, which
//! has the cluster's own profiles, and the files are a [`change`] to that cluster.

mod change;
mod cost;
mod html;
mod markdown;
mod replay;
mod report;
mod summary;
mod table;
mod timeline;
mod trial;
mod usage;
mod verdict;

use std::{
    collections::BTreeMap,
    error::Error,
    io::{self, BufWriter, Write},
    path::PathBuf,
    process::ExitCode,
};

use berth_crds::{SchedulerProfileSpec, resolve, resolved::Profile, shared::counted};
use berth_scheduler::Registry;
use clap::{ValueEnum, builder::NonEmptyStringValueParser};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use self::{
    cost::Prices,
    report::{Report, Run},
    trial::Settings,
};
use crate::{
    error::{Exit, remark},
    files::{
        self, Manifest, Message,
        cluster::{Change, Cluster, TargetCluster, WhatIf},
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
    /// The cluster, usually a snapshot. The other files are then a change to it, which is rolled out
    /// under the cluster's own profiles. Can be repeated
    #[arg(long, value_name = "FILE", conflicts_with_all = ["profiles", "afresh", "replay", "consolidate", "prices"])]
    base: Vec<PathBuf>,
    /// The namespace of objects that name none
    #[arg(short, long, default_value = "default", value_parser = NonEmptyStringValueParser::new())]
    namespace: String,
    /// Profiles to try, side by side. Can be repeated [default: kube-scheduler's defaults]
    #[arg(short, long = "profile", value_name = "FILE")]
    profiles: Vec<PathBuf>,
    /// Place the running pods again too, except those of DaemonSets and static pods
    #[arg(long)]
    afresh: bool,
    /// Let pods arrive at their creationTimestamp, and end after their annotation
    /// scheduling.berth.dev/duration
    #[arg(long)]
    replay: bool,
    /// Then move running pods so that nodes become empty, as the profile's spec.consolidation would
    #[arg(long, conflicts_with = "replay")]
    consolidate: bool,
    /// What a node of this instance type costs for an hour, unless it has the annotation
    /// scheduling.berth.dev/price. Can be repeated
    #[arg(long = "price", value_name = "TYPE=PRICE", value_delimiter = ',', value_parser = cost::of_instance_type)]
    prices: Vec<(String, f64)>,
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
    /// Exit with 3 if the change, or any profile, leaves such pods
    #[arg(long, value_name = "PODS", value_delimiter = ',')]
    fail_on: Vec<Gate>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Format {
    Table,
    Json,
    Html,
    Markdown,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Gate {
    Pending,
    Preempted,
}

impl Args {
    pub(crate) fn run(self, registry: &Registry) -> Exit {
        let report =
            if self.base.is_empty() { self.compare(registry) } else { self.judge(registry) };
        let Some(report) = report? else { return Ok(ExitCode::FAILURE) };

        let mut out = BufWriter::new(io::stdout().lock());
        match self.output {
            Format::Table => match &report.change {
                Some(change) => verdict::write(change, &mut out)?,
                None => table::write(&report, &mut out)?,
            },
            Format::Markdown => markdown::write(&report, &mut out)?,
            Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?,
            Format::Html => html::write(&report, &mut out)?,
        }
        out.flush()?;
        Ok(self.gate(&report))
    }

    /// A run for each profile, or `None` if one is invalid.
    fn compare(&self, registry: &Registry) -> Result<Option<Report>, Box<dyn Error>> {
        let Some(profiles) = self.read_profiles(registry)? else { return Ok(None) };
        let mut without = Without::new(&self.without);
        let what_if = WhatIf {
            afresh: self.afresh,
            replays: self.replay,
            loses: &mut |node| without.loses(node),
        };
        let mut cluster =
            Cluster::read_in(TargetCluster::empty(&self.namespace), &self.files, what_if)?;
        cluster.release = self.release.kubernetes_version.unwrap_or(cluster.release);

        let mut report = Report::new(&cluster, self.seed);
        std::mem::take(&mut cluster.warnings).into_messages().for_each(|it| report.warn(it));
        // A snapshot's profiles are not among the files by anyone's choice.
        for Manifest { json, place } in
            cluster.profiles.iter().filter(|it| it.json["metadata"]["uid"].is_null())
        {
            if !profiles.iter().any(|(name, _)| json["metadata"]["name"] == **name) {
                report.warn(place.message("this SchedulerProfile is ignored; try it with --profile, or as a change with --base"));
            }
        }
        without.check()?;
        if cluster.nodes().next().is_none() && cluster.lost_nodes == 0 {
            return Err("the files hold no Node; add the output of `berth snapshot`".into());
        }
        let prices = Prices::new(&cluster, &self.prices)?;
        let settings =
            Settings { seed: self.seed, replays: self.replay, consolidates: self.consolidate };
        for (name, profile) in profiles {
            let outcome = trial::run(&cluster, registry, &name, &profile, settings)?;
            report.runs.push(Run::new(name, &cluster, &outcome, prices.as_ref()));
        }
        Ok(Some(report))
    }

    /// The one run of a change, or `None` if a profile in it is invalid.
    fn judge(&self, registry: &Registry) -> Result<Option<Report>, Box<dyn Error>> {
        if self.base.iter().chain(&self.files).filter(|path| path.as_os_str() == "-").count() > 1 {
            return Err("standard input can be read only once".into());
        }
        let (mut base, mut change) = Change::read(&self.base, &self.files, &self.namespace)?;
        base.release = self.release.kubernetes_version.unwrap_or(base.release);
        if base.nodes().next().is_none() {
            return Err("--base holds no Node; give it the output of `berth snapshot`".into());
        }
        let mut without = Without::new(&self.without);
        let edits = change.edits(&mut |node| without.loses(node))?;
        without.check()?;
        change::run(base, change, edits, registry, self.seed)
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

/// The patterns of `--without`.
struct Without<'a> {
    all: &'a [String],
    unmatched: Vec<&'a String>,
}

impl<'a> Without<'a> {
    fn new(patterns: &'a [String]) -> Self {
        Self { all: patterns, unmatched: patterns.iter().collect() }
    }

    fn loses(&mut self, node: &ObjectMeta) -> bool {
        self.unmatched.retain(|pattern| !matches(pattern, node));
        self.all.iter().any(|pattern| matches(pattern, node))
    }

    /// A misspelt zone would remove no node, and the result would wrongly say that the cluster
    /// survives its loss.
    fn check(self) -> Result<(), String> {
        self.unmatched.first().map_or(Ok(()), |it| Err(format!("--without={it} matches no node")))
    }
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
