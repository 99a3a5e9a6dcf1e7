//! Keeps the spec that is in effect in the status, so that it can be served again after a restart.

use serde::Deserialize;

use crate::{
    SchedulerProfileSpec, SchedulerProfileStatus,
    resolved::{ExtensionPoint, Profile},
};

impl SchedulerProfileStatus {
    /// Records that `profile`, resolved from `spec` at `generation`, is the one in effect.
    pub fn set_serving(&mut self, generation: i64, spec: &SchedulerProfileSpec, profile: &Profile) {
        self.serving_generation = Some(generation);
        self.scheduler_name = Some(profile.scheduler_name.clone());
        self.last_good_spec = serde_json::to_value(spec).ok();
        self.plugins = (profile.plugins.iter())
            .filter(|(_, plugins)| !plugins.is_empty())
            .map(|(point, plugins)| {
                (point.to_string(), plugins.iter().map(|plugin| plugin.name.clone()).collect())
            })
            .collect();
        self.score_weights = (profile.plugins_at(ExtensionPoint::Score).iter())
            .map(|plugin| (plugin.name.clone(), plugin.weight))
            .collect();
    }

    /// The last good spec and its generation, if they can be read. Anyone who may write the status
    /// could have forged them, so the caller must resolve the spec again.
    pub fn last_good(&self) -> Option<(i64, SchedulerProfileSpec)> {
        let spec = SchedulerProfileSpec::deserialize(self.last_good_spec.as_ref()?).ok()?;
        Some((self.serving_generation?, spec))
    }
}
