//! Warns at startup if the cluster is newer than the kube-scheduler release that berth follows.

use k8s_openapi::apimachinery::pkg::version::Info;

use super::{
    api::{Call, Connection},
    backoff::Backoff,
};

const FOLLOWED: (u32, u32) = (1, 34);

pub(super) async fn warn_if_newer(connection: Connection) {
    let mut backoff = Backoff::default();
    let server = loop {
        match connection.fetch::<Info>(&Call::get("/version")).await {
            Ok(info) => break info.git_version,
            Err(error) if error.is_transient() => backoff.pause(&error).await,
            Err(error) => return error.log("read the API server's version"),
        }
    };
    if is_newer(&server) {
        let (major, minor) = FOLLOWED;
        tracing::warn!(
            server,
            "scheduling fields that are newer than Kubernetes {major}.{minor} are not honoured"
        );
    }
}

fn is_newer(git_version: &str) -> bool {
    let mut numbers =
        git_version.trim_start_matches('v').split('.').map(|number| number.parse().ok());
    numbers.next().flatten().zip(numbers.next().flatten()).is_some_and(|version| version > FOLLOWED)
}

#[test]
fn only_a_later_minor_version_is_newer() {
    for (version, newer) in [
        ("v1.34.9", false),
        ("v1.4.0", false),
        ("v1.35.0-eks-4f2d", true),
        ("v2.0.0", true),
        ("", false),
    ] {
        assert_eq!(is_newer(version), newer, "{version}");
    }
}
