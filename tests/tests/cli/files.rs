//! Files as users have them: each gives a clean file's result, or a message that names the cause.

use serde_json::{Value, json};

use crate::{Output, berth};

const NODE: &str = "\
apiVersion: v1
kind: Node
metadata:
  name: a
status:
  allocatable: {cpu: '2', memory: 1Gi, pods: '9'}
";

fn pod_yaml(name: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Pod\nmetadata:\n  name: {name}\nspec:\n  containers:\n  - name: c\n    \
         resources:\n      requests:\n        cpu: 1500m\n"
    )
}

/// A node with room for the first of two pods.
fn clean() -> String {
    format!("{NODE}---\n{}---\n{}", pod_yaml("p"), pod_yaml("q"))
}

fn objects() -> Vec<Value> {
    serde_saphyr::from_multiple(&clean()).unwrap()
}

fn simulate(content: impl AsRef<[u8]>) -> Output {
    berth("simulate f -o json", &[("f", content)])
}

#[track_caller]
fn assert_clean_result(output: Output, case: &str) {
    assert_eq!(output.stderr, "", "{case}");
    let run = &output.runs()[0];
    assert_eq!(
        (&run["placements"], &run["pending"]),
        (&json!({"default/p": "a"}), &json!(1)),
        "{case}"
    );
}

#[test]
fn encodings_and_line_ends_make_no_difference() {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects()});
    for text in [clean(), format!("{list:#}")] {
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect();
        for (case, bytes) in [
            ("plain", text.into_bytes()),
            ("UTF-16LE", utf16(u16::to_le_bytes)),
            ("UTF-16BE", utf16(u16::to_be_bytes)),
            ("BOM and CRLF", windows.clone().into_bytes()),
        ] {
            assert_clean_result(simulate(bytes), case);
        }
    }
}

#[test]
fn the_way_objects_are_wrapped_and_written_makes_no_difference() {
    let objects = objects();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    let mut bare = objects[1..].to_vec();
    bare.iter_mut().for_each(|pod| {
        pod.as_object_mut().unwrap().retain(|key, _| key != "kind" && key != "apiVersion")
    });
    let anchored = format!(
        "{NODE}---\nkind: List\napiVersion: v1\nitems:\n- &pod\n  {}- <<: *pod\n  metadata: {{name: q}}\n",
        pod_yaml("p").trim_end().replace('\n', "\n  ") + "\n",
    );
    let irrelevant =
        "---\napiVersion: v1\nkind: Secret\n---\napiVersion: example.com/v1\nkind: Node\nspec: 7\n";
    for (case, text) in [
        ("a YAML List", serde_saphyr::to_string(&list).unwrap()),
        (
            "a List in a List",
            json!({"apiVersion": "v1", "kind": "List", "items": [list]}).to_string(),
        ),
        ("an array", json!(objects).to_string()),
        ("an object on each line", objects.iter().map(|it| format!("{it}\n")).collect()),
        ("JSON between markers", objects.iter().map(|it| format!("{it}\n---\n")).collect()),
        (
            "a PodList",
            format!(
                "{}{}",
                objects[0],
                json!({"apiVersion": "v1", "kind": "PodList", "items": bare})
            ),
        ),
        ("flow YAML", list.to_string().replace("\"kind\"", "kind").replace(':', ": ")),
        ("anchors and merges", anchored),
        (
            "comments and empty documents",
            format!("# é\n%YAML 1.2\n---\n{}...\n---\n# none\n--- \nnull\n", clean()),
        ),
        ("markers with comments", clean().replace("---", "--- # next")),
        ("files joined with their marks", clean().replace("---", "\u{feff}---")),
        (
            "quantities as numbers",
            clean().replace("1500m", "1.5").replace("'2'", "2").replace("1Gi", "1e9"),
        ),
        ("limits without requests", clean().replace("requests", "limits")),
        ("capacity without allocatable", clean().replace("allocatable", "capacity")),
        (
            "null for absent",
            clean().replace("spec:\n", "status:\nspec:\n  tolerations:\n  affinity: null\n"),
        ),
        (
            "times that only the API server takes",
            clean().replace("spec:\n", "status: {startTime: '9999-12-31T23:59:59Z'}\nspec:\n"),
        ),
        (
            "labels and annotations without values",
            clean().replace("metadata:\n", "metadata:\n  annotations:\n    a:\n  labels: {b: }\n"),
        ),
        ("kinds that do not matter", clean() + irrelevant),
        ("an empty List", clean() + "---\n{apiVersion: v1, kind: List, items: null}"),
    ] {
        assert_clean_result(simulate(text), case);
    }
}

