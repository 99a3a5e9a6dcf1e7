//! A cluster's objects, in the form that the engine takes.

use std::sync::Arc;

use berth_crds::{FieldPath, Segment};
use berth_scheduler::{KindVersion, Object, Release};
use k8s_openapi::jiff::Timestamp;
use serde::{Serialize, de::DeserializeSeed};

use super::warnings::Warnings;
use crate::files::{Manifest, Message, Place, place::field_path};

/// Everything that the engine is given.
#[derive(Default)]
pub(crate) struct Cluster {
    /// That of the last snapshot among the files, or the default.
    pub(crate) release: Release,
    /// Every object except those in `pods`.
    pub(crate) objects: Vec<Object>,
    /// In the order of their creation.
    pub(crate) pods: Vec<ClusterPod>,
    /// SchedulerProfiles, as they are written.
    pub(crate) profiles: Vec<Manifest>,
    pub(crate) lost_nodes: usize,
    pub(crate) warnings: Warnings,
}

#[derive(Clone)]
pub(crate) struct ClusterPod {
    pub(crate) object: Object,
    pub(crate) pod: Arc<berth_scheduler::Pod>,
    /// It belongs to its node, and comes and goes with it: a DaemonSet's pod, or a static one.
    pub(crate) is_daemon: bool,
    /// Its annotation [`DURATION`](super::DURATION), which the engine drops once it is bound.
    pub(crate) duration: Option<String>,
    /// The creation time, whether it is no daemon, and the position in the files. Pods that do not
    /// exist yet sort after all that do, and a node gets its daemons before any other pod.
    pub(super) order: (Timestamp, bool, usize),
}

impl Cluster {
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Arc<berth_scheduler::Node>> {
        self.objects.iter().filter_map(Object::as_node)
    }

    /// Adds an object, unless it is of a kind that the engine does not follow.
    pub(super) fn add(&mut self, object: &impl Serialize, place: &Place) -> Result<(), Message> {
        self.objects.extend(decode(&serde_json::json!(object), place)?);
        Ok(())
    }
}

pub(super) fn decode(json: &serde_json::Value, place: &Place) -> Result<Option<Object>, Message> {
    let text = |field: &str| json[field].as_str().unwrap_or_default();
    let Some(kind) = KindVersion::find(text("apiVersion"), text("kind")) else { return Ok(None) };
    let mut track = serde_path_to_error::Track::new();
    let decoded = kind.deserialize(serde_path_to_error::Deserializer::new(json, &mut track));
    decoded
        .map(Some)
        .map_err(|error| place.message_at(&as_written(field_path(&track.path()), json), error))
}

/// The path that an error should name. A request that equals its limit may have been defaulted from
/// it and be absent from the file, so the limit is named instead.
fn as_written(path: FieldPath, json: &serde_json::Value) -> FieldPath {
    let value_at = |path: &FieldPath| {
        path.segments().iter().fold(json, |value, segment| match segment {
            Segment::Field(name) => &value[name],
            Segment::Index(index) => &value[index],
        })
    };
    let limit = path.segments().iter().map(|segment| match segment {
        Segment::Field(name) if name == "requests" => Segment::Field("limits".to_owned()),
        other => other.clone(),
    });
    let limit = limit.collect();
    if value_at(&limit) == value_at(&path) { limit } else { path }
}
