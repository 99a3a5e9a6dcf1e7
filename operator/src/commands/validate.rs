//! `berth validate`: checks profiles and queues as the operator would, without a cluster.

use std::{
    collections::BTreeMap,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use berth_crds::{
    FieldPath, Origin, resolved::Profile, shared::DEFAULT_SCHEDULER, shared::counted,
};
use berth_scheduler::Registry;

use crate::{
    error::Exit,
    files::{self, Message, field, profiles, queues},
};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// YAML or JSON files, folders of them, or - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Exit with 1 on warnings too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    flags: OperatorFlags,
}

/// The flags of `berth run` on which a profile can depend.
#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "The operator's flags, which silence the warning that one is needed")]
pub(super) struct OperatorFlags {
    /// An origin at which extenders may be called
    #[arg(long, value_name = "ORIGIN")]
    allow_extender: Vec<Origin>,
    /// Profiles may route pods to themselves
    #[arg(long)]
    allow_routing: bool,
    /// Profiles may move running pods
    #[arg(long)]
    allow_consolidation: bool,
    /// A profile may serve the name default-scheduler
    #[arg(long)]
    allow_default_scheduler: bool,
}

impl OperatorFlags {
    /// The fields of `profile` that an operator with these flags refuses, and what each needs.
    pub(super) fn missing_for(&self, profile: &Profile) -> Vec<(FieldPath, String)> {
        let mut missing = Vec::new();
        if profile.scheduler_name == DEFAULT_SCHEDULER && !self.allow_default_scheduler {
            missing.push((field("spec.schedulerName"), "--allow-default-scheduler".to_owned()));
        }
        if profile.route.is_some() && !self.allow_routing {
            missing.push((field("spec.route"), "--allow-routing".to_owned()));
        }
        if profile.consolidation.as_ref().is_some_and(|it| it.evicts) && !self.allow_consolidation {
            missing.push((field("spec.consolidation.mode"), "--allow-consolidation".to_owned()));
        }
        for extender in &profile.extenders {
            if !self.allow_extender.contains(&extender.origin) {
                let path = field("spec.extenders").index(extender.index).field("urlPrefix");
                missing.push((path, format!("--allow-extender={}", extender.origin)));
            }
        }
        let needs = |(path, flag)| (path, format!("needs berth to run with {flag}"));
        missing.into_iter().map(needs).collect()
    }
}

impl Args {
    pub(crate) fn run(self, registry: &Registry) -> Exit {
        let (mut errors, mut warnings) = (Vec::<Message>::new(), Vec::<Message>::new());
        let (mut profiles, mut queues, mut saw_upstream_config) = (0, 0, false);
        let mut holders = BTreeMap::new();
        let unreadable = files::read_all(&self.files, &mut |manifest| {
            saw_upstream_config |= manifest.kind() == "KubeSchedulerConfiguration";
            if let Some(found) = queues::check(&manifest) {
                queues += 1;
                errors.extend(found);
            }
            let Some(checked) = profiles::check(&manifest, registry) else { return Ok(()) };
            profiles += 1;
            warnings.extend(checked.warnings);
            match checked.profile {
                Err(found) => errors.extend(found),
                Ok(profile) => {
                    warnings.extend(checked.place.messages(self.flags.missing_for(&profile)));
                    let name = profile.scheduler_name;
                    let holder = holders.entry(name.clone()).or_insert(checked.name.clone());
                    if *holder != checked.name {
                        errors.push(checked.place.message_at(
                            &field("spec.schedulerName"),
                            format_args!("profile {holder:?} is also {name:?}; only one can serve"),
                        ));
                    }
                }
            }
            Ok(())
        });
        errors.extend(unreadable);
        if profiles + queues == 0 && errors.is_empty() {
            let hint = "; `berth import` makes one of a KubeSchedulerConfiguration";
            let hint = if saw_upstream_config { hint } else { "" };
            return Err(format!("the files hold no SchedulerProfile{hint}").into());
        }

        let fails = !errors.is_empty() || (self.strict && !warnings.is_empty());
        let checked = match (counted(profiles, "profile"), queues) {
            (profiles, 0) => profiles,
            (profiles, queues) => format!("{profiles} and {}", counted(queues, "queue")),
        };
        let summary = format!(
            "{}: {}, {}",
            checked,
            counted(errors.len(), "error"),
            counted(warnings.len(), "warning"),
        );
        let mut out = io::stdout().lock();
        for (label, messages) in [("error", errors), ("warning", warnings)] {
            for message in messages {
                writeln!(out, "{}", message.labelled(label))?;
            }
        }
        writeln!(out, "{summary}")?;
        Ok(if fails { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}
