use serde_json::{Value, json};

use crate::{Output, berth};

fn config(version: &str, body: &str) -> String {
    format!(
        "apiVersion: kubescheduler.config.k8s.io/{version}\nkind: KubeSchedulerConfiguration\n{body}\n"
    )
}

fn import(flags: &str, content: &str) -> Output {
    berth(&format!("import c.yaml {flags}"), &[("c.yaml", content)])
}

/// The profiles that were printed, which `validate` must accept.
#[track_caller]
fn profiles(output: &Output) -> Vec<Value> {
    assert_eq!(output.code, 0, "{}", output.stderr);
    berth("validate -", &[("-", &output.stdout)]).succeeded();
    serde_saphyr::from_multiple(&output.stdout).unwrap()
}

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

#[test]
fn a_configuration_is_found_wherever_it_is_kept_and_lines_are_the_files() {
    let bare = config("v1", "profiles:\n- schedulerName: a\nparallelism: 4");
    let block =
        |indent: &str| bare.lines().map(|line| format!("{indent}{line}\n")).collect::<String>();
    let config_map = "apiVersion: v1\nkind: Secret\n---\napiVersion: v1\nkind: ConfigMap\ndata:\n  other: '{{'\n";
    let aks =
        "apiVersion: aks.azure.com/v1alpha1\nkind: SchedulerConfiguration\nspec:\n  rawConfig: |\n";
    for (text, line) in [
        (bare.clone(), 5),
        (format!("{config_map}  config.yaml: |-\n{}", block("    ")), 13),
        (format!("{config_map}  config.yaml: {}\n", json!(bare)), 8),
        (format!("{aks}{}", block("    ")), 9),
    ] {
        let output = import("", &text);
        output.said(&format!("c.yaml:{line}: warning: parallelism: not carried over"));
        let expected = "{apiVersion: scheduling.berth.dev/v1alpha1, kind: SchedulerProfile, \
                        metadata: {name: a}, spec: {schedulerName: a}}";
        assert_eq!(profiles(&output), [yaml(expected)]);
    }
}

#[test]
fn shared_settings_go_to_every_profile_that_has_none_of_its_own() {
    let body = "percentageOfNodesToScore: 30
extenders: [{urlPrefix: 'http://localhost:81', filterVerb: f, tlsConfig: {keyData: c2VjcmV0}}]
profiles: [{schedulerName: a}, {schedulerName: b, percentageOfNodesToScore: 0}]";
    let output = import("", &config("v1beta3", body));
    let specs: Vec<_> = profiles(&output).iter_mut().map(|it| it["spec"].take()).collect();
    let extenders = json!([{"urlPrefix": "http://localhost:81", "filterVerb": "f"}]);
    let expected = [("a", 30), ("b", 0)].map(|(name, percentage)| {
        json!({"schedulerName": name, "percentageOfNodesToScore": percentage, "extenders": extenders})
    });
    assert_eq!(specs, expected);
    for remark in [
        "urlPrefix: is a loopback",
        "--allow-extender=http://localhost:81",
        "keyData: not carried over",
    ] {
        assert_eq!(output.stderr.matches(remark).count(), 1, "{remark} in {}", output.stderr);
    }
    assert!(!output.stderr.contains("c2VjcmV0"));
}

#[test]
fn a_profile_never_takes_the_default_schedulers_name_unasked() {
    for (body, flags, expected) in [
        ("", "", Err("--name")),
        ("profiles: [{schedulerName: default-scheduler}, {schedulerName: b}]", "", Err("--name")),
        ("", "--name=n", Ok("n=n")),
        ("profiles: [{schedulerName: a}]", "--name=n", Ok("n=n")),
        (
            "profiles: [{schedulerName: b}, {schedulerName: default-scheduler}]",
            "--name=n",
            Ok("b=b n=n"),
        ),
        ("profiles: [{schedulerName: a}, {schedulerName: b}]", "--name=n", Err("ambiguous")),
        (
            "profiles: [{schedulerName: default-scheduler}, {schedulerName: b}]",
            "--name=b",
            Err("two profiles"),
        ),
        ("profiles: [{schedulerName: My_Own}]", "", Ok("my-own=My_Own")),
    ] {
        let output = import(flags, &config("v1", body));
        match expected {
            Err(message) => assert_eq!(output.refused(message).stdout, ""),
            Ok(names) => {
                let name = |it: &Value| {
                    format!("{}={}", it["metadata"]["name"], it["spec"]["schedulerName"])
                };
                let seen: Vec<_> = profiles(&output).iter().map(name).collect();
                assert_eq!(seen.join(" ").replace('"', ""), names);
            }
        }
    }
}

