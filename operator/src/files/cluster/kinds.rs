//! Which kinds of object are read, and what is said about the others.

use berth_crds::{SchedulerProfile, Suggestion};
use berth_scheduler::Kind;
use kube::Resource;
use serde_json::Value;

use super::{warnings::Warnings, workload_kinds::WORKLOADS};
use crate::files::{Manifest, Message, field, manifest::group_of};

/// What stands for the kind of a native PodGroup, whose name another kind has too.
pub(super) const NATIVE_POD_GROUP: &str = "PodGroup.scheduling.k8s.io";
pub(super) const AUTOSCALER: &str = "HorizontalPodAutoscaler";
pub(super) const PROFILE: &str = "SchedulerProfile";

/// The kinds that are read for what they do to pods, although the engine does not follow them.
const OTHER_KINDS: [(&str, &[&str]); 6] = [
    (AUTOSCALER, &["autoscaling/v2", "autoscaling/v1"]),
    ("LimitRange", &["v1"]),
    ("PriorityClass", &["scheduling.k8s.io/v1"]),
    (
        "ResourceClaimTemplate",
        &["resource.k8s.io/v1", "resource.k8s.io/v1beta2", "resource.k8s.io/v1beta1"],
    ),
    ("RuntimeClass", &["node.k8s.io/v1"]),
    (PROFILE, &["scheduling.berth.dev/v1alpha1"]),
];

/// The remaining kinds of the groups that hold nodes, pods and workloads.
const IRRELEVANT: [&str; 8] = [
    "ComponentStatus",
    "ConfigMap",
    "ControllerRevision",
    "Endpoints",
    "Event",
    "PodTemplate",
    "Secret",
    "ServiceAccount",
];

const CLUSTER_SCOPED: [&str; 12] = [
    "CSIDriver",
    "CSINode",
    "DeviceClass",
    "DeviceTaintRule",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "ResourceSlice",
    "RuntimeClass",
    "StorageClass",
    "VolumeAttachment",
];

/// Common kinds that run pods, and describe them without a list of containers.
const WITHOUT_TEMPLATE: [&str; 4] =
    ["InferenceService", "ScheduledSparkApplication", "SparkApplication", "TrainJob"];

/// A kind that is read.
#[derive(Clone, Copy)]
struct Known {
    /// Its name, followed by its group if that of another kind is the same.
    id: &'static str,
    api_versions: &'static [&'static str],
}

impl Known {
    fn all() -> impl Iterator<Item = Self> {
        let followed = Kind::ALL.iter().map(|kind| match kind {
            Kind::NativePodGroup => (NATIVE_POD_GROUP, kind.api_versions()),
            _ => (kind.name(), kind.api_versions()),
        });
        let workloads = WORKLOADS.iter().map(|kind| (kind.id, kind.api_versions));
        followed
            .chain(workloads)
            .chain(OTHER_KINDS)
            .map(|(id, api_versions)| Self { id, api_versions })
    }

    fn name(self) -> &'static str {
        self.id.split_once('.').map_or(self.id, |(name, _)| name)
    }

    fn group(self) -> &'static str {
        group_of(self.api_versions[0])
    }

    /// Whether its alpha and beta versions agree with today's in the fields that are read. Those of
    /// devices and of PodGroups were laid out anew several times.
    fn has_stable_layout(self) -> bool {
        self.group() != "resource.k8s.io" && self.name() != "PodGroup"
    }
}

pub(super) fn is_cluster_scoped(kind: &str, group: &str) -> bool {
    CLUSTER_SCOPED.contains(&kind) || group == SchedulerProfile::group(&())
}

