//! The volume controller and the provisioners of a [`Simulation`](crate::Simulation), which do at
//! once whatever VolumeBinding asks of them.

use std::sync::Arc;

use crate::{
    ApiRequest, Labels, Object, ObjectKey, View,
    object::{
        List, NodeSelector, NodeTerm, Record, Requirement,
        storage::{Claim, ClaimRef, Handle, SELECTED_NODE, Volume},
    },
};

/// The volume and the claim, bound to each other, if `request` asks for that.
pub(crate) fn bind(request: &ApiRequest, view: View<'_>) -> Option<[Object; 2]> {
    let path: Vec<_> = request.path.strip_prefix("/api/v1/")?.split('/').collect();
    let (claim, volume) = match path[..] {
        ["persistentvolumes", name] => {
            let claim = &request.body["spec"]["claimRef"];
            let key = ObjectKey::new(claim["namespace"].as_str()?, claim["name"].as_str()?);
            (view.cluster.volume_claim(&key)?, Volume::clone(view.cluster.volume(name)?))
        }
        ["namespaces", namespace, "persistentvolumeclaims", name] => {
            let claim = view.cluster.volume_claim(&ObjectKey::new(namespace, name))?;
            let node = request.body["metadata"]["annotations"][SELECTED_NODE].as_str()?;
            (claim, provision(claim, node, view)?)
        }
        _ => return None,
    };
    let owner = ClaimRef { key: claim.key.clone(), uid: claim.uid.clone() };
    let claim =
        Claim { volume: Some(volume.name.clone()), bind_completed: true, ..Claim::clone(claim) };
    let volume = Volume { claim: Some(owner), available: false, ..volume };
    Some([
        Object::simulated(
            ObjectKey::new("", &volume.name),
            Record::PersistentVolume(volume.into()),
        ),
        Object::simulated(claim.key.clone(), Record::PersistentVolumeClaim(claim.into())),
    ])
}

/// A new volume. As with a real provisioner, it reaches the nodes that agree with `node` in the
/// topology keys of its driver.
fn provision(claim: &Claim, node: &str, view: View<'_>) -> Option<Volume> {
    // No volume of a real cluster has a slash in its name.
    let name: Arc<str> = claim.key.to_string().into();
    let class = view.cluster.storage_class(&claim.properties.class)?;
    let disk = class.disk(Handle::Existing(name.clone()))?;
    let labels = view.node(view.find_node(node)?).labels();
    let drivers = view.cluster.csi_node(node).into_iter().flat_map(|csi_node| &csi_node.drivers);
    let on_labels: List<_> = drivers
        .filter(|driver| driver.name == disk.driver)
        .flat_map(|driver| &driver.topology_keys)
        .filter_map(|key| Some(Requirement::equals(key, labels.value(key)?)))
        .collect();
    let affinity = (!on_labels.is_empty()).then(|| NodeSelector {
        terms: List::from_iter([NodeTerm { on_labels, ..NodeTerm::default() }]),
    });
    Some(Volume {
        name,
        version: Box::default(),
        labels: Labels::default(),
        properties: claim.properties.clone(),
        capacity: claim.request.unwrap_or_default(),
        access_modes: claim.access_modes.clone(),
        claim: None,
        available: true,
        terminating: false,
        affinity: affinity.or_else(|| class.topologies.clone()),
        disk: Some(disk),
    })
}
