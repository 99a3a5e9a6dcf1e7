//! Checks a SchedulerProfile in a file, first as the API server would and then as the operator
//! would.

use berth_crds::{
    Cause, ConditionType, FieldError, FieldPath, SchedulerProfile, SchedulerProfileStatus,
    Suggestion, is_dns_subdomain, resolve_json, resolved::Profile,
};
use berth_scheduler::Registry;
use kube::Resource;
use serde::Deserialize;
use serde_json::Value;

use super::{Manifest, Message, Place, field};

const ROOT_FIELDS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

/// A profile that was read, valid or not.
pub(crate) struct CheckedProfile {
    pub(crate) name: String,
    pub(crate) place: Place,
    pub(crate) profile: Result<Profile, Vec<Message>>,
    pub(crate) warnings: Vec<Message>,
}

/// Checks an object that has a profile's kind or API group. Any other object gives `None`.
pub(crate) fn check(manifest: &Manifest, registry: &Registry) -> Option<CheckedProfile> {
    let Manifest { json, place } = manifest;
    let (kind, api_version) = (SchedulerProfile::kind(&()), SchedulerProfile::api_version(&()));
    if manifest.kind() != kind && manifest.group() != SchedulerProfile::group(&()) {
        return None;
    }

    let mut errors = Vec::new();
    for (name, expected, found) in
        [("apiVersion", api_version, manifest.api_version()), ("kind", kind, manifest.kind())]
    {
        if expected != found {
            let cause = Cause::WrongKind { expected: expected.into(), found: found.into() };
            errors.push(field(name).error(cause));
        }
    }
    let keys = json.as_object().into_iter().flat_map(|fields| fields.keys());
    for key in keys.filter(|key| !ROOT_FIELDS.contains(&key.as_str())) {
        let cause = Cause::UnknownField(Suggestion::nearest(key, ROOT_FIELDS));
        errors.push(FieldPath::default().field(key).error(cause));
    }
    let name = json["metadata"]["name"].as_str().unwrap_or_default();
    if !is_dns_subdomain(name) {
        let cause =
            if name.is_empty() { Cause::Required } else { Cause::NotObjectName(name.into()) };
        errors.push(field("metadata.name").error(cause));
    }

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
            Err(locate(place, errors))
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

fn locate(place: &Place, errors: Vec<FieldError>) -> Vec<Message> {
    place.messages(errors.into_iter().map(|error| (error.path, error.cause)))
}
