//! What a set of pods uses together. A claim counts once, however many of them share it.

use super::{Counted, Tally};
use crate::{ObjectKey, Pod, cluster::Objects, intern::Map};

/// Reads what pods and claims ask for.
#[derive(Clone, Copy)]
pub(super) struct Demands<'a> {
    pub(super) counted: &'a Counted,
    pub(super) objects: &'a Objects,
}

impl Demands<'_> {
    fn of_claim(self, key: &ObjectKey) -> Tally {
        let claim = self.objects.resource_claim(&key.namespace, &key.name);
        claim.map(|claim| self.counted.of_claim(claim)).unwrap_or_default()
    }

    /// What these pods use if no other shares their claims.
    pub(super) fn of<'p>(self, pods: impl IntoIterator<Item = &'p Pod>) -> Tally {
        Usage::default().after(pods, [], self)
    }
}

fn claims_of(pod: &Pod) -> impl Iterator<Item = ObjectKey> {
    let names = pod.claims.iter().filter_map(|claim| claim.name());
    names.map(|name| ObjectKey { namespace: pod.key.namespace.clone(), name: name.clone() })
}

#[derive(Default)]
pub(super) struct Usage {
    pub(super) total: Tally,
    /// For each claim, how often the pods name it, and what it adds to the total.
    claims: Map<ObjectKey, (i32, Tally)>,
}

impl Usage {
    /// Adds a pod, or with a `sign` of -1 takes it out.
    pub(super) fn count(&mut self, pod: &Pod, sign: i32, demands: Demands<'_>) {
        demands.counted.add_pod(pod, sign, &mut self.total);
        for key in claims_of(pod) {
            let (users, _) = self.claims.entry(key.clone()).or_insert_with(|| {
                let demand = demands.of_claim(&key);
                self.total += &demand;
                (0, demand)
            });
            *users += sign;
            if *users == 0
                && let Some((_, demand)) = self.claims.remove(&key)
            {
                self.total -= &demand;
            }
        }
    }

    /// Follows a change to a claim. Returns whether the total is another one.
    pub(super) fn recount_claim(&mut self, key: &ObjectKey, demands: Demands<'_>) -> bool {
        let Some((_, counted)) = self.claims.get_mut(key) else { return false };
        let before = std::mem::replace(counted, demands.of_claim(key));
        self.total -= &before;
        self.total += counted;
        before != *counted
    }

    /// The total with some pods added, and some of its own removed.
    pub(super) fn after<'p>(
        &self,
        added: impl IntoIterator<Item = &'p Pod>,
        removed: impl IntoIterator<Item = &'p Pod>,
        demands: Demands<'_>,
    ) -> Tally {
        let (mut total, mut shifts) = (self.total.clone(), Map::<_, i32>::default());
        let added = added.into_iter().map(|pod| (pod, 1));
        for (pod, sign) in added.chain(removed.into_iter().map(|pod| (pod, -1))) {
            demands.counted.add_pod(pod, sign, &mut total);
            claims_of(pod).for_each(|key| *shifts.entry(key).or_default() += sign);
        }
        for (key, shift) in shifts {
            match self.claims.get(&key) {
                Some((users, demand)) if users + shift <= 0 => total -= demand,
                None if shift > 0 => total += &demands.of_claim(&key),
                _ => {}
            }
        }
        total
    }
}