#[test]
fn the_logs_in_a_cluster_info_dump_are_passed_over() {
    let log = |content: &[u8]| {
        let marker = |word| format!("==== {word} logs for container c of pod default/p ====\n");
        [marker("START").as_bytes(), content, marker("END").as_bytes()].concat()
    };
    let logs = [log(b""), log(b"{\"kind\": \n---\n\xff\0 no line feed")].concat();
    let [node, p, q] = objects().try_into().unwrap();
    for (first, rest) in [
        (format!("{node:#}\n{p:#}\n"), format!("{q:#}\n")),
        (format!("{NODE}---\n{}", pod_yaml("p")), format!("---\n{}", pod_yaml("q"))),
    ] {
        let dump = |rest: &str| [first.as_bytes(), &logs, rest.as_bytes()].concat();
        assert_clean_result(simulate(dump(&rest)), &first);
        let before = first.lines().count() + 6;
        let line = before + rest.lines().position(|it| it.contains("1500m")).unwrap() + 1;
        simulate(dump(&rest.replace("1500m", "lots"))).refused(&format!("f:{line}: "));
    }
    let cut_short =
        format!("{node}\n==== START logs for container c of pod default/p ====\nline\n");
    simulate(cut_short).refused("f:2: not JSON");
}

#[test]
fn a_helm_template_is_told_to_be_rendered() {
    for text in [
        clean().replace("name: q", "name: {{ .Release.Name }}"),
        clean().replace("name: q", "name: {{ include \"chart.name\" . }}-q"),
        clean().replace("1500m", "{{ .Values.cpu | quote }}"),
        clean().replace("1500m", "\"{{ .Values.cpu }}\""),
        clean().replace("spec:\n", "spec:\n  {{- with .Values.tolerations }}\n  {{- end }}\n"),
        format!("{{{{- if .Values.enabled }}}}\n{}{{{{- end }}}}\n", clean()),
        format!("{{{{/* A comment */}}}}\n{}", clean()),
    ] {
        simulate(text).refused("the output of `helm template`");
    }
    let alert = "---\napiVersion: v1\nkind: ConfigMap\ndata: {text: '{{ $labels.pod }} is down'}\n";
    assert_clean_result(simulate(clean() + alert), "another program's template");
    let broken = simulate(clean() + alert + "\tx: y\n");
    assert!(!broken.refused("while parsing").stderr.contains("helm"), "{broken:?}");
}

#[test]
fn folders_and_standard_input_are_read_like_files() {
    assert_clean_result(berth("simulate - -o json", &[("-", clean())]), "standard input");
    let folder = [
        ("d/a.yaml", NODE.to_owned()),
        ("d/deep/b.YML", pod_yaml("p")),
        ("d/deep/c.json", objects()[2].to_string()),
        ("d/README.md", "{{".to_owned()),
        ("d/.git/x.yaml", "{{".to_owned()),
    ];
    assert_clean_result(berth("simulate d -o json", &folder), "a folder");
}

#[test]
fn other_yaml_is_skipped_aloud_in_a_folder_and_refused_by_name() {
    let files = [("d/c.yaml", clean()), ("d/values.yaml", "replicas: 2".to_owned())];
    berth("simulate d", &files).succeeded().said("values.yaml:1: skipped: not a Kubernetes object");
    berth("simulate d/c.yaml d/values.yaml", &files)
        .refused("values.yaml:1: not a Kubernetes object: no kind");
}

