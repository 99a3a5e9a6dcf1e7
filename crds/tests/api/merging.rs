use berth_crds::resolved::ExtensionPoint::{self, *};

use crate::profile;

/// The list at `point`, with the weights at Score, and with the longest names cut.
fn merged(plugins: &str, point: ExtensionPoint) -> String {
    let profile = profile(&format!("plugins: {{{plugins}}}"));
    let names = profile.plugins_at(point).iter().map(|plugin| match point {
        Score => format!("{}={}", plugin.name, plugin.weight),
        _ => plugin.name.clone(),
    });
    names.collect::<Vec<_>>().join(" ").replace("NodeResources", "").replace("Allocation", "")
}

const SCORERS: &str = "TaintToleration=3 NodeAffinity=2 Fit=1 VolumeBinding=1 PodTopologySpread=2 \
                       InterPodAffinity=2 DynamicResources=2 Balanced=1 ImageLocality=1";
const FILTERS: &str = "NodeUnschedulable NodeName TaintToleration NodeAffinity NodePorts Fit \
                       VolumeRestrictions NodeVolumeLimits VolumeBinding VolumeZone \
                       PodTopologySpread InterPodAffinity DynamicResources NodeDeclaredFeatures";

#[test]
fn an_empty_spec_has_kube_schedulers_plugins() {
    for (point, expected) in [
        (PreEnqueue, "SchedulingGates DynamicResources DefaultPreemption"),
        (QueueSort, "PrioritySort"),
        (Filter, FILTERS),
        (PostFilter, "DynamicResources DefaultPreemption"),
        (Score, SCORERS),
        (Reserve, "VolumeBinding DynamicResources"),
        (Permit, ""),
        (PreBind, "VolumeBinding DynamicResources"),
        (Bind, "DefaultBinder"),
        (PostBind, ""),
    ] {
        assert_eq!(merged("", point), expected, "at {point}");
    }
}

#[test]
fn scorers_are_ordered_and_weighted_as_kube_scheduler_does() {
    let without = |name: &str| SCORERS.replace(&format!("{name} "), "");
    for (plugins, expected) in [
        ("score: {disabled: [{name: NodeAffinity}]}", without("NodeAffinity=2")),
        ("multiPoint: {disabled: [{name: NodeAffinity}]}", without("NodeAffinity=2")),
        ("score: {disabled: [{name: '*'}]}", String::new()),
        (
            "score: {disabled: [{name: '*'}], enabled: [{name: Rack}, {name: ImageLocality, weight: 4}]}",
            "Rack=1 ImageLocality=4".to_owned(),
        ),
        (
            "multiPoint: {enabled: [{name: NodeAffinity, weight: 9}]}",
            SCORERS.replace("NodeAffinity=2", "NodeAffinity=9"),
        ),
        (
            "multiPoint: {enabled: [{name: TaintToleration, weight: 0}]}",
            SCORERS.replace("TaintToleration=3", "TaintToleration=1"),
        ),
        (
            "score: {enabled: [{name: NodeAffinity}]}",
            format!("NodeAffinity=1 {}", without("NodeAffinity=2")),
        ),
        (
            "multiPoint: {disabled: [{name: NodeAffinity}], enabled: [{name: NodeAffinity, weight: 5}]}",
            format!("{} NodeAffinity=5", without("NodeAffinity=2")),
        ),
        (
            "score: {disabled: [{name: NodeAffinity}], enabled: [{name: NodeAffinity, weight: 5}]}",
            format!("{} NodeAffinity=5", without("NodeAffinity=2")),
        ),
        (
            "score: {enabled: [{name: Rack, weight: 7}, {name: NodeResourcesFit, weight: 5}]}",
            format!("Fit=5 {} Rack=7", without("Fit=1")),
        ),
        (
            "multiPoint: {enabled: [{name: Rack, weight: 7}]}, score: {enabled: [{name: Rack, weight: 2}]}",
            format!("Rack=2 {SCORERS}"),
        ),
        ("filter: {enabled: [{name: Rack, weight: 7}]}", SCORERS.to_owned()),
        ("multiPoint: {enabled: [{name: Rack, weight: -2}]}", format!("{SCORERS} Rack=-2")),
    ] {
        assert_eq!(merged(plugins, Score), expected, "{plugins}");
    }
}

#[test]
fn a_change_at_one_point_leaves_the_others_alone() {
    assert_eq!(
        merged("score: {disabled: [{name: '*'}], enabled: [{name: Rack}]}", Filter),
        FILTERS
    );
}

#[test]
fn multi_point_enables_a_plugin_wherever_it_can_run() {
    let plugins = "multiPoint: {enabled: [{name: Quota}]}";
    assert_eq!(merged(plugins, Filter), format!("{FILTERS} Quota"));
    assert_eq!(merged(plugins, Score), SCORERS);
}

#[test]
fn a_profile_can_be_built_from_nothing() {
    let plugins = "multiPoint: {disabled: [{name: '*'}], \
                   enabled: [{name: DefaultBinder}, {name: Fifo}, {name: NodeName}]}";
    let lists = [QueueSort, Filter, Score, Bind].map(|point| merged(plugins, point));
    assert_eq!(lists, ["Fifo", "NodeName", "", "DefaultBinder"]);
}
