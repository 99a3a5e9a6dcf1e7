//! What `berth shadow` refuses before it looks for a cluster.

use crate::berth;

const PROFILE: &str = "\
apiVersion: scheduling.berth.dev/v1alpha1
kind: SchedulerProfile
metadata: {name: packing}
spec:
  percentageOfNodesToScore: 101
";

#[test]
fn a_wrong_flag_or_profile_is_named() {
    let two = format!("{PROFILE}---\n{PROFILE}");
    for (args, code, text) in [
        ("--for=10", 2, "such as 10m"),
        ("--for=-1m", 2, "such as 10m"),
        ("--scheduler-name=Not_A_Name", 2, "only lower-case letters"),
        ("--percentage-of-nodes-to-score=101", 2, "101 is not in"),
        ("-p wrong.yaml", 1, "wrong.yaml:5: spec.percentageOfNodesToScore: must be at most 100"),
        ("-p two.yaml", 1, "two.yaml must hold exactly one SchedulerProfile"),
    ] {
        let files = [("wrong.yaml", PROFILE), ("two.yaml", &two)];
        let output = berth(&format!("shadow --kubeconfig=absent {args}"), &files);
        assert_eq!(output.said(text).code, code, "{args}");
    }
}
