//! The ports that a pod opens on its node.

use serde::Deserialize;

use crate::Symbol;

/// A port that a pod opens on its node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct HostPort {
    pub(crate) number: i32,
    pub(crate) protocol: Symbol,
    /// `None` is every address.
    pub(crate) address: Option<Symbol>,
}

impl HostPort {
    /// Whether the two differ in their addresses at most.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.number == other.number && self.protocol == other.protocol
    }

    /// Whether it conflicts with any of `sorted`.
    pub(crate) fn conflicts_with_any(&self, sorted: &[Self]) -> bool {
        // Among ports that are alike, the one for every address comes first.
        let first =
            sorted.partition_point(|it| (it.number, &it.protocol) < (self.number, &self.protocol));
        sorted.get(first).filter(|it| it.is_like(self)).is_some_and(|it| {
            self.address.is_none() || it.address.is_none() || sorted.binary_search(self).is_ok()
        })
    }
}

/// An entry of a container's `ports`.
#[derive(Deserialize)]
pub(super) struct Port {
    #[serde(rename = "hostPort")]
    host_port: Option<i32>,
    #[serde(rename = "hostIP")]
    host_ip: Option<Symbol>,
    protocol: Option<Symbol>,
}

impl Port {
    pub(super) fn on_host(&self) -> Option<HostPort> {
        Some(HostPort {
            number: self.host_port.filter(|number| *number > 0)?,
            protocol: self
                .protocol
                .clone()
                .filter(|name| !name.is_empty())
                .unwrap_or_else(|| "TCP".into()),
            address: self
                .host_ip
                .clone()
                .filter(|address| !matches!(address.as_str(), "" | "0.0.0.0")),
        })
    }
}
