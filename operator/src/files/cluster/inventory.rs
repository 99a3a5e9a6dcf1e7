//! The objects of the files that matter to scheduling, before any is interpreted.
//!
//! A pod can come before the PriorityClass that it names, so everything is read first. Objects
//! wait here as compact JSON, which is a fraction of their size in any parsed form.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    rc::Rc,
};

use berth_crds::FieldError;
use berth_scheduler::Release;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{
    edit, kinds, spelling, times,
    warnings::Warnings,
    workload_kinds::{WorkloadKind, digest_of, saved_digest},
};
use crate::files::{
    self, Manifest, Message, Place, VERSION_FIELD, field, keep::Keep, place::field_path, queues,
};

/// Where the files' objects are created.
pub(crate) struct TargetCluster<'a> {
    /// The namespace of objects that name none.
    pub(crate) namespace: &'a str,
    /// The objects that are there already, as a JSON array.
    pub(crate) objects: String,
}

impl<'a> TargetCluster<'a> {
    /// A cluster that has only what the files hold.
    pub(crate) fn empty(namespace: &'a str) -> Self {
        Self { namespace, objects: "[]".to_owned() }
    }
}

pub(crate) struct Entry {
    pub(super) kind: &'static str,
    /// Empty for a cluster-scoped kind.
    pub(super) namespace: String,
    pub(super) name: String,
    /// It has one if it has been through an API server.
    pub(super) uid: Option<String>,
    /// The kind and name of the workload that controls it.
    pub(super) controller: Option<(&'static str, String)>,
    /// For a workload, the digest of each of its templates.
    pub(super) digests: Vec<String>,
    /// It is a workload as a snapshot keeps it.
    pub(super) is_saved: bool,
    /// How many objects came before it.
    pub(super) position: usize,
    pub(super) place: Place,
    /// That of a pod. Only 1.35 has the field, so the type of pods drops it.
    pub(super) workload_ref: Option<Box<Value>>,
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

    pub(super) fn locate(&self, error: FieldError) -> Message {
        self.place.message_at(&error.path, error.cause)
    }

    pub(super) fn has_same_contents(&self, other: &Self) -> bool {
        self.json == other.json
    }
}

#[derive(Clone, Default)]
pub(crate) struct Inventory {
    pub(super) release: Release,
    entries: Vec<Rc<Entry>>,
    /// Positions in `entries`, by `kind/namespace/name`.
    positions: BTreeMap<Rc<str>, usize>,
    /// By position, the first version of each workload that a later one has replaced.
    replaced: BTreeMap<usize, Rc<Entry>>,
    /// For the result of a change, the positions of the objects in the change's files.
    edited: BTreeSet<usize>,
}

/// One pass over files.
struct Reading<'a> {
    inventory: &'a mut Inventory,
    /// The cluster that the files are a change to, if they are one.
    base: Option<&'a Inventory>,
    namespace: &'a str,
    warnings: &'a mut Warnings,
    of_pods: Keep,
    of_nodes: Keep,
}

