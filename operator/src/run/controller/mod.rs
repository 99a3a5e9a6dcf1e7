//! Decides which spec serves each scheduler name, and what each profile's status says. It does no
//! I/O.
//!
//! Every replica runs it, so a standby's engine has the same profiles as the leader's. Profiles are
//! handled oldest first. For each, the current spec is tried and then the last good one, and the
//! first spec that the engine accepts serves the scheduler name.

mod check;
mod entry;
pub(super) mod status;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use berth_crds::{Catalog, ConditionType, SchedulerProfileSpec, resolve, resolved::Profile};
use kube::{ResourceExt, api::DynamicObject, runtime::watcher::Event};

pub(super) use self::check::Policy;
use self::{check::NotReady, entry::Entry};
use super::routing::{Rule, Table};

/// The part of the engine that the controller uses.
pub(super) trait Schedulers {
    /// Starts or replaces the scheduler of that name. On an error, the one that runs is left alone.
    fn start(&mut self, profile: &Profile) -> Result<(), String>;
    fn stop(&mut self, scheduler_name: &str);
}

pub(super) struct Controller {
    catalog: Catalog,
    policy: Policy,
    /// By the object's name.
    entries: BTreeMap<String, Entry>,
    /// The objects of a list that is still being read.
    listed: Vec<DynamicObject>,
    /// Scheduler names under which routed pods wait although their profile is gone.
    orphaned: BTreeSet<String>,
    running: BTreeMap<String, Profile>,
}

impl Controller {
    pub(super) fn new(catalog: Catalog, policy: Policy) -> Self {
        Self {
            catalog,
            policy,
            entries: BTreeMap::new(),
            listed: Vec::new(),
            orphaned: BTreeSet::new(),
            running: BTreeMap::new(),
        }
    }

    pub(super) fn observe(
        &mut self,
        event: Event<DynamicObject>,
        schedulers: &mut impl Schedulers,
    ) {
        match event {
            Event::Init => return self.listed.clear(),
            Event::InitApply(object) => return self.listed.push(object),
            Event::InitDone => {
                let mut earlier = std::mem::take(&mut self.entries);
                for object in std::mem::take(&mut self.listed) {
                    self.admit(&object, earlier.remove(&object.name_any()));
                }
            }
            Event::Apply(object) => {
                let earlier = self.entries.remove(&object.name_any());
                self.admit(&object, earlier);
            }
            Event::Delete(object) => drop(self.entries.remove(&object.name_any())),
        }
        self.reconcile(schedulers);
    }

    /// Serves these scheduler names with the default plugins wherever no profile serves them, so
    /// that pods which were routed to a deleted profile are still scheduled.
    pub(super) fn adopt(&mut self, orphaned: BTreeSet<String>, schedulers: &mut impl Schedulers) {
        self.orphaned = orphaned;
        self.reconcile(schedulers);
    }

    /// Where new pods go. A route counts once a leader has reported that its profile is Serving.
    pub(super) fn routes(&self) -> Table {
        let mut serving: Vec<_> =
            self.entries.values().filter_map(|entry| Some((entry, entry.in_effect()?))).collect();
        serving.sort_by_key(|(entry, _)| &entry.created);
        let rules = (serving.iter())
            .filter(|(entry, _)| entry.stored.is(ConditionType::Serving))
            .filter_map(|(entry, accepted)| {
                Rule::new(&entry.scheduler_name, accepted.profile.route.as_ref()?)
            });
        Table {
            rules: rules.collect(),
            served: serving.iter().map(|(entry, _)| entry.scheduler_name.clone()).collect(),
        }
    }

    /// Whether the profile that serves this scheduler name gives advice to the owners of pods.
    pub(super) fn advises_owners(&self, scheduler_name: &str) -> bool {
        self.running.get(scheduler_name).is_some_and(|profile| profile.explain.advice)
    }

    /// Each profile's name, and whether its current spec is wholly in effect.
    pub(super) fn readiness(&self) -> impl Iterator<Item = (&str, bool)> {
        self.entries.iter().map(|(name, entry)| (name.as_str(), entry.not_ready().is_none()))
    }

    fn admit(&mut self, object: &DynamicObject, earlier: Option<Entry>) {
        let name = object.name_any();
        let entry = Entry::new(&name, object, earlier, &self.catalog, &self.policy);
        self.entries.insert(name, entry);
    }

    fn reconcile(&mut self, schedulers: &mut impl Schedulers) {
        let running = &mut self.running;
        let mut run = |profile: &Profile| {
            if running.get(&profile.scheduler_name) != Some(profile) {
                schedulers.start(profile)?;
                running.insert(profile.scheduler_name.clone(), profile.clone());
            }
            Ok::<(), String>(())
        };

        // Creation times have a resolution of one second, so ties are possible. The profile that is
        // already serving wins a tie, and otherwise the first by name.
        let mut by_age: Vec<_> = self.entries.iter_mut().collect();
        by_age.sort_by_key(|(_, entry)| {
            (entry.created.clone(), entry.stored.serving_generation.is_none())
        });
        let mut holders = BTreeMap::new();
        for (name, entry) in by_age {
            (entry.serving, entry.serving_error) = (false, None);
            if let Some(holder) = holders.get(&entry.scheduler_name) {
                let finding = format!(
                    "spec.schedulerName: {} is served by the older profile {holder}",
                    entry.scheduler_name
                );
                entry.serving_error = Some(NotReady::new("SchedulerNameTaken", &[finding]));
                continue;
            }
            if let Ok(current) = &entry.checked.outcome {
                match run(&current.profile) {
                    Ok(()) => entry.last_good = Some(current.clone()),
                    Err(error) => {
                        entry.checked.outcome = Err(NotReady::new("InvalidSpec", &[error]))
                    }
                }
            }
            entry.last_good.take_if(|last_good| run(&last_good.profile).is_err());
            if let Some(last_good) = &entry.last_good {
                (entry.serving, entry.serving_error) =
                    (true, self.policy.permit_extras(last_good).err());
                holders.insert(entry.scheduler_name.clone(), name);
            }
        }

        for name in self.orphaned.iter().filter(|name| !holders.contains_key(*name)) {
            let plain = resolve(name, &SchedulerProfileSpec::default(), &self.catalog).profile;
            if !plain.is_ok_and(|profile| run(&profile).is_ok()) {
                tracing::error!(
                    scheduler_name = name,
                    "cannot start a scheduler for the pods that were routed here"
                );
            }
        }

        let is_unwanted = |name: &String, _: &mut Profile| {
            !holders.contains_key(name) && !self.orphaned.contains(name)
        };
        for (name, _) in self.running.extract_if(.., is_unwanted) {
            schedulers.stop(&name);
        }
    }
}
