//! Chooses the profile under which a pod is explained.

use std::{collections::BTreeMap, error::Error, marker::PhantomData, path::Path};

use berth_crds::{Catalog, SchedulerProfileSpec, resolve, resolve_json};
use berth_scheduler::{Engine, Profile, Registry, Time};
use kube::Client;
use serde_json::Value;

use crate::{
    commands::listing,
    error::remark,
    files,
    stored::{self, Whole},
};

const PROFILES: listing::Collection = listing::Collection {
    api_versions: &["scheduling.berth.dev/v1alpha1"],
    kind: "SchedulerProfile",
    plural: "schedulerprofiles",
};

pub(super) struct Profiles {
    /// By scheduler name, each with the name of its object.
    serving: BTreeMap<String, (String, Profile)>,
    /// For any other scheduler name: a file's profile, or the defaults, which have no name.
    fallback: (Option<String>, Profile),
    started: Vec<String>,
}

impl Profiles {
    pub(super) fn from_file(path: &Path, registry: &Registry) -> Result<Self, Box<dyn Error>> {
        let (name, profile) = files::only_profile(path, registry)?;
        let fallback = (Some(name), profile);
        Ok(Self { serving: BTreeMap::new(), fallback, started: Vec::new() })
    }

    pub(super) async fn from_cluster(
        client: &Client,
        registry: &Registry,
    ) -> Result<Self, Box<dyn Error>> {
        let catalog = registry.catalog();
        let mut objects = Vec::new();
        listing::each(client, PROFILES, |_, json| {
            match stored::object(PhantomData::<Whole<Value>>, json) {
                Ok(Whole(object)) => objects.push(object),
                Err(undecodable) => listing::warn(PROFILES.kind, &undecodable),
            }
            Ok(())
        })
        .await?;
        // If two profiles have the same scheduler name, the older one serves it. Timestamps are in
        // UTC, so they can be sorted as text.
        objects.sort_by_cached_key(|object| object["metadata"]["creationTimestamp"].to_string());
        let mut serving = BTreeMap::new();
        for object in &objects {
            let name = object["metadata"]["name"].as_str().unwrap_or_default();
            if let Some(profile) = in_effect(name, object, &catalog) {
                serving.entry(profile.scheduler_name.clone()).or_insert((name.to_owned(), profile));
            }
        }
        let defaults = resolve("default", &SchedulerProfileSpec::default(), &catalog).profile;
        let fallback = (None, defaults.map_err(|_| "the default plugins are not registered")?);
        Ok(Self { serving, fallback, started: Vec::new() })
    }

    /// Starts the profile that explains pods of this scheduler name. It runs under that name,
    /// because the engine would otherwise ignore those pods' nominations.
    pub(super) fn start(
        &mut self,
        scheduler_name: &str,
        engine: &mut Engine,
        now: Time,
    ) -> Result<(), Box<dyn Error>> {
        if self.started.iter().any(|name| name == scheduler_name) {
            return Ok(());
        }
        self.started.push(scheduler_name.to_owned());
        let mut profile = self
            .serving
            .get(scheduler_name)
            .map_or(&self.fallback.1, |(_, profile)| profile)
            .clone();
        scheduler_name.clone_into(&mut profile.scheduler_name);
        if !std::mem::take(&mut profile.extenders).is_empty() {
            remark!(
                "warning: the extenders of {scheduler_name:?} are not called, and may reject more nodes"
            );
        }
        Ok(engine.set_profile(now, &profile)?)
    }

    pub(super) fn name_for(&self, scheduler_name: &str) -> Option<&str> {
        self.serving
            .get(scheduler_name)
            .map(|(name, _)| name.as_str())
            .or(self.fallback.0.as_deref())
    }
}

/// The profile that the operator reports as served. If no operator has seen this generation yet, it
/// is the profile that one would serve.
fn in_effect(name: &str, object: &Value, catalog: &Catalog) -> Option<Profile> {
    let mut specs = [&object["spec"], &object["status"]["lastGoodSpec"]];
    if object["status"]["observedGeneration"] == object["metadata"]["generation"] {
        specs.reverse();
    }
    specs
        .into_iter()
        .filter(|spec| !spec.is_null())
        .find_map(|spec| resolve_json(name, spec, catalog).profile.ok())
}
