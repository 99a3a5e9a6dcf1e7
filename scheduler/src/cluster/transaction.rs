//! Changes to the cluster that can be taken back.
//!
//! A transaction changes the cluster itself, so every filter and scorer sees what it has done. It
//! borrows the cluster exclusively and nothing is announced, so nobody else can see it meanwhile.

use std::{collections::BTreeMap, ops::Deref, sync::Arc};

use smallvec::SmallVec;

use super::Cluster;
use crate::{ObjectKey, Pod, Symbol, object::devices::ResourceClaim};

/// Rolls back when it is dropped, unless it was committed.
pub(crate) struct Transaction<'a> {
    cluster: &'a mut Cluster,
    /// Most transactions place one pod, and then allocate nothing.
    log: SmallVec<[Step; 1]>,
    removals: Removals,
}

/// The pods that a transaction has taken off their nodes.
#[derive(Default)]
pub(crate) struct Removals {
    pub(crate) count: i64,
    /// How many of them each disruption budget covers.
    pub(crate) by_budget: BTreeMap<ObjectKey, i64>,
}

impl Removals {
    fn add(&mut self, pod: &Pod, sign: i64, cluster: &Cluster) {
        self.count += sign;
        for budget in cluster.budgets_covering(pod) {
            *self.by_budget.entry(budget.key.clone()).or_default() += sign;
        }
    }
}

enum Step {
    Placed(Arc<Pod>, Symbol),
    /// With the pod's position among those of its node. It breaks ties between victims, so a
    /// rollback must restore it.
    Removed(Arc<Pod>, Symbol, usize),
    Withdrawn(Arc<Pod>, Symbol),
    Released(Arc<ResourceClaim>),
}

/// A state to which a transaction can be rolled back. Later ones are greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Savepoint(usize);

impl<'a> Transaction<'a> {
    pub(crate) fn begin(cluster: &'a mut Cluster) -> Self {
        Self { cluster, log: SmallVec::new(), removals: Removals::default() }
    }

    /// Counts a pod on a node.
    pub(crate) fn place(&mut self, pod: &Arc<Pod>, node: &Symbol) {
        self.cluster.place(node, pod.clone());
        self.log.push(Step::Placed(pod.clone(), node.clone()));
    }

    /// Takes a pod off a node, if it is there.
    pub(crate) fn remove(&mut self, pod: &Arc<Pod>, node: &Symbol) {
        if let Some(position) = self.cluster.unplace(node, pod) {
            self.log.push(Step::Removed(pod.clone(), node.clone(), position));
            self.removals.add(pod, 1, self.cluster);
        }
    }

    /// Frees the devices that only these pods use. It must be rolled back, since their claims stay.
    pub(crate) fn release_devices(&mut self, pods: &[Arc<Pod>]) {
        for claim in self.cluster.claims_released_by(pods) {
            self.cluster.devices.replace_usage(claim.allocation.as_deref(), None);
            self.log.push(Step::Released(claim));
        }
    }

    /// Ends a pod's nomination to a node, if it has one.
    pub(crate) fn withdraw_nomination(&mut self, pod: &Pod, node: &Symbol) {
        if let Some(nominated) = self.cluster.withdraw_nomination(node, pod) {
            self.log.push(Step::Withdrawn(nominated, node.clone()));
        }
    }

    pub(crate) fn removals(&self) -> &Removals {
        &self.removals
    }

    /// For Reserve and Unreserve, which set volumes and devices aside and give them back. A rollback
    /// does not undo what is done through it.
    pub(crate) fn for_plugins(&mut self) -> &mut Cluster {
        self.cluster
    }

    pub(crate) fn savepoint(&self) -> Savepoint {
        Savepoint(self.log.len())
    }

    pub(crate) fn roll_back_to(&mut self, savepoint: Savepoint) {
        while self.savepoint() > savepoint
            && let Some(step) = self.log.pop()
        {
            match step {
                Step::Placed(pod, node) => _ = self.cluster.unplace(&node, &pod),
                Step::Removed(pod, node, position) => {
                    self.removals.add(&pod, -1, self.cluster);
                    self.cluster.place_at(&node, pod, Some(position));
                }
                Step::Withdrawn(pod, node) => self.cluster.nominate(&node, pod),
                Step::Released(claim) => {
                    self.cluster.devices.replace_usage(None, claim.allocation.as_deref());
                }
            }
        }
    }

    /// Keeps the placements and removals so far. Nominations are restored, since the queues own
    /// them and must announce their end.
    pub(crate) fn commit(&mut self) {
        self.log.retain(|step| matches!(step, Step::Withdrawn(..)));
        self.roll_back_to(Savepoint::default());
        self.removals = Removals::default();
    }
}

impl Deref for Transaction<'_> {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        self.cluster
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.roll_back_to(Savepoint::default());
    }
}
