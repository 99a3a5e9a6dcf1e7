//! What each node has left for the pods that ask for one resource.
//!
//! Nodes that have the same room are one group, so a decision costs little for the many that are
//! empty, and nothing for those that are full.

use slab::Slab;

use super::{
    kind_set::KindSet,
    mix::{Mix, Vector},
};
use crate::{NodeId, View, cluster::PerNode, intern::Map, plugins::fit::BackedColumn};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Room {
    admitted: KindSet,
    pub(super) free: Vector,
    /// Of the scored resource, cpu and memory.
    allocatable: [i64; 3],
    /// Whether one more pod takes the last of those that the node allows.
    has_last_slot: bool,
}

impl Room {
    /// `None` if it has nothing of the resource to lose.
    fn of(node: NodeId, admitted: KindSet, supply: Supply<'_>) -> Option<Self> {
        let Supply { mix, devices, view } = supply;
        let (mut free, mut allocatable) = (Vector::default(), Vector::default());
        for (at, resource) in mix.resources.iter().enumerate() {
            if let Some(column) = view.cluster.resources.column(resource) {
                (free[at], allocatable[at]) = (column.free[node].max(0), column.allocatable[node]);
            }
        }
        if let Some(devices) = devices.filter(|_| allocatable[0] == 0) {
            allocatable[0] = devices.capacity[node] as i64;
            free[0] = allocatable[0] - devices.used[node] as i64;
        }
        let (slots, allocatable) =
            (view.free_pod_slots(node), std::array::from_fn(|at| allocatable[at]));
        (free[0] > 0 && slots > 0).then_some(Self {
            admitted,
            free,
            allocatable,
            has_last_slot: slots == 1,
        })
    }

    /// What is free once a pod has taken `request`.
    pub(super) fn after(&self, request: &Vector) -> Vector {
        let left = |at: usize| self.free[at].saturating_sub(request[at]).max(0);
        if self.has_last_slot { Vector::default() } else { std::array::from_fn(left) }
    }

    /// How much of the resource pods could use of `free`, if each asked for the node's cpu and memory
    /// in the same proportion as for that.
    pub(super) fn in_proportion(&self, free: &Vector) -> f64 {
        let offered = (0..3).filter(|at| self.allocatable[*at] > 0);
        let parts = offered.map(|at| free[at] as f64 / self.allocatable[at] as f64);
        parts.fold(1.0, f64::min) * self.allocatable[0] as f64
    }
}

pub(super) struct Group {
    pub(super) room: Room,
    /// The kinds of which a pod fits there.
    pub(super) fitting: KindSet,
    nodes: u32,
    /// How many nodes the totals count.
    counted: u32,
}

/// Where rooms are read from.
#[derive(Clone, Copy)]
pub(super) struct Supply<'a> {
    pub(super) mix: &'a Mix,
    /// If a class of devices backs the resource.
    pub(super) devices: Option<&'a BackedColumn>,
    pub(super) view: View<'a>,
}

#[derive(Default)]
pub(super) struct Rooms {
    admitted: PerNode<KindSet>,
    pub(super) groups: Slab<Group>,
    by_room: Map<Room, usize>,
    /// One more than the key of each node's group, or 0.
    pub(super) group_of: PerNode<u32>,
    /// For each kind, how much of the resource is free on the nodes where it fits.
    pub(super) usable: Vec<i128>,
}

impl Rooms {
    pub(super) fn new(supply: Supply<'_>) -> Self {
        let Supply { mix, view, .. } = supply;
        let mut rooms = Self {
            admitted: mix.admitted(view),
            group_of: PerNode::new(view.cluster.blocks),
            usable: vec![0; mix.kinds.len()],
            ..Self::default()
        };
        rooms.update(view.nodes().iter(), supply);
        rooms
    }

    pub(super) fn group(&self, node: NodeId) -> Option<&Group> {
        self.groups.get((self.group_of[node] as usize).checked_sub(1)?)
    }

    /// Reads the room of these nodes again. Nothing but their pods and devices may have changed.
    pub(super) fn update(&mut self, nodes: impl Iterator<Item = NodeId>, supply: Supply<'_>) {
        let (budget, mut touched) = (&supply.view.cluster.budget, Vec::new());
        for node in nodes {
            budget.record(15);
            let room = Room::of(node, self.admitted[node], supply);
            if let Some(old) = (self.group_of[node] as usize).checked_sub(1) {
                self.groups[old].nodes -= 1;
                touched.push(old);
            }
            self.group_of[node] = room.map_or(0, |room| {
                let new = *self.by_room.entry(room).or_insert_with(|| {
                    let fitting = supply.mix.fitting(room.admitted, &room.free);
                    self.groups.insert(Group { room, fitting, nodes: 0, counted: 0 })
                });
                self.groups[new].nodes += 1;
                touched.push(new);
                new as u32 + 1
            });
        }
        for key in touched {
            let Some(group) = self.groups.get_mut(key) else { continue };
            let added = i128::from(group.nodes)
                - i128::from(std::mem::replace(&mut group.counted, group.nodes));
            if added != 0 {
                budget.record(self.usable.len() / 4);
                let usable = self
                    .usable
                    .iter_mut()
                    .enumerate()
                    .filter(|(kind, _)| group.fitting.contains(*kind));
                usable.for_each(|(_, usable)| *usable += added * i128::from(group.room.free[0]));
            }
            if group.nodes == 0 {
                self.by_room.remove(&self.groups.remove(key).room);
            }
        }
    }
}
