//! A plugin's rejection after the node is chosen means the same at every point, and in a gang.

use berth_scheduler::{
    Change, ExtensionPoint, Halt, Kind, Placement, Plugin, PluginError, Pod, Progress, Registry,
    Resumed, View,
};

use crate::support::{manifest::object, *};

const POINTS: [ExtensionPoint; 3] =
    [ExtensionPoint::Reserve, ExtensionPoint::Permit, ExtensionPoint::PreBind];

/// Rejects pods on nodes that lack the label `open`, and fails on those with the label `broken`.
struct Closed {
    has_hints: bool,
}

impl Plugin for Closed {
    fn reserve(&mut self, placement: &mut Placement<'_>) -> Result<(), Halt> {
        let view = placement.view();
        let labels = view.node(view.find_node(placement.node_name()).unwrap()).labels();
        match (labels.get("open"), labels.get("broken")) {
            (Some(_), _) => Ok(()),
            (None, Some(_)) => Err(PluginError::new("it is broken").into()),
            (None, None) => Err(Halt::Rejected("closed".into())),
        }
    }

    fn permit(&mut self, placement: &mut Placement<'_>, _: Resumed) -> Result<Progress, Halt> {
        self.reserve(placement).map(|()| Progress::Done)
    }

    fn pre_bind(&mut self, placement: &mut Placement<'_>, _: Resumed) -> Result<Progress, Halt> {
        self.reserve(placement).map(|()| Progress::Done)
    }

    fn may_be_cured_by(&self, _: &Pod, _: View<'_>, change: &Change<'_>) -> bool {
        !self.has_hints
            || matches!(change, Change::NodeUpdated { new, .. } if new.labels().get("open").is_some())
    }
}

fn closed_at(point: ExtensionPoint, has_hints: bool, node: Manifest) -> Cluster {
    let mut registry = Registry::default();
    registry.add("Closed", &[point], move |_| Ok(Closed { has_hints }));
    let group = object(Kind::PodGroup, "default/g").spec(json!({"minMember": 2}));
    let profile = profile().enabling("Closed").enabling("Coscheduling");
    Cluster::new(registry, 0).given(profile, [node, group])
}

fn member(name: &str) -> Manifest {
    pod(name).labelled("scheduling.x-k8s.io/pod-group=g")
}

#[test]
fn reserve_gives_a_gangs_member_the_same_reason_as_a_pod() {
    for (labels, reason, text) in [
        ("", "Unschedulable", " closed."),
        ("broken", "SchedulerError", r#"running Reserve plugin "Closed": it is broken"#),
    ] {
        let mut cluster = closed_at(ExtensionPoint::Reserve, true, node("n").labelled(labels));
        cluster.apply([pod("alone"), member("a"), member("b")]);
        for name in ["alone", "a", "b"] {
            let condition = cluster.expect(name, Pending(text)).pod(name).condition("PodScheduled");
            assert_eq!(condition.unwrap()["reason"], reason, "{name}");
        }
        cluster.edit(node("n"), |it| it.labelled("open")).wait_secs(1);
        assert_eq!(cluster.server.bound.len(), 3);
    }
}

#[test]
fn a_rejected_pod_waits_for_the_plugins_hint_and_not_for_a_timer() {
    for point in POINTS {
        let mut cluster = closed_at(point, true, node("n"));
        cluster.when(pod("job")).wait_secs(60).edit(node("n"), |it| it.labelled("noise"));
        assert_eq!(cluster.wait_secs(60).failures("job"), 1, "{point:?}");
        cluster.edit(node("n"), |it| it.labelled("open")).then(Bound);
    }
}

#[test]
fn pods_whose_failures_wake_each_other_are_held_to_their_backoff() {
    for point in POINTS {
        let mut cluster = closed_at(point, false, node("n"));
        cluster.apply([pod("a"), pod("b")]).wait_secs(60);
        let failures = cluster.failures("a") + cluster.failures("b");
        assert!((2..=20).contains(&failures), "{failures} failures at {point:?}");
    }
}

#[test]
fn a_spare_member_does_not_cut_short_the_backoff_of_those_that_were_rejected() {
    for (point, has_hints) in POINTS.into_iter().flat_map(|point| [(point, true), (point, false)]) {
        let mut cluster = closed_at(point, has_hints, node("n"));
        cluster.apply(["a", "b", "spare"].map(member)).when(pod("other")).then(Pending("closed"));
        assert!(cluster.wait_secs(60).failures("a") <= 20, "{point:?}");
        cluster.edit(node("n"), |it| it.labelled("open")).wait_secs(10);
        assert_eq!(cluster.server.bound.len(), 4, "{point:?}");
    }
}
