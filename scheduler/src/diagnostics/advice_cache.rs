//! Keeps the advice in a profile's report fresh, within a bounded share of the work.

use std::{collections::BTreeMap, sync::Arc};

use super::advice::AdviceSearch;
use crate::{
    ObjectKey, Pod, Symbol, Time,
    budget::{STEPS_PER_TURN, duration_of, scaled},
    cluster::Transaction,
    shares::PRICE,
    state::State,
};

/// After this many steps a report renews no further pod's advice.
const STEPS_PER_REPORT: u64 = 400_000;

/// The advice on the pods that stand for one profile's groups.
#[derive(Default)]
pub(super) struct AdviceCache {
    by_pod: BTreeMap<ObjectKey, Cached>,
    /// Until then none is renewed.
    resting_until: Time,
}

struct Cached {
    pod: Arc<Pod>,
    /// The revision of decisions for which it holds.
    revision: u64,
    lines: Vec<String>,
}

impl AdviceCache {
    pub(super) fn on(&self, pod: &Pod) -> &[String] {
        self.by_pod.get(&pod.key).map_or(&[], |cached| &cached.lines)
    }

    /// Renews the advice on `pods` that is out of date, the oldest first, and forgets other pods.
    pub(super) fn renew(
        &mut self,
        scheduler_name: &Symbol,
        mut pods: Vec<Arc<Pod>>,
        state: &mut State,
    ) {
        let others = state.schedulers.profiles().count().saturating_sub(1) as u32;
        let Some(scheduler) = state.schedulers.get_mut(scheduler_name) else { return };
        let (cache, revision) = (&mut self.by_pod, state.revisions.decisions);
        cache.retain(|key, it| {
            pods.iter().any(|pod| {
                pod.key == *key
                    && pod.schedules_like(&it.pod)
                    && pod.annotations == it.pod.annotations
            })
        });
        if state.now < self.resting_until {
            return;
        }
        pods.retain(|pod| cache.get(&pod.key).is_none_or(|cached| cached.revision != revision));
        pods.sort_by_key(|pod| cache.get(&pod.key).map(|cached| cached.revision));

        state.cluster.budget.begin(scaled(STEPS_PER_TURN, state.cluster.node_count()));
        let (framework, cluster) =
            (&mut scheduler.framework, &mut Transaction::begin(&mut state.cluster));
        let mut search = AdviceSearch { framework, cluster, now: state.now };
        for pod in pods {
            let lines = match scheduler.queue.get(&pod.key).and_then(|it| it.nominated.as_ref()) {
                Some(node) => vec![format!(
                    "Node {node} is held for the pod, which waits for room to be freed there."
                )],
                None => search.advise(&pod),
            };
            cache.insert(pod.key.clone(), Cached { pod, revision, lines });
            let steps = search.cluster.budget.spent();
            if steps > STEPS_PER_REPORT {
                // A tenant can have a costly pod in every profile, and must get no more for that.
                self.resting_until = state.now + duration_of(steps) * PRICE * others;
                break;
            }
        }
        search.cluster.budget.lift();
    }
}
