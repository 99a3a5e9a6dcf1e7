//! Sends a pod where its volumes are or can be made, and has its waiting claims bound before it is.
//!
//! The filter finds the nodes on which every claim can be met. Reserve assumes a volume or a node
//! for each waiting claim, which later decisions respect. PreBind writes these bindings and waits
//! until the claims are bound. They are forgotten then, or when the attempt fails.

use std::{cell::RefCell, collections::BTreeSet, time::Duration};

use super::{
    claims,
    matching::{Conflicts, PodVolumeClaims, delaying_class},
    pod_bindings::{Next, PodBindings},
    score::{self, DEFAULT_SHAPE},
    uses,
};
use crate::{
    Advice, Behavior, Change, ExtensionPoint, Halt, Kind, NodeId, NodeSet, ObjectKey, Placement,
    Plugin, PluginError, Pod, PreFilter, PreScore, Profile, Progress, Resumed, Scores, Severity,
    Sieve, View,
    cluster::{AssumedBinding, BindingTarget},
    intern::Map,
    object::Record,
};

pub(in crate::plugins) struct VolumeBinding {
    timeout: Duration,
    /// The profile's own curve for the score.
    shape: Option<Vec<(u8, u8)>>,
    /// Whether the profile runs this plugin at PreBind. If not, an assumed binding would never be
    /// written or forgotten, so none is assumed.
    pre_binds: bool,
    checked: RefCell<Option<Checked>>,
    /// By pod.
    bindings: Map<ObjectKey, PodBindings>,
}

/// What the filter has found out in this cycle.
struct Checked {
    /// The node that was checked, unless all were.
    only: Option<NodeId>,
    conflicts: Conflicts,
}

impl VolumeBinding {
    pub(in crate::plugins) fn new(profile: &Profile) -> Self {
        Self {
            timeout: profile.args.volume_bind_timeout,
            shape: profile.args.volume_shape.clone(),
            pre_binds: profile
                .plugins_at(ExtensionPoint::PreBind)
                .iter()
                .any(|it| it.name == "VolumeBinding"),
            checked: RefCell::default(),
            bindings: Map::default(),
        }
    }

    /// Whether a volume's change matters to one of the pod's unbound claims.
    fn is_candidate(&self, pod: &Pod, view: View<'_>, name: &str) -> bool {
        let mut assumed_bindings =
            self.bindings.get(&pod.key).into_iter().flat_map(PodBindings::iter);
        if assumed_bindings
            .any(|it| matches!(&it.target, BindingTarget::Volume(volume) if **volume == *name))
        {
            return true;
        }
        let Some(volume) = view.cluster.volume(name) else { return false };
        let is_available = volume.is_free() && !view.cluster.storage.is_assumed(volume);
        claims(pod, view)
            .filter(|claim| claim.volume.is_none())
            .any(|claim| volume.is_pre_bound_to(claim) || is_available && volume.suits(claim))
    }
}

fn node_of(placement: &Placement<'_>) -> Result<NodeId, String> {
    let name = placement.node;
    placement.cluster.id(name).ok_or_else(|| format!("failed to get node {name:?}: not found"))
}

impl Plugin for VolumeBinding {
    fn filter_reads_pods(&self) -> bool {
        false
    }

