//! Checks a SchedulerProfile in a file, first as the API server would and then as the operator
//! would.

use berth_crds::{
    ConditionType, SchedulerProfile, SchedulerProfileStatus, resolve_json, resolved::Profile,
};
use berth_scheduler::Registry;
use kube::Resource;
use serde::Deserialize;
use serde_json::Value;

use super::{Manifest, Message, Place, envelope, queues};

/// A profile that was read, valid or not.
pub(crate) struct CheckedProfile {
    pub(crate) name: String,
    pub(crate) place: Place,
    pub(crate) profile: Result<Profile, Vec<Message>>,
    pub(crate) warnings: Vec<Message>,
}

/// Checks an object that has a profile's kind, or its API group and is no queue. Any other gives `None`.
pub(crate) fn check(manifest: &Manifest, registry: &Registry) -> Option<CheckedProfile> {
    let Manifest { json, place } = manifest;
    let is_of_group =
        manifest.group() == SchedulerProfile::group(&()) && !queues::is_queue(manifest);
    if manifest.kind() != SchedulerProfile::kind(&()) && !is_of_group {
        return None;
    }
    let (name, mut errors) = envelope::check::<SchedulerProfile>(manifest);

    let resolution = resolve_json(name, &json["spec"], &registry.catalog());
    if let Ok(profile) = &resolution.profile
        && let Err(error) = registry.check(profile)
    {
        errors.push(profile.custom_args_error(&error.plugin, error.cause));
    }
    let profile = match resolution.profile {
        Ok(profile) if errors.is_empty() => Ok(profile),
        other => {
            errors.extend(other.err().into_iter().flatten());
            Err(envelope::locate(place, errors))
        }
    };
    let warnings = place.messages(resolution.warnings.into_iter().map(|it| (it.path, it.concern)));
    Some(CheckedProfile { name: name.to_owned(), place: place.clone(), profile, warnings })
}

/// Gives a profile that comes from a cluster the spec that the operator reports as served. Returns
/// false if it reports none. A profile that no operator has seen yet stays as it is.
pub(crate) fn put_in_effect(profile: &mut Value) -> bool {
    let status = SchedulerProfileStatus::deserialize(&profile["status"]).unwrap_or_default();
    if profile["metadata"]["generation"] != status.observed_generation {
        return true;
    }
    let ready = status.condition(ConditionType::Ready);
    let may_route = ready.is_none_or(|ready| ready.reason != "RoutingNotAllowed");
    let Some(Value::Object(mut spec)) = status.last_good_spec else { return false };
    spec.retain(|name, _| may_route || name != "route");
    profile["spec"] = spec.into();
    true
}