/// The object's kind, if it matters to scheduling. An earlier version of it is replaced by one that
/// is read. A wrong case or version is an error, since skipping the object would change the result.
pub(super) fn settle(
    manifest: &mut Manifest,
    warnings: &mut Warnings,
) -> Result<Option<&'static str>, Message> {
    let named: Vec<_> =
        Known::all().filter(|it| it.name().eq_ignore_ascii_case(manifest.kind())).collect();
    let (group, api_version) = (manifest.group(), manifest.api_version());
    // Only Kubernetes has groups without a dot, so among those a wrong one is a slip. In any other
    // group, a kind of the same name is another kind.
    let is_slip = |it: &&Known| {
        !group.contains('.')
            && (!it.group().contains('.')
                || !it.group().ends_with("x-k8s.io") && it.group().ends_with(".k8s.io"))
    };
    let Some(&known) = named.iter().find(|it| it.group() == group).or(named.iter().find(is_slip))
    else {
        warn_if_missed(manifest, !named.is_empty(), warnings)?;
        return Ok(None);
    };
    let kind = known.name();
    if kind != manifest.kind() {
        return Err(manifest.place.message_at(&field("kind"), format_args!("must be {kind}")));
    }
    if known.api_versions.contains(&api_version) {
        return Ok(Some(known.id));
    }

    let (versions, is_early) = (
        known.api_versions.join(", "),
        api_version.contains("alpha") || api_version.contains("beta"),
    );
    let message = |text: String| manifest.place.message_at(&field("apiVersion"), text);
    // Another project may have a version that is newer than any here.
    let is_custom = WORKLOADS.iter().any(|it| it.id == known.id && !it.is_built_in());
    if !is_early && !is_custom {
        return Err(message(match known.api_versions {
            [only] => format!("must be {only}, the only version of {kind} that berth reads"),
            _ => format!("must be a version of {kind} that berth reads: {versions}"),
        }));
    }
    let (topic, preferred) = (format!("version {api_version} {kind}"), known.api_versions[0]);
    if !known.has_stable_layout() {
        warnings.add(&topic, || {
            message(format!("this {kind} is left out, since berth reads only {versions}"))
        });
        return Ok(None);
    }
    warnings.add(&topic, || {
        message(format!(
            "this {kind} is read as {preferred}; the cluster may not serve {api_version}"
        ))
    });
    manifest.json["apiVersion"] = preferred.into();
    Ok(Some(known.id))
}

/// Warns if a skipped object would create pods, has a misspelt kind, or could be taken for a kind that
/// is read.
fn warn_if_missed(
    manifest: &Manifest,
    is_namesake: bool,
    warnings: &mut Warnings,
) -> Result<(), Message> {
    let (kind, api_version) = (manifest.kind(), manifest.api_version());
    let is_own = manifest.group() == SchedulerProfile::group(&());
    if is_own || matches!(api_version, "v1" | "apps/v1" | "batch/v1") && !IRRELEVANT.contains(&kind)
    {
        warnings.refuse("unknown kind", || {
            let nearest = Suggestion::nearest(kind, Known::all().map(Known::name));
            let text = format!("{kind:?} is no kind of {api_version}{nearest}");
            manifest.place.message_at(&field("kind"), text)
        })?;
    } else if WITHOUT_TEMPLATE.contains(&kind)
        || kind != "ControllerRevision" && has_containers(&manifest.json)
    {
        warnings.add(&format!("pods of {api_version} {kind}"), || {
            let text = format!("the pods of this {kind} are not simulated, since berth does not know how {api_version} makes them");
            manifest.place.message(text)
        });
    } else if is_namesake && kind == "PodGroup" {
        warnings.add(&format!("gangs of {api_version}"), || {
            let text = format!(
                "berth does not read the PodGroups of {api_version}, so these pods are no gang"
            );
            manifest.place.message(text)
        });
    }
    Ok(())
}

/// Whether a container is described at any depth. The schema in a CRD has maps in these places.
fn has_containers(json: &Value) -> bool {
    let is_container = |it: &Value| it["image"].is_string() || it["name"].is_string();
    match json {
        Value::Array(items) => items.iter().any(has_containers),
        Value::Object(fields) => fields.iter().any(|(name, value)| match (name.as_str(), value) {
            ("containers" | "steps", Value::Array(items))
                if items.iter().any(|it| it["image"].is_string()) =>
            {
                true
            }
            ("containers", Value::Array(items)) => items.iter().any(is_container),
            ("container" | "script", _) if value["image"].is_string() => true,
            _ => has_containers(value),
        }),
        _ => false,
    }
}
