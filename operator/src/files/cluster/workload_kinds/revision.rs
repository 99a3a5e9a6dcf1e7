//! Tells whether two templates are the same, although only one has been through an API server.

use berth_scheduler::parse_millis;
use ring::digest::{SHA256, digest};
use serde_json::{Map, Value};

/// In a snapshot, it stands for the whole template, of which only some fields are kept.
pub(crate) const DIGEST_ANNOTATION: &str = "scheduling.berth.dev/template-digest";

/// The values that the API server fills in or leaves out, with the fields that have them.
const DEFAULTS: [(&str, &str); 15] = [
    ("false", "hostIPC hostNetwork hostPID readOnly stdin stdinOnce tty"),
    ("0", "divisor hostPort initialDelaySeconds"),
    ("1", "successThreshold timeoutSeconds"),
    ("3", "failureThreshold"),
    ("10", "periodSeconds"),
    ("30", "terminationGracePeriodSeconds"),
    ("3600", "expirationSeconds"),
    ("\"/dev/termination-log\"", "terminationMessagePath"),
    ("\"ClusterFirst\"", "dnsPolicy"),
    ("\"default-scheduler\"", "schedulerName"),
    ("\"File\"", "terminationMessagePolicy"),
    ("\"Filesystem\"", "volumeMode"),
    ("\"HTTP\"", "scheme"),
    ("\"TCP\"", "protocol"),
    ("\"v1\"", "apiVersion"),
];

/// Fields that are not compared, under their parent or under any. Their defaults depend on other
/// fields or on the kind of workload, or others than the author set them. File modes are written in
/// octal, which readers of YAML disagree on.
const IGNORED: [(Option<&str>, &str); 9] = [
    (None, "defaultMode imagePullPolicy mode pullPolicy"),
    (Some("spec"), "restartPolicy serviceAccount"),
    (Some("metadata"), "creationTimestamp name namespace"),
    (Some("annotations"), "kubectl.kubernetes.io/restartedAt"),
    (
        Some("labels"),
        "batch.kubernetes.io/controller-uid batch.kubernetes.io/job-name controller-uid job-name \
         pod-template-hash rollouts-pod-template-hash",
    ),
    (Some("azureDisk"), "cachingMode fsType kind"),
    (Some("iscsi"), "iscsiInterface"),
    (Some("rbd"), "keyring pool user"),
    (Some("scaleIO"), "fsType storageMode"),
];

/// Maps whose keys are the user's own.
const FREE_MAPS: [&str; 5] =
    ["annotations", "labels", "matchLabels", "nodeSelector", "volumeAttributes"];

/// Equal for templates that a controller takes for the same. It has 32 bits, as the hash in a pod's
/// labels has, so it tells no more about an env value than that does.
pub(crate) fn digest_of(template: &Value) -> String {
    if let Some(saved) = saved_digest(template) {
        return saved.to_owned();
    }
    let mut template = template.clone();
    if let Some(spec) = template.get_mut("spec").and_then(Value::as_object_mut)
        && let Some(alias) = spec.remove("serviceAccount")
    {
        spec.entry("serviceAccountName").or_insert(alias);
    }
    let mut template = normalized("", &template);
    template.sort_all_objects();
    let hash = digest(&SHA256, template.to_string().as_bytes());
    format!("{:08x}", u32::from_be_bytes(hash.as_ref().first_chunk().copied().unwrap_or_default()))
}

pub(crate) fn saved_digest(template: &Value) -> Option<&str> {
    template["metadata"]["annotations"][DIGEST_ANNOTATION].as_str()
}

/// The value of the field `name`, less defaults, and with one spelling for each quantity.
pub(crate) fn normalized(name: &str, value: &Value) -> Value {
    let fields = match value {
        Value::Object(fields) => fields,
        Value::Array(items) => return items.iter().map(|it| normalized(name, it)).collect(),
        _ => return value.clone(),
    };
    let kept = fields.iter().filter(|(field, _)| !is_ignored(name, field));
    let kept = kept.filter_map(|(field, value)| {
        if FREE_MAPS.contains(&name) {
            return Some((field.clone(), value.clone()));
        }
        let is_quantity = ["limits", "overhead", "requests"].contains(&name)
            || ["divisor", "sizeLimit"].contains(&field.as_str());
        let text = || value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let millis = is_quantity.then(|| parse_millis(&text())).flatten();
        let value = millis.map_or_else(|| normalized(field, value), Value::from);
        (!is_default(name, field, &value)).then(|| (field.clone(), value))
    });
    kept.collect::<Map<_, _>>().into()
}

fn is_listed(list: &str, field: &str) -> bool {
    list.split(' ').any(|it| it == field)
}

fn is_ignored(parent: &str, field: &str) -> bool {
    let applies =
        |under: &Option<&str>| under.map_or(!FREE_MAPS.contains(&parent), |it| it == parent);
    IGNORED.iter().any(|(under, list)| applies(under) && is_listed(list, field))
}

fn is_default(parent: &str, field: &str, value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        // An empty selector matches everything, and an absent one nothing.
        Value::Object(fields) => {
            fields.is_empty() && !["labelSelector", "namespaceSelector"].contains(&field)
        }
        Value::String(text)
            if text.is_empty() || (parent, field, &**text) == ("httpGet", "path", "/") =>
        {
            true
        }
        _ => (DEFAULTS.iter().find(|(_, list)| is_listed(list, field))).is_some_and(
            |(default, _)| serde_json::from_str(default).is_ok_and(|it: Value| it == *value),
        ),
    }
}
