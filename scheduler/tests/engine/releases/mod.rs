//! The engine decides as the cluster's release does, and follows an upgrade.
//!
//! The expected values for releases after 1.34 are worked out by hand from their rules.

mod nodes;
mod resize;
mod scores;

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

#[test]
fn a_preemptor_is_told_of_its_victims_from_1_37() {
    const REFUSAL: &str = "0/1 nodes are available: 1 Insufficient cpu.";
    const REPORT: &str =
        " preemption: found a potential placement for pod on node n, preempting 1 victims";
    for (release, report) in [(Release::V1_36, ""), (Release::V1_37, REPORT)] {
        let mut cluster = given(profile(), [node("n"), pod("low").requesting("cpu=4").on("n")]);
        cluster.upgrade_to(release).when(pod("high").requesting("cpu=1").priority(9)).then(Bound);
        assert_eq!(cluster.events("high", "FailedScheduling"), [format!("{REFUSAL}{report}")]);
    }
}

/// Rejects the nodes without the label `open`, and misses the cure.
struct Forgetful;

impl Plugin for Forgetful {
    fn filter(&self, _: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        let is_closed = |node| view.node(node).labels().get("open").is_none();
        sieve.reject_if(Severity::Unresolvable, "closed", is_closed);
        Ok(())
    }

    fn heeds(&self, _: &Change<'_>) -> bool {
        false
    }
}

#[test]
fn only_a_pod_that_the_flush_places_is_counted_as_such() {
    let mut registry = Registry::default();
    registry.add("Forgetful", &[ExtensionPoint::Filter], |_| Ok(Forgetful));
    let pods = [pod("missed"), pod("large").requesting("cpu=8")];
    let mut cluster = Cluster::new(registry, 0).given(profile().enabling("Forgetful"), [node("n")]);
    cluster.apply(pods).when(node("n").labelled("open"));
    let waiting = r#"scheduler_queued_entities{queue="unschedulable",type="pod"}"#;
    assert_eq!(cluster.metric(waiting), 2.0);

    cluster.wait_secs(300).expect("missed", Bound);
    cluster.when(node("n").labelled("open").with("cpu=8")).expect("large", Bound);
    assert_eq!(cluster.metric("scheduler_pod_scheduled_after_flush_total"), 1.0);
}

#[test]
fn from_1_35_a_profile_without_post_filter_takes_back_a_nomination_that_fails() {
    let without = || profile().disabling("postFilter", "*");
    for (profile, release, keeps) in [
        (without(), Release::V1_34, true),
        (without(), Release::V1_35, false),
        (profile().disabling("postFilter", "DefaultPreemption"), Release::V1_35, true),
    ] {
        let mut cluster = given(profile, [node("n"), pod("running").requesting("cpu=1").on("n")]);
        let large = pod("large").requesting("cpu=4").status(json!({"nominatedNodeName": "n"}));
        cluster.upgrade_to(release).when(large).then(Pending("Insufficient cpu"));
        assert_eq!(cluster.pod("large").nominated_node().is_some(), keeps, "{release}");
        let small = pod("small").requesting("cpu=1");
        cluster.when(small).then(if keeps { Pending("Insufficient cpu") } else { Bound });
    }
}
