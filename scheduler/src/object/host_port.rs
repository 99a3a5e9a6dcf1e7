//! The ports that a pod opens on its node.

use serde::Deserialize;

use crate::Symbol;

/// A port that a pod opens on its node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HostPort {
    pub(crate) protocol: Symbol,
    pub(crate) number: i32,
    /// `None` is every address.
    pub(crate) address: Option<Symbol>,
}

impl HostPort {
    pub(crate) fn conflicts_with(&self, other: &Self) -> bool {
        self.number == other.number
            && self.protocol == other.protocol
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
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