#[test]
fn a_broken_file_is_refused_with_its_line_and_the_cause() {
    let list = format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": objects()}));
    let line_of_cpu = list.lines().position(|line| line.contains("1500m")).unwrap() + 1;
    let cpu = "spec.containers[0].resources.requests.cpu";
    for (text, message) in [
        (clean().replace("1500m", "lots"), format!("f:17: {cpu}: \"lots\" is not a quantity")),
        (
            clean().replace("1500m", "lots").replace("requests", "limits"),
            "f:17: spec.containers[0].resources.limits.cpu".into(),
        ),
        (clean().replace("1500m", "-1"), format!("f:17: {cpu}: must not be negative")),
        (list.replace("1500m", "lots"), format!("f:{line_of_cpu}: {cpu}: \"lots\"")),
        (
            clean().replace("1Gi", "1GB"),
            "f:6: status.allocatable.memory: \"1GB\" is not a quantity".into(),
        ),
        (
            clean().replace("name: q", "name: q\n  labels: {v: 1}"),
            "f:23: metadata.labels.v: invalid type: integer".into(),
        ),
        (clean().replace("name: q", "nome: q"), "f:21: metadata.name: is required".into()),
        (clean().replace("name: q", "name: q\n  name: r"), "f:23: duplicate".into()),
        (clean().replace("  name: q", "\tname: q"), "f:22: tabs".into()),
        (clean().replace("name: q", "name: *q"), "f:22:".into()),
        (clean().replace("kind: Node", "kind: node"), "f:2: kind: must be Node".into()),
        (clean().replace("v1\nkind: Node", "v2\nkind: Node"), "f:1: apiVersion: must be v1".into()),
        (list[..list.len() / 2].to_owned(), "the JSON ends early".into()),
        (list.replacen(',', "", 1), "f:3: not JSON at column 3".into()),
        ("NAME   STATUS\nnode   Ready\n".into(), "f:1: plain text".into()),
        (clean().replace(": ", ":\u{a0}"), "no-break space".into()),
        (String::new(), "the files hold no Node".into()),
    ] {
        simulate(text).refused(&message);
    }
    simulate(b"kind: x\n# caf\xe9\n").refused("f:2: is not text in UTF-8");
    simulate(b"k\0i\0n\0d\0").refused("f:1: is not text in UTF-8");
    berth::<&str>("simulate absent.yaml", &[]).refused("absent.yaml: No such file");
}

#[test]
fn a_misspelt_field_is_pointed_out_once() {
    simulate(clean().replace("resources:", "resource:")).succeeded().said(
        "f:15: warning: spec.containers[0].resource: unknown field; try \"resources\" (and 1 more like it)",
    );
}

#[test]
fn a_misspelt_kind_is_pointed_out() {
    let output = simulate(clean().replacen("kind: Pod", "kind: Pods", 1));
    output.succeeded().said("f:9: warning: kind: \"Pods\" is no kind of v1; try \"Pod\"");
}

#[test]
fn input_past_a_limit_is_refused() {
    let doubling = (1..40).map(|n| format!("a{n}: &a{n} [*a{m}, *a{m}]\n", m = n - 1));
    let bomb = format!("a0: &a0 x\n{}", doubling.collect::<String>());
    let wide = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(10_000));
    let padded = format!("# {}\n{bomb}", "x".repeat(200_000));
    for (text, message) in [
        (padded, "f:18: aliases expand past the limit of 250000 values in one object"),
        (bomb, "aliases expand past the limit"),
        (wide, "aliases expand past the limit"),
        (format!("{}{}", "[".repeat(100_000), "]".repeat(100_000)), "nested deeper than the limit"),
        (
            format!("a: {}{}", "[".repeat(100_000), "]".repeat(100_000)),
            "nested deeper than the limit",
        ),
        (format!("{}x", "- ".repeat(100_000)), "nested deeper than the limit"),
    ] {
        simulate(text).refused(message);
    }

    let sparse = tempfile::NamedTempFile::new().unwrap();
    sparse.as_file().set_len(513 << 20).unwrap();
    berth::<&str>(&format!("validate {}", sparse.path().display()), &[])
        .refused("limit of 512 MiB");
}

#[test]
fn many_documents_and_many_uses_of_an_anchor_are_within_the_limits() {
    let documents = "---\n{apiVersion: v1, kind: Secret}\n".repeat(2000);
    let aliases =
        format!("---\nitems:\n- &s {{apiVersion: v1, kind: Secret}}\n{}", "- *s\n".repeat(2000));
    assert_clean_result(simulate(clean() + &documents + &aliases), "many");
}

#[test]
fn a_file_cannot_write_to_the_terminal() {
    let text = clean().replace("name: q", r#"name: "\e[2J""#);
    berth("simulate f", &[("f", text)]).succeeded().said(r"default/\u{1b}[2J");
}
