//! Which replicas a change removes, replaces and adds.

use std::{cmp::Reverse, collections::BTreeMap};

use berth_scheduler::ObjectKey;
use serde_json::Value;

use crate::files::{
    Message,
    cluster::{
        builder::{Builder, pod_of},
        inventory::{Entry, Inventory},
        workload_kinds::Strategy,
        workloads::{
            Allowance, PodMaker, PodSet, Replica, Slot, Wanted, Workload, could_have_made,
        },
    },
};

/// The work for one set of a workload's pods.
pub(crate) struct Rollout {
    pub(crate) strategy: Strategy,
    /// The pods that are deleted at once and not replaced.
    pub(crate) surplus: Vec<ObjectKey>,
    /// The replicas to replace, each with its pods, in the order in which they are.
    pub(crate) outdated: Vec<(Slot, Vec<ObjectKey>)>,
    /// The slots that get a replica without losing one.
    pub(crate) missing: Vec<Slot>,
    pub(crate) recipe: Recipe,
    /// A Deployment that is scaled up and changed at once first gets its missing replicas from the
    /// old template, and then replaces those too.
    pub(crate) old_recipe: Option<Recipe>,
}

/// What [`Change::create`](super::Change::create) makes a replica from.
pub(crate) struct Recipe {
    pub(super) maker: PodMaker,
    pub(super) namespace: String,
}

impl Recipe {
    /// Whether its pods name their node, so that no route takes them.
    pub(crate) fn names_node(&self) -> bool {
        self.maker.names_node()
    }

    /// How many pods a replica has.
    pub(crate) fn size(&self) -> usize {
        self.maker.size().try_into().unwrap_or(usize::MAX)
    }
}

impl Rollout {
    /// A pod cannot be edited, so one that differs from the `stored` one replaces it.
    pub(super) fn of_pod(entry: &Entry, stored: Option<&Entry>) -> Result<Option<Self>, Message> {
        let stored: Option<Value> = stored.map(Entry::parse).transpose()?;
        let json = entry.parse()?;
        if stored.as_ref().is_some_and(|it| could_have_made(&json, it)) {
            return Ok(None);
        }
        let key = ObjectKey::new(&entry.namespace, &entry.name);
        let maker = PodMaker::of_pod(pod_of(entry)?, entry.position);
        Ok(Some(Self {
            strategy: Strategy::RECREATE,
            surplus: Vec::new(),
            missing: Vec::from_iter(stored.is_none().then_some(Slot::Any)),
            outdated: Vec::from_iter(stored.map(|_| (Slot::Any, vec![key]))),
            recipe: Recipe { maker, namespace: entry.namespace.clone() },
            old_recipe: None,
        }))
    }
}

pub(super) struct Planner<'a> {
    builder: &'a mut Builder,
    before: &'a Inventory,
    node_of: &'a dyn Fn(&ObjectKey) -> Option<String>,
    allowance: Allowance,
}

impl<'a> Planner<'a> {
    pub(super) fn new(
        builder: &'a mut Builder,
        before: &'a Inventory,
        node_of: &'a dyn Fn(&ObjectKey) -> Option<String>,
    ) -> Self {
        Self { builder, before, node_of, allowance: Allowance::default() }
    }

    /// Also tells whether the workload has pods.
    pub(super) fn rollouts(
        &mut self,
        workload: &Workload,
        earlier: Option<&Workload>,
    ) -> Result<(Vec<Rollout>, bool), Message> {
        if self.builder.inventory.is_edited(workload.entry) {
            self.builder.warn_if_idle(workload)?;
        }
        let mut rollouts = Vec::new();
        for set in &workload.sets {
            let earlier = earlier.and_then(|it| Some((it, it.set(&set.role)?)));
            if earlier.is_none_or(|(_, it)| it.digest != set.digest || it.wanted != set.wanted) {
                rollouts.extend(self.rollout(workload, set, earlier)?);
            }
        }
        // The pods of a set that is gone, such as a renamed group of workers, go with it.
        for (earlier, set) in earlier.iter().flat_map(|it| it.sets.iter().map(move |set| (it, set)))
        {
            if workload.set(&set.role).is_none() {
                let replicas = earlier.replicas(set, &self.builder.owners);
                let members = replicas.iter().flat_map(|replica| &replica.members);
                let (maker, namespace) =
                    (PodMaker::new(earlier, set, None)?, earlier.entry.namespace.clone());
                rollouts.push(Rollout {
                    strategy: set.strategy,
                    surplus: members.map(|member| member.key.clone()).collect(),
                    outdated: Vec::new(),
                    missing: Vec::new(),
                    recipe: Recipe { maker, namespace },
                    old_recipe: None,
                });
            }
        }
        let has_pods =
            workload.sets.iter().any(|it| !workload.replicas(it, &self.builder.owners).is_empty());
        Ok((rollouts, has_pods))
    }

