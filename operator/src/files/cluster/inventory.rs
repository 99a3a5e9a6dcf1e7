//! The objects of the files that matter to scheduling, before any is interpreted.
//!
//! A pod can come before the PriorityClass that it names, so everything is read first. Objects
//! wait here as compact JSON, which is a fraction of their size in any parsed form.

use std::{collections::BTreeMap, path::Path};

use berth_crds::{FieldPath, Segment, Suggestion};
use berth_scheduler::{Kind, Release};
use serde::de::DeserializeOwned;

use super::{spelling, times, warnings::Warnings};
use crate::files::{self, Manifest, Message, Place, VERSION_FIELD, field, keep::Keep};

/// The kinds that are read for what they do to pods, whether or not the engine follows them.
const OTHER_KINDS: [(&str, &str); 8] = [
    ("apps/v1", "Deployment"),
    ("batch/v1", "Job"),
    ("node.k8s.io/v1", "RuntimeClass"),
    ("resource.k8s.io/v1", "ResourceClaimTemplate"),
    ("resource.k8s.io/v1beta2", "ResourceClaimTemplate"),
    ("resource.k8s.io/v1beta1", "ResourceClaimTemplate"),
    ("scheduling.k8s.io/v1", "PriorityClass"),
    ("v1", "LimitRange"),
];

/// What an [`Entry`] has for the kind of a native PodGroup, whose name another kind has too.
pub(super) const NATIVE_POD_GROUP: &str = "PodGroup.scheduling.k8s.io";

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

/// Where the files' objects are created.
pub(crate) struct TargetCluster<'a> {
    /// The namespace of objects that name none.
    pub(crate) namespace: &'a str,
    /// The objects that are there already, as a JSON array.
    pub(crate) objects: String,
}

pub(super) struct Entry {
    pub(super) kind: &'static str,
    /// Empty for a cluster-scoped kind.
    pub(super) namespace: String,
    pub(super) name: String,
    /// How many objects came before it.
    pub(super) position: usize,
    pub(super) place: Place,
    /// That of a pod or of its template. Only 1.35 has the field, so the type of pods drops it.
    pub(super) workload_ref: Option<Box<serde_json::Value>>,
    json: Box<str>,
}

impl Entry {
    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, Message> {
        let mut deserializer = serde_json::Deserializer::from_str(&self.json);
        serde_path_to_error::deserialize(&mut deserializer).map_err(|error| {
            // serde's line and column refer to the compact JSON, which the user has never seen, so
            // they are cut off.
            let text = error.inner().to_string();
            let cause = text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause);
            self.place.message_at(&field_path(error.path()), cause)
        })
    }
}

#[derive(Default)]
pub(super) struct Inventory {
    pub(super) release: Release,
    entries: Vec<Entry>,
    /// Positions in `entries`, by `kind/namespace/name`.
    positions: BTreeMap<Box<str>, usize>,
}

impl Inventory {
    pub(super) fn read(
        target: TargetCluster,
        paths: &[impl AsRef<Path>],
        warnings: &mut Warnings,
    ) -> Result<Self, Message> {
        let mut inventory = Self::default();
        let (of_pods, of_nodes) = (Keep::of("Pod"), Keep::of("Node"));
        let mut take = |mut manifest: Manifest| {
            if manifest.kind() == "List" {
                inventory.release = recorded_release(&manifest)?.unwrap_or(inventory.release);
                return Ok(());
            }
            let Some(kind) = kind_of(&manifest, warnings)? else { return Ok(()) };
            let is_native = kind == "PodGroup" && manifest.group() == Kind::NativePodGroup.group();
            let kind = if is_native { NATIVE_POD_GROUP } else { kind };
            spelling::check(&manifest, warnings);
            let (namespace, name) = inventory.identify(kind, target.namespace, &mut manifest)?;
            match kind {
                "Pod" => {
                    of_pods.apply_for_rules(&mut manifest.json);
                    device_usage_to_newest(&mut manifest.json);
                }
                "Node" => of_nodes.apply(&mut manifest.json),
                "ResourceClaim" => claim_to_v1(&mut manifest.json, "/spec"),
                "ResourceClaimTemplate" => claim_to_v1(&mut manifest.json, "/spec/spec"),
                _ => {}
            }
            times::clamp(&mut manifest.json);
            let Manifest { json, place } = manifest;
            let spec =
                if kind == "Pod" { &json["spec"] } else { &json["spec"]["template"]["spec"] };
            let workload_ref = spec.get("workloadRef").cloned().map(Box::new);
            let (position, json) = (inventory.entries.len(), json.to_string().into());
            inventory.insert(
                Entry { kind, namespace, name, position, place, workload_ref, json },
                warnings,
            );
            Ok(())
        };
        files::read_text("<cluster>", target.objects, &mut take)?;
        files::read(paths, &mut take)?;
        Ok(inventory)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter()
    }

