//! Changes to the cluster that can be taken back.
//!
//! A transaction changes the cluster itself, so every filter and scorer sees what it has done. It
//! borrows the cluster exclusively and nothing is announced, so nobody else can see it meanwhile.

use std::{ops::Deref, sync::Arc};

use smallvec::SmallVec;

use super::Cluster;
use crate::{Pod, Symbol};

/// Rolls back when it is dropped, unless it was committed.
pub(crate) struct Transaction<'a> {
    cluster: &'a mut Cluster,
    /// Most transactions place one pod, and then allocate nothing.
    log: SmallVec<[Step; 1]>,
    /// The pods of the [`Step::Removed`] in `log`.
    removed: Vec<Arc<Pod>>,
}

enum Step {
    Placed(Arc<Pod>, Symbol),
    /// With the pod's position among those of its node. It breaks ties between victims, so a
    /// rollback must restore it.
    Removed(Arc<Pod>, Symbol, usize),
    Withdrawn(Arc<Pod>, Symbol),
}

/// A state to which a transaction can be rolled back. Later ones are greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Savepoint(usize);

impl<'a> Transaction<'a> {
    pub(crate) fn begin(cluster: &'a mut Cluster) -> Self {
        Self { cluster, log: SmallVec::new(), removed: Vec::new() }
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
            self.removed.push(pod.clone());
        }
    }

    /// Ends a pod's nomination to a node, if it has one.
    pub(crate) fn withdraw_nomination(&mut self, pod: &Pod, node: &Symbol) {
        if let Some(nominated) = self.cluster.withdraw_nomination(node, pod) {
            self.log.push(Step::Withdrawn(nominated, node.clone()));
        }
    }

    /// The pods that have been taken off their nodes, in that order.
    pub(crate) fn removed(&self) -> &[Arc<Pod>] {
        &self.removed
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
                    self.removed.pop();
                    self.cluster.place_at(&node, pod, Some(position));
                }
                Step::Withdrawn(pod, node) => self.cluster.nominate(&node, pod),
            }
        }
    }

    /// Keeps the placements and removals so far. Nominations are restored, since the queues own
    /// them and must announce their end.
    pub(crate) fn commit(&mut self) {
        self.log.retain(|step| matches!(step, Step::Withdrawn(..)));
        self.roll_back_to(Savepoint::default());
        self.removed.clear();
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