    fn rollout(
        &mut self,
        workload: &Workload,
        set: &PodSet,
        earlier: Option<(&Workload, &PodSet)>,
    ) -> Result<Option<Rollout>, Message> {
        let earlier_set = earlier.map(|(_, set)| set);
        let mut replicas = workload.replicas(set, &self.builder.owners);
        self.sort_for_deletion(&mut replicas);
        let (mut outdated, mut current): (Vec<_>, Vec<_>) =
            replicas.into_iter().partition(|it| set.outdates(it, earlier_set, self.before));
        let peer = current.last().map(|replica| replica.members[0]);
        let old_peer = outdated.last().map(|replica| replica.members[0]);

        let mut surplus: Vec<_> =
            outdated.extract_if(.., |it| !set.wanted.keeps(&it.slot)).collect();
        surplus.extend(current.extract_if(.., |it| !set.wanted.keeps(&it.slot)));
        if let Wanted::Count(count) = set.wanted {
            let mut excess = (outdated.len() + current.len())
                .saturating_sub(count.try_into().unwrap_or(usize::MAX));
            for replicas in [&mut outdated, &mut current] {
                let taken = excess.min(replicas.len());
                surplus.extend(replicas.drain(..taken));
                excess -= taken;
            }
        }
        // On a node that no longer takes new daemons, an old one goes and none comes.
        surplus.extend(
            outdated.extract_if(.., |it| !set.wanted.fills(&it.slot) && !set.spares(&it.slot)),
        );

        self.allowance.take(
            workload,
            set,
            set.wanted.len().saturating_sub(current.len() as u64),
        )?;
        let mut missing = set.wanted.missing(&[&outdated[..], &current[..]].concat());
        // With the same template, the replicas that were missing before are not the change's.
        if let Some(earlier) = earlier_set.filter(|it| it.digest == set.digest) {
            match (&earlier.wanted, &set.wanted) {
                (Wanted::Count(before), Wanted::Count(after)) => {
                    missing
                        .truncate(after.saturating_sub(*before).try_into().unwrap_or(usize::MAX));
                }
                (before, _) => missing.retain(|slot| !before.fills(slot)),
            }
        }
        if outdated.extract_if(.., |it| set.spares(&it.slot)).count() > 0 {
            let (name, cause) = (&workload.entry.name, set.why_spared());
            self.builder.cluster.warnings.add(&format!("spared {cause}"), || {
                set.place()
                    .message(format_args!("pods of {name} keep their old template, since {cause}"))
            });
        }
        if surplus.is_empty() && outdated.is_empty() && missing.is_empty() {
            return Ok(None);
        }

        let namespace = &workload.entry.namespace;
        let recipe = |workload, set, peer| {
            PodMaker::new(workload, set, peer)
                .map(|maker| Recipe { maker, namespace: namespace.clone() })
        };
        let scales_first = |(_, earlier): &(_, &PodSet)| {
            workload.kind.id == "Deployment"
                && !outdated.is_empty()
                && earlier.wanted.len() < set.wanted.len()
                && set.strategy != Strategy::RECREATE
        };
        let keys =
            |replica: &Replica| Vec::from_iter(replica.members.iter().map(|it| it.key.clone()));
        Ok(Some(Rollout {
            strategy: set.strategy,
            surplus: surplus.iter().flat_map(keys).collect(),
            outdated: outdated.iter().map(|it| (it.slot.clone(), keys(it))).collect(),
            missing,
            recipe: recipe(workload, set, peer)?,
            old_recipe: earlier
                .filter(scales_first)
                .and_then(|(workload, set)| recipe(workload, set, old_peer).ok()),
        }))
    }

    /// Replicas that wait go first, and then those that are not ready. Among the others, ordinals
    /// count down, and replicas without one leave the nodes that have the most, the newest first.
    fn sort_for_deletion(&self, replicas: &mut [Replica]) {
        replicas.sort_by_key(|it| (it.members[0].created, it.members[0].key.clone()));
        let mut on_node = BTreeMap::<_, usize>::new();
        let mut ranks = BTreeMap::new();
        for (age, replica) in replicas.iter().enumerate() {
            let is_bound = replica.members.iter().all(|it| (self.node_of)(&it.key).is_some());
            let is_ready = replica.members.iter().all(|it| it.is_ready);
            let beside = on_node.entry((self.node_of)(&replica.members[0].key)).or_default();
            *beside += 1;
            ranks.insert(
                &replica.members[0].key,
                (is_bound, is_ready, Reverse((replica.slot.clone(), *beside, age))),
            );
        }
        replicas.sort_by_cached_key(|it| ranks.remove(&it.members[0].key));
    }
}
