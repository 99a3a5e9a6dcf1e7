//! Keeps the advice in a profile's report fresh, within a bounded share of the work.

use std::{collections::BTreeMap, sync::Arc};

use super::Engine;
use crate::{Pod, Symbol, framework::Adviser};

/// How many nodes one report may run all filters on for advice, beyond its first pod's needs.
const WORK_PER_REPORT: usize = 400_000;

/// The advice on the pods that stand for a profile's groups.
#[derive(Default)]
pub(super) struct Counsel {
    by_pod: BTreeMap<crate::ObjectKey, Given>,
}

struct Given {
    pod: Arc<Pod>,
    /// How many changes the engine had seen.
    as_of: u64,
    lines: Vec<String>,
}

impl Counsel {
    pub(super) fn on(&self, pod: &Pod) -> &[String] {
        self.by_pod.get(&pod.key).map_or(&[], |given| &given.lines)
    }
}

impl Engine {
    /// Renews the advice on `pods` that the cluster has outdated, the oldest first, and forgets other pods.
    pub(super) fn renew_counsel(&mut self, scheduler_name: &Symbol, mut pods: Vec<Arc<Pod>>) {
        let Some(scheduler) = self.schedulers.get_mut(scheduler_name) else { return };
        let given = &mut scheduler.counsel.by_pod;
        given.retain(|_, it| {
            pods.iter().any(|pod| pod.key == it.pod.key && pod.schedules_like(&it.pod))
        });
        pods.retain(|pod| given.get(&pod.key).is_none_or(|given| given.as_of != self.changes));
        pods.sort_by_key(|pod| given.get(&pod.key).map(|given| given.as_of));

        let mut adviser = Adviser::new(&mut scheduler.framework.plugins, &mut self.cluster);
        for pod in pods {
            let lines =
                match scheduler.queue.get(&pod.key).and_then(|entry| entry.nominated.as_ref()) {
                    Some(node) => vec![format!(
                        "Node {node} is held for the pod, which waits for room to be freed there."
                    )],
                    None => adviser.advise(&pod),
                };
            given.insert(pod.key.clone(), Given { pod, as_of: self.changes, lines });
            if adviser.work > WORK_PER_REPORT {
                break;
            }
        }
    }
}
