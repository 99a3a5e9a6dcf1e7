//! `berth import`: from kube-scheduler's configuration to profiles.
//!
//! Each entry of `profiles` is edited as JSON into a spec, which is then judged like any other.
//! Messages point into the user's file, never into the result. Nothing is printed unless all of it
//! is valid.

mod convert;
mod draft;
mod retired;

use std::{
    collections::BTreeSet,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use berth_crds::{
    Catalog, Cause, FieldPath, SchedulerProfile, Suggestion, is_dns_subdomain, parse_spec,
    resolve_json, shared::DEFAULT_SCHEDULER,
};
use serde_json::{Value, json};

use self::draft::Draft;
use super::validate::OperatorFlags;
use crate::{
    error::{Exit, remark},
    files::{self, Manifest, Message, field},
};

const KIND: &str = "KubeSchedulerConfiguration";
const VERSIONS: [&str; 3] = [
    "kubescheduler.config.k8s.io/v1",
    "kubescheduler.config.k8s.io/v1beta3",
    "kubescheduler.config.k8s.io/v1beta2",
];
const CARRIED: [&str; 6] =
    ["apiVersion", "kind", "metadata", "profiles", "extenders", "percentageOfNodesToScore"];
/// Settings of kube-scheduler's process, which no profile has.
const NOT_CARRIED: [&str; 10] = [
    "clientConnection",
    "delayCacheUntilActive",
    "enableContentionProfiling",
    "enableProfiling",
    "healthzBindAddress",
    "leaderElection",
    "metricsBindAddress",
    "parallelism",
    "podInitialBackoffSeconds",
    "podMaxBackoffSeconds",
];

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A KubeSchedulerConfiguration: bare, in a ConfigMap, or in AKS's SchedulerConfiguration.
    /// A folder or - for standard input will do too
    file: PathBuf,
    /// The name of the profile and its scheduler. Among several profiles, it replaces
    /// default-scheduler
    #[arg(long, value_parser = object_name)]
    name: Option<String>,
}

fn object_name(name: &str) -> Result<String, Cause> {
    if is_dns_subdomain(name) { Ok(name.into()) } else { Err(Cause::NotObjectName(name.into())) }
}

#[derive(Default)]
struct Remarks {
    errors: Vec<Message>,
    warnings: Vec<Message>,
}

