//! Which domain holds a pod back, and which field of its constraint would let it go.

use super::HardConstraint;
use crate::{
    Advice, NodeId, Pod, Remedy,
    cluster::Domains,
    object::{Shape, SpreadConstraint},
    text::{counted, listed},
};

impl HardConstraint {
    /// The skew that the pod would make on a node, unless the node lacks the key.
    fn skew_on(&self, pod: &Pod, node: NodeId) -> Option<i64> {
        let least = self.emptiest.map_or(0, |[(least, _), _]| least);
        (self.pods.domains.of(node) != Domains::NONE)
            .then(|| self.pods.at(node) + i64::from(self.resolved.selects(pod)) - least)
    }

    /// By how much a node misses the constraint.
    fn excess(&self, pod: &Pod, node: NodeId) -> i64 {
        self.skew_on(pod, node).map_or(i32::MAX.into(), |skew| {
            (skew - i64::from(self.resolved.constraint.max_skew)).max(0)
        })
    }

    fn describe(&self, node: NodeId) -> String {
        let (SpreadConstraint { topology_key: key, max_skew, min_domains, .. }, domains) =
            (&self.resolved.constraint, &self.pods.domains);
        let Some(here) = domains.value(domains.of(node)) else {
            return format!("Spreading over {key} rules out the nodes that lack that label.");
        };
        let matching = counted(self.pods.at(node) as usize, "matching pod");
        let against = match self
            .emptiest
            .and_then(|[(least, domain), _]| Some((least, domains.value(domain)?)))
        {
            Some((least, there)) => format!("{there} has {least}"),
            None => {
                format!("there are fewer domains than minDomains ({})", min_domains.unwrap_or(1))
            }
        };
        format!(
            "Spreading over {key} allows a skew of {max_skew}: {here} has {matching}, and {against}."
        )
    }
}

pub(super) fn advise(hard_constraints: &[HardConstraint], pod: &Pod, advice: &mut Advice<'_>) {
    let excess =
        |node: &NodeId| hard_constraints.iter().map(|hard| hard.excess(pod, *node)).sum::<i64>();
    let Some(node) = advice.nodes().iter().min_by_key(excess) else { return };
    let broken: Vec<_> =
        hard_constraints.iter().filter(|hard| hard.excess(pod, node) > 0).collect();
    broken.iter().for_each(|hard| advice.note(hard.describe(node)));
    if pod.shape.spread.is_empty() {
        return advice.note(
            "The pod has no constraints of its own: these are the profile's defaultConstraints.",
        );
    }

    let keys = listed(broken.iter().map(|hard| &hard.resolved.constraint.topology_key));
    let mut suggest = |setting: String, change: &dyn Fn(&mut SpreadConstraint)| {
        let changed = pod.shape.spread.iter().cloned().map(|mut constraint| {
            if broken.iter().any(|hard| hard.resolved.constraint == constraint) {
                change(&mut constraint);
            }
            constraint
        });
        let shape = Shape { spread: changed.collect(), ..Shape::clone(&pod.shape) };
        if shape.spread != pod.shape.spread {
            advice.suggest(Remedy::recreate(
                format!("setting {setting} on the spreading over {keys}"),
                shape,
            ));
        }
    };
    let skews: Option<Vec<_>> = broken.iter().map(|hard| hard.skew_on(pod, node)).collect();
    let Some(skew) = skews.into_iter().flatten().max().and_then(|skew| i32::try_from(skew).ok())
    else {
        return suggest("whenUnsatisfiable: ScheduleAnyway".into(), &SpreadConstraint::soften);
    };
    // Only a larger maxSkew is sure to work, so it comes first for a pod that needs other changes
    // too.
    suggest(format!("maxSkew: {skew}"), &|constraint| {
        constraint.max_skew = constraint.max_skew.max(skew)
    });
    suggest("nodeTaintsPolicy: Honor".into(), &SpreadConstraint::honor_taints);
    suggest("nodeAffinityPolicy: Honor".into(), &SpreadConstraint::honor_affinity);
    suggest("minDomains: 1".into(), &|constraint| {
        constraint.min_domains = constraint.min_domains.map(|_| 1)
    });
}