    pub(super) fn of(&self, kind: &str) -> impl Iterator<Item = &Entry> {
        self.all().filter(move |entry| entry.kind == kind)
    }

    pub(super) fn get(&self, kind: &str, namespace: &str, name: &str) -> Option<&Entry> {
        self.positions.get(&*key(kind, namespace, name)).map(|&position| &self.entries[position])
    }

    /// Settles the object's namespace and name, as the API server would.
    fn identify(
        &self,
        kind: &str,
        namespace: &str,
        manifest: &mut Manifest,
    ) -> Result<(String, String), Message> {
        let given = |name: &str| match &manifest.json["metadata"][name] {
            serde_json::Value::Null => Ok(None),
            serde_json::Value::String(text) => Ok((!text.is_empty()).then(|| text.clone())),
            _ => Err(manifest.place.message_at(&field("metadata").field(name), "must be a string")),
        };
        let name = match (given("name")?, given("generateName")?) {
            (Some(name), _) => name,
            (None, Some(prefix)) => format!("{prefix}{}", self.entries.len()),
            (None, None) => Err(manifest.place.message_at(&field("metadata.name"), "is required"))?,
        };
        let namespace = given("namespace")?.unwrap_or_else(|| namespace.to_owned());
        let namespace = if CLUSTER_SCOPED.contains(&kind) { String::new() } else { namespace };
        manifest.json["metadata"]["name"] = name.clone().into();
        manifest.json["metadata"]["namespace"] = namespace.clone().into();
        Ok((namespace, name))
    }

    /// A later object replaces an earlier one, so a manifest can be laid over a snapshot.
    fn insert(&mut self, entry: Entry, warnings: &mut Warnings) {
        let key = key(entry.kind, &entry.namespace, &entry.name);
        let position = *self.positions.entry(key).or_insert(entry.position);
        if position == entry.position {
            return self.entries.push(entry);
        }
        warnings.add(&format!("replaced {}", entry.kind), || {
            let text = format!("replaces the earlier {} named {:?}", entry.kind, entry.name);
            entry.place.message(text)
        });
        self.entries[position] = Entry { position, ..entry };
    }
}

fn recorded_release(list: &Manifest) -> Result<Option<Release>, Message> {
    let release = match &list.json[VERSION_FIELD] {
        serde_json::Value::Null => return Ok(None),
        serde_json::Value::String(version) => version.parse().map_err(|error| format!("{error}")),
        _ => Err("must be a string".to_owned()),
    };
    release.map(Some).map_err(|cause| list.place.message_at(&field(VERSION_FIELD), cause))
}

/// Claims are parsed into the types of v1. v1beta2 has the same fields, and v1beta1 has those of
/// `exactly` in the request itself.
fn claim_to_v1(object: &mut serde_json::Value, spec: &str) {
    let version = std::mem::replace(&mut object["apiVersion"], "resource.k8s.io/v1".into());
    let requests = object.pointer_mut(&format!("{spec}/devices/requests"));
    let requests = requests.filter(|_| version == "resource.k8s.io/v1beta1");
    for request in requests.and_then(|it| it.as_array_mut()).into_iter().flatten() {
        if request["deviceClassName"].as_str().is_some_and(|name| !name.is_empty()) {
            *request = serde_json::json!({"name": request["name"], "exactly": request});
        }
    }
}

