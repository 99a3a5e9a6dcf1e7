//! A plugin of another crate can do what a built-in one does.

#[path = "../../src/plugins/taint_toleration.rs"]
mod taint_toleration;

use berth_scheduler::{
    Advice, ExtensionPoint, Plugin, PluginError, Pod, Registry, Remedy, Severity, Sieve, View,
};

use crate::support::*;

/// The built-in plugin's source, which here can reach nothing but the public API.
fn with_own_taint_plugin(objects: impl IntoIterator<Item = Manifest>) -> Cluster {
    let mut registry = Registry::default();
    let points = [ExtensionPoint::Filter, ExtensionPoint::Score];
    registry.add("OwnTaints", &points, |_| Ok(taint_toleration::TaintToleration));
    let profile = profile().disabling("multiPoint", "TaintToleration").enabling("OwnTaints");
    Cluster::new(registry, 0).given(profile, objects)
}

#[test]
fn taint_toleration_built_from_the_public_api_filters_advises_and_wakes() {
    let mut cluster = with_own_taint_plugin([node("n").tainted("gpu=yes:NoSchedule")]);
    cluster.when(pod("p")).then(Pending("1 node(s) had untolerated taint(s)"));
    assert_eq!(cluster.report().diagnostics[0].causes[0].plugin, "OwnTaints");
    assert_eq!(cluster.advice(), ["Tolerating gpu=yes:NoSchedule would open 1 node."]);

    cluster.edit(pod("p"), |it| it.tolerating("gpu")).then(Bound);
    cluster.when(pod("q")).edit(node("n"), |it| it.labelled("noise"));
    assert_eq!(cluster.failures("q"), 1);
    cluster.when(node("n")).then(Bound);
}

#[test]
fn taint_toleration_built_from_the_public_api_scores() {
    let spot = (0..9).map(|at| node(&format!("spot{at}")).tainted("spot:PreferNoSchedule"));
    with_own_taint_plugin(spot.chain([node("plain")])).when(pod("p")).then(BoundTo("plain"));
}

/// Keeps a pod to the nodes that share its annotation `site`, and off cordoned ones if it has the
/// label `careful`.
struct Site;

impl Plugin for Site {
    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        sieve.reject_if(Severity::Unresolvable, "elsewhere", |node| {
            let node = view.node(node);
            node.annotations().get("site") != pod.annotations().get("site")
                || node.is_unschedulable() && pod.labels().get("careful").is_some()
        });
        Ok(())
    }

    fn advise(&self, _: &Pod, _: View<'_>, advice: &mut Advice<'_>) {
        for site in ["east", "north"] {
            advice.suggest(Remedy::annotate(format!("moving to {site}"), "site", Some(site)));
        }
        advice.suggest(Remedy::label("taking less care", "careful", None));
    }
}

#[test]
fn a_custom_remedy_is_passed_on_only_if_it_works() {
    let at = |object: Manifest, site: &str| object.metadata(json!({"annotations": {"site": site}}));
    let mut registry = Registry::default();
    registry.add("Site", &[ExtensionPoint::Filter], |_| Ok(Site));
    let profile = profile().enabling("Site").disabling("multiPoint", "NodeUnschedulable");
    let nodes = [at(node("a"), "east"), at(node("b"), "east"), at(node("c").cordoned(), "west")];
    let mut cluster = Cluster::new(registry, 0).given(profile, nodes);
    cluster.when(at(pod("p").labelled("careful"), "west")).then(Pending("3 elsewhere"));
    assert_eq!(
        cluster.advice(),
        ["Moving to east would open 2 nodes.", "Taking less care would open 1 node."]
    );
    cluster.edit(pod("p"), |it| at(it, "south"));
    assert_eq!(cluster.advice(), ["Moving to east would open 2 nodes."]);
    cluster.edit(pod("p"), |it| at(it, "east")).then(Bound);
}
