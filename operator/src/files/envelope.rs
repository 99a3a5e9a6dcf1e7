//! Checks what surrounds the spec in one of berth's own objects, as the API server would.

use berth_crds::{Cause, FieldError, FieldPath, Suggestion, is_dns_subdomain};
use kube::Resource;

use super::{Manifest, Message, Place, field};

const ROOT_FIELDS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

/// The name of an object that is meant to be a `K`, and what is wrong outside its spec.
pub(super) fn check<K: Resource<DynamicType = ()>>(manifest: &Manifest) -> (&str, Vec<FieldError>) {
    let (json, kind, api_version) = (&manifest.json, K::kind(&()), K::api_version(&()));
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
    (name, errors)
}

pub(super) fn locate(place: &Place, errors: Vec<FieldError>) -> Vec<Message> {
    place.messages(errors.into_iter().map(|error| (error.path, error.cause)))
}
