//! The objects other than nodes and pods, and the controllers that act on the engine's writes to them.

use std::collections::BTreeMap;

use berth_scheduler::{ApiRequest, Kind};
use serde_json::{Value, json};

use crate::volumes;

/// By kind and name. They are kept as text, which takes a tenth of the memory.
#[derive(Default)]
pub(crate) struct Server(BTreeMap<(Kind, String), String>);

impl Server {
    /// Stores a new version of an object, and returns it as the watch shows it.
    pub(crate) fn store(&mut self, kind: Kind, mut object: Value) -> String {
        let metadata = &mut object["metadata"];
        let version = metadata["resourceVersion"].as_str().map_or(Ok(0), str::parse::<u32>);
        metadata["resourceVersion"] = (version.expect("a number") + 1).to_string().into();
        metadata["uid"] = metadata["name"].clone();
        self.0.insert((kind, text(&object["metadata"]["name"]).into()), object.to_string());
        object.to_string()
    }

    pub(crate) fn take_all(&mut self) -> impl Iterator<Item = (Kind, String)> + use<> {
        std::mem::take(&mut self.0).into_iter().map(|((kind, _), json)| (kind, json))
    }

    fn get(&self, kind: Kind, name: &str) -> Option<Value> {
        Some(serde_json::from_str(self.0.get(&(kind, name.into()))?).expect("stored as JSON"))
    }

    /// The objects that a request changes, by itself or through a controller.
    pub(crate) fn serve(&self, ApiRequest { path, body, .. }: &ApiRequest) -> Vec<(Kind, Value)> {
        let named = |kind, name| self.get(kind, name).expect("the object exists");
        match Vec::from_iter(path.trim_end_matches("/status").rsplit('/').take(2))[..] {
            [name, "persistentvolumes"] => {
                let claim = text(&body["spec"]["claimRef"]["name"]);
                let claim = named(Kind::PersistentVolumeClaim, claim);
                volumes::bound(named(Kind::PersistentVolume, name), claim).into()
            }
            [name, "persistentvolumeclaims"] => {
                let mut claim = named(Kind::PersistentVolumeClaim, name);
                claim["metadata"]["annotations"] = body["metadata"]["annotations"].clone();
                let node = text(&claim["metadata"]["annotations"][volumes::SELECTED_NODE]);
                let capacity = self.get(Kind::CSIStorageCapacity, node).map(|mut capacity| {
                    capacity["capacity"] = json!("1Gi");
                    (Kind::CSIStorageCapacity, capacity)
                });
                let volume = volumes::provisioned(name, node);
                volumes::bound(volume, claim).into_iter().chain(capacity).collect()
            }
            [name, "resourceclaims"] => {
                let mut claim = named(Kind::ResourceClaim, name);
                match body.get("status") {
                    Some(status) => claim["status"] = status.clone(),
                    None => {
                        claim["metadata"]["finalizers"] = body["metadata"]["finalizers"].clone()
                    }
                }
                vec![(Kind::ResourceClaim, claim)]
            }
            // The status of a PodGroup or a SchedulerQueue decides nothing.
            _ => Vec::new(),
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().expect("a string")
}
