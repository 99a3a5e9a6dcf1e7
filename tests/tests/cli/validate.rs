use crate::{Output, berth, node, profile};

const BAD: &str = "\
apiVersion: v1
kind: Namespace
metadata: {name: beside}
---
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulerProfile
metadata: {name: x}
spec:
  percentageOfNodesToScore: half
  plugins:
    score:
      enabled:
      - name: NodeAfinity
      disabled: [{name: ImageLocalty}]
  pluginConfig:
  - name: NodeResourcesFit
    args:
      ignoredResourceGroups:
      - example.com
      # not a group:
      - example.com/gpu
      scoringStrategy:
        resources: []
";

fn validate(flags: &str, content: &str) -> Output {
    berth(&format!("validate p.yaml {flags}"), &[("p.yaml", content)])
}

#[test]
fn every_error_comes_at_once_with_its_line_and_field() {
    let expected = r#"p.yaml:9: error: spec.percentageOfNodesToScore: must be an integer, not a string
p.yaml:13: error: spec.plugins.score.enabled[0].name: no plugin is named "NodeAfinity"; try "NodeAffinity"
p.yaml:21: error: spec.pluginConfig[0].args.ignoredResourceGroups[1]: "example.com/gpu" is a resource, not a group; give only the part before the slash
p.yaml:22: error: spec.pluginConfig[0].args.scoringStrategy.type: is required
p.yaml:14: warning: spec.plugins.score.disabled[0].name: no plugin is named "ImageLocalty", so this has no effect; try "ImageLocality"
1 profile: 4 errors, 1 warning
"#;
    for text in [BAD.to_owned(), format!("\u{feff}{}", BAD.replace('\n', "\r\n"))] {
        let output = validate("", &text);
        assert_eq!((output.code, &*output.stdout), (1, expected));
    }
}

#[test]
fn lines_are_found_in_json_and_inside_a_list() {
    let items: Vec<serde_json::Value> = serde_saphyr::from_multiple(BAD).unwrap();
    let list = serde_json::json!({"apiVersion": "v1", "kind": "List", "items": items});
    for text in [format!("{list:#}").replace("  ", "\t"), serde_saphyr::to_string(&list).unwrap()] {
        let line = text.lines().position(|line| line.contains("example.com/gpu")).unwrap() + 1;
        validate("", &text).refused(&format!("p.yaml:{line}: error: spec.pluginConfig[0]"));
    }
}

#[test]
fn a_file_that_cannot_be_read_does_not_hide_the_others_errors() {
    berth("validate a b c", &[("a", "x: [\n"), ("c", BAD)])
        .refused("a:1: error:")
        .refused("b: error: No such file")
        .refused("c:13: error:");
}

#[test]
fn what_the_api_server_would_refuse_outside_the_spec_is_an_error() {
    let good = profile("x", "");
    for (text, message) in [
        (good.replace("v1alpha1", "v1"), "apiVersion: must be \"scheduling.berth.dev/v1alpha1\""),
        (
            good.replace("SchedulerProfile", "SchedulingProfile"),
            "kind: must be \"SchedulerProfile\"",
        ),
        (good.replace("spec", "sepc"), "sepc: unknown field; try \"spec\""),
        (profile("Big", ""), "metadata.name: \"Big\" is not an object's name"),
        (good.replace("name: x", ""), "metadata.name: is required"),
    ] {
        validate("", &text).refused(message);
    }
}

#[test]
fn two_profiles_cannot_share_a_scheduler_name() {
    let text = profile("a", "") + &profile("b", "schedulerName: a");
    validate("", &text).refused("p.yaml:4: error: spec.schedulerName: profile \"a\" is also \"a\"");
}

#[test]
fn files_without_a_profile_do_not_pass() {
    validate("", &node("a", 1)).refused("no SchedulerProfile");
    let config = "{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration}";
    validate("", config).refused("berth import");
}

#[test]
fn a_flag_that_the_operator_needs_is_a_warning_until_it_is_given() {
    for (spec, flag) in [
        (
            "extenders: [{urlPrefix: 'http://ext:81/v1', filterVerb: f}]",
            "--allow-extender=http://ext:81",
        ),
        ("route: {}", "--allow-routing"),
        ("schedulerName: default-scheduler", "--allow-default-scheduler"),
    ] {
        let text = profile("x", spec);
        validate("", &text).succeeded().said(flag);
        validate("--strict", &text).refused(flag);
        validate(&format!("--strict {flag}"), &text).succeeded();
    }
}
