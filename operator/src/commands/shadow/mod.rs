//! `berth shadow`: what berth would have done with the pods that another scheduler decides.
//!
//! The operator's watches feed a [`Shadow`], whose engine never takes a step. So nothing is written,
//! and nothing has to be installed.

mod progress;
mod report;
mod session;

use std::{
    error::Error,
    io::{self, BufWriter, Write},
    path::PathBuf,
    pin::pin,
    process::ExitCode,
    time::Duration,
};

use berth_crds::{SchedulerProfileSpec, is_dns_subdomain, resolve, shared::DEFAULT_SCHEDULER};
use berth_scheduler::{Profile, Registry, Shadow};
use clap::ValueEnum;
use jiff::SignedDuration;
use tokio::{
    runtime::{self, LocalOptions},
    time::sleep,
};

use self::{report::Report, session::Session};
use crate::{
    cluster_args::ClusterArgs,
    error::{Exit, remark},
    files,
    release::ReleaseArgs,
    run::{follower::Follower, stop_signal},
};

/// How long the decisions that were seen before the end may delay it.
const FINISH_DEADLINE: Duration = Duration::from_secs(5);

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Decide by the SchedulerProfile in this file [default: kube-scheduler's defaults]
    #[arg(short, long, value_name = "FILE")]
    profile: Option<PathBuf>,
    /// Compare the decisions on the pods that name this scheduler
    #[arg(long, value_name = "NAME", default_value = DEFAULT_SCHEDULER, value_parser = parse_name)]
    scheduler_name: String,
    /// That scheduler's setting, which says when a sample can explain a difference; 0 is adaptive
    #[arg(long, value_name = "PERCENT", default_value_t = 0)]
    #[arg(value_parser = clap::value_parser!(u8).range(..=100))]
    percentage_of_nodes_to_score: u8,
    /// Stop this long after the cluster has been read, such as 90s, 10m or 8h [default: on Ctrl-C]
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
    duration: Option<Duration>,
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
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build_local(LocalOptions::default())?;
        let report = runtime.block_on(self.follow(registry));
        // A name lookup that hangs must not hold up the exit.
        runtime.shutdown_background();
        let report = report?;

        let mut out = BufWriter::new(io::stdout().lock());
        match self.output {
            Format::Text => report.write_text(&mut out)?,
            Format::Json => {
                serde_json::to_writer_pretty(&mut out, &report)?;
                writeln!(out)?;
            }
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }

    async fn follow(&self, registry: &Registry) -> Result<Report<'_>, Box<dyn Error>> {
        let (profile_name, profile) = self.profile(registry)?;
        let mut shadow = Shadow::new(registry.clone(), &profile)?;
        shadow.set_percentage_of_nodes_to_score(self.percentage_of_nodes_to_score);
        let (config, release) = (self.cluster.config().await?, self.release.kubernetes_version);
        let follower = Follower::start(&config, release, profile.gangs().is_some()).await?;
        let mut session = Session::new(shadow, follower);

        let mut interrupt = pin!(stop_signal()?);
        tokio::select! {
            result = session.start() => result?,
            () = &mut interrupt => return Err("stopped before the cluster had been read".into()),
        }
        remark!("following the pods of {}; Ctrl-C gives the summary", self.scheduler_name);
        tokio::select! {
            error = session.follow() => return Err(error.into()),
            () = sleep(self.duration.unwrap_or(Duration::MAX)) => {}
            () = interrupt => {}
        }
        let second_interrupt = stop_signal()?;
        tokio::select! {
            result = session.stop() => result?,
            () = sleep(FINISH_DEADLINE) => {}
            () = second_interrupt => {}
        }

        let (release, summary) = session.finish();
        Ok(Report {
            scheduler_name: &self.scheduler_name,
            profile: profile_name,
            kubernetes_version: release.to_string(),
            summary,
        })
    }

    /// The profile, with its name if it has one. It runs under the other scheduler's name, because the
    /// engine would otherwise ignore that one's nominations.
    fn profile(&self, registry: &Registry) -> Result<(Option<String>, Profile), Box<dyn Error>> {
        let (name, mut profile) = match &self.profile {
            Some(path) => files::only_profile(path, registry).map(|(name, it)| (Some(name), it))?,
            None => {
                let spec = SchedulerProfileSpec::default();
                let defaults = resolve("default", &spec, &registry.catalog()).profile;
                (None, defaults.map_err(|_| "the default plugins are not registered")?)
            }
        };
        profile.scheduler_name.clone_from(&self.scheduler_name);
        if !profile.extenders.is_empty() {
            remark!("warning: the profile's extenders are not called, and may choose other nodes");
        }
        Ok((name, profile))
    }
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    let error = "a scheduler's name has only lower-case letters, digits, '-' and '.'";
    is_dns_subdomain(text).then(|| text.to_owned()).ok_or(error)
}

fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse::<SignedDuration>().ok().and_then(|it| it.try_into().ok());
    duration.ok_or("give a length of time in hours, minutes or seconds, such as 10m or 1h30m")
}
