//! How one node stands for one pod, read off the cycle that would schedule it.
//!
//! An explanation names every node and searches for advice. A rating does neither, so it is cheap
//! enough to make for each pod of a busy cluster.

use crate::{
    NodeId, Pod, Symbol,
    cluster::Cluster,
    framework::{Cycle, CycleError, CycleInput, Framework, Observer},
    planner::{Planners, UnitForecast},
    state::State,
};

pub(crate) enum Rating {
    /// An attempt could choose this node.
    Best {
        node: Symbol,
        is_only_choice: bool,
    },
    Outranked(Outranked),
    Rejected {
        plugin: Option<Symbol>,
        reason: String,
    },
}

/// The node takes the pod, but others score higher.
pub(crate) struct Outranked {
    pub(crate) best: Symbol,
    /// The scorer that favours `best` the most.
    pub(crate) plugin: Symbol,
    pub(crate) total: i32,
    pub(crate) best_total: i32,
    /// How many nodes score higher.
    pub(crate) better: usize,
    /// How many nodes take the pod.
    pub(crate) feasible: usize,
}

impl Rating {
    fn rejected(reason: impl ToString) -> Self {
        Self::Rejected { plugin: None, reason: reason.to_string() }
    }
}

/// Rates `node` for an unbound pod, or without one the best node. The pod's scheduler must run here.
pub(crate) fn rate(
    pod: &Pod,
    node: Option<&Symbol>,
    planners: &Planners,
    state: &mut State,
) -> Option<Rating> {
    let steps = planners.steps_per_attempt(state);
    let framework = &mut state.schedulers.of_mut(pod)?.framework;
    let nominated = pod.nominated_node.as_ref();
    let input = CycleInput { nominated, ..CycleInput::new(pod, state.now) };

    state.cluster.budget.begin(steps);
    let mut rating =
        rate_alone(framework, &state.cluster, &input, node).unwrap_or_else(Rating::rejected);
    state.cluster.budget.begin(steps);
    if !matches!(rating, Rating::Rejected { .. })
        && let Some(UnitForecast::Waits(reason, _) | UnitForecast::TooFew(reason, _)) =
            planners.explain(pod, state)
    {
        let plugin = pod.gang.as_ref().map(|gang| gang.api.plugin().into());
        rating = Rating::Rejected { plugin, reason };
    }
    state.cluster.budget.lift();
    Some(rating)
}

fn rate_alone(
    framework: &mut Framework,
    cluster: &Cluster,
    input: &CycleInput<'_>,
    name: Option<&Symbol>,
) -> Result<Rating, CycleError> {
    if let Some((plugin, reason)) = framework.plugins.gate(input.pod, cluster.view()) {
        let plugin = Some(framework.plugins.name(plugin).clone());
        return Ok(Rating::Rejected { plugin, reason });
    }
    let node = name.and_then(|name| cluster.id(name));
    if name.is_some() && node.is_none() {
        return Ok(Rating::rejected("the node does not exist"));
    }

    let mut cycle = Cycle::begin(framework, cluster, input)?;
    let nominated = input.nominated.filter(|_| cycle.fits_nominated_node());
    if let Some(nominated) = nominated.filter(|it| name.is_none_or(|name| name == *it)) {
        return Ok(Rating::Best { node: nominated.clone(), is_only_choice: true });
    }
    let mut observer = Observer::of(&mut cycle)?;
    match node {
        Some(node) if !observer.feasible().contains(node) => first_rejection(&observer, node),
        _ => rank(&mut observer, cluster, node),
    }
}

fn first_rejection(observer: &Observer<'_, '_>, node: NodeId) -> Result<Rating, CycleError> {
    let rejections = observer.rejections()?;
    let first = rejections.iter().find_map(|it| it.diagnosis.rejections_of(node).next());
    Ok(first.map_or_else(
        || Rating::rejected("the node does not pass the filters"),
        |it| Rating::Rejected { plugin: Some(it.plugin.clone()), reason: it.reason().into() },
    ))
}

fn rank(
    observer: &mut Observer<'_, '_>,
    cluster: &Cluster,
    node: Option<NodeId>,
) -> Result<Rating, CycleError> {
    let feasible: Vec<_> = observer.feasible().iter().collect();
    // As in an attempt, a single node is not scored.
    let by_plugin = if feasible.len() > 1 { observer.scores()? } else { Vec::new() };
    let total = |at| by_plugin.iter().map(|(_, scores)| scores[at]).sum();
    let totals: Vec<i32> = (0..feasible.len()).map(total).collect();
    let name = |at: usize| &cluster.node(feasible[at]).name;
    let by_merit =
        |a: &usize, b: &usize| totals[*b].cmp(&totals[*a]).then_with(|| name(*a).cmp(name(*b)));
    let Some(best) = (0..feasible.len()).min_by(by_merit) else {
        return Ok(Rating::rejected("no node takes the pod"));
    };

    let own = feasible.iter().position(|other| Some(*other) == node).unwrap_or(best);
    let widest_gap = by_plugin.iter().max_by_key(|(_, scores)| scores[best] - scores[own]);
    Ok(match widest_gap.filter(|_| totals[own] < totals[best]) {
        None => Rating::Best { node: name(own).clone(), is_only_choice: feasible.len() == 1 },
        Some((plugin, _)) => Rating::Outranked(Outranked {
            best: name(best).clone(),
            plugin: observer.plugins().name(*plugin).clone(),
            total: totals[own],
            best_total: totals[best],
            better: totals.iter().filter(|total| **total > totals[own]).count(),
            feasible: feasible.len(),
        }),
    })
}
