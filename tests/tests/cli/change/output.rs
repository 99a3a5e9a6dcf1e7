//! What is printed about a change.

use serde_json::json;

use super::{deployment, judge, report, workload};
use crate::{berth, node, pod};

fn files() -> (String, String) {
    let api = workload("apps/v1/Deployment", "api", "", 0, "");
    let base = node("a", 4) + &deployment("", 3) + &api + &pod("stuck", 64, "");
    (base, api + &pod("small", 0, "") + &deployment("", 2))
}

#[test]
fn the_verdict_comes_first_and_then_the_workload_with_its_line_and_the_advice() {
    let (base, change) = files();
    let output = judge("--fail-on=pending", &base, &change);
    let lines: Vec<_> = output.stdout.lines().collect();
    let expected = [
        "The change leaves 1 pod pending.",
        "",
        "change:6: Deployment default/web: the rollout stops at 0 of 1 pod",
        "  1 pod pending: default/web-1",
    ];
    assert_eq!((output.code, &lines[..4]), (3, &expected[..]));
    assert!(
        lines[4].contains("Insufficient cpu")
            && lines[5].contains("Advice: The new pod fits in place")
    );
    output
        .said("change:4: Pod default/small: new, 1 pod placed")
        .said("No pod changes for 1 workload")
        .said("Not counted: 1 pod that waited before");
    judge("", &base, &change).succeeded();
}

#[test]
fn json_has_each_workload_of_the_change() {
    let (base, change) = files();
    let summary = report("", &base, &change)["change"].take();
    let objects = summary["objects"].as_array().unwrap().iter();
    let objects: Vec<_> = objects
        .map(|it| {
            json!([it["name"], it["file"], it["line"], it["action"], it["wanted"], it["placed"]])
        })
        .collect();
    let expected = json!([
        ["web", "change", 6, "rollOut", 1, 0],
        ["small", "change", 4, "create", 1, 1],
        ["api", "change", 2, "unchanged", 0, 0],
    ]);
    assert_eq!((json!(objects), &summary["alreadyPending"]), (expected, &json!(1)));
    assert_eq!(summary["objects"][0]["pendingGroups"][0]["pods"], json!(["default/web-1"]));
}

#[test]
fn markdown_keeps_what_comes_from_files_in_code_spans() {
    let name = r#""x`` @team | [a](b)\n# c""#;
    let files = [("base", node("a", 1)), ("change", pod(name, 2, "nodeSelectr: {}"))];
    let span = r"``` default/x`` @team | [a](b)\n# c ```";
    for args in ["--base=base change", "base change"] {
        let output = berth(&format!("simulate {args} -o markdown"), &files).succeeded();
        assert!(output.stdout.starts_with("### ") && output.stdout.contains(span), "{output:?}");
        assert!(
            output.stdout.contains("**Warnings**\n\n- `change:2: spec.nodeSelectr: unknown field")
        );
        assert!(output.stdout.lines().skip(1).all(|line| !line.starts_with('#')), "{output:?}");
    }
}

#[test]
fn markdown_stays_within_the_size_of_a_comment() {
    let pods: String = (0..400).map(|number| pod(&format!("p{number}"), 2, "")).collect();
    let text = judge("-o markdown", &node("a", 1), &pods).succeeded().stdout;
    assert!(
        text.len() < 65_536 && text.ends_with("`-o json` has all results.\n"),
        "{}",
        text.len()
    );
}
