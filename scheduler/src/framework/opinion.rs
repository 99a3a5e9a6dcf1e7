//! What extenders' filters think of a pod, asked for ahead of a decision that cannot be suspended.

use super::{Decision, Framework, Step, Transcript, Turn};
use crate::{Pod, Symbol, cluster::Cluster, extender::Question, intern::Map};

#[derive(Default)]
pub(crate) struct Opinion {
    accepted: Map<Symbol, ()>,
    /// Holds the rejections, and no extender that could still be asked.
    vetoes: Transcript,
}

impl Opinion {
    pub(crate) fn accepts(&self, node: &Symbol) -> bool {
        self.accepted.contains_key(node)
    }

    pub(crate) fn has_objections(&self) -> bool {
        self.vetoes.has_objections()
    }

    /// Adds what all filters have said of some more nodes.
    pub(crate) fn add(&mut self, heard: Transcript) {
        self.accepted.extend(heard.standing.into_iter().map(|node| (node, ())));
        self.vetoes.rejected.extend(heard.rejected);
    }
}

impl Framework {
    /// The next question for an opinion on `node` and on the other nodes that take the pod, if any.
    pub(crate) fn canvass(
        &mut self,
        cluster: &Cluster,
        turn: &Turn<'_>,
        node: &Symbol,
        known: &Opinion,
        heard: &Transcript,
    ) -> Result<Option<(usize, Question)>, String> {
        let mut names = heard.standing.clone();
        if names.is_empty() && !heard.has_objections() {
            let scope = self.plugins.pre_filter(turn.pod, cluster, turn.probe)?;
            let mut nodes = self.feasible(turn.pod, cluster, &scope.nodes, turn.probe)?;
            cluster.id(node).into_iter().for_each(|node| nodes.insert(node));
            names.extend(nodes.iter().map(|node| cluster.node(node).name.clone()));
            names.retain(|it| !known.accepts(it) && !known.vetoes.rejected.contains_key(it));
        }
        let next = heard.next_to_filter().filter(|_| !names.is_empty());
        Ok(next.map(|next| (next, Question::Filter(names))))
    }

    /// As [`Self::decide`], without the nodes that extenders are known to reject.
    pub(crate) fn decide_under(
        &mut self,
        cluster: &Cluster,
        turn: &Turn<'_>,
        opinion: Option<&Opinion>,
    ) -> Result<Decision, String> {
        let Some(opinion) = opinion else { return self.decide(cluster, turn) };
        match self.decide_with(cluster, turn, &opinion.vetoes)? {
            Step::Decided(decision) => Ok(decision),
            Step::Ask(..) | Step::Outdated => Err("an extender cannot be asked now".into()),
        }
    }

    /// Whether an extender must be asked before anyone is evicted for the pod.
    pub(crate) fn guards_victims_of(&self, pod: &Pod) -> bool {
        self.transcript_for(pod).is_some_and(|it| it.next_to_preempt().is_some())
    }
}
