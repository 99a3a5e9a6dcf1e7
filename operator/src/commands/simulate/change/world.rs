//! The simulated cluster while a change is made to it, and what causes each of its new pods.

use std::{collections::BTreeMap, sync::Arc};

use berth_scheduler::{Node, ObjectKey, Pod, Simulation, TaintEffect};

use crate::{
    files::{
        Message,
        cluster::{Change, Cluster, ClusterPod, Origin, Recipe, Slot},
    },
    run::routing::Table,
};

/// A pod that is preempted more often stays gone, so that no plugin can keep a simulation going.
const MAX_REPLACEMENTS: u32 = 8;

pub(super) struct World {
    pub(super) simulation: Simulation,
    pub(super) change: Change,
    pub(super) routes: Table,
    pub(super) pods: BTreeMap<ObjectKey, Tracked>,
    pub(super) causes: Vec<Cause>,
    /// How many of the simulation's evictions have been dealt with.
    seen_evictions: usize,
}

pub(super) struct Tracked {
    pub(super) member: ClusterPod,
    /// The index of the cause for which it needs a node, unless it is a pod of the base.
    pub(super) cause: Option<usize>,
    /// How often it has been preempted and replaced.
    pub(super) replacements: u32,
    /// It is no pod of the base, nor the replacement of one.
    is_new: bool,
}

/// A workload or a node for which pods need nodes.
pub(super) struct Cause {
    pub(super) origin: Origin,
    /// The pods that it has preempted, each with its node.
    pub(super) victims: BTreeMap<ObjectKey, String>,
    /// For a node, the pods that have had to leave it.
    pub(super) drained: Vec<ObjectKey>,
    /// And how many more it had, which no controller replaces.
    pub(super) lost: usize,
}

impl World {
    /// Schedules the pods that wait in the base, since they would be with or without the change.
    pub(super) fn new(mut simulation: Simulation, base: &Cluster, change: Change) -> Self {
        simulation.set_release(base.release);
        base.objects.iter().for_each(|object| simulation.add(object.clone()));
        let mut pods = BTreeMap::new();
        for member in &base.pods {
            match member.pod.node_name() {
                Some(_) => simulation.add(member.object.clone()),
                None => simulation.add_for(member.pod.scheduler_name(), &member.pod),
            }
            let tracked =
                Tracked { member: member.clone(), cause: None, replacements: 0, is_new: false };
            pods.insert(member.pod.key().clone(), tracked);
        }
        let mut world = Self {
            simulation,
            change,
            routes: Table::default(),
            pods,
            causes: Vec::new(),
            seen_evictions: 0,
        };
        world.settle();
        world.causes.clear();
        world.pods.values_mut().for_each(|pod| (pod.cause, pod.replacements) = (None, 0));
        world
    }

    pub(super) fn add_cause(&mut self, origin: Origin) -> usize {
        self.causes.push(Cause { origin, victims: BTreeMap::new(), drained: Vec::new(), lost: 0 });
        self.causes.len() - 1
    }

    /// Applies the objects of the change. Pods leave a node that is gone, and one with a new
    /// `NoExecute` taint that they do not tolerate.
    pub(super) fn edit(&mut self, base: &Cluster, edits: &Cluster) {
        let nodes: BTreeMap<_, _> = edits.nodes().map(|node| (node.name(), node)).collect();
        let mut evicted = Vec::new();
        for object in &base.objects {
            let Some(old) = object.as_node() else { continue };
            let new = nodes.get(old.name());
            let view = self.simulation.view();
            let pods = view.find_node(old.name()).into_iter().flat_map(|node| view.pods_on(node));
            let pods: Vec<_> =
                pods.filter(|pod| new.is_none_or(|new| evicts(old, new, pod))).cloned().collect();
            pods.iter().for_each(|pod| self.simulation.remove_pod(pod));
            if new.is_none() {
                self.simulation.remove(object.clone());
            }
            evicted.push((old.name(), pods));
        }
        edits.objects.iter().for_each(|object| self.simulation.add(object.clone()));

        for (node, mut pods) in evicted {
            pods.retain(|pod| self.pods.get(pod.key()).is_some_and(|it| !it.member.is_daemon));
            if !pods.is_empty() {
                let cause = self.add_cause(self.change.node(node));
                self.causes[cause].lost =
                    pods.extract_if(.., |pod| pod.workload().is_none()).count();
                self.causes[cause].drained = pods.iter().map(|pod| pod.key().clone()).collect();
                pods.iter().for_each(|pod| self.replace(pod, cause));
            }
        }
    }