    fn pre_filter(&mut self, pod: &Pod, view: View<'_>) -> Result<PreFilter, PluginError> {
        if uses(pod).next().is_none() {
            return Ok(PreFilter::Skip);
        }
        *self.checked.get_mut() = None;
        Ok(match PodVolumeClaims::of(pod, view) {
            Ok(_) => PreFilter::Run,
            Err(reason) => PreFilter::Reject(Severity::Unresolvable, reason),
        })
    }

    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        // A cycle that confirms a gang's member asks about one node, and must not pay for all.
        let (checked, asked) = (&mut *self.checked.borrow_mut(), sieve.nodes().only());
        let is_another = checked.take_if(|it| it.only.is_some() && it.only != asked).is_some();
        let checked = checked.get_or_insert_with(|| {
            let only = asked.filter(|_| !is_another);
            let nodes = only.map_or_else(|| view.nodes().clone(), NodeSet::from);
            let claims = PodVolumeClaims::of(pod, view).unwrap_or_default();
            Checked { only, conflicts: claims.check(view, &nodes) }
        });
        for (reason, conflicting) in checked.conflicts.by_reason() {
            sieve.narrow_also(Severity::Unresolvable, reason, |nodes| nodes.subtract(conflicting));
        }
        Ok(())
    }

    fn pre_score(
        &mut self,
        pod: &Pod,
        view: View<'_>,
        _: &NodeSet,
    ) -> Result<PreScore, PluginError> {
        let scores = self.shape.is_some() || view.release().has(Behavior::ScoresStorageCapacity);
        let runs = scores && claims(pod, view).any(|claim| delaying_class(claim, view).is_some());
        Ok(if runs { PreScore::Run } else { PreScore::Skip })
    }

    fn score(&self, pod: &Pod, view: View<'_>, scores: &mut Scores<'_>) -> Result<(), PluginError> {
        // Such a pod is scored only if the profile has disabled the filter.
        let Ok(claims) = PodVolumeClaims::of(pod, view) else { return Ok(()) };
        // Each class has a column for all nodes, and each claim fills it for the feasible ones.
        let delayed = claims.delayed();
        let classes = BTreeSet::from_iter(delayed.iter().map(|(claim, _)| &claim.properties.class));
        let per_claim = 3 * scores.nodes().len() + delayed.len();
        view.charge(classes.len() * view.nodes().len() / 4 + delayed.len() * per_claim)?;
        score::score(&claims, self.shape.as_deref().unwrap_or(&DEFAULT_SHAPE), view, scores);
        Ok(())
    }

    fn reserve(&mut self, placement: &mut Placement<'_>) -> Result<(), Halt> {
        let (pod, view) = (placement.pod, placement.cluster.view());
        if !self.pre_binds || claims(pod, view).all(|claim| claim.bound_volume().is_some()) {
            return Ok(());
        }
        let node = node_of(placement).map_err(PluginError::new)?;
        let volume_claims = PodVolumeClaims::of(pod, view).map_err(Halt::Rejected)?;
        let targets =
            volume_claims.targets(view, node).map_err(|why| Halt::Rejected(why.into()))?;
        let bindings = PodBindings::new(targets.into_iter().map(|(claim, target)| {
            AssumedBinding { claim: claim.key.clone(), uid: claim.uid.clone(), target }
        }));
        bindings.iter().for_each(|binding| placement.cluster.assume_binding(binding));
        self.bindings.insert(pod.key.clone(), bindings);
        Ok(())
    }

    fn unreserve(&mut self, placement: &mut Placement<'_>) {
        if let Some(bindings) = self.bindings.remove(&placement.pod.key) {
            bindings.iter().for_each(|binding| {
                placement.cluster.forget_binding(binding, &mut placement.output.changes)
            });
        }
    }

    fn pre_bind(
        &mut self,
        placement: &mut Placement<'_>,
        resumed: Resumed,
    ) -> Result<Progress, Halt> {
        let Some(bindings) = self.bindings.get_mut(&placement.pod.key) else {
            return Ok(Progress::Done);
        };
        let failure = |cause: String| PluginError::new(format!("binding volumes: {cause}"));
        let timed_out = resumed == Resumed::TimedOut;
        if let Resumed::Answered(outcome) = resumed {
            bindings.answered(outcome).map_err(failure)?;
        }
        let node = node_of(placement).map_err(failure)?;
        match bindings.next(placement.view(), node).map_err(failure)? {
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
        advice.share_with_owner();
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
                        claim.properties.class == capacity.class
                            && capacity.largest >= claim.request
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