impl Reading<'_> {
    fn take(&mut self, mut manifest: Manifest) -> Result<(), Message> {
        let inventory = &mut *self.inventory;
        if manifest.kind() == "List" {
            inventory.release = recorded_release(&manifest)?.unwrap_or(inventory.release);
            return Ok(());
        }
        let Some(kind) = kinds::settle(&mut manifest, self.warnings)? else { return Ok(()) };
        let is_unchecked = manifest.json["metadata"]["uid"].is_null() || self.base.is_some();
        if let Some(error) = queues::check(&manifest).into_iter().flatten().find(|_| is_unchecked) {
            return Err(error);
        }
        spelling::check(&manifest, self.warnings);
        let (namespace, name) = inventory.identify(kind, self.namespace, &mut manifest)?;
        let Manifest { mut json, place } = manifest;
        match kind {
            "ResourceClaim" => claim_to_v1(&mut json, "/spec"),
            "ResourceClaimTemplate" => claim_to_v1(&mut json, "/spec/spec"),
            _ => {}
        }
        if let Some(base) = self.base {
            let earlier = base.get(kind, &namespace, &name).map(Entry::parse).transpose()?;
            json = edit::apply(kind, earlier, json);
        }
        empty_values_to_text(&mut json);
        match kind {
            "Pod" => {
                self.of_pods.apply_for_rules(&mut json);
                device_usage_to_newest(&mut json);
            }
            "Node" => self.of_nodes.apply(&mut json),
            _ => {}
        }
        times::clamp(&mut json);

        let templates = WorkloadKind::with_id(kind).map(|it| it.templates(&json));
        let entry = Entry {
            kind,
            namespace,
            name,
            uid: json["metadata"]["uid"].as_str().map(str::to_owned),
            controller: WorkloadKind::controller_of(&json),
            digests: templates.iter().flatten().map(|it| digest_of(it.value)).collect(),
            is_saved: templates.iter().flatten().any(|it| saved_digest(it.value).is_some()),
            position: inventory.entries.len(),
            place,
            workload_ref: json["spec"].get("workloadRef").cloned().map(Box::new),
            json: json.to_string().into(),
        };
        inventory.insert(entry, self.base.is_some(), self.warnings);
        Ok(())
    }
}

impl Inventory {
    pub(super) fn read(
        target: TargetCluster,
        paths: &[impl AsRef<Path>],
        warnings: &mut Warnings,
    ) -> Result<Self, Message> {
        let mut inventory = Self::default();
        let mut reading = inventory.reading(None, target.namespace, warnings);
        files::read_text("<cluster>", target.objects, &mut |it| reading.take(it))?;
        files::read(paths, &mut |it| reading.take(it))?;
        Ok(inventory)
    }

    /// The objects once those in `paths` have been applied.
    pub(super) fn edited_by(
        &self,
        namespace: &str,
        paths: &[impl AsRef<Path>],
        warnings: &mut Warnings,
    ) -> Result<Self, Message> {
        let mut inventory = self.clone();
        let (mut reading, mut is_empty) =
            (inventory.reading(Some(self), namespace, warnings), true);
        files::read(paths, &mut |manifest| {
            is_empty = false;
            reading.take(manifest)
        })?;
        // A program that fails to render a change prints nothing, and a pipe may hide its exit code.
        match paths.first().filter(|_| is_empty) {
            Some(path) => {
                Err(Message::about_file(path.as_ref().display(), "the change holds no object"))
            }
            None => Ok(inventory),
        }
    }

