//! ResourceQuotas. They never decide where a pod goes, but can say why one has not been created.

use serde::{Deserialize, de::IgnoredAny};

use super::{CPU, Decode, List, Meta, Pod, Quantity, list::or_default, resources::Quantities};
use crate::Symbol;

#[derive(Debug, PartialEq)]
pub(crate) struct Quota {
    pub(crate) name: Box<str>,
    /// It counts only some of its namespace's pods, and which is not worked out.
    has_scopes: bool,
    status: Status,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Status {
    hard: Option<Quantities>,
    used: Option<Quantities>,
}

impl Quota {
    /// The entry of which too little is left for another pod like this one, or with `None` for any.
    pub(crate) fn lacks_for(&self, pod: Option<&Pod>) -> Option<&Symbol> {
        let (hard, used) = (self.status.hard.as_ref()?, self.status.used.as_ref()?);
        let lacking = hard.iter().filter(|_| !self.has_scopes).find(|(name, hard)| {
            // A limit is no lower than its request.
            let resource = ["requests.", "limits."].iter().find_map(|it| name.strip_prefix(it));
            let resource = resource.unwrap_or(name);
            let mut requests = pod.into_iter().flat_map(Pod::requests);
            let wanted = match resource {
                "pods" | "count/pods" => Some(1),
                _ => requests.find(|(it, _)| *it == resource).map(|(_, amount)| amount),
            };
            let amount = if *CPU == *resource { Quantity::to_millis } else { Quantity::to_units };
            let left = used.get(*name).map(|used| amount(**hard).saturating_sub(amount(*used)));
            wanted.zip(left).is_some_and(|(wanted, left)| wanted > left)
        });
        lacking.map(|(name, _)| name)
    }
}

#[derive(Deserialize)]
pub(super) struct RawQuota {
    metadata: Meta,
    #[serde(default, deserialize_with = "or_default")]
    spec: Spec,
    #[serde(default, deserialize_with = "or_default")]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    scopes: List<IgnoredAny>,
    scope_selector: Option<IgnoredAny>,
}

impl Decode for RawQuota {
    type Record = Quota;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn into_record(self) -> Quota {
        let has_scopes = !self.spec.scopes.is_empty() || self.spec.scope_selector.is_some();
        Quota { name: self.metadata.name.as_ref().into(), has_scopes, status: self.status }
    }
}
