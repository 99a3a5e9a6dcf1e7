//! Chooses the profile under which a pod is explained.

use std::{collections::BTreeMap, error::Error, marker::PhantomData, path::Path};

use berth_crds::{
    Catalog, ConditionType, SchedulerProfileSpec, SchedulerProfileStatus, resolve, resolve_json,
};
use berth_scheduler::{Engine, Profile, Registry, Time};
use kube::Client;
use serde::Deserialize;
use serde_json::Value;

use super::unserved;
use crate::{
    commands::listing,
    error::remark,
    files,
    run::routing::{Rule, Table},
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
    /// By scheduler name, the name of a profile that asks for it and does not serve it.
    failing: BTreeMap<String, String>,
    pub(super) routes: Table,
    /// For any other scheduler name: a file's profile, or the defaults, which have no name.
    fallback: (Option<String>, Profile),
    started: Vec<String>,
}

impl Profiles {
    pub(super) fn from_file(path: &Path, registry: &Registry) -> Result<Self, Box<dyn Error>> {
        let (name, profile) = files::only_profile(path, registry)?;
        let fallback = (Some(name), profile);
        Ok(Self::only(fallback))
    }

    fn only(fallback: (Option<String>, Profile)) -> Self {
        let (serving, failing, routes, started) = Default::default();
        Self { serving, failing, routes, fallback, started }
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
        let mut defaults = resolve("default", &SchedulerProfileSpec::default(), &catalog).profile;
        defaults.iter_mut().for_each(|profile| profile.is_stand_in = true);
        let mut profiles =
            Self::only((None, defaults.map_err(|_| "the default plugins are not registered")?));
        objects.iter().for_each(|object| profiles.add(object, &catalog));
        Ok(profiles)
    }

    fn add(&mut self, object: &Value, catalog: &Catalog) {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        let status = SchedulerProfileStatus::deserialize(&object["status"]).unwrap_or_default();
        let Some(profile) = in_effect(name, object, &status, catalog) else {
            let scheduler_name = object["spec"]["schedulerName"].as_str().unwrap_or(name);
            self.failing.entry(scheduler_name.to_owned()).or_insert(name.to_owned());
            return;
        };
        let scheduler_name = &profile.scheduler_name;
        if self.serving.contains_key(scheduler_name) {
            return;
        }
        let ready = status.condition(ConditionType::Ready);
        let may_route = ready.is_none_or(|ready| ready.reason != "RoutingNotAllowed");
        let route = profile.route.as_ref().filter(|_| may_route);
        self.routes.rules.extend(route.and_then(|route| Rule::new(scheduler_name, route)));
        self.serving.insert(scheduler_name.clone(), (name.to_owned(), profile));
    }

    pub(super) fn is_failing(&self, scheduler_name: &str) -> bool {
        self.failing.contains_key(scheduler_name)
    }

    /// What to do about a scheduler name that no profile serves. `others` are the names under which
    /// some scheduler has tried a pod.
    pub(super) fn advice_on_name(&self, written: &str, others: &[String]) -> String {
        let named_so = self.serving.iter().find(|(_, (object_name, _))| object_name == written);
        if let Some(profile) = self.failing.get(written) {
            format!(
                "Profile {profile} is meant to serve {written:?}, but does not: `kubectl describe schedulerprofile {profile}` says why."
            )
        } else if let Some((scheduler_name, _)) = named_so {
            unserved::if_meant(written, scheduler_name)
        } else {
            let served = self.serving.keys().chain(others).map(String::as_str);
            unserved::advice(written, served.filter(|name| *name != written))
        }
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
fn in_effect(
    name: &str,
    object: &Value,
    status: &SchedulerProfileStatus,
    catalog: &Catalog,
) -> Option<Profile> {
    let mut specs = [&object["spec"], &object["status"]["lastGoodSpec"]];
    if object["metadata"]["generation"] == status.observed_generation {
        status.serving_generation?;
        specs.reverse();
    }
    specs
        .into_iter()
        .filter(|spec| !spec.is_null())
        .find_map(|spec| resolve_json(name, spec, catalog).profile.ok())
}
