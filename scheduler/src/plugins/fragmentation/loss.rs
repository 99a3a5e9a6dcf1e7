//! How much a pod takes, on each node, from what the cluster's other pods could use of one resource.
//!
//! A kind of pod can use all that is free on a node where one such pod fits. Its weight is what its pods
//! ask for in the whole cluster, divided by what it can use there. So a kind with little room left
//! counts for more than one that fits anywhere.

use super::{
    kind_set::Weights,
    mix::{Mix, Vector, kinds_for},
    rooms::{Group, Rooms, Supply},
};
use crate::{
    NodeId, NodeSet, PluginError, Pod, Scores, Symbol, View,
    plugins::{fit::BackedColumn, written},
    text::{counted, listed},
};

/// The weight of pods that have yet to come, which are taken to ask for a node's cpu and memory in the
/// same proportion as for the resource. It decides while no kind is short of room.
const WEIGHT_OF_UNSEEN: f64 = 0.05;
/// A node scores 50 if it loses this much more than the best, in parts of one pod's mean request.
const HALF_SCORE_AT: f64 = 0.01;
/// What all weights add up to.
const WHOLE: f64 = (1u32 << 30) as f64;
const STEPS_PER_GROUP: usize = 15;

pub(super) struct Losses {
    resource: Symbol,
    mix: Mix,
    rooms: Rooms,
    devices: BackedColumn,
    /// The revisions of the census, of the nodes and of the cluster for which those hold.
    as_of: Option<(u64, u64, u64)>,
    /// By kind, in parts of [`WHOLE`].
    shares: Vec<u32>,
    weights: Weights,
    share_of_unseen: f64,
    mean_request: f64,
}

impl Losses {
    pub(super) fn new(resource: &str) -> Self {
        let (mix, rooms, devices, shares, weights) = Default::default();
        let resource = resource.into();
        Self {
            resource,
            mix,
            rooms,
            devices,
            as_of: None,
            shares,
            weights,
            share_of_unseen: 0.0,
            mean_request: 1.0,
        }
    }

    /// Brings all up to date with the cluster. Returns whether any node has something to lose.
    pub(super) fn prepare(&mut self, allocates: bool, view: View<'_>) -> Result<bool, PluginError> {
        let class = view.backing_class(&self.resource).filter(|_| allocates);
        if let Some(class) = class {
            self.devices.update(&self.resource, class, view.nodes(), view)?;
        }
        // The cluster's other pods are not this one's doing, and must not have it given up.
        view.cluster.budget.with_extra(u64::MAX / 2, || self.follow(class.is_some(), view));
        if view.charge(self.mix.kinds.len() * 3).is_err() {
            self.as_of = None;
        }
        self.weigh(view);
        Ok(!self.rooms.groups.is_empty())
    }

    fn follow(&mut self, is_backed: bool, view: View<'_>) {
        let cluster = view.cluster;
        let now = (cluster.census.revision, cluster.node_revision(), cluster.revision());
        let then = self.as_of.replace(now).filter(|(_, nodes, _)| *nodes == now.1);
        let mut changed = then.and_then(|(.., revision)| cluster.changed_since(revision));
        if then.is_none_or(|(census, ..)| census != now.0) {
            let kinds = kinds_for(&self.resource, view);
            if then.is_none() || kinds != self.mix.kinds {
                (self.mix, changed) = (Mix::new(&self.resource, kinds, view), None);
            }
        }
        let supply = Supply { mix: &self.mix, devices: is_backed.then_some(&self.devices), view };
        let Some(changed) = changed else { return self.rooms = Rooms::new(supply) };
        let mut nodes = NodeSet::from_iter(changed);
        // A change to a node's devices is not among the changes to nodes.
        if let Some(BackedColumn { capacity, used, .. }) = supply.devices {
            let known = |node| self.rooms.group(node).map_or(0, |group| group.room.free[0]);
            let differs = |node: &NodeId| known(*node) != (capacity[*node] - used[*node]) as i64;
            nodes.unite(
                &view.not_offering(&self.resource, view.nodes()).iter().filter(differs).collect(),
            );
        }
        self.rooms.update(nodes.iter(), supply);
    }