    /// Creates a replica, and returns its pods.
    pub(super) fn create(
        &mut self,
        cause: usize,
        recipe: &mut Recipe,
        slot: &Slot,
    ) -> Result<Vec<ObjectKey>, Message> {
        let Cluster { objects, pods, .. } = self.change.create(recipe, slot)?;
        objects.into_iter().for_each(|object| self.simulation.add(object));
        let keys = pods.iter().map(|member| member.pod.key().clone()).collect();
        for member in pods {
            let (pod, key) = (&member.pod, member.pod.key().clone());
            let routed =
                self.routes.forecast(pod, self.simulation.view()).filter(|_| !recipe.names_node());
            self.simulation.add_for(routed.unwrap_or(pod.scheduler_name()), pod);
            self.pods
                .insert(key, Tracked { member, cause: Some(cause), replacements: 0, is_new: true });
        }
        Ok(keys)
    }

    pub(super) fn delete(&mut self, key: &ObjectKey) {
        self.pods.remove(key);
        if let Some(pod) = self.simulation.pod(key).cloned() {
            self.simulation.remove_pod(&pod);
        }
    }

    /// Schedules until nothing more changes. A victim that has a controller is replaced.
    pub(super) fn settle(&mut self) {
        loop {
            while self.simulation.step() {}
            let evictions = self.simulation.evicted()[self.seen_evictions..].to_vec();
            if evictions.is_empty() {
                return;
            }
            self.seen_evictions += evictions.len();
            evictions.iter().for_each(|(victim, preemptor)| self.note_eviction(victim, preemptor));
        }
    }

    fn note_eviction(&mut self, victim: &Arc<Pod>, preemptor: &Pod) {
        let known = self.pods.get(preemptor.key()).and_then(|it| it.cause);
        let origin = || Origin { kind: "Pod", key: preemptor.key().clone(), place: None };
        let cause = known.unwrap_or_else(|| self.add_cause(origin()));
        let Some(tracked) = self.pods.get_mut(victim.key()) else { return };
        tracked.replacements += 1;
        let may_return = tracked.replacements <= MAX_REPLACEMENTS;
        match tracked.cause.filter(|_| tracked.is_new) {
            // It lost a race with another new pod, and is still its own workload's to place.
            Some(own) if may_return => self.replace(victim, own),
            _ => {
                let node = victim.node_name().unwrap_or_default().to_owned();
                self.causes[cause].victims.insert(victim.key().clone(), node);
                if may_return && victim.workload().is_some_and(|(kind, _)| kind != "Node") {
                    self.replace(victim, cause);
                }
            }
        }
    }

    /// Lets a pod that is gone wait again, as its controller's next one would.
    fn replace(&mut self, pod: &Pod, cause: usize) {
        let routed = self.routes.forecast(pod, self.simulation.view());
        self.simulation.add_for(routed.unwrap_or(pod.scheduler_name()), pod);
        if let (Some(tracked), Some(unbound)) =
            (self.pods.get_mut(pod.key()), self.simulation.pod(pod.key()))
        {
            (tracked.cause, tracked.member.pod) = (Some(cause), Arc::clone(unbound));
        }
    }

    /// Takes pods to wait for a cause that was there before the change.
    pub(super) fn excuse(&mut self, pods: &[ObjectKey]) {
        for key in pods {
            self.pods.entry(key.clone()).and_modify(|tracked| tracked.cause = None);
        }
    }

    pub(super) fn are_bound(&self, pods: &[ObjectKey]) -> bool {
        pods.iter().all(|key| self.node_of(key).is_some())
    }

    pub(super) fn node_of(&self, key: &ObjectKey) -> Option<&str> {
        self.simulation.pod(key)?.node_name()
    }
}

fn evicts(old: &Node, new: &Node, pod: &Pod) -> bool {
    let mut added = new.taints().iter().filter(|taint| !old.taints().contains(taint));
    added.any(|taint| taint.effect() == TaintEffect::NoExecute && !pod.tolerates(taint))
}
