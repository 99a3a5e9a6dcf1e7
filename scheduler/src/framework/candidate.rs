//! A preemption on one node, and how two of them compare.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use crate::{
    NodeId, Pod, Time,
    cluster::{Cluster, QuotaId, Right, Share},
};

/// What it takes to find a member of a gang by its name, and to rank it.
const STEPS_PER_VICTIM: usize = 20;

/// A node that takes the pod once some of its pods are evicted.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    node: NodeId,
    /// Shared, since a survey of thousands of candidates may be kept for later.
    victims: Arc<Victims>,
    budget_violations: usize,
    /// What the victim policies count against it. Disruption budgets weigh more.
    pub(crate) penalty: usize,
    /// That of its least expendable victim. It weighs less than the penalty, and more than priority.
    pub(crate) expendability: Share,
    /// How often evicting its victims has failed of late. Nothing weighs more, since the others
    /// might be evicted in vain.
    pub(crate) failed_evictions: usize,
    /// The right by which each quota's pods are evicted, once the plan has been judged as a whole.
    pub(crate) rights: BTreeMap<QuotaId, Right>,
    /// The node's other pods that an extender may add to the victims.
    pub(crate) addable: Vec<Arc<Pod>>,
}

/// With what ranks them, so that comparing candidates reads no pod.
#[derive(Debug, PartialEq)]
struct Victims {
    /// Those on the node come first. The rest are members of gangs that are evicted whole.
    pods: Vec<Arc<Pod>>,
    on_node: usize,
    highest_priority: Option<i32>,
    /// Shifted to be positive, or evicting more pods of negative priority would seem to be better.
    sum_of_priorities: i64,
    /// The earliest start among those of the highest priority.
    started: Option<Time>,
    /// Whether one of those has not started.
    has_unstarted: bool,
}

impl Victims {
    fn new(pods: Vec<Arc<Pod>>, on_node: usize) -> Self {
        let priorities = || pods.iter().map(|pod| pod.priority());
        let highest_priority = priorities().max();
        let most_important = || pods.iter().filter(|pod| Some(pod.priority()) == highest_priority);
        Self {
            highest_priority,
            sum_of_priorities: priorities().map(|it| i64::from(it) - i64::from(i32::MIN)).sum(),
            started: most_important().filter_map(|pod| pod.started).min(),
            has_unstarted: most_important().any(|pod| pod.started.is_none()),
            pods,
            on_node,
        }
    }
}

impl Candidate {
    /// A plan to evict `victims` from `node`. The engine tries it before it evicts anyone.
    pub fn new(node: NodeId, victims: Vec<Arc<Pod>>) -> Self {
        let on_node = victims.len();
        Self {
            node,
            victims: Arc::new(Victims::new(victims, on_node)),
            budget_violations: 0,
            penalty: 0,
            expendability: Share::default(),
            failed_evictions: 0,
            rights: BTreeMap::new(),
            addable: Vec::new(),
        }
    }

    pub(crate) fn violating(self, budget_violations: usize) -> Self {
        Self { budget_violations, ..self }
    }

    /// Adds the other members of each victim's gang, if that is evicted whole.
    pub(crate) fn with_whole_gangs(self, preemptor: &Pod, cluster: &Cluster) -> Self {
        if !self.has_members() {
            return self;
        }
        let whole = self.victims().iter().filter_map(|victim| cluster.whole_gang_of(victim));
        let gangs: BTreeSet<_> =
            whole.chain(cluster.gangs_broken_by_reclaim(preemptor, self.victims())).collect();
        if gangs.is_empty() {
            return self;
        }
        let mut pods = self.victims().to_vec();
        let is_missing = |pod: &&Arc<Pod>| {
            pod.gang.as_deref().is_some_and(|gang| gangs.contains(gang))
                && !cluster.quotas.is_leaving(pod)
                && self.victims().iter().all(|victim| victim.key != pod.key)
        };
        pods.extend(cluster.pods_on(self.node).iter().filter(is_missing).cloned());
        let (on_node, name) = (pods.len(), &cluster.node(self.node).name);
        let members = gangs.iter().flat_map(|gang| cluster.gangs.members(gang).on_nodes());
        pods.extend(members.filter(|(_, node)| *node != name).map(|(pod, _)| pod.clone()));
        cluster.budget.record(STEPS_PER_VICTIM * pods.len());
        Self { victims: Arc::new(Victims::new(pods, on_node)), ..self }
    }

    /// Whether a victim is in a gang.
    pub(crate) fn has_members(&self) -> bool {
        self.victims().iter().any(|victim| victim.gang.is_some())
    }

    /// The node.
    pub fn node(&self) -> NodeId {
        self.node
    }

    /// The pods to evict from the node, the most important first. If the PodGroup of one says that it
    /// is disrupted as a whole, its members on other nodes are evicted too.
    pub fn victims(&self) -> &[Arc<Pod>] {
        &self.victims.pods[..self.victims.on_node]
    }

    /// With those on other nodes, which come last.
    pub(crate) fn all_victims(&self) -> &[Arc<Pod>] {
        &self.victims.pods
    }

    /// How many of the victims a disruption budget would rather keep.
    pub fn budget_violations(&self) -> usize {
        self.budget_violations
    }

    /// Whether only its victims' priorities and number speak against it.
    pub(crate) fn is_harmless(&self) -> bool {
        self.failed_evictions == 0 && self.budget_violations == 0 && self.penalty == 0
    }

    /// kube-scheduler's order of preference: the lower, the less harm.
    pub(crate) fn harm(&self, now: Time) -> impl Ord + use<> {
        let Victims { pods, highest_priority, sum_of_priorities, started, has_unstarted, .. } =
            &*self.victims;
        let running_since = started.iter().copied().chain(has_unstarted.then_some(now)).min();
        (
            (self.failed_evictions, self.budget_violations, self.penalty),
            Reverse(self.expendability),
            *highest_priority,
            *sum_of_priorities,
            pods.len(),
            Reverse(running_since),
        )
    }
}
