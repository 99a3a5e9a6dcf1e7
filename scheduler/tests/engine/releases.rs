//! The engine decides as the cluster's release does, and follows an upgrade.

use berth_scheduler::{
    Change, ExtensionPoint, Plugin, PluginError, Pod, Reads, Registry, Release, Severity, Sieve,
    View,
};

use crate::support::*;

/// Rejects every node before 1.36. Its verdicts are cached, and it has no queueing hint.
struct NeedsUpgrade;

impl Plugin for NeedsUpgrade {
    fn reads(&self) -> Reads {
        Reads::OneNode
    }

    fn filter(&self, _: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        sieve.reject_if(Severity::Unresolvable, "too old", |_| view.release() < Release::V1_36);
        Ok(())
    }

    fn heeds(&self, _: &Change<'_>) -> bool {
        false
    }
}

#[test]
fn another_release_drops_cached_verdicts_and_retries_waiting_pods() {
    let mut registry = Registry::default();
    registry.add("NeedsUpgrade", &[ExtensionPoint::Filter], |_| Ok(NeedsUpgrade));
    let mut cluster =
        Cluster::new(registry, 0).given(profile().enabling("NeedsUpgrade"), [node("n")]);
    cluster.when(pod("p")).then(Pending("1 too old"));

    assert_eq!(cluster.upgrade_to(Release::V1_34).failures("p"), 1);
    assert_eq!(cluster.upgrade_to(Release::V1_35).failures("p"), 2);
    cluster.upgrade_to(Release::V1_36).then(BoundTo("n"));
}