impl Args {
    pub(crate) fn run(self, catalog: &Catalog) -> Exit {
        let mut configs = Vec::new();
        files::read(&[&self.file], &mut |manifest| find_configs(manifest, &mut configs))?;
        if configs.is_empty() {
            return Err(format!("{} holds no {KIND}", self.file.display()).into());
        }

        let mut remarks = Remarks::default();
        let mut drafts = Vec::new();
        for config in &configs {
            check_top_level(config, &mut remarks);
            let count = config.json["profiles"].as_array().map_or(0, Vec::len).max(1);
            drafts.extend((0..count).map(|index| convert::profile(config, index, catalog)));
        }
        self.name_all(&mut drafts, &mut remarks)?;
        let profiles: Vec<_> =
            drafts.into_iter().map(|it| finish(it, catalog, &mut remarks)).collect();

        // The profiles of one file share its extenders, so a message about an extender would be
        // printed once for each profile.
        let mut printed = BTreeSet::new();
        let failed = !remarks.errors.is_empty();
        let (label, messages) =
            if failed { ("error", remarks.errors) } else { ("warning", remarks.warnings) };
        let lines = messages.into_iter().map(|message| message.labelled(label).to_string());
        lines.filter(|line| printed.insert(line.clone())).for_each(|line| remark!("{line}"));
        if failed {
            return Ok(ExitCode::FAILURE);
        }
        io::stdout().write_all(serde_saphyr::to_string_multiple(&profiles)?.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }

    fn name_all(&self, drafts: &mut [Draft], remarks: &mut Remarks) -> Result<(), String> {
        let is_alone = drafts.len() == 1;
        let mut unused = self.name.as_deref();
        let mut taken = BTreeSet::new();
        for draft in drafts {
            let is_default = draft.scheduler_name() == DEFAULT_SCHEDULER;
            let mut problem = None;
            if let Some(name) = unused.take_if(|_| is_alone || is_default) {
                draft.spec["schedulerName"] = json!(name);
            } else if is_default {
                problem = Some(format!(
                    "would be {DEFAULT_SCHEDULER}, whose pods the cluster's own scheduler takes; \
                     choose another with --name"
                ));
            }
            let name = object_name_for(draft.scheduler_name());
            if !taken.insert(name.clone()) {
                problem = Some(format!("two profiles would be called {name:?}"));
            }
            remarks
                .errors
                .extend(draft.locate(problem.map(|it| (field("spec.schedulerName"), it))));
        }
        match unused {
            Some(_) => Err(format!(
                "--name is ambiguous: there are several profiles, and none is {DEFAULT_SCHEDULER}"
            )),
            None => Ok(()),
        }
    }
}

fn find_configs(manifest: Manifest, configs: &mut Vec<Manifest>) -> Result<(), Message> {
    let embedded: Vec<(FieldPath, &Value)> = match manifest.kind() {
        KIND => {
            configs.push(manifest);
            return Ok(());
        }
        "ConfigMap" => (manifest.json["data"].as_object().into_iter().flatten())
            .map(|(key, text)| (field("data").field(key), text))
            .collect(),
        "SchedulerConfiguration" => {
            vec![(field("spec.rawConfig"), &manifest.json["spec"]["rawConfig"])]
        }
        _ => Vec::new(),
    };
    for (path, text) in embedded {
        // A ConfigMap's other keys can hold anything, so only these are parsed.
        let is_config = |text: &&str| text.contains(KIND) && text.contains("kubescheduler.config");
        if let Some(text) = text.as_str().filter(is_config) {
            files::read_embedded(&manifest.place, &path, text, &mut |inner| {
                configs.extend((inner.kind() == KIND).then_some(inner));
                Ok(())
            })?;
        }
    }
    Ok(())
}

fn check_top_level(config: &Manifest, remarks: &mut Remarks) {
    let (mut errors, mut warnings) = (Vec::new(), Vec::new());
    if !VERSIONS.contains(&config.api_version()) {
        let (value, allowed) = (config.api_version().into(), VERSIONS.map(Into::into).into());
        errors.push((field("apiVersion"), Cause::NotOneOf { value, allowed }));
    } else if config.api_version().ends_with("v1beta2") {
        warnings.push((
            field("apiVersion"),
            "v1beta2's default weights are not carried over: TaintToleration rises from 1 to 3, \
             NodeAffinity and InterPodAffinity from 1 to 2",
        ));
    }
    for (key, value) in config.json.as_object().into_iter().flatten() {
        let path = FieldPath::default().field(key);
        let is_list_of_maps = value.as_array().is_some_and(|it| it.iter().all(Value::is_object));
        if NOT_CARRIED.contains(&key.as_str()) {
            warnings.push((path, "not carried over: it sets up a process, not a profile"));
        } else if !CARRIED.contains(&key.as_str()) {
            let nearest = Suggestion::nearest(key, CARRIED.into_iter().chain(NOT_CARRIED));
            errors.push((path, Cause::UnknownField(nearest)));
        } else if key == "profiles" && !is_list_of_maps && !value.is_null() {
            errors.push((path, Cause::Other("must be a list of maps".to_owned())));
        }
    }
    remarks.errors.extend(config.place.messages(errors));
    remarks.warnings.extend(config.place.messages(warnings));
}

fn finish(mut draft: Draft, catalog: &Catalog, remarks: &mut Remarks) -> SchedulerProfile {
    let name = object_name_for(draft.scheduler_name());
    let resolution = resolve_json(&name, &draft.spec, catalog);
    remarks.warnings.extend(draft.config.place.messages(std::mem::take(&mut draft.notes)));
    remarks
        .warnings
        .extend(draft.locate(resolution.warnings.into_iter().map(|it| (it.path, it.concern))));
    match resolution.profile {
        Err(errors) => {
            remarks.errors.extend(draft.locate(errors.into_iter().map(|it| (it.path, it.cause))));
        }
        Ok(profile) => {
            let loopback =
                profile.extenders.iter().filter(|it| it.origin.is_loopback()).map(|it| {
                    let path = field("spec.extenders").index(it.index).field("urlPrefix");
                    let advice = "is a loopback address, which will mean berth's own pod; run the \
                              extender there as an extra container, or give it a Service";
                    (path, advice.to_owned())
                });
            let missing = OperatorFlags::default().missing_for(&profile);
            remarks.warnings.extend(draft.locate(loopback.chain(missing)));
        }
    }
    SchedulerProfile::new(&name, parse_spec(&draft.spec).0)
}

/// The object name for a scheduler name. kube-scheduler accepts scheduler names that are not valid
/// object names, and `spec.schedulerName` keeps the original so that pods need no change.
fn object_name_for(scheduler_name: &str) -> String {
    if is_dns_subdomain(scheduler_name) {
        return scheduler_name.to_owned();
    }
    let words = scheduler_name.split(|c: char| !c.is_ascii_alphanumeric());
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-").to_lowercase();
    if name.is_empty() { "imported".to_owned() } else { name }
}
