//! Keeps the advice in a profile's report fresh, within a bounded share of the work.

use std::{collections::BTreeMap, sync::Arc};

use super::advice::AdviceSearch;
use crate::{
    ObjectKey, Pod, Symbol,
    budget::{STEPS_PER_TURN, scaled},
    cluster::Transaction,
    state::State,
};

/// After this many steps a report renews no further pod's advice.
const STEPS_PER_REPORT: u64 = 400_000;

/// The advice on the pods that stand for one profile's groups.
#[derive(Default)]
pub(super) struct AdviceCache(BTreeMap<ObjectKey, Cached>);

struct Cached {
    pod: Arc<Pod>,
    /// The revision of decisions for which it holds.
    revision: u64,
    lines: Vec<String>,
}

impl AdviceCache {
    pub(super) fn on(&self, pod: &Pod) -> &[String] {
        self.0.get(&pod.key).map_or(&[], |cached| &cached.lines)
    }

    /// Renews the advice on `pods` that is out of date, the oldest first, and forgets other pods.
    pub(super) fn renew(
        &mut self,
        scheduler_name: &Symbol,
        mut pods: Vec<Arc<Pod>>,
        state: &mut State,
    ) {
        let Some(scheduler) = state.schedulers.get_mut(scheduler_name) else { return };
        let (cache, revision) = (&mut self.0, state.revisions.decisions);
        cache.retain(|key, it| {
            pods.iter().any(|pod| {
                pod.key == *key
                    && pod.schedules_like(&it.pod)
                    && pod.annotations == it.pod.annotations
            })
        });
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
            if search.cluster.budget.spent() > STEPS_PER_REPORT {
                break;
            }
        }
        search.cluster.budget.lift();
    }
}
