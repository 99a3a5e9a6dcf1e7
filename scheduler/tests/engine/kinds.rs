//! A kind is known by its group and name, and is read in each of its versions.

use berth_scheduler::{Kind, KindVersion};
use serde::de::DeserializeSeed;

use crate::support::manifest::object;

#[test]
fn every_version_of_every_kind_is_found_and_decodes() {
    for (kind, version) in Kind::ALL.iter().flat_map(|kind| kind.versions().map(|it| (*kind, it))) {
        assert_eq!(KindVersion::find(version.api_version(), kind.name()), Some(version));
        let manifest = object(kind, "default/it");
        let taint = serde_json::json!({"key": "k", "effect": "None"});
        let spec = serde_json::json!({
            "driver": "d", "pool": {"name": "p"}, "taint": taint, "namespaceSelector": {},
        });
        let decoded = version.deserialize(&manifest.spec(spec).0);
        assert_eq!(decoded.map(|object| object.kind()).map_err(|it| it.to_string()), Ok(kind));
    }
}

#[test]
fn another_group_or_an_unknown_version_is_not_the_kind() {
    for (api_version, name, as_version, as_kind) in [
        ("resource.k8s.io/v1", "ResourceClaim", true, true),
        ("resource.k8s.io/v1beta2", "ResourceClaim", true, false),
        ("resource.k8s.io/v1alpha3", "ResourceClaim", false, false),
        ("scheduling.volcano.sh/v1alpha1", "PodGroup", false, false),
        ("example.com/v1", "Node", false, false),
    ] {
        let found = (KindVersion::find(api_version, name), Kind::find(api_version, name));
        assert_eq!((found.0.is_some(), found.1.is_some()), (as_version, as_kind), "{api_version}");
    }
}
