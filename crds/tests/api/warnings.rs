use crate::{args, assert_only, resolve};

const FIT: &str = "NodeResourcesFit";
const PACKING: &str = "{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated}}}";

fn warnings(spec: &str) -> Vec<String> {
    let resolution = resolve(spec);
    assert_eq!(resolution.profile.err(), None, "{spec}");
    resolution.warnings.iter().map(ToString::to_string).collect()
}

fn curve(from: u8, to: u8) -> String {
    let shape = format!("[{{utilization: 0, score: {from}}}, {{utilization: 100, score: {to}}}]");
    format!(
        "scoringStrategy: {{type: RequestedToCapacityRatio, requestedToCapacityRatio: {{shape: {shape}}}}}"
    )
}

#[test]
fn settings_that_kube_scheduler_accepts_in_silence_are_pointed_out() {
    for (spec, warning) in [
        (
            "plugins: {score: {disabled: [{name: ImageLocalty}]}}",
            r#"plugins.score.disabled[0].name: no plugin is named "ImageLocalty", so this has no effect; try "ImageLocality""#,
        ),
        (
            &args("NodeResourceFit", "ignoredResources: [a.io/b]"),
            r#"pluginConfig[0].name: no plugin is named "NodeResourceFit", so this has no effect; try "NodeResourcesFit""#,
        ),
        (
            "plugins: {multiPoint: {enabled: [{name: GangScheduling}]}}",
            "plugins.multiPoint.enabled[0].name: has no effect: every profile treats the PodGroups",
        ),
        (
            "plugins: {multiPoint: {disabled: [{name: TopologyPlacementGenerator}]}}",
            "plugins.multiPoint.disabled[0].name: has no effect: every profile treats the PodGroups",
        ),
        (
            "plugins: {placementScore: {enabled: [{name: PodGroupPodsCount, weight: 2}]}}",
            "plugins.placementScore: has no effect: every profile treats the PodGroups",
        ),
        (
            "plugins: {filter: {enabled: [{name: DeferredPodScheduling}]}}",
            "plugins.filter.enabled[0].name: has no effect: berth never preempts for",
        ),
        (&args("Rack", "custom: {}"), r#"pluginConfig[0].name: plugin "Rack" is not enabled"#),
        (
            &args(FIT, "scoringStrategy: {type: LeastAllocated, resources: [{name: cpus}]}"),
            r#"pluginConfig[0].args.scoringStrategy.resources[0].name: nodes offer no resource "cpus" to score, so this has no effect; try "cpu""#,
        ),
        (
            &args("NodeResourcesBalancedAllocation", "resources: [{name: gpu}]"),
            r#"pluginConfig[0].args.resources[0].name: nodes offer no resource "gpu""#,
        ),
        (
            "plugins: {score: {enabled: [{name: TaintToleration}]}}",
            "plugins.score.enabled[0]: naming TaintToleration without a weight lowers its weight from 3 to 1",
        ),
        (
            "plugins: {multiPoint: {enabled: [{name: NodeAffinity}]}}",
            "plugins.multiPoint.enabled[0]: naming NodeAffinity",
        ),
        (
            "plugins: {filter: {enabled: [{name: Rack, weight: 5}]}}",
            "plugins.filter.enabled[0].weight: has no effect",
        ),
        (
            &format!("pluginConfig: [{PACKING}]"),
            "pluginConfig[0].args.scoringStrategy: default topology spreading will undo",
        ),
        (
            &args(FIT, &curve(0, 10)),
            "pluginConfig[0].args.scoringStrategy: default topology spreading will undo",
        ),
        (
            &args(FIT, &curve(0, 10).replacen("RequestedToCapacityRatio", "LeastAllocated", 1)),
            "pluginConfig[0].args.scoringStrategy.requestedToCapacityRatio: has no effect",
        ),
        (
            &args(FIT, "ignoredResources: [cpu]"),
            r#"pluginConfig[0].args.ignoredResources[0]: "cpu" is never ignored"#,
        ),
        (
            &args(FIT, "ignoredResourceGroups: [x.kubernetes.io]"),
            r#"pluginConfig[0].args.ignoredResourceGroups[0]: "x.kubernetes.io" is never"#,
        ),
        (
            "plugins: {filter: {disabled: [{name: NodePorts}, {name: NodeResourcesFit}]}}",
            "plugins.filter.disabled[1].name: NodeResourcesFit no longer filters, so pods are bound to nodes that have no room",
        ),
        (
            "plugins: {multiPoint: {disabled: [{name: TaintToleration}]}}",
            "plugins.multiPoint.disabled[0].name: TaintToleration no longer filters",
        ),
        (
            "plugins: {filter: {disabled: [{name: '*'}], enabled: [{name: NodeResourcesFit}, {name: TaintToleration}]}}",
            "plugins.filter.disabled[0].name: NodeUnschedulable no longer filters",
        ),
        ("extenders: [{urlPrefix: 'http://a'}]", "extenders[0]: has no verb"),
        (
            "extenders: [{urlPrefix: 'http://a', filterVerb: f, enableHTTPS: true}]",
            "extenders[0].enableHTTPS: has no effect",
        ),
    ] {
        assert_only(&warnings(spec), &format!("spec.{warning}"), spec);
    }
}

#[test]
fn settings_that_do_what_they_say_earn_no_warning() {
    for spec in [
        "{}",
        "plugins: {score: {disabled: [{name: '*'}]}}",
        "plugins: {score: {enabled: [{name: TaintToleration, weight: 1}, {name: ImageLocality}]}}",
        "plugins: {filter: {enabled: [{name: TaintToleration}]}}",
        "plugins: {multiPoint: {disabled: [{name: TaintToleration}]}, filter: {enabled: [{name: TaintToleration}]}}",
        "plugins: {multiPoint: {enabled: [{name: NodeAffinity}]}, score: {enabled: [{name: NodeAffinity, weight: 2}]}}",
        &format!(
            "pluginConfig: [{PACKING}, {{name: PodTopologySpread, args: {{defaultingType: List}}}}]"
        ),
        &format!(
            "{{pluginConfig: [{PACKING}], plugins: {{score: {{disabled: [{{name: PodTopologySpread}}]}}}}}}"
        ),
        &args(FIT, &curve(10, 0)),
        &args(
            FIT,
            "scoringStrategy: {type: LeastAllocated, resources: [{name: hugepages-2Mi}, {name: a.io/b}]}",
        ),
    ] {
        assert_eq!(warnings(spec), [""; 0], "{spec}");
    }
}
