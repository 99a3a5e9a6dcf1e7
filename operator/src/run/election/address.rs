//! Tells the standbys where the leader serves the guard, in an annotation on the Lease.

use std::net::SocketAddr;

use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;
use tokio::sync::watch;

const ANNOTATION: &str = "scheduling.berth.dev/guard-address";

pub(in crate::run) struct GuardAddress {
    /// `None` if this replica serves no guard.
    pub(in crate::run) own: Option<SocketAddr>,
    /// Receives that of the Lease's holder, while that is another replica.
    pub(in crate::run) leader: watch::Sender<Option<SocketAddr>>,
}

impl GuardAddress {
    /// Replaces the previous holder's address in a Lease that this replica is about to claim.
    pub(super) fn write(&self, claim: &mut Lease) {
        self.leader.send_replace(None);
        match self.own {
            Some(own) => claim.annotations_mut().insert(ANNOTATION.into(), own.to_string()),
            None => claim.metadata.annotations.as_mut().and_then(|all| all.remove(ANNOTATION)),
        };
    }

    pub(super) fn read(&self, lease: &Lease) {
        let address = lease.annotations().get(ANNOTATION).and_then(|text| text.parse().ok());
        self.leader.send_replace(address);
    }
}
