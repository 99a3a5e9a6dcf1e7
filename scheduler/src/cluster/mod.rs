//! The one picture of the cluster that all profiles read and reserve from.
//!
//! A node is a dense index, a [`NodeId`]. What filters and scorers read is laid out by that index:
//!
//! ```text
//! nodes ──► NodeIndex       label, taint, image ─► set of nodes
//!   │   ──► NodeResources   resource ─► arrays of allocatable, free and used
//! pods  ──► SelectorCounts  selector ─► matching pods per node
//!       ──► OpenPorts       host port ─► nodes that use it
//! ```
//!
//! A pod counts on its node from the moment it is assumed or seen bound, whoever placed it. The pods
//! of a node that is not known are kept aside, and count once it appears.

mod census;
mod changed_nodes;
mod devices;
mod disruptions;
mod failed_evictions;
mod gang_runs;
mod gangs;
mod long_term_lists;
mod node_index;
mod node_set;
mod node_versions;
mod objects;
mod per_node;
mod ports;
mod quotas;
mod resources;
mod selector_counts;
mod storage;
mod tagged;
mod terms_by_namespace;
mod transaction;
mod view;

use std::{
    cell::OnceCell,
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use multiversion::multiversion;
use slab::Slab;

pub(crate) use self::{
    census::{NodeChoice, PodKind},
    devices::{PendingAllocation, SliceEntry},
    gangs::{Gangs, Members},
    long_term_lists::{MatchedTerm, TermList},
    node_index::Domains,
    node_set::{Block, LANES},
    node_versions::Version,
    objects::Objects,
    per_node::{NodeCounts, PerNode, lanes_where},
    quotas::{
        Account, Claimant, DeviceHolder, QuotaId, Quotas, Resource, Right, Rights, Share, Shield,
        Standing, Tally,
    },
    resources::Column,
    selector_counts::Query,
    storage::{
        AssumedBinding, BindingTarget, LocalSearch, SufficientCapacities, TakenLocally, VolumeMatch,
    },
    transaction::{Removals, Savepoint, Transaction},
    view::Overlay,
};
use self::{node_index::NodeIndex, resources::NodeResources, selector_counts::SelectorCounts};
pub use self::{
    node_set::{NodeId, NodeSet},
    view::View,
};
use crate::{
    Kind, Node, ObjectKey, Pod, Release, Symbol, Time,
    budget::WorkBudget,
    intern::Map,
    object::{DisruptionBudget, Record},
};

/// How many changed nodes are remembered. A cache that is further behind starts afresh.
const JOURNAL_LENGTH: usize = 4096;

/// A change to something other than nodes and pods, which waiting pods must be told of.
pub(crate) enum ObjectChange {
    /// An object has changed, or its availability has, as when a volume is no longer assumed for
    /// another pod.
    Object(Kind, ObjectKey),
    DevicesFreed,
}

struct Slot {
    node: Arc<Node>,
    /// By rising priority, so that preemption need not look at those that it may not evict.
    pods: Vec<Arc<Pod>>,
}

#[derive(Default)]
pub(crate) struct Cluster {
    release: Release,
    slots: Slab<Slot>,
    ids: Map<Symbol, NodeId>,
    pub(crate) nodes: NodeSet,
    /// How many blocks an array needs to cover every node.
    pub(crate) blocks: usize,
    pub(crate) index: NodeIndex,
    pub(crate) resources: NodeResources,
    pub(crate) selector_counts: SelectorCounts,
    pub(crate) devices: devices::Devices,
    pub(crate) objects: Objects,
    pub(crate) disruptions: disruptions::PendingDisruptions,
    pub(crate) failed_evictions: failed_evictions::FailedEvictions,
    pub(crate) storage: storage::Storage,
    pub(crate) gangs: Gangs,
    pub(crate) quotas: Quotas,
    pub(crate) census: census::Census,
    /// The nodes that are being emptied. A pod gets one only if no other takes it.
    pub(crate) emptying: Vec<Symbol>,
    /// It is here so that whatever reads the cluster can charge for that.
    pub(crate) budget: WorkBudget,
    pub(crate) changed_nodes: changed_nodes::ChangedNodes,
    pub(crate) versions: node_versions::NodeVersions,
    /// The lowest priority among each node's pods.
    pub(crate) lowest_priority: PerNode<i32>,
    /// The latest revision in which each node was added or relabelled.
    labelled_at: PerNode<u64>,
    /// How many of each node's pods could not be read.
    pub(crate) unreadable_pods: NodeCounts,
    pub(crate) ports: ports::OpenPorts,
    /// Pods on nodes that are not known, by the node's name.
    orphans: Map<Symbol, Vec<Arc<Pod>>>,
    /// The pending pods that are nominated to each node, by the node's name.
    nominations: BTreeMap<Symbol, Vec<Arc<Pod>>>,
    search_order: OnceCell<Vec<NodeId>>,
    /// The nodes that changed in the latest revisions, the last in `revision`.
    journal: VecDeque<NodeId>,
    revision: u64,
    /// The latest revision in which a node itself changed, and not only its pods.
    node_revision: u64,
}

impl Cluster {
    pub(crate) fn view(&self) -> View<'_> {
        View { cluster: self, overlay: None }
    }

    pub(crate) fn id(&self, name: &Symbol) -> Option<NodeId> {
        self.ids.get(name).copied()
    }

    pub(crate) fn node(&self, id: NodeId) -> &Arc<Node> {
        &self.slots[id.index()].node
    }

    pub(crate) fn node_count(&self) -> usize {
        self.slots.len()
    }

    pub(crate) fn pods_on(&self, id: NodeId) -> &[Arc<Pod>] {
        &self.slots[id.index()].pods
    }

    pub(crate) fn pods_below(&self, id: NodeId, priority: i32) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods_on(id).iter().take_while(move |pod| pod.priority() < priority)
    }

    /// Those of `nodes` that have a pod of a lower priority.
    pub(crate) fn with_pods_below(&self, priority: i32, mut nodes: NodeSet) -> NodeSet {
        keep_below(&self.lowest_priority, priority, &mut nodes);
        nodes
    }

    pub(crate) fn budgets_covering<'a>(
        &'a self,
        pod: &Pod,
    ) -> impl Iterator<Item = &'a DisruptionBudget> {
        self.objects.budgets_in(&pod.key.namespace).filter(move |budget| {
            self.budget.record(budget.steps(pod));
            budget.covers(pod)
        })
    }

    /// Counts against a victim, and so against its node, that it could not be evicted.
    pub(crate) fn record_failed_eviction(&mut self, victim: &ObjectKey, now: Time) {
        self.failed_evictions.record(victim, now);
        self.versions.note_all();
    }

    /// Each known node that pods are nominated to, with those pods.
    pub(crate) fn nominations(&self) -> impl Iterator<Item = (NodeId, &[Arc<Pod>])> {
        self.nominations.iter().filter_map(|(name, pods)| Some((self.id(name)?, pods.as_slice())))
    }

    pub(crate) fn nominated_to(&self, node: &Symbol) -> &[Arc<Pod>] {
        self.nominations.get(node).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn revision(&self) -> u64 {
        self.revision
    }

    pub(crate) fn node_revision(&self) -> u64 {
        self.node_revision
    }

    /// The nodes that changed, or whose pods did, after `revision`; `None` if that may be all.
    pub(crate) fn changed_since(&self, revision: u64) -> Option<impl Iterator<Item = NodeId>> {
        let start =
            self.journal.len().checked_sub(usize::try_from(self.revision - revision).ok()?)?;
        Some(self.journal.range(start..).copied())
    }

    /// Takes out of a set that was made in `revision` the nodes that have since been removed or
    /// relabelled. Another node may have the id of a removed one by now.
    pub(crate) fn keep_labelled_since(&self, revision: u64, nodes: &mut NodeSet) {
        nodes.retain(|node| self.labelled_at[node] <= revision);
    }

    /// All nodes, with the zones interleaved, so that a search that stops early has sampled every
    /// zone.
    pub(crate) fn search_order(&self) -> &[NodeId] {
        self.search_order.get_or_init(|| {
            let places = ["region", "zone"].map(|part| {
                self.index.domains(&format!("topology.kubernetes.io/{part}").as_str().into())
            });
            let mut turns: Map<_, u32> = Map::default();
            let mut order: Vec<_> = self
                .nodes
                .iter()
                .map(|node| {
                    let turn =
                        turns.entry(places.each_ref().map(|domains| domains.of(node))).or_default();
                    *turn += 1;
                    (*turn, node)
                })
                .collect();
            order.sort_unstable();
            order.into_iter().map(|(_, node)| node).collect()
        })
    }

    /// Returns whether the release is another one. Every node then counts as changed, so that no
    /// result is kept from the old rules.
    pub(crate) fn set_release(&mut self, release: Release) -> bool {
        let is_news = std::mem::replace(&mut self.release, release) != release;
        if is_news {
            self.devices.journal.note_all();
            self.storage.forget_all_attached();
            self.note_change_of_all();
        }
        is_news
    }

    fn note_change_of_all(&mut self) {
        self.versions.note_all();
        self.journal.clear();
        self.revision += 1;
        self.node_revision = self.revision;
    }

    /// Adds or updates a node, and returns what it was before.
    pub(crate) fn set_node(&mut self, node: Arc<Node>) -> Option<Arc<Node>> {
        self.changed_nodes.note(&node.name);
        let Some(id) = self.id(&node.name) else {
            self.add_node(node);
            return None;
        };
        let old = std::mem::replace(&mut self.slots[id.index()].node, node.clone());
        if old != node {
            self.reindex(id, Some(&old), Some(&node));
        }
        Some(old)
    }

    fn add_node(&mut self, node: Arc<Node>) {
        let id = NodeId::new(self.slots.insert(Slot { node: node.clone(), pods: Vec::new() }));
        if id.block() >= self.blocks {
            self.blocks = id.block() + 1;
            self.resources.grow_to(self.blocks);
            self.index.grow_to(self.blocks);
            self.lowest_priority.grow_to(self.blocks);
            self.labelled_at.grow_to(self.blocks);
            self.versions.grow_to(self.blocks);
        }
        self.ids.insert(node.name.clone(), id);
        self.nodes.insert(id);
        self.lowest_priority[id] = i32::MAX;
        self.reindex(id, None, Some(&node));
        for pod in self.orphans.remove(&node.name).unwrap_or_default() {
            self.place(&node.name, pod);
        }
    }

    pub(crate) fn remove_node(&mut self, name: &Symbol) -> Option<Arc<Node>> {
        let id = self.ids.remove(name)?;
        self.changed_nodes.note(name);
        let Slot { node, pods } = self.slots.remove(id.index());
        pods.iter().for_each(|pod| self.count(id, pod, -1));
        if !pods.is_empty() {
            self.orphans.insert(name.clone(), pods);
        }
        self.nodes.remove(id);
        self.reindex(id, Some(&node), None);
        Some(node)
    }

    fn reindex(&mut self, id: NodeId, old: Option<&Node>, new: Option<&Node>) {
        self.index.update(id, old, new);
        self.devices.update_node(old, new);
        if let Some(node) = new.or(old)
            && old.map(|it| &it.allocatable) != new.map(|it| &it.allocatable)
        {
            self.quotas.inventory.note_change(DeviceHolder::Node(node.name.clone()));
        }
        let placed = || {
            self.slots
                .iter()
                .flat_map(|(at, slot)| slot.pods.iter().map(move |pod| (NodeId::new(at), pod)))
        };
        self.resources.set_node(id, new, placed);
        self.storage.forget_attached(id);
        self.search_order.take();
        self.note_change(id);
        self.node_revision = self.revision;
        if old.map(|node| &node.labels) != new.map(|node| &node.labels) {
            self.labelled_at[id] = self.revision;
            self.storage.forget_reach();
        }
        // An image's score on one node depends on how many nodes hold it, so a change of images
        // invalidates the cached scores of every node.
        if old.map(|node| &node.images) != new.map(|node| &node.images) {
            self.journal.clear();
        }
    }

    /// Counts a pod on a node.
    pub(crate) fn place(&mut self, node: &Symbol, pod: Arc<Pod>) {
        self.place_at(node, pod, None);
    }

    /// Without a position, the pod goes behind the node's other pods of its priority.
    fn place_at(&mut self, node: &Symbol, pod: Arc<Pod>, position: Option<usize>) {
        self.changed_nodes.note(node);
        self.gangs.set_placement(&pod, (!self.quotas.is_leaving(&pod)).then_some(node));
        let Some(id) = self.id(node) else {
            let pods = self.orphans.entry(node.clone()).or_default();
            return pods.insert(position.unwrap_or(pods.len()), pod);
        };
        self.count(id, &pod, 1);
        self.lowest_priority[id] = self.lowest_priority[id].min(pod.priority());
        let pods = &mut self.slots[id.index()].pods;
        let behind_equals = || pods.partition_point(|other| other.priority() <= pod.priority());
        pods.insert(position.unwrap_or_else(behind_equals), pod);
    }

    /// Takes off a node the very pod that [`Self::place`] was given, and returns its position there.
    pub(crate) fn unplace(&mut self, node: &Symbol, pod: &Arc<Pod>) -> Option<usize> {
        let id = self.id(node);
        let pods = match id {
            Some(id) => &mut self.slots[id.index()].pods,
            None => self.orphans.get_mut(node)?,
        };
        let position = pods.iter().position(|other| Arc::ptr_eq(other, pod))?;
        pods.remove(position);
        match id {
            Some(id) => {
                self.lowest_priority[id] = pods.first().map_or(i32::MAX, |pod| pod.priority());
                self.count(id, pod, -1);
            }
            None if pods.is_empty() => _ = self.orphans.remove(node),
            None => {}
        }
        self.changed_nodes.note(node);
        self.gangs.set_placement(pod, None);
        Some(position)
    }

    /// Puts a newer version of a placed pod in its place.
    pub(crate) fn replace(&mut self, node: &Symbol, old: &Arc<Pod>, new: Arc<Pod>) {
        if let Some(id) = self.id(node).filter(|_| old.schedules_like(&new))
            && let Some(at) = self.pods_on(id).iter().position(|held| Arc::ptr_eq(held, old))
        {
            self.count_in_quota(id, old, -1);
            self.count_in_quota(id, &new, 1);
            self.slots[id.index()].pods[at] = new;
            self.versions.note(id);
            self.changed_nodes.note(node);
        } else {
            self.unplace(node, old);
            self.place(node, new);
        }
    }

    fn count(&mut self, id: NodeId, pod: &Arc<Pod>, sign: i32) {
        self.resources.count(id, pod, sign);
        self.count_in_quota(id, pod, sign);
        let steps = self.selector_counts.count_pod(id, pod, sign, &self.objects);
        self.budget.record(200 + steps + 5 * pod.size());
        if let Some(mounts) = &pod.mounts {
            self.storage.count(id, mounts, sign);
        }
        if pod.shape.unreadable.is_some() {
            self.unreadable_pods.add(id, sign);
        }
        self.ports.count(id, &pod.shape.host_ports, sign);
        self.note_change(id);
    }

    fn note_change(&mut self, id: NodeId) {
        if self.journal.len() == JOURNAL_LENGTH {
            self.journal.pop_front();
        }
        self.journal.push_back(id);
        self.versions.note(id);
        self.revision += 1;
    }

    pub(crate) fn nominate(&mut self, node: &Symbol, pod: Arc<Pod>) {
        self.changed_nodes.note(node);
        self.id(node).into_iter().for_each(|id| self.versions.note(id));
        self.count_nomination_in_quota(&pod, 1);
        self.nominations.entry(node.clone()).or_default().push(pod);
    }

    /// Returns the version of the pod that was nominated, if it was.
    pub(crate) fn withdraw_nomination(&mut self, node: &Symbol, pod: &Pod) -> Option<Arc<Pod>> {
        let pods = self.nominations.get_mut(node)?;
        let nominated = pods.remove(pods.iter().position(|other| other.key == pod.key)?);
        if pods.is_empty() {
            self.nominations.remove(node);
        }
        self.changed_nodes.note(node);
        self.count_nomination_in_quota(&nominated, -1);
        Some(nominated)
    }

    /// Stores or drops an object that is neither a node nor a pod. Returns every change that this
    /// makes for waiting pods, which is none if the object is as it was.
    pub(crate) fn set_object(
        &mut self,
        kind: Kind,
        key: &ObjectKey,
        record: Option<Record>,
    ) -> Vec<ObjectChange> {
        let old = self.objects.set(kind, key, record.clone());
        if old == record {
            return Vec::new();
        }
        let mut changes = vec![ObjectChange::Object(kind, key.clone())];
        self.index_storage(key, old.as_ref(), record.as_ref(), &mut changes);
        if let (Some(Record::PodDisruptionBudget(old)), Some(Record::PodDisruptionBudget(new))) =
            (&old, &record)
        {
            self.disruptions.forget_observed(old, new);
        }
        if kind == Kind::PodDisruptionBudget {
            self.versions.note_all();
        }
        if kind == Kind::Namespace {
            self.selector_counts.forget_namespace_selections();
        }
        // Whether a node has room for a resource depends on whether a class backs it.
        if kind == Kind::DeviceClass {
            self.note_change_of_all();
        }
        self.devices.update(old.as_ref(), record.as_ref(), &mut changes);
        self.update_quotas(key, old.as_ref(), record.as_ref());
        changes
    }
}

#[multiversion(targets("x86_64+avx+avx2"))]
fn keep_below(priorities: &PerNode<i32>, limit: i32, nodes: &mut NodeSet) {
    nodes.mask(
        #[inline(always)]
        |block| lanes_where(priorities.block(block.index), |priority| priority < limit),
    );
}