    fn weigh(&mut self, view: View<'_>) {
        let (mut scarcities, mut pods, mut asked) = (Vec::new(), 0.0, 0.0);
        let kinds = self.mix.kinds.iter().zip(&self.mix.requests).zip(&self.rooms.usable);
        for ((kind, request), usable) in kinds {
            // A kind that fits nowhere has nothing to lose.
            let count = view.cluster.census.kinds.get(kind).filter(|_| *usable > 0);
            let (count, request) = (count.copied().map_or(0.0, f64::from), *request as f64);
            scarcities.push(count * request / (*usable as f64 + request));
            (pods, asked) = (pods + count, asked + count * request);
        }
        let scale = WHOLE / (WEIGHT_OF_UNSEEN + scarcities.iter().sum::<f64>());
        self.shares = scarcities.iter().map(|scarcity| (scarcity * scale) as u32).collect();
        self.weights.set(&self.shares);
        self.share_of_unseen = WEIGHT_OF_UNSEEN * scale;
        self.mean_request = if pods > 0.0 { asked / pods } else { 1.0 };
    }

    /// The weighted mean of what the kinds lose on a node of this group.
    fn loss(&self, Group { room, fitting, .. }: &Group, request: &Vector) -> f64 {
        let worth = |kinds, free: &Vector| {
            f64::from(self.weights.sum(kinds)) * free[0] as f64
                + self.share_of_unseen * room.in_proportion(free)
        };
        let left = room.after(request);
        (worth(fitting, &room.free) - worth(&self.mix.fitting(*fitting, &left), &left)) / WHOLE
    }

    /// Gives a function from one of `nodes` to its score, which is 100 for those that lose the least.
    pub(super) fn scores(
        &self,
        pod: &Pod,
        nodes: &NodeSet,
        view: View<'_>,
    ) -> impl Fn(NodeId) -> i32 {
        let Rooms { groups, group_of, .. } = &self.rooms;
        view.cluster.budget.record(nodes.len() / 2 + STEPS_PER_GROUP * groups.len());
        let mut is_met = vec![false; groups.capacity() + 1];
        nodes.iter().for_each(|node| is_met[group_of[node] as usize] = true);

        let request = self.mix.vector(&pod.shape.requests.actual);
        let mut losses = vec![f64::INFINITY; is_met.len()];
        if is_met[0] {
            losses[0] = 0.0;
        }
        for (key, group) in groups.iter().filter(|(key, _)| is_met[key + 1]) {
            losses[key + 1] = self.loss(group, &request);
        }
        // Losses span orders of magnitude, and a straight line would give all the small ones one score.
        let (least, half) = (
            losses.iter().copied().fold(f64::INFINITY, f64::min),
            HALF_SCORE_AT * self.mean_request,
        );
        let score =
            |loss: &f64| (f64::from(Scores::MAX) * half / (half + loss - least) + 0.5) as i32;
        let scores: Vec<_> = losses.iter().map(score).collect();
        move |node| scores[group_of[node] as usize]
    }

    /// Says who loses the most if the pod goes to a node.
    pub(super) fn describe(&self, pod: &Pod, node: NodeId, view: View<'_>) -> String {
        let resource = &self.resource;
        let Some(Group { room, fitting, .. }) = self.rooms.group(node) else {
            return format!("It has no free {resource} to lose.");
        };
        let left = room.after(&self.mix.vector(&pod.shape.requests.actual));
        let still_fitting = self.mix.fitting(*fitting, &left);
        let lost_by = |kind: usize| match (fitting.contains(kind), still_fitting.contains(kind)) {
            (false, _) => 0,
            (true, true) => room.free[0] - left[0],
            (true, false) => room.free[0],
        };
        let losers = (0..self.shares.len()).filter(|kind| lost_by(*kind) > 0);
        let harm = |kind: &usize| i128::from(self.shares[*kind]) * i128::from(lost_by(*kind));
        let Some(at) = losers.max_by_key(harm) else {
            let lost = room.in_proportion(&room.free) - room.in_proportion(&left);
            return format!(
                "No kind of pod loses room there, and {lost:.1} {resource} lose their part of its cpu or memory."
            );
        };
        let kind = &self.mix.kinds[at];
        let pods = view.cluster.census.kinds.get(kind).copied().unwrap_or(0);
        let requests =
            kind.requests.iter().map(|(name, it)| format!("{} {name}", written(name, it)));
        let is_choosy = kind.choice.affinity.is_some() || !kind.choice.selector.is_empty();
        format!(
            "The {} with {}{} would lose {} of the {} {resource} that such pods can still use.",
            counted(pods as usize, "pod"),
            listed(requests),
            if is_choosy { " on selected nodes" } else { "" },
            lost_by(at),
            self.rooms.usable[at],
        )
    }
}
