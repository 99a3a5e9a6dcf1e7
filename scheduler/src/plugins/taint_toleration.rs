//! Keeps pods off nodes whose taints they do not tolerate, and away from those that prefer it so.

use crate::{
    Change, Plugin, PluginError, Pod, Reads, Scores, Severity, Sieve, View, object::TaintEffect,
};

pub(super) struct TaintToleration;

impl Plugin for TaintToleration {
    fn reads(&self) -> Reads {
        Reads::OneNodeToFilter
    }

    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        // The taint goes unnamed: whoever reads the pod may not be allowed to read nodes.
        sieve.narrow(Severity::Unresolvable, "node(s) had untolerated taint(s)", |nodes| {
            view.keep_tolerated_by(&pod.shape, nodes);
        });
        Ok(())
    }

    fn score(&self, pod: &Pod, view: View<'_>, scores: &mut Scores<'_>) -> Result<(), PluginError> {
        for (taint, nodes) in &view.cluster.index.taints {
            if taint.effect == TaintEffect::PreferNoSchedule && !pod.shape.tolerates(taint) {
                scores.add(nodes, 1);
            }
        }
        scores.normalize();
        scores.reverse();
        Ok(())
    }

    fn heeds(&self, change: &Change<'_>) -> bool {
        change.is_of_node_or_self()
    }

    fn may_be_cured_by(&self, pod: &Pod, _: View<'_>, change: &Change<'_>) -> bool {
        match change {
            Change::OwnUpdate { old } => {
                pod.shape.tolerations.iter().any(|it| !old.shape.tolerations.contains(it))
            }
            _ => change.opens_node(|node| pod.shape.tolerates_node(node)),
        }
    }
}
