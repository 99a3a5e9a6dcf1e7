use crate::{args, assert_only, errors};

#[test]
fn bad_plugin_lists_are_refused() {
    for (plugins, error) in [
        (
            "score: {enabled: [{name: NodeAfinity}]}",
            r#".score.enabled[0].name: no plugin is named "NodeAfinity"; try "NodeAffinity""#,
        ),
        (
            "multiPoint: {enabled: [{name: Rack}, {name: EBSLimits}]}",
            r#".multiPoint.enabled[1].name: no plugin is named "EBSLimits"; try "NodeVolumeLimits""#,
        ),
        ("filter: {enabled: [{name: '*'}]}", r#".filter.enabled[0].name: no plugin is named "*""#),
        (
            "placementScore: {enabled: [{name: PodGroupPodCount}]}",
            r#".placementScore.enabled[0].name: no plugin is named "PodGroupPodCount"; try "PodGroupPodsCount""#,
        ),
        (
            "filter: {enabled: [{name: ImageLocality}]}",
            r#".filter.enabled[0].name: plugin "ImageLocality" does not run at filter"#,
        ),
        (
            "score: {enabled: [{name: Rack}, {name: Rack}]}",
            r#".score.enabled[1].name: "Rack" is listed twice"#,
        ),
        (
            "queueSort: {enabled: [{name: Fifo}]}",
            ".queueSort: exactly one plugin must sort the queue, not 2",
        ),
        (
            "multiPoint: {disabled: [{name: PrioritySort}]}",
            ".queueSort: exactly one plugin must sort the queue, not 0",
        ),
        ("bind: {disabled: [{name: '*'}]}", ".bind: no plugin binds pods"),
        (
            "preFilter: {disabled: [{name: NodeResourcesFit}]}",
            ".preFilter: NodeResourcesFit runs at filter and fails",
        ),
        (
            "preScore: {disabled: [{name: TaintToleration}]}",
            ".preScore: TaintToleration runs at score and fails",
        ),
        (
            "preFilter: {disabled: [{name: VolumeBinding}]}, filter: {disabled: [{name: VolumeBinding}]}",
            ".preFilter: VolumeBinding runs at reserve and fails",
        ),
        (
            "score: {enabled: [{name: Rack, weight: 19999986}]}",
            ": the score weights add up to 20000001",
        ),
        (
            "multiPoint: {enabled: [{name: Rack, weight: -2147483648}]}",
            ": the score weights add up to 2147483663",
        ),
        (
            "score: {enabled: [{name: Rack, weight: -1}]}",
            ".score.enabled[0].weight: this weight makes the sum",
        ),
        (
            "score: {enabled: [{name: Rack, weight: 2147483648}]}",
            ".score.enabled[0].weight: must be at most",
        ),
        ("score: {enabled: [NodeAffinity]}", ".score.enabled[0]: must be a map, not a string"),
        ("score: {enabled: [{weight: 2}]}", ".score.enabled[0].name: is required"),
        ("multipoint: {}", r#".multipoint: unknown field; try "multiPoint""#),
    ] {
        let spec = format!("plugins: {{{plugins}}}");
        assert_only(&errors(&spec), &format!("spec.plugins{error}"), &spec);
    }
}

#[test]
fn what_kube_scheduler_can_run_is_not_refused() {
    for plugins in [
        "preFilter: {disabled: [{name: NodeAffinity}]}",
        "preScore: {disabled: [{name: NodeResourcesFit}]}",
        "preScore: {disabled: [{name: '*'}]}, score: {disabled: [{name: '*'}]}",
        "filter: {disabled: [{name: '*'}]}",
        "queueSort: {disabled: [{name: '*'}], enabled: [{name: Fifo}]}",
        "score: {enabled: [{name: Rack, weight: 19999985}]}",
    ] {
        assert_eq!(errors(&format!("plugins: {{{plugins}}}")), [""; 0], "{plugins}");
    }
}

#[test]
fn bad_arguments_are_refused() {
    const FIT: &str = "NodeResourcesFit";
    const BALANCED: &str = "NodeResourcesBalancedAllocation";
    const SPREAD: &str = "PodTopologySpread";
    let long_group = format!("ignoredResourceGroups: [{}]", "x".repeat(64));
    let many_groups = format!("ignoredResourceGroups: [{}]", ["a"; 65].join(","));
    let curve = |shape: &str| {
        format!(
            "scoringStrategy: {{type: RequestedToCapacityRatio, requestedToCapacityRatio: {{shape: [{shape}]}}}}"
        )
    };
    let listed =
        |constraints: &str| format!("defaultingType: List, defaultConstraints: [{constraints}]");
    let zone = "maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule";
    for (plugin, given, error) in [
        (
            FIT,
            "ignoredResourceGroups: [ok.io, a.io/b]",
            r#"ignoredResourceGroups[1]: "a.io/b" is a resource, not a group"#,
        ),
        (
            FIT,
            "ignoredResourceGroups: [not a name]",
            r#"ignoredResourceGroups[0]: "not a name" is not a qualified name"#,
        ),
        (FIT, &long_group, "ignoredResourceGroups[0]: \"xxx"),
        (FIT, &many_groups, "ignoredResourceGroups: may hold at most 64 items, not 65"),
        (FIT, "ignoredResourceGroups: a.io", "ignoredResourceGroups: must be a list, not a string"),
        (
            FIT,
            "ignoredResourceGroup: [a.io]",
            r#"ignoredResourceGroup: unknown field; try "ignoredResourceGroups""#,
        ),
        (
            FIT,
            "ignoredResources: [a/b/c]",
            r#"ignoredResources[0]: "a/b/c" is not a qualified name"#,
        ),
        (
            FIT,
            "ignoredResources: [A.io/b]",
            r#"ignoredResources[0]: "A.io/b" is not a qualified name"#,
        ),
        (FIT, "scoringStrategy: {resources: [{name: cpu}]}", "scoringStrategy.type: is required"),
        (
            FIT,
            "scoringStrategy: {type: Most}",
            "scoringStrategy.type: must be one of LeastAllocated, MostAllocated, Req",
        ),
        (
            FIT,
            "scoringStrategy: {type: RequestedToCapacityRatio}",
            "scoringStrategy.requestedToCapacityRatio: is required",
        ),
        (
            FIT,
            "scoringStrategy: {type: LeastAllocated, resources: [{name: cpu, weight: 101}]}",
            "scoringStrategy.resources[0].weight: must be at most 100",
        ),
        (
            "VolumeBinding",
            "shape: [{utilization: 9}, {utilization: 9}]",
            "shape[1].utilization: must be greater",
        ),
        ("VolumeBinding", "shape: [{score: 11}]", "shape[0].score: must be at most 10"),
        (FIT, &curve(""), "scoringStrategy.requestedToCapacityRatio.shape: must not be empty"),
        (
            FIT,
            &curve("{score: 11}"),
            "scoringStrategy.requestedToCapacityRatio.shape[0].score: must be at most 10",
        ),
        (
            FIT,
            &curve("{score: 1}, {score: 2}"),
            "scoringStrategy.requestedToCapacityRatio.shape[1].utilization: must be greater",
        ),
        (FIT, "kind: NodeAffinityArgs", r#"kind: must be "NodeResourcesFitArgs""#),
        (FIT, "custom: {}", "custom: is for plugins that are not built in"),
        (
            FIT,
            "resources: [{name: cpu}]",
            "resources: is an argument of NodeResourcesBalancedAllocation",
        ),
        (
            "Rack",
            "bindTimeoutSeconds: 1",
            r#"bindTimeoutSeconds: is an argument of VolumeBinding, not of "Rack""#,
        ),
        (BALANCED, "resources: [{name: cpu, weight: 2}]", "resources[0].weight: must be at most 1"),
        (
            BALANCED,
            "resources: [{name: cpu}, {name: cpu}]",
            r#"resources[1].name: "cpu" is listed twice"#,
        ),
        (
            "DefaultPreemption",
            "minCandidateNodesPercentage: 0, minCandidateNodesAbsolute: 0",
            "minCandidateNodesAbsolute: minCandidateNodesPercentage and",
        ),
        (
            "DefaultPreemption",
            "minCandidateNodesAbsolute: -1",
            "minCandidateNodesAbsolute: must be at least 0",
        ),
        (
            "InterPodAffinity",
            "hardPodAffinityWeight: 1.5",
            "hardPodAffinityWeight: must be an integer",
        ),
        ("VolumeBinding", "bindTimeoutSeconds: -1", "bindTimeoutSeconds: must be at least 0"),
        ("DynamicResources", "bindingTimeout: 999ms", "bindingTimeout: must be at least 1s"),
        ("DynamicResources", "filterTimeout: -1s", r#"filterTimeout: "-1s" is not a duration"#),
        ("DynamicResources", "filterTimeout: '10'", r#"filterTimeout: "10" is not a duration"#),
        ("DynamicResources", "filterTimeout: 99999999999999999999999h", "filterTimeout: \"999"),
        (SPREAD, &format!("defaultConstraints: [{{{zone}}}]"), "defaultingType: must be List"),
        (
            SPREAD,
            &listed(&format!("{{{zone}}}, {{{zone}}}")),
            r#"defaultConstraints[1]: "zone, DoNotSchedule" is listed twice"#,
        ),
        (
            SPREAD,
            &listed(&format!("{{{zone}, labelSelector: {{}}}}")),
            "defaultConstraints[0].labelSelector: must not be set",
        ),
        (
            SPREAD,
            &listed(&format!("{{{}}}", zone.replace('1', "0"))),
            "defaultConstraints[0].maxSkew: must be at least 1",
        ),
        (
            SPREAD,
            &listed(&format!("{{{}}}", zone.replace("DoNot", ""))),
            "defaultConstraints[0].whenUnsatisfiable: must be one of",
        ),
    ] {
        let spec = args(plugin, given);
        assert_only(&errors(&spec), &format!("spec.pluginConfig[0].args.{error}"), &spec);
    }
}

#[test]
fn an_added_affinity_must_be_a_valid_node_selector() {
    const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
    for (term, error) in [
        ("", ": must not be empty"),
        (
            "matchExpressions: [{key: a, operator: Is}]",
            "[0].matchExpressions[0].operator: must be one of",
        ),
        (
            "matchExpressions: [{key: a b, operator: Exists}]",
            "[0].matchExpressions[0].key: \"a b\" is not",
        ),
        (
            "matchExpressions: [{key: a, operator: In}]",
            "[0].matchExpressions[0].values: operator In takes at least",
        ),
        (
            "matchExpressions: [{key: a, operator: Exists, values: [b]}]",
            "[0].matchExpressions[0].values: operator Exists takes no",
        ),
        (
            "matchExpressions: [{key: a, operator: Gt, values: [b]}]",
            "[0].matchExpressions[0].values: operator Gt takes one integer",
        ),
        (
            "matchFields: [{key: metadata.name, operator: In, values: [a, b]}]",
            "[0].matchFields[0].values: operator In takes one value",
        ),
    ] {
        let spec = args(
            "NodeAffinity",
            &format!("addedAffinity: {{{REQUIRED}: {{nodeSelectorTerms: [{{{term}}}]}}}}"),
        );
        let path = format!("spec.pluginConfig[0].args.addedAffinity.{REQUIRED}.nodeSelectorTerms");
        assert_only(&errors(&spec), &format!("{path}{error}"), &spec);
    }
}

#[test]
fn the_rest_of_a_spec_is_checked_too() {
    for (spec, error) in [
        ("[]", "spec: must be a map, not a list"),
        ("schedulerName: ''", "spec.schedulerName: must not be empty"),
        (
            "pluginConfig: [{name: NodeName}, {name: NodeName}]",
            "spec.pluginConfig[1].name: \"NodeName\" is listed twice",
        ),
        (
            "route: {podSelector: {matchLabels: {a: b c}}}",
            "spec.route.podSelector.matchLabels.a: \"b c\" is not a label value",
        ),
        (
            "route: {podSelector: {matchLabels: {a: 1}}}",
            "spec.route.podSelector.matchLabels.a: must be a string",
        ),
        (
            "route: {namespaceSelector: {matchExpressions: [{key: a, operator: Gt, values: ['1']}]}}",
            "spec.route.namespaceSelector.matchExpressions[0].operator: must be one of",
        ),
        ("route: {percentage: 101}", "spec.route.percentage: must be at most 100, not 101"),
        ("route: {percentage: -1}", "spec.route.percentage: must be at least 0, not -1"),
        ("route: {percentage: 10%}", "spec.route.percentage: must be"),
        (r#""a\nb": 1"#, r"spec.a\nb: unknown field"),
    ] {
        assert_only(&errors(spec), error, spec);
    }
}

#[test]
fn errors_of_shape_and_of_meaning_come_together() {
    let found = errors(
        "{colour: red, plugins: {score: {enabled: [7, {name: Unheard}]}}, \
          pluginConfig: [{name: NodeResourcesFit, args: {ignoredResourceGroups: [true, a/b]}}]}",
    );
    let mut paths: Vec<_> = found.iter().filter_map(|error| error.split(':').next()).collect();
    paths.sort_unstable();
    let expected = [
        "spec.colour",
        "spec.pluginConfig[0].args.ignoredResourceGroups[0]",
        "spec.pluginConfig[0].args.ignoredResourceGroups[1]",
        "spec.plugins.score.enabled[0]",
        "spec.plugins.score.enabled[1].name",
    ];
    assert_eq!(paths, expected);
}

#[test]
fn a_name_unlike_any_other_gets_no_suggestion() {
    let found = errors("plugins: {filter: {enabled: [{name: GPUTopology}]}}");
    assert_eq!(found, [r#"spec.plugins.filter.enabled[0].name: no plugin is named "GPUTopology""#]);
}
