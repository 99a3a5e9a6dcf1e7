//! PreScore and Score: from the nodes that take the pod to the best of them.

use berth_crds::resolved::ExtensionPoint;
use multiversion::multiversion;
use smallvec::SmallVec;

use super::{
    CycleError, CycleInput, Framework, PluginError, PluginId, PluginSet, PluginTimer, PreScore,
    Reads, Replies, Scores,
    block_max::{self, BlockMax, pick},
    scores::Form,
    timer::time,
};
use crate::{
    NodeId, NodeSet, Pod,
    cluster::{Block, Cluster, PerNode},
};

/// Arrays that every attempt uses again.
#[derive(Default)]
pub(super) struct Buffers {
    pub(super) feasible: NodeSet,
    /// One plugin's scores.
    scores: PerNode<i32>,
    totals: PerNode<i32>,
    maxima: Vec<BlockMax>,
}

/// A plugin that has something to say about the pod, and its weight.
type Scorer = (PluginId, i32);

/// What every scorer of one attempt is given.
#[derive(Clone, Copy)]
struct Subject<'a> {
    pod: &'a Pod,
    cluster: &'a Cluster,
    timer: Option<&'a PluginTimer>,
}

impl Framework {
    /// One of `feasible` with the highest total. The pod's filters must just have run.
    pub(super) fn choose(
        &mut self,
        cluster: &Cluster,
        input: &CycleInput<'_>,
        feasible: &NodeSet,
    ) -> Result<Option<NodeId>, CycleError> {
        match input.replies.filter(|replies| replies.has_scores()) {
            Some(replies) => self.best_with_extenders(cluster, input, feasible, replies),
            None => self.best_by_plugins(cluster, input, feasible),
        }
    }

    /// Nothing bounds an extender's scores, so they stay out of the plugins' 32-bit totals.
    fn best_with_extenders(
        &mut self,
        cluster: &Cluster,
        input: &CycleInput<'_>,
        feasible: &NodeSet,
        replies: &Replies,
    ) -> Result<Option<NodeId>, CycleError> {
        let given = |node| replies.score(&cluster.node(node).name);
        let mut totals: Vec<_> = feasible.iter().map(given).collect();
        for (_, scores) in self.scores_by_plugin(cluster, input, feasible)? {
            for (total, score) in totals.iter_mut().zip(scores) {
                *total = total.saturating_add(score.into());
            }
        }
        let top = totals.iter().max();
        let scored = feasible.iter().zip(&totals);
        let best = Vec::from_iter(scored.filter(|(_, total)| Some(*total) == top));
        Ok(best.get(pick(input.random, best.len())).map(|(node, _)| *node))
    }

    fn best_by_plugins(
        &mut self,
        cluster: &Cluster,
        &CycleInput { pod, timer, random, .. }: &CycleInput<'_>,
        feasible: &NodeSet,
    ) -> Result<Option<NodeId>, CycleError> {
        let subject = Subject { pod, cluster, timer };
        let scorers = self.plugins.pre_score(subject, feasible)?;
        let (plugins, Buffers { scores, totals, maxima, .. }) = (&self.plugins, &mut self.buffers);
        let is_cached = |(id, _): &&Scorer| plugins.get(*id).reads() == Reads::OneNode;
        let cached = self.cache.entry(&pod.shape);
        [&mut *scores, &mut *totals, &mut cached.totals]
            .into_iter()
            .for_each(|array| array.grow_to(cluster.blocks));
        cached.maxima.resize(cluster.blocks, BlockMax::default());

        // Scorers write whole blocks, so a block with one stale node is redone for all that pass.
        let mut stale = NodeSet::new();
        for &Block { index, .. } in cached.unscored.blocks() {
            stale.insert_block(Block { index, bits: cached.passing.bits(index) });
            cached.totals.block_mut(index).fill(0);
            cached.maxima[index] = BlockMax::default();
        }
        for (id, weight) in scorers.iter().filter(is_cached).filter(|_| !stale.is_empty()) {
            let mut form = plugins.score(*id, subject, &stale, scores)?;
            // Blocks are scored at different times, so even a shared score tells them apart.
            if !matches!(form, Form::Uniform(0)) {
                form.spell_out(&stale, scores);
                accumulate(&stale, scores, *weight, &mut cached.totals);
            }
        }
        cached.unscored.clear();

        let (mut adjusted, mut tiered) = (false, None);
        for (id, weight) in scorers.iter().filter(|scorer| !is_cached(scorer)) {
            match plugins.score(*id, subject, feasible, scores)? {
                Form::Uniform(_) => {}
                Form::Tiers(tiers) if tiered.is_none() => tiered = Some((tiers, *weight)),
                mut form => {
                    form.spell_out(feasible, scores);
                    if !std::mem::replace(&mut adjusted, true) {
                        for &Block { index, .. } in feasible.blocks() {
                            *totals.block_mut(index) = *cached.totals.block(index);
                        }
                    }
                    accumulate(feasible, scores, *weight, totals);
                }
            }
        }
        let (totals, maxima) = if adjusted {
            maxima.clear();
            maxima.resize(cluster.blocks, BlockMax::default());
            (&*totals, maxima)
        } else {
            (&cached.totals, &mut cached.maxima)
        };
        let tiered = tiered.as_ref().map(|(tiers, weight)| (&**tiers, *weight));
        Ok(block_max::choose(feasible, totals, maxima, tiered, random))
    }

