//! The two sources of the Kubernetes release whose rules hold: a flag, and the API server.

use berth_scheduler::Release;
use serde::Deserialize;

/// Where the API server reports its [`ServerVersion`].
pub(crate) const VERSION_PATH: &str = "/version";

#[derive(Clone, Copy, Debug, clap::Args)]
pub(crate) struct ReleaseArgs {
    /// Decide as this release's kube-scheduler does, from 1.34 to 1.37 [default: the cluster's or
    /// the snapshot's, or else 1.34]
    #[arg(long, value_name = "VERSION")]
    pub(crate) kubernetes_version: Option<Release>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ServerVersion {
    git_version: String,
    #[serde(default)]
    emulation_major: String,
    #[serde(default)]
    emulation_minor: String,
}

impl ServerVersion {
    /// The version whose APIs and feature gates the server has. During an upgrade in two steps,
    /// that is an older one than its binary's.
    pub(crate) fn effective(self) -> String {
        if self.emulation_major.is_empty() || self.emulation_minor.is_empty() {
            return self.git_version;
        }
        format!("{}.{}", self.emulation_major, self.emulation_minor)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_emulated_version_outranks_the_binarys() {
        for (answer, effective) in [
            (json!({"gitVersion": "v1.31.4-eks-2d5f"}), "v1.31.4-eks-2d5f"),
            (
                json!({"gitVersion": "v1.36.2", "emulationMajor": "", "emulationMinor": ""}),
                "v1.36.2",
            ),
            (
                json!({"gitVersion": "v1.36.2", "emulationMajor": "1", "emulationMinor": "35"}),
                "1.35",
            ),
        ] {
            assert_eq!(ServerVersion::deserialize(answer).unwrap().effective(), effective);
        }
    }
}
