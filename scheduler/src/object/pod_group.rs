//! scheduler-plugins' PodGroup: one way to declare a [`Gang`].

use std::{sync::LazyLock, time::Duration};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    Amounts, Decode, Meta, ObjectKey,
    gang::{Flaw, Gang, GangApi, GangKey, GroupPreemption, PodGroup},
    group_status::{GroupStatus, PhaseStatus},
};
use crate::Symbol;

static MEMBER_LABEL: LazyLock<Symbol> = LazyLock::new(|| "scheduling.x-k8s.io/pod-group".into());
const REQUIRED_TOPOLOGY: &str = "scheduling.berth.dev/required-topology";
const PREFERRED_TOPOLOGY: &str = "scheduling.berth.dev/preferred-topology";

/// The PodGroup that a pod's label names.
pub(super) fn joined_by(pod: &Meta) -> Option<GangKey> {
    let name = pod.labels.value(&MEMBER_LABEL).filter(|name| !name.is_empty())?;
    let object = ObjectKey { namespace: pod.namespace.clone(), name: name.as_str().into() };
    Some(GangKey { api: GangApi::Coscheduling, object })
}

/// The CRD belongs to another project, and may accept invalid values.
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
            gang: self.gang().map_err(Flaw::Invalid),
            preemption: GroupPreemption::default(),
            status: GroupStatus::Phase(PhaseStatus::deserialize(&self.status).unwrap_or_default()),
            generation: self.metadata.generation.unwrap_or(0),
            uid: self.metadata.uid,
        }
    }
}
