//! Sends a pod where its volumes are or can be made, and has its waiting claims bound before it is.
//!
//! The filter finds the nodes on which every claim can be met. Reserve promises each waiting claim a
//! volume or a node, which later decisions respect. PreBind writes the promises and waits until the
//! claims are bound. The promises end there, or with the attempt.

use std::time::Duration;

use super::{
    claims,
    handover::{Handover, Next},
    matching::{Faults, Needs, delaying_class},
    uses,
};
use crate::{
    Advice, Change, ExtensionPoint, Halt, Kind, NodeId, NodeSet, ObjectKey, Placement, Plugin,
    PluginError, Pod, PreFilter, PreScore, Profile, Progress, Resumed, Severity, Sieve, View,
    cluster::{Promise, Supply},
    intern::Map,
    object::Record,
};

pub(in crate::plugins) struct VolumeBinding {
    timeout: Duration,
    /// Without PreBind a promise would never be kept nor end, so none is made.
    pre_binds: bool,
    faults: Faults,
    /// By pod.
    handovers: Map<ObjectKey, Handover>,
}

impl VolumeBinding {
    pub(in crate::plugins) fn new(profile: &Profile) -> Self {
        Self {
            timeout: profile.args.volume_bind_timeout,
            pre_binds: profile
                .plugins_at(ExtensionPoint::PreBind)
                .iter()
                .any(|it| it.name == "VolumeBinding"),
            faults: Faults::default(),
            handovers: Map::default(),
        }
    }

    /// Whether a volume's change matters to one of the pod's unbound claims.
    fn is_candidate(&self, pod: &Pod, view: View<'_>, name: &str) -> bool {
        let mut promises = self.handovers.get(&pod.key).into_iter().flat_map(Handover::promises);
        if promises.any(|it| matches!(&it.supply, Supply::Volume(volume) if **volume == *name)) {
            return true;
        }
        let Some(volume) = view.cluster.volume(name) else { return false };
        let is_on_offer = volume.is_free() && !view.cluster.storage.is_promised(volume);
        claims(pod, view)
            .filter(|claim| claim.volume.is_none())
            .any(|claim| volume.is_earmarked_for(claim) || is_on_offer && volume.suits(claim))
    }
}

fn node_of(placement: &Placement<'_>) -> Result<NodeId, String> {
    let name = placement.node;
    placement.cluster.id(name).ok_or_else(|| format!("failed to get node {name:?}: not found"))
}

impl Plugin for VolumeBinding {
    fn pre_filter(&mut self, pod: &Pod, view: View<'_>) -> Result<PreFilter, PluginError> {
        if uses(pod).next().is_none() {
            return Ok(PreFilter::Skip);
        }
        Ok(match Needs::of(pod, view) {
            Ok(needs) => {
                self.faults = needs.check(view, view.nodes());
                PreFilter::Run
            }
            Err(reason) => PreFilter::Reject(Severity::Unresolvable, reason),
        })
    }

    fn filter(&self, _: &Pod, _: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        for (reason, faulty) in self.faults.by_reason() {
            sieve.narrow_also(Severity::Unresolvable, reason, |nodes| nodes.subtract(faulty));
        }
        Ok(())
    }

    fn pre_score(&mut self, _: &Pod, _: View<'_>, _: &NodeSet) -> Result<PreScore, PluginError> {
        Ok(PreScore::Skip)
    }

    fn reserve(&mut self, placement: &mut Placement<'_>) -> Result<(), Halt> {
        let (pod, view) = (placement.pod, placement.cluster.view());
        if !self.pre_binds || claims(pod, view).all(|claim| claim.bound_volume().is_some()) {
            return Ok(());
        }
        let node = node_of(placement).map_err(PluginError::new)?;
        let needs = Needs::of(pod, view).map_err(Halt::Rejected)?;
        let supplies = needs.supplies(view, node).map_err(|why| Halt::Rejected(why.into()))?;
        let handover = Handover::new(supplies.into_iter().map(|(claim, supply)| Promise {
            claim: claim.key.clone(),
            uid: claim.uid.clone(),
            supply,
        }));
        handover.promises().for_each(|promise| placement.cluster.storage.promise(promise));
        self.handovers.insert(pod.key.clone(), handover);
        Ok(())
    }

    fn unreserve(&mut self, placement: &mut Placement<'_>) {
        if let Some(handover) = self.handovers.remove(&placement.pod.key) {
            handover.promises().for_each(|promise| {
                placement.cluster.storage.release(promise, &mut placement.output.changes)
            });
        }
    }

    fn pre_bind(
        &mut self,
        placement: &mut Placement<'_>,
        resumed: Resumed,
    ) -> Result<Progress, Halt> {
        let Some(handover) = self.handovers.get_mut(&placement.pod.key) else {
            return Ok(Progress::Done);
        };
        let failure = |cause: String| PluginError::new(format!("binding volumes: {cause}"));
        let timed_out = resumed == Resumed::TimedOut;
        if let Resumed::Answered(outcome) = resumed {
            handover.answered(outcome).map_err(failure)?;
        }
        let node = node_of(placement).map_err(failure)?;
        match handover.next(placement.view(), node).map_err(failure)? {
            Next::Done => {
                self.unreserve(placement);
                Ok(Progress::Done)
            }
            _ if timed_out => Err(failure("context deadline exceeded".into()).into()),
            Next::Write(request) => Ok(Progress::Write(request)),
            Next::Wait => Ok(Progress::Wait(self.timeout)),
        }
    }

    fn advise(&self, pod: &Pod, view: View<'_>, advice: &mut Advice<'_>) {
        super::advice::on_claims(pod, view, advice);
    }

    fn heeds(&self, change: &Change<'_>) -> bool {
        use Kind::{CSIDriver, CSINode, CSIStorageCapacity};
        super::is_of_node_labels(change)
            || super::is_of_storage(change)
            || matches!(
                change,
                Change::Object { kind: CSIDriver | CSINode | CSIStorageCapacity, .. }
            )
    }

    fn may_be_cured_by(&self, pod: &Pod, view: View<'_>, change: &Change<'_>) -> bool {
        let Change::Object { kind, key } = *change else { return true };
        let mut delayed =
            claims(pod, view).filter_map(|claim| Some((claim, delaying_class(claim, view)?)));
        match kind {
            _ if super::is_of_own_storage(pod, view, change) => true,
            Kind::PersistentVolume => self.is_candidate(pod, view, key.name()),
            Kind::CSIDriver => delayed.any(|(_, it)| it.provisioner.as_deref() == Some(key.name())),
            Kind::CSIStorageCapacity => {
                match view.cluster.objects.get(kind, &key.namespace, &key.name) {
                    Some(Record::CSIStorageCapacity(capacity)) => delayed.any(|(claim, _)| {
                        claim.flavour.class == capacity.class && capacity.largest >= claim.request
                    }),
                    _ => false,
                }
            }
            Kind::CSINode => claims(pod, view)
                .filter_map(|claim| view.cluster.volume(claim.volume.as_ref()?)?.disk.as_ref())
                .any(|disk| disk.in_tree.is_some()),
            _ => false,
        }
    }
}
