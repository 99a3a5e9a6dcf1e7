//! The replicas that a workload wants, held against those that it has.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use berth_scheduler::ObjectKey;
use k8s_openapi::{api::core::v1::PodSchedulingGroup, jiff::Timestamp};

/// What a replica keeps when it is replaced.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Slot {
    Any,
    Ordinal(u64),
    Node(String),
}

#[derive(Clone, PartialEq)]
pub(crate) enum Wanted {
    Count(u64),
    Ordinals(Range<u64>),
    /// A pod that already runs is also left on the nodes of `stays_on`.
    Nodes {
        starts_on: BTreeSet<String>,
        stays_on: BTreeSet<String>,
    },
}

/// A pod, as one of its workloads sees it.
pub(crate) struct Member {
    pub(crate) key: ObjectKey,
    pub(crate) is_ready: bool,
    pub(crate) created: Timestamp,
    pub(super) slot: Slot,
    pub(super) role: Option<String>,
    pub(super) hash: Option<String>,
    pub(super) replica_set: Option<String>,
    pub(super) group: Option<PodSchedulingGroup>,
}

/// One pod, or a leader with its workers.
#[derive(Clone)]
pub(crate) struct Replica<'a> {
    pub(crate) slot: Slot,
    pub(crate) members: Vec<&'a Member>,
}

impl<'a> Replica<'a> {
    pub(super) fn group(members: impl IntoIterator<Item = &'a Member>) -> Vec<Self> {
        let (mut replicas, mut by_slot) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for member in members {
            match &member.slot {
                Slot::Any => replicas.push(Self { slot: Slot::Any, members: vec![member] }),
                slot => by_slot.entry(slot).or_default().push(member),
            }
        }
        replicas.extend(
            by_slot.into_iter().map(|(slot, members)| Self { slot: slot.clone(), members }),
        );
        replicas
    }
}

impl Wanted {
    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::Count(count) => *count,
            Self::Ordinals(range) => range.end - range.start,
            Self::Nodes { starts_on, .. } => starts_on.len() as u64,
        }
    }

    /// Whether a new replica would be created in this slot.
    pub(crate) fn fills(&self, slot: &Slot) -> bool {
        match (self, slot) {
            (Self::Count(_), Slot::Any) => true,
            (Self::Ordinals(range), Slot::Ordinal(ordinal)) => range.contains(ordinal),
            (Self::Nodes { starts_on, .. }, Slot::Node(node)) => starts_on.contains(node),
            _ => false,
        }
    }

    /// Whether a replica that exists is left in this slot.
    pub(crate) fn keeps(&self, slot: &Slot) -> bool {
        self.fills(slot)
            || matches!((self, slot), (Self::Nodes { stays_on, .. }, Slot::Node(node)) if stays_on.contains(node))
    }

    /// The slots that `replicas` leave empty, in the order in which they are filled.
    pub(crate) fn missing(&self, replicas: &[Replica]) -> Vec<Slot> {
        let taken: BTreeSet<_> = replicas.iter().map(|replica| &replica.slot).collect();
        let is_free = |slot: &Slot| !taken.contains(slot);
        match self {
            Self::Count(count) => (replicas.len() as u64..*count).map(|_| Slot::Any).collect(),
            Self::Ordinals(range) => range.clone().map(Slot::Ordinal).filter(is_free).collect(),
            Self::Nodes { starts_on, .. } => {
                starts_on.iter().cloned().map(Slot::Node).filter(is_free).collect()
            }
        }
    }
}