    fn reading<'a>(
        &'a mut self,
        base: Option<&'a Self>,
        namespace: &'a str,
        warnings: &'a mut Warnings,
    ) -> Reading<'a> {
        let (of_pods, of_nodes) = (Keep::of("Pod"), Keep::of("Node"));
        Reading { inventory: self, base, namespace, warnings, of_pods, of_nodes }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().map(Rc::as_ref)
    }

    pub(super) fn of(&self, kind: &str) -> impl Iterator<Item = &Entry> {
        self.all().filter(move |entry| entry.kind == kind)
    }

    pub(super) fn get(&self, kind: &str, namespace: &str, name: &str) -> Option<&Entry> {
        self.positions.get(&*key(kind, namespace, name)).map(|&position| &*self.entries[position])
    }

    /// The version of a workload that came first in the files, if there are several.
    pub(super) fn replaced_by(&self, entry: &Entry) -> Option<&Entry> {
        self.replaced.get(&entry.position).map(Rc::as_ref)
    }

    pub(super) fn is_edited(&self, entry: &Entry) -> bool {
        self.edited.contains(&entry.position)
    }

    /// Settles the object's namespace and name, as the API server would.
    fn identify(
        &self,
        kind: &str,
        namespace: &str,
        manifest: &mut Manifest,
    ) -> Result<(String, String), Message> {
        let given = |name: &str| match &manifest.json["metadata"][name] {
            Value::Null => Ok(None),
            Value::String(text) => Ok((!text.is_empty()).then(|| text.clone())),
            _ => Err(manifest.place.message_at(&field("metadata").field(name), "must be a string")),
        };
        let name = match (given("name")?, given("generateName")?) {
            (Some(name), _) => name,
            (None, Some(prefix)) => format!("{prefix}{}", self.entries.len()),
            (None, None) => Err(manifest.place.message_at(&field("metadata.name"), "is required"))?,
        };
        let namespace = given("namespace")?.unwrap_or_else(|| namespace.to_owned());
        let namespace = if kinds::is_cluster_scoped(kind, manifest.group()) {
            String::new()
        } else {
            namespace
        };
        manifest.json["metadata"]["name"] = name.clone().into();
        manifest.json["metadata"]["namespace"] = namespace.clone().into();
        Ok((namespace, name))
    }

    /// A later object replaces an earlier one, so a manifest can be laid over a snapshot.
    fn insert(&mut self, entry: Entry, is_edit: bool, warnings: &mut Warnings) {
        let key = key(entry.kind, &entry.namespace, &entry.name);
        let position = *self.positions.entry(key).or_insert(entry.position);
        let is_first_edit = is_edit && self.edited.insert(position);
        if position == entry.position {
            return self.entries.push(Rc::new(entry));
        }
        let is_workload = WorkloadKind::with_id(entry.kind).is_some();
        // A manifest of a workload that runs is to be expected, and is compared with it later.
        let is_expected =
            is_first_edit || !is_edit && is_workload && self.entries[position].uid.is_some();
        if !is_expected {
            warnings.add(&format!("replaced {}", entry.kind), || {
                let text = format!("replaces the earlier {} named {:?}", entry.kind, entry.name);
                entry.place.message(text)
            });
        }
        let earlier =
            std::mem::replace(&mut self.entries[position], Rc::new(Entry { position, ..entry }));
        if is_workload {
            self.replaced.entry(position).or_insert(earlier);
        }
    }
}

/// The API server reads a label or an annotation without a value as one with the empty string.
fn empty_values_to_text(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(empty_values_to_text),
        Value::Object(fields) => {
            for (name, value) in fields {
                match (name.as_str(), value) {
                    (
                        "annotations" | "labels" | "matchLabels" | "nodeSelector",
                        Value::Object(map),
                    ) => {
                        let empty = map
                            .iter_mut()
                            .filter(|(key, it)| it.is_null() && *key != "nodeSelectorTerms");
                        empty.for_each(|(_, it)| *it = "".into());
                    }
                    (_, value) => empty_values_to_text(value),
                }
            }
        }
        _ => {}
    }
}

fn recorded_release(list: &Manifest) -> Result<Option<Release>, Message> {
    let release = match &list.json[VERSION_FIELD] {
        Value::Null => return Ok(None),
        Value::String(version) => version.parse().map_err(|error| format!("{error}")),
        _ => Err("must be a string".to_owned()),
    };
    release.map(Some).map_err(|cause| list.place.message_at(&field(VERSION_FIELD), cause))
}

/// Claims are parsed into the types of v1. v1beta2 has the same fields, and v1beta1 has those of
/// `exactly` in the request itself.
fn claim_to_v1(object: &mut Value, spec: &str) {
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
fn device_usage_to_newest(pod: &mut Value) {
    let claims = pod.pointer_mut("/status/nodeAllocatableResourceClaimStatuses");
    for claim in claims.and_then(|it| it.as_array_mut()).into_iter().flatten() {
        if let Some(resources) = claim["resources"].as_object() {
            let entry = |(name, quantity)| serde_json::json!({"name": name, "quantity": quantity});
            claim["mapping"] = resources.iter().map(entry).collect();
        }
    }
}

fn key(kind: &str, namespace: &str, name: &str) -> Rc<str> {
    format!("{kind}/{namespace}/{name}").into()
}
