//! The profiles that serve a cluster, and where their routes send new pods.

use std::collections::BTreeMap;

use berth_crds::{SchedulerProfileSpec, Suggestion, resolve, shared::DEFAULT_SCHEDULER};
use berth_scheduler::{Profile, Registry};

use crate::{
    files::{Manifest, Message, Place, field, profiles},
    run::routing::{Rule, Table},
};

struct Stored {
    /// Times are in UTC, so they can be compared as text. A profile that is new has none.
    created: Option<String>,
    profile: Profile,
    place: Place,
}

pub(super) struct Profiles {
    /// By the name of their object.
    stored: BTreeMap<String, Stored>,
    /// It stands for kube-scheduler.
    pub(super) defaults: Profile,
    pub(super) warnings: Vec<Message>,
}

impl Profiles {
    /// A profile of the base that is not valid serves nothing, and does not fail the change.
    pub(super) fn of_base(
        manifests: &[Manifest],
        registry: &Registry,
    ) -> Result<Self, &'static str> {
        let defaults =
            resolve(DEFAULT_SCHEDULER, &SchedulerProfileSpec::default(), &registry.catalog());
        let mut defaults =
            defaults.profile.map_err(|_| "the default plugins are not registered")?;
        defaults.is_stand_in = true;
        let mut profiles = Self { stored: BTreeMap::new(), defaults, warnings: Vec::new() };
        for mut manifest in manifests.iter().cloned() {
            if profiles::put_in_effect(&mut manifest.json) {
                let errors = profiles.add(&manifest, registry).err().into_iter().flatten();
                profiles
                    .warnings
                    .extend(errors.take(1).map(|it| it.labelled("this profile is left out")));
            }
        }
        Ok(profiles)
    }

    /// Returns the errors of all.
    pub(super) fn edit(&mut self, manifests: &[Manifest], registry: &Registry) -> Vec<Message> {
        let mut errors = Vec::new();
        for manifest in manifests {
            match self.add(manifest, registry) {
                Ok(warnings) => self.warnings.extend(warnings),
                Err(found) => errors.extend(found),
            }
        }
        errors
    }

    /// Returns the profile's warnings.
    fn add(
        &mut self,
        manifest: &Manifest,
        registry: &Registry,
    ) -> Result<Vec<Message>, Vec<Message>> {
        let Some(checked) = profiles::check(manifest, registry) else { return Ok(Vec::new()) };
        let created = manifest.json["metadata"]["creationTimestamp"].as_str().map(str::to_owned);
        self.stored.insert(
            checked.name,
            Stored { created, profile: checked.profile?, place: checked.place },
        );
        Ok(checked.warnings)
    }

    /// The oldest first, which is the one that wins a scheduler name or a route.
    fn in_effect(&self) -> Vec<&Stored> {
        let mut stored: Vec<_> = self.stored.values().collect();
        stored.sort_by_key(|it| (it.created.is_none(), &it.created));
        let mut names = std::collections::BTreeSet::new();
        stored.retain(|it| names.insert(&it.profile.scheduler_name));
        stored
    }

    /// By scheduler name.
    pub(super) fn serving(&self) -> BTreeMap<String, Profile> {
        let all =
            [&self.defaults].into_iter().chain(self.in_effect().into_iter().map(|it| &it.profile));
        all.map(|profile| (profile.scheduler_name.clone(), profile.clone())).collect()
    }

    pub(super) fn routes(&self) -> Table {
        let rule = |it: &Stored| Rule::new(&it.profile.scheduler_name, it.profile.route.as_ref()?);
        Table { rules: self.in_effect().into_iter().filter_map(rule).collect(), ..Table::default() }
    }

    /// A warning for each profile that has extenders and that `is_used`, given its scheduler name.
    pub(super) fn warn_of_extenders(&mut self, is_used: impl Fn(&str) -> bool) {
        let extended = self.in_effect().into_iter().filter(|it| !it.profile.extenders.is_empty());
        let warnings = extended.filter(|it| is_used(&it.profile.scheduler_name)).map(|it| {
            let text = format!(
                "those of {} are not called in a simulation, and may reject more nodes",
                it.profile.scheduler_name
            );
            it.place.message_at(&field("spec.extenders"), text)
        });
        self.warnings.extend(warnings.collect::<Vec<_>>());
    }

    /// What to do about a scheduler name that nothing serves.
    pub(super) fn advice_on(&self, name: &str) -> String {
        match Suggestion::nearest(name, self.serving().keys().map(String::as_str)) {
            Suggestion(Some(meant)) => format!("If {meant:?} was meant, use that schedulerName."),
            Suggestion(None) => format!(
                "If another scheduler serves {name:?}, give --base a SchedulerProfile of that name to stand in for it."
            ),
        }
    }
}