#[test]
fn retired_plugins_give_way_to_their_successors() {
    for (before, after) in [
        ("plugins: {multiPoint: {enabled: [{name: EBSLimits}, {name: GCEPDLimits}]}}", ""),
        ("plugins: {filter: {disabled: [{name: AzureDiskLimits}]}}", ""),
        (
            "plugins: {filter: {disabled: [{name: '*'}], enabled: [{name: EBSLimits}, {name: CinderLimits}]}}",
            "plugins: {filter: {disabled: [{name: '*'}], enabled: [{name: NodeVolumeLimits}]}}",
        ),
        (
            "plugins: {score: {enabled: [{name: SelectorSpread, weight: 4}]}}",
            "plugins: {score: {enabled: [{name: PodTopologySpread, weight: 4}]}}",
        ),
        (
            "plugins: {score: {disabled: [{name: NodeResourcesLeastAllocated}], enabled: [{name: NodeResourcesMostAllocated, weight: 5}]}},
             pluginConfig: [{name: NodeResourcesMostAllocated, args: {resources: [{name: cpu, weight: 2}]}}]",
            "plugins: {score: {enabled: [{name: NodeResourcesFit, weight: 5}]}},
             pluginConfig: [{name: NodeResourcesFit, args: {scoringStrategy: {type: MostAllocated, resources: [{name: cpu, weight: 2}]}}}]",
        ),
    ] {
        let output = import("", &config("v1beta2", &format!("profiles: [{{schedulerName: a, {before}}}]")));
        output.said("is retired").said("default weights are not carried over");
        assert_eq!(profiles(&output)[0]["spec"], yaml(&format!("{{schedulerName: a, {after}}}")), "{before}");
    }
}

#[test]
fn what_cannot_be_imported_is_named_at_its_own_line() {
    let after_a_retired_one = "profiles:
- schedulerName: a
  plugins:
    filter:
      enabled:
      - name: EBSLimits
      - name: vendor-plugin";
    for (text, message) in [
        (
            config("v1", after_a_retired_one),
            "c.yaml:9: error: profiles[0].plugins.filter.enabled[1].name: no plugin is named \"vendor-plugin\"",
        ),
        (
            config("v1", "extenders:\n- urlPrefix: ext"),
            "c.yaml:4: error: extenders[0].urlPrefix: must be a URL",
        ),
        (config("v1", "profile: []"), "c.yaml:3: error: profile: unknown field; try \"profiles\""),
        (config("v1", "profiles: [7]"), "c.yaml:3: error: profiles: must be a list of maps"),
        (
            config("v1", "profiles: [{plugins: 7, pluginConfig: [7]}]"),
            "profiles[0].plugins: must be a map",
        ),
        (config("v1beta1", ""), "c.yaml:1: error: apiVersion: must be one of"),
        (crate::node("a", 1), "c.yaml holds no KubeSchedulerConfiguration"),
    ] {
        assert_eq!(import("--name=n", &text).refused(message).stdout, "");
    }
}

#[test]
fn the_plugins_points_and_arguments_of_1_37_are_carried_over() {
    let spec = "
  plugins:
    multiPoint:
      enabled: [{name: NodeDeclaredFeatures}, {name: GangScheduling}, {name: DeferredPodScheduling}]
    placementGenerate: {enabled: [{name: TopologyPlacementGenerator}]}
    placementScore: {enabled: [{name: PodGroupPodsCount, weight: 2}, {name: NodeResourcesFit}]}
    podGroupPostFilter: {disabled: [{name: DefaultPreemption}]}
  pluginConfig:
  - {name: VolumeBinding, args: {shape: [{utilization: 0, score: 0}, {utilization: 100, score: 10}]}}";
    let output = import("", &config("v1", &format!("profiles:\n- schedulerName: a{spec}")));
    let (imported, given) = (profiles(&output).remove(0), yaml(spec));
    for field in ["plugins", "pluginConfig"] {
        assert_eq!(imported["spec"][field], given[field]);
    }
}
