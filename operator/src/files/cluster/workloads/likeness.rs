//! Holds a template against a pod whose own template is not known.

use serde_json::{Value, json};

use crate::files::cluster::workload_kinds::normalized;

/// Whether `pod` has all that `template` asks for. Admission may have added more, such as a sidecar.
pub(crate) fn could_have_made(template: &Value, pod: &Value) -> bool {
    let compared = |it: &Value| {
        normalized("", &json!({"labels": it["metadata"]["labels"], "spec": it["spec"]}))
    };
    let mut template = compared(template);
    // A DaemonSet's pod has its node's name in place of these terms.
    if super::daemons::pinned_node(pod).is_some()
        && let Some(Value::Object(affinity)) = template.pointer_mut("/spec/affinity")
    {
        affinity.remove("nodeAffinity");
    }
    is_within(&template, &compared(pod))
}

fn is_within(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Object(part), _) => part.iter().all(|(name, it)| is_within(it, &whole[name])),
        (Value::Array(part), Value::Array(whole)) => {
            // Beginning at the same index keeps long, equal lists from taking quadratic time.
            let from = |index| whole.iter().cycle().skip(index).take(whole.len());
            part.iter().enumerate().all(|(index, it)| from(index).any(|other| is_within(it, other)))
        }
        _ => part == whole,
    }
}