    /// Each scorer's weighted scores for `nodes`, in their order, without the cache.
    pub(super) fn scores_by_plugin(
        &mut self,
        cluster: &Cluster,
        &CycleInput { pod, timer, .. }: &CycleInput<'_>,
        nodes: &NodeSet,
    ) -> Result<Vec<(PluginId, Vec<i32>)>, CycleError> {
        let subject = Subject { pod, cluster, timer };
        let scorers = self.plugins.pre_score(subject, nodes)?;
        let scores = &mut self.buffers.scores;
        scores.grow_to(cluster.blocks);
        let weigh = |(id, weight): Scorer| {
            self.plugins.score(id, subject, nodes, scores)?.spell_out(nodes, scores);
            Ok((id, nodes.iter().map(|node| scores[node] * weight).collect()))
        };
        scorers.into_iter().map(weigh).collect()
    }
}

impl PluginSet {
    /// The scorers that do not skip the pod.
    fn pre_score(
        &mut self,
        subject: Subject<'_>,
        nodes: &NodeSet,
    ) -> Result<SmallVec<[Scorer; 8]>, CycleError> {
        const POINT: ExtensionPoint = ExtensionPoint::PreScore;
        let mut active = SmallVec::new();
        for (id, weight) in
            SmallVec::<[Scorer; 12]>::from_slice(self.weighted(ExtensionPoint::Score))
        {
            let call = || self.get_mut(id).pre_score(subject.pod, subject.cluster.view(), nodes);
            let answer = time(subject.timer, POINT, id, call);
            if answer.map_err(|error| self.error(POINT, id, error))? == PreScore::Run {
                active.push((id, weight));
            }
        }
        subject.cluster.budget.check()?;
        Ok(active)
    }

    /// Runs one scorer. If its scores take the form of an array, they are left in `values`.
    fn score(
        &self,
        id: PluginId,
        subject: Subject<'_>,
        nodes: &NodeSet,
        values: &mut PerNode<i32>,
    ) -> Result<Form, CycleError> {
        const POINT: ExtensionPoint = ExtensionPoint::Score;
        let mut scores = Scores::new(nodes, values);
        let answer = time(subject.timer, POINT, id, || {
            self.get(id).score(subject.pod, subject.cluster.view(), &mut scores)
        });
        answer.map_err(|error| self.error(POINT, id, error))?;
        subject.cluster.budget.check()?;
        let form = scores.finish();
        let widest = match form {
            Form::Uniform(score) => score,
            Form::Tiers(_) => return Ok(form),
            Form::Array => widest(nodes, values).cast_signed(),
        };
        if !(0..=Scores::MAX).contains(&widest) {
            return Err(self.error(
                POINT,
                id,
                PluginError::new(format!("the score {widest} is not between 0 and 100")),
            ));
        }
        Ok(form)
    }
}

/// The highest score read as unsigned, which is a negative one if there is any.
#[multiversion(targets("x86_64+avx+avx2"))]
fn widest(nodes: &NodeSet, scores: &PerNode<i32>) -> u32 {
    let mut widest = 0;
    for block in nodes.blocks() {
        for score in scores.block(block.index) {
            widest = score.cast_unsigned().max(widest);
        }
    }
    widest
}

/// A profile's weights are bounded so that totals cannot overflow.
#[multiversion(targets("x86_64+avx+avx2"))]
fn accumulate(nodes: &NodeSet, scores: &PerNode<i32>, weight: i32, totals: &mut PerNode<i32>) {
    for block in nodes.blocks() {
        for (total, score) in
            totals.block_mut(block.index).iter_mut().zip(scores.block(block.index))
        {
            *total += score * weight;
        }
    }
}
