//! scheduler-plugins' PodGroup: one way to declare a [`Gang`], and to say how it stands.

use std::{sync::LazyLock, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Amounts, Decode, Gang, Meta, ObjectKey};
use crate::Symbol;

static MEMBER_LABEL: LazyLock<Symbol> = LazyLock::new(|| "scheduling.x-k8s.io/pod-group".into());
const REQUIRED_TOPOLOGY: &str = "scheduling.berth.dev/required-topology";
const PREFERRED_TOPOLOGY: &str = "scheduling.berth.dev/preferred-topology";

/// The PodGroup that a pod's label names.
pub(super) fn joined_by(pod: &Meta) -> Option<ObjectKey> {
    let name = pod.labels.value(&MEMBER_LABEL).filter(|name| !name.is_empty())?;
    Some(ObjectKey { namespace: pod.namespace.clone(), name: name.as_str().into() })
}

#[derive(Debug, PartialEq)]
pub(crate) struct PodGroup {
    pub(crate) uid: Box<str>,
    /// The spec, or what is wrong with it. The CRD belongs to another project, and may accept
    /// invalid values.
    pub(crate) gang: Result<Gang, String>,
    pub(crate) status: Status,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    pub(crate) phase: Option<GroupPhase>,
    pub(crate) occupied_by: Option<String>,
    pub(crate) running: usize,
    pub(crate) succeeded: usize,
    pub(crate) failed: usize,
    /// Says what the gang lacks. scheduler-plugins' own CRD drops this field.
    pub(crate) message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum GroupPhase {
    Pending,
    Scheduling,
    Running,
    Failed,
    Finished,
}

#[derive(Deserialize)]
pub(super) struct RawPodGroup {
    metadata: Meta,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    status: Value,
}

impl RawPodGroup {
    fn field<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T, String> {
        let value = Option::deserialize(&self.spec[name]);
        value.map(Option::unwrap_or_default).map_err(|error| format!("spec.{name}: {error}"))
    }

    fn topology(&self, annotation: &str) -> Option<Symbol> {
        let key = self.metadata.annotations.get(annotation)?.trim();
        (!key.is_empty()).then(|| key.into())
    }

    fn gang(&self) -> Result<Gang, String> {
        let timeout: u32 = self.field("scheduleTimeoutSeconds")?;
        Ok(Gang {
            min_member: self.field::<u32>("minMember")?.max(1) as usize,
            min_resources: Amounts::new(&self.field("minResources")?),
            timeout: (timeout > 0).then(|| Duration::from_secs(timeout.into())),
            required_topology: self.topology(REQUIRED_TOPOLOGY),
            preferred_topology: self.topology(PREFERRED_TOPOLOGY),
        })
    }
}

impl Decode for RawPodGroup {
    type Record = PodGroup;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_record(self) -> PodGroup {
        PodGroup {
            gang: self.gang(),
            status: Status::deserialize(&self.status).unwrap_or_default(),
            uid: self.metadata.uid,
        }
    }
}
