//! Mutated files are read, or refused with a line that they have.

use berth_fuzz::Corpus;
use berth_scheduler::Registry;

use super::{
    Message,
    cluster::{Cluster, TargetCluster, WhatIf},
    profiles, read_text,
};

const CORPUS: Corpus = Corpus {
    samples: &[
        "\
apiVersion: v1
kind: Node
metadata: {name: a}
status:
  allocatable: {cpu: 2, memory: 1Gi}
---
kind: List
items:
- &pod
  apiVersion: v1
  kind: Pod
  metadata: {name: p, creationTimestamp: '2026-01-05T09:12:00Z'}
  spec:
    containers:
    - {name: c, resources: {limits: {cpu: 1500m}}}
- <<: *pod
  metadata: {name: q}
",
        r#"{"apiVersion": "apps/v1", "kind": "DeploymentList", "items": [
  {"metadata": {"name": "d"}, "spec": {"replicas": 2, "selector": {"matchLabels": {"a": "b"}},
   "template": {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c"}]}}}}
]}"#,
        "\
{apiVersion: v1, kind: Node, metadata: {name: a}, status: {capacity: {cpu: 1}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: d}
spec:
  updateStrategy: {rollingUpdate: {maxSurge: 10%}}
  template: {spec: {containers: [{name: c}]}}
---
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: t}
spec:
  tfReplicaSpecs:
    Worker: {replicas: 2, template: {spec: {containers: [{name: c}]}}}
",
        "\
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulerProfile
metadata:
  name: x
spec:
  plugins:
    score:
      enabled: [{name: ImageLocality, weight: 2}]
  pluginConfig:
  - name: NodeResourcesFit
    args: {scoringStrategy: {type: MostAllocated}}
",
    ],
    tokens: &[
        "\n---\n", "\n...\n", "\r", "\n", "  ", "- ", "? ", ": ", "&pod ", "*pod", "<<", "!!str ",
        "|\n", "#", "[]", "{}", "[", "null", "items", "metadata", "'", "\u{feff}", "é",
    ],
};

#[test]
fn fuzzed_files_are_read_or_refused_with_one_of_their_lines() {
    // Commands read files on the main thread. Unoptimised, the YAML parser needs more stack for the
    // deepest nesting that is allowed than a test's own thread has.
    let like_main = std::thread::Builder::new().stack_size(8 << 20);
    like_main.spawn(fuzz).unwrap().join().unwrap();
}

fn fuzz() {
    let registry = Registry::default();
    CORPUS.fuzz(2_000, |input| {
        let text = String::from_utf8_lossy(input).into_owned();
        let mut errors: Vec<Message> = Vec::new();
        let read = read_text("f", text.clone(), &mut |manifest| {
            let checked = profiles::check(&manifest, &registry);
            errors.extend(checked.and_then(|it| it.profile.err()).into_iter().flatten());
            Ok(())
        });
        errors.extend(read.err());
        let target = TargetCluster { namespace: "default", objects: text.clone() };
        let what_if = WhatIf { afresh: false, replays: false, loses: &mut |_| false };
        errors.extend(Cluster::read_in(target, &[""; 0], what_if).err());

        // The parser puts an unexpected end on the line after the last.
        let lines = 1..=text.split(['\n', '\r']).count() + 1;
        for error in &errors {
            assert!(error.line.is_some_and(|line| lines.contains(&line)), "{error}");
        }
        errors.is_empty()
    });
}
