//! Sends the engine's writes to the API versions that the cluster serves.
//!
//! The engine writes a kind in its preferred version, and does not know which one was read.

use std::collections::BTreeMap;

use berth_scheduler::{ApiRequest, Kind, KindVersion};

/// The `apiVersion` of each kind that is not served in its preferred version.
#[derive(Default)]
pub(in crate::run) struct ServedVersions(BTreeMap<Kind, &'static str>);

impl ServedVersions {
    pub(in crate::run) fn set(&mut self, served: KindVersion) {
        self.0.insert(served.kind(), served.api_version());
        self.0.retain(|kind, api_version| kind.api_version() != *api_version);
    }

    pub(in crate::run) fn redirect(&self, request: &mut ApiRequest) {
        for (kind, served) in &self.0 {
            let Some(rest) = below_version(&request.path, *kind) else { continue };
            request.path = format!("/apis/{served}/{rest}");
            if let Some(api_version) = request.body.get_mut("apiVersion") {
                *api_version = (*served).into();
            }
        }
    }
}

/// What follows the version in a path, if that is of this kind in its preferred version.
fn below_version(path: &str, kind: Kind) -> Option<&str> {
    let rest = path.strip_prefix("/apis/")?.strip_prefix(kind.api_version())?.strip_prefix('/')?;
    let plural = rest.split('/').nth(if rest.starts_with("namespaces/") { 2 } else { 0 })?;
    (plural == kind.plural()).then_some(rest)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_writes_to_a_kind_in_another_version_are_redirected() {
        let mut served = ServedVersions::default();
        served.set(KindVersion::find("resource.k8s.io/v1beta2", "ResourceClaim").unwrap());
        let sent = |served: &ServedVersions, rest: &str| {
            let body = json!({"apiVersion": "resource.k8s.io/v1"});
            let mut request = ApiRequest::create(format!("/apis/resource.k8s.io/v1/{rest}"), body);
            served.redirect(&mut request);
            let api_version = request.body["apiVersion"].as_str().unwrap().to_owned();
            assert_eq!(request.path, format!("/apis/{api_version}/{rest}"));
            api_version
        };
        for (rest, api_version) in [
            ("namespaces/n/resourceclaims", "resource.k8s.io/v1beta2"),
            ("namespaces/n/resourceclaims/c/status", "resource.k8s.io/v1beta2"),
            ("namespaces/resourceclaims/resourceclaimtemplates", "resource.k8s.io/v1"),
            ("resourceslices/resourceclaims", "resource.k8s.io/v1"),
        ] {
            assert_eq!(sent(&served, rest), api_version, "{rest}");
        }
        served.set(Kind::ResourceClaim.into());
        assert_eq!(sent(&served, "namespaces/n/resourceclaims"), "resource.k8s.io/v1");
    }
}