/// Pods are parsed into the newest type, which lists under `mapping` what 1.36 has in `resources`.
fn device_usage_to_newest(pod: &mut serde_json::Value) {
    let claims = pod.pointer_mut("/status/nodeAllocatableResourceClaimStatuses");
    for claim in claims.and_then(|it| it.as_array_mut()).into_iter().flatten() {
        if let Some(resources) = claim["resources"].as_object() {
            let entry = |(name, quantity)| serde_json::json!({"name": name, "quantity": quantity});
            claim["mapping"] = resources.iter().map(entry).collect();
        }
    }
}

fn key(kind: &str, namespace: &str, name: &str) -> Box<str> {
    format!("{kind}/{namespace}/{name}").into()
}

/// The object's kind, if it matters to scheduling. A wrong case or version is an error, since
/// skipping the object would silently change the result.
fn kind_of(manifest: &Manifest, warnings: &mut Warnings) -> Result<Option<&'static str>, Message> {
    let named: Vec<_> =
        kinds().filter(|(_, kind)| kind.eq_ignore_ascii_case(manifest.kind())).collect();
    let Some(&(_, kind)) = named.first() else {
        warn_if_missed(manifest, warnings);
        return Ok(None);
    };
    let versions: Vec<_> = named.iter().map(|(api_version, _)| *api_version).collect();
    // A third party's custom resource may also be called Node or PodGroup, and is skipped.
    if versions.iter().all(|api_version| is_foreign(manifest.group(), api_version)) {
        return Ok(None);
    }
    if kind != manifest.kind() {
        return Err(manifest.place.message_at(&field("kind"), format_args!("must be {kind}")));
    }
    let text = match versions[..] {
        _ if versions.contains(&manifest.api_version()) => return Ok(Some(kind)),
        [only] => format!("must be {only}, the only version of {kind} that berth reads"),
        _ => format!("must be a version of {kind} that berth reads: {}", versions.join(", ")),
    };
    Err(manifest.place.message_at(&field("apiVersion"), text))
}

/// Whether `group` is a third party's, and not that of `api_version`.
fn is_foreign(group: &str, api_version: &str) -> bool {
    group.contains('.')
        && !group.ends_with(".k8s.io")
        && api_version.split('/').next() != Some(group)
}

/// Warns if a skipped object would create pods, or has a misspelt kind.
fn warn_if_missed(manifest: &Manifest, warnings: &mut Warnings) {
    let kind = manifest.kind();
    if matches!(kind, "DaemonSet" | "CronJob") {
        // An object with a UID comes from a cluster, whose snapshot already holds its pods.
        if manifest.json["metadata"]["uid"].is_null() {
            let text = format_args!("the pods of this {kind} are not simulated");
            warnings.add(kind, || manifest.place.message(text));
        }
    } else if matches!(manifest.api_version(), "v1" | "apps/v1" | "batch/v1")
        && !IRRELEVANT.contains(&kind)
    {
        warnings.add("unknown kind", || {
            let nearest = Suggestion::nearest(kind, kinds().map(|(_, kind)| kind));
            let text = format!("{kind:?} is no kind of {}{nearest}", manifest.api_version());
            manifest.place.message_at(&field("kind"), text)
        });
    }
}

/// The `apiVersion` and `kind` of all that is read.
fn kinds() -> impl Iterator<Item = (&'static str, &'static str)> {
    let followed = Kind::ALL.iter().flat_map(|kind| kind.versions());
    followed.map(|it| (it.api_version(), it.kind().name())).chain(OTHER_KINDS)
}

pub(super) fn field_path(path: &serde_path_to_error::Path) -> FieldPath {
    let segments = path.iter().filter_map(|segment| match segment {
        serde_path_to_error::Segment::Seq { index } => Some(Segment::Index(*index)),
        serde_path_to_error::Segment::Map { key } => Some(Segment::Field(key.clone())),
        _ => None,
    });
    segments.collect()
}
