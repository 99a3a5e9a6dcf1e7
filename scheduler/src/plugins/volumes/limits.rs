//! Keeps a pod off nodes to which a driver cannot attach its volumes, because it has attached too
//! many or is not installed there.

use std::collections::BTreeSet;

use super::{check_owner, not_found, uses};
use crate::{
    Advice, Change, Kind, NodeId, NodeSet, Plugin, PluginError, Pod, PreFilter, Severity, Sieve,
    Symbol, View, object::storage::Disk, text::counted,
};

#[derive(Default)]
pub(in crate::plugins) struct NodeVolumeLimits {
    /// The pod's disks, each once.
    disks: Vec<Disk>,
}

fn disks_of<'a>(pod: &'a Pod, view: View<'a>) -> impl Iterator<Item = Disk> {
    pod.mounts.iter().flat_map(move |mounts| view.cluster.disks_of(mounts))
}

fn are_same(one: &Disk, other: &Disk) -> bool {
    one.driver == other.driver && one.handle == other.handle
}

fn is_installed(driver: &Symbol, node: NodeId, view: View<'_>) -> bool {
    let csi_node = view.cluster.csi_node(view.node(node).name());
    csi_node.is_some_and(|it| it.drivers.iter().any(|installed| installed.name == *driver))
}

impl NodeVolumeLimits {
    fn drivers(&self) -> BTreeSet<&Symbol> {
        self.disks.iter().map(|disk| &disk.driver).collect()
    }

    /// Those of the pod's drivers that keep it off the nodes which lack them.
    fn required_drivers<'a>(&'a self, view: View<'a>) -> impl Iterator<Item = &'a Symbol> {
        let is_required = move |name: &&Symbol| {
            view.cluster.csi_driver(name).is_some_and(|it| it.must_be_installed)
        };
        self.disks.iter().map(|disk| &disk.driver).filter(is_required)
    }
}

impl Plugin for NodeVolumeLimits {
    fn pre_filter(&mut self, pod: &Pod, view: View<'_>) -> Result<PreFilter, PluginError> {
        let Some(mounts) = &pod.mounts else { return Ok(PreFilter::Skip) };
        view.charge(mounts.len() * (20 + mounts.len() / 4))?;
        self.disks.clear();
        for disk in disks_of(pod, view) {
            if !self.disks.iter().any(|known| are_same(known, &disk)) {
                self.disks.push(disk);
            }
        }
        Ok(PreFilter::Run)
    }

    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        for used in uses(pod) {
            let Some(claim) = view.cluster.volume_claim(&used.key) else {
                let reason = format!("looking up PVC {}: {}", used.key, not_found(used));
                sieve.narrow(Severity::Unresolvable, reason, NodeSet::clear);
                return Ok(());
            };
            check_owner(pod, used, claim).map_err(PluginError::new)?;
        }
        for driver in self.required_drivers(view) {
            view.charge(8 * sieve.nodes().len())?;
            // No eviction helps, but kube-scheduler's message is that of a resolvable rejection.
            let reason = format_args!("{driver} CSI driver is not installed on the node");
            sieve.reject_if(Severity::Resolvable, reason, |node| !is_installed(driver, node, view));
        }
        if !self.disks.is_empty() {
            sieve.reject_if(Severity::Resolvable, "node(s) exceed max volume count", |node| {
                !view.can_attach(node, &self.disks)
            });
        }
        Ok(())
    }

    fn advise(&self, _: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
        advice.share_with_owner();
        for driver in self.drivers() {
            let lacking =
                advice.nodes().iter().filter(|node| !is_installed(driver, *node, view)).count();
            if lacking > 0 && self.required_drivers(view).any(|it| it == driver) {
                let nodes = counted(lacking, "node");
                advice.note(format!("The driver {driver} has not registered on {nodes}."));
            }
            let disks: Vec<_> =
                self.disks.iter().filter(|it| it.driver == *driver).cloned().collect();
            let full = advice.nodes().iter().filter(|node| !view.can_attach(*node, &disks)).count();
            if full > 0 {
                let (volumes, nodes) = (counted(disks.len(), "more volume"), counted(full, "node"));
                advice.note(format!(
                    "Attaching {volumes} would pass the limit of {driver} on {nodes}."
                ));
            }
        }
    }

    fn heeds(&self, change: &Change<'_>) -> bool {
        match change {
            Change::PodAdded { pod, .. } | Change::PodRemoved { pod, .. } => pod.mounts.is_some(),
            Change::Object {
                kind: Kind::CSIDriver | Kind::CSINode | Kind::VolumeAttachment,
                ..
            } => true,
            _ => matches!(change, Change::NodeAdded { .. }) || super::is_of_storage(change),
        }
    }

    fn may_be_cured_by(&self, pod: &Pod, view: View<'_>, change: &Change<'_>) -> bool {
        let some_pair = |other, test: fn(&Disk, &Disk) -> bool| {
            disks_of(other, view).any(|theirs| {
                disks_of(pod, view).any(|ours| view.charge(20).is_err() || test(&ours, &theirs))
            })
        };
        match *change {
            // A disk that another pod has brought to a node takes no further slot.
            Change::PodAdded { pod: other, .. } => some_pair(other, are_same),
            Change::PodRemoved { pod: other, .. } => some_pair(other, |a, b| a.driver == b.driver),
            Change::Object { kind: Kind::CSIDriver, key } => {
                disks_of(pod, view).any(|disk| disk.driver == *key.name())
            }
            Change::Object { kind: kind @ Kind::VolumeAttachment, key } => {
                view.cluster.objects.get(kind, &key.namespace, &key.name).is_none()
            }
            Change::Object {
                kind: Kind::PersistentVolume | Kind::PersistentVolumeClaim, ..
            } => super::is_of_own_storage(pod, view, change),
            _ => true,
        }
    }
}
