use std::time::Duration;

use berth_crds::{
    SchedulerProfileSpec,
    resolved::{SpreadDefaults, Strategy},
};
use serde_json::json;

use crate::{args, catalog, profile};

const EVERY_ARGUMENT: &str = "
schedulerName: other
percentageOfNodesToScore: 0
plugins: {multiPoint: {enabled: [{name: Rack}]}}
pluginConfig:
- name: NodeResourcesFit
  args:
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: NodeResourcesFitArgs
    ignoredResources: [example.com/a]
    ignoredResourceGroups: [example.org]
    scoringStrategy:
      type: RequestedToCapacityRatio
      resources: [{name: cpu, weight: 0}, {name: example.com/gpu, weight: 100}]
      requestedToCapacityRatio: {shape: [{score: 10}, {utilization: 100, score: 0}]}
- {name: NodeResourcesBalancedAllocation, args: {resources: [{name: memory}]}}
- {name: DefaultPreemption, args: {minCandidateNodesPercentage: 0, minCandidateNodesAbsolute: 7}}
- {name: PodTopologySpread, args: {defaultingType: List}}
- {name: InterPodAffinity, args: {hardPodAffinityWeight: 0, ignorePreferredTermsOfExistingPods: true}}
- {name: VolumeBinding, args: {bindTimeoutSeconds: 0}}
- {name: DynamicResources, args: {filterTimeout: 1m30s}}
- {name: Rack, args: {custom: {depth: [1, null]}}}
";

#[test]
fn an_empty_spec_has_kube_schedulers_arguments() {
    for spec in
        ["{}", "null", "{plugins: null, pluginConfig: [{name: NodeResourcesFit, args: null}]}"]
    {
        let profile = profile(spec);
        assert_eq!((&*profile.scheduler_name, profile.percentage_of_nodes_to_score), ("test", 100));
        let args = profile.args;
        assert_eq!(args.fit.strategy, Strategy::LeastAllocated);
        assert_eq!(args.fit.resources, [("cpu".to_owned(), 1), ("memory".to_owned(), 1)]);
        assert_eq!(args.balanced_resources, ["cpu", "memory"]);
        assert_eq!(args.preemption.min_candidate_nodes_percentage, 10);
        assert_eq!(args.preemption.min_candidate_nodes_absolute, 100);
        assert_eq!(args.spread_defaults, SpreadDefaults::System);
        assert_eq!(args.inter_pod_affinity.hard_pod_affinity_weight, 1);
        assert_eq!(args.volume_bind_timeout, Duration::from_secs(600));
        assert_eq!(args.device_filter_timeout, Duration::from_secs(10));
    }
}

#[test]
fn every_argument_reaches_the_profile_and_zero_is_not_taken_for_absent() {
    let profile = profile(EVERY_ARGUMENT);
    assert_eq!((&*profile.scheduler_name, profile.percentage_of_nodes_to_score), ("other", 0));
    let args = profile.args;
    assert_eq!(args.fit.ignored_resources, ["example.com/a"]);
    assert_eq!(args.fit.ignored_resource_groups, ["example.org"]);
    assert_eq!(args.fit.strategy, Strategy::RequestedToCapacityRatio(vec![(0, 10), (100, 0)]));
    assert_eq!(args.fit.resources, [("cpu".to_owned(), 1), ("example.com/gpu".to_owned(), 100)]);
    assert_eq!(args.balanced_resources, ["memory"]);
    assert_eq!(args.preemption.min_candidate_nodes_percentage, 0);
    assert_eq!(args.preemption.min_candidate_nodes_absolute, 7);
    assert_eq!(args.spread_defaults, SpreadDefaults::List(Vec::new()));
    assert_eq!(args.inter_pod_affinity.hard_pod_affinity_weight, 0);
    assert!(args.inter_pod_affinity.ignore_preferred_terms_of_existing_pods);
    assert_eq!(args.volume_bind_timeout, Duration::ZERO);
    assert_eq!(args.device_filter_timeout, Duration::from_secs(90));
    assert_eq!(args.custom["Rack"], json!({"depth": [1, null]}));
}

#[test]
fn a_typed_spec_means_what_its_json_means() {
    let spec: SchedulerProfileSpec = serde_saphyr::from_str(EVERY_ARGUMENT).unwrap();
    let resolution = berth_crds::resolve("test", &spec, &catalog());
    assert_eq!(resolution.profile, Ok(profile(EVERY_ARGUMENT)));
}

#[test]
fn a_typed_spec_is_held_to_the_schemas_ranges() {
    let mut spec = SchedulerProfileSpec::default();
    spec.percentage_of_nodes_to_score = Some(101);
    let errors = berth_crds::resolve("test", &spec, &catalog()).profile.unwrap_err();
    assert_eq!(
        errors[0].to_string(),
        "spec.percentageOfNodesToScore: must be at most 100, not 101"
    );
}

#[test]
fn a_plugin_can_refuse_its_custom_arguments_by_path() {
    let error = |spec: &str| profile(spec).custom_args_error("Rack", "no depth").to_string();
    assert_eq!(error(EVERY_ARGUMENT), "spec.pluginConfig[7].args.custom: Rack: no depth");
    assert_eq!(error(&args("NodeAffinity", "")), "spec.pluginConfig: Rack: no depth");
}
