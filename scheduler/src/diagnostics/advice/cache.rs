//! Keeps the advice in a profile's report fresh, within a bounded share of the work.

use std::{collections::BTreeMap, sync::Arc};

use super::{Adviser, GangMemo, Version, is_advised_alike, version};
use crate::{ObjectKey, Pod, Symbol, Time, framework::Audience, planner::Planners, state::State};

/// The advice on the pods that stand for one profile's groups.
#[derive(Default)]
pub(in crate::diagnostics) struct AdviceCache {
    by_pod: BTreeMap<ObjectKey, Cached>,
    /// Until then none is renewed.
    resting_until: Time,
}

struct Cached {
    pod: Arc<Pod>,
    /// The version for which it holds.
    version: Version,
    lines: Vec<String>,
}

impl AdviceCache {
    pub(in crate::diagnostics) fn on(&self, pod: &Pod) -> &[String] {
        self.by_pod.get(&pod.key).map_or(&[], |cached| &cached.lines)
    }

    /// Renews the advice on `pods` that is out of date, the oldest first, and forgets other pods.
    pub(in crate::diagnostics) fn renew(
        &mut self,
        scheduler_name: &Symbol,
        mut pods: Vec<Arc<Pod>>,
        planners: &Planners,
        state: &mut State,
    ) {
        let (cache, version, now) = (&mut self.by_pod, version(scheduler_name, state), state.now);
        cache.retain(|key, it| {
            pods.iter().any(|pod| pod.key == *key && is_advised_alike(pod, &it.pod))
        });
        if now < self.resting_until {
            return;
        }
        pods.retain(|pod| cache.get(&pod.key).is_none_or(|cached| cached.version != version));
        pods.sort_by_key(|pod| cache.get(&pod.key).map(|cached| cached.version));

        let gangs = &mut GangMemo::default();
        let mut adviser = Adviser::for_report(scheduler_name, planners, state, gangs);
        for pod in pods {
            let lines = adviser.advise_queued(&pod, &Audience::Cluster);
            cache.insert(pod.key.clone(), Cached { pod, version, lines });
            if let Some(rest) = adviser.rest() {
                self.resting_until = now + rest;
                break;
            }
        }
    }
}
