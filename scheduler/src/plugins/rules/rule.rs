//! One expression, and the results that it need not work out again.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc};

use berth_crds::resolved::{FilterRule, ScoreRule};

use super::projection::{Facts, Projection, VARIABLES};
use crate::{
    Node, NodeId, NodeSet, PluginError, Pod, View,
    cluster::PerNode,
    expression::{Expression, Value},
    intern::Map,
};

/// For how many kinds of pod a rule remembers what it says of every node.
const CACHED_PODS: usize = 16;
/// How many results it remembers before it starts afresh, besides one for each node.
const CACHED_ANSWERS: usize = 16_384;
/// What finding a node's facts among the remembered takes, and what each of their values adds.
const STEPS_PER_NODE: usize = 30;
const STEPS_PER_FACT: usize = 5;
/// A queueing hint is asked about every waiting pod outside of any turn, so it evaluates no rule
/// that may cost more. Any rule with a pattern may.
const MAX_COST_IN_HINT: u64 = 500;
/// How many distinct errors are reported. Errors quote values, and so could otherwise differ for
/// every node.
const DISTINCT_ERRORS: usize = 4;
/// The most that a rule may cost. It is far below the limit for other expressions, because a rule
/// may run for every node in every decision.
const MAX_COST: u64 = 50_000;

pub(super) struct Rule {
    pub(super) name: String,
    /// Why a node that a filter refuses is rejected.
    pub(super) message: String,
    /// 0 for a filter.
    pub(super) weight: u8,
    expression: Expression,
    pod_projection: Projection,
    node_projection: Projection,
    /// The most recently used comes first.
    by_pod: Vec<(Facts, Rc<NodeResults>)>,
    answers: RefCell<Map<(Facts, Facts), Answer>>,
}

/// A score's number, or for a filter 1 or 0.
type Answer = Result<f64, Rc<str>>;

/// What a rule says of one kind of pod on every node.
#[derive(Clone, Default)]
pub(super) struct NodeResults {
    /// The cluster's revision for which they hold, if any.
    revision: Option<u64>,
    /// The nodes that are yet to be looked at, which a turn that ran out of steps leaves to the next.
    unknown: NodeSet,
    pub(super) rejected: NodeSet,
    /// By error.
    pub(super) failing: BTreeMap<Rc<str>, NodeSet>,
    /// A score's numbers, and NaN where it fails.
    pub(super) numbers: PerNode<f64>,
}

impl NodeResults {
    /// The lowest and the highest number among `nodes`, if they differ.
    pub(super) fn range(&self, nodes: &NodeSet) -> Option<(f64, f64)> {
        let widen = |(lowest, highest): (f64, f64), node| {
            (lowest.min(self.numbers[node]), highest.max(self.numbers[node]))
        };
        Some(nodes.iter().fold((f64::INFINITY, f64::NEG_INFINITY), widen))
            .filter(|(lowest, highest)| lowest < highest)
    }

    fn forget_changed(&mut self, view: View<'_>) {
        let Some(changed) = self.revision.and_then(|since| view.cluster.changed_since(since))
        else {
            return *self = Self { unknown: view.nodes().clone(), ..Self::default() };
        };
        let changed: NodeSet = changed.collect();
        self.rejected.subtract(&changed);
        self.failing.retain(|_, nodes| {
            nodes.subtract(&changed);
            !nodes.is_empty()
        });
        self.unknown.unite(&changed);
        self.unknown.intersect(view.nodes());
    }

    fn reject(&mut self, node: NodeId, answer: Answer) {
        match answer {
            Ok(_) => self.rejected.insert(node),
            Err(error)
                if self.failing.len() < DISTINCT_ERRORS || self.failing.contains_key(&error) =>
            {
                self.failing.entry(error).or_default().insert(node);
            }
            Err(_) => self.failing.entry("with other errors".into()).or_default().insert(node),
        }
    }
}

impl Rule {
    pub(super) fn filter(rule: &FilterRule) -> Result<Self, PluginError> {
        Self::new(&rule.name, &rule.expression, rule.message.clone(), 0)
    }

    pub(super) fn score(rule: &ScoreRule) -> Result<Self, PluginError> {
        Self::new(&rule.name, &rule.expression, String::new(), rule.weight)
    }

    fn new(name: &str, source: &str, message: String, weight: u8) -> Result<Self, PluginError> {
        let refused = |cause: String| PluginError::new(format!("rule {name:?}: {cause}"));
        let expression =
            Expression::compile(source, &VARIABLES).map_err(|error| refused(error.to_string()))?;
        if expression.cost() > MAX_COST {
            return Err(refused(format!(
                "it may cost {} for each node, and the limit is {MAX_COST}",
                expression.cost()
            )));
        }
        let [pod_projection, node_projection] =
            VARIABLES.each_ref().map(|variable| Projection::new(&expression, variable));
        Ok(Self {
            name: name.into(),
            message,
            weight,
            expression,
            pod_projection,
            node_projection,
            by_pod: Vec::new(),
            answers: RefCell::default(),
        })
    }

    /// Whether its results change as pods come and go.
    pub(super) fn reads_pods(&self) -> bool {
        self.node_projection.reads("requested")
    }

    pub(super) fn tells_pods_apart(&self, one: &Pod, other: &Pod) -> bool {
        self.pod_projection.of_pod(one) != self.pod_projection.of_pod(other)
    }

    pub(super) fn tells_nodes_apart(&self, one: &Node, other: &Node) -> bool {
        self.node_projection.of_node(one, None) != self.node_projection.of_node(other, None)
    }

    /// Whether it accepts the node, or finding that out would take too long.
    pub(super) fn may_accept(&self, pod: &Pod, view: View<'_>, node: NodeId) -> bool {
        self.expression.cost() > MAX_COST_IN_HINT
            || (self.answer(&self.pod_projection.of_pod(pod), view, node).ok())
                .is_none_or(|answer| self.passes(&answer))
    }

    /// What it says of one node, which `view` may show with other pods than it has.
    pub(super) fn evaluate_on(
        &self,
        pod: &Pod,
        view: View<'_>,
        node: NodeId,
    ) -> Result<NodeResults, PluginError> {
        let answer = self.answer(&self.pod_projection.of_pod(pod), view, node)?;
        let mut results = NodeResults::default();
        if !self.passes(&answer) {
            results.reject(node, answer);
        }
        Ok(results)
    }

    /// What it says of all nodes. Only those that changed since the last such pod are looked at.
    pub(super) fn evaluate_all(
        &mut self,
        pod: &Pod,
        view: View<'_>,
    ) -> Result<Rc<NodeResults>, PluginError> {
        let facts = self.pod_projection.of_pod(pod);
        let known = self.by_pod.iter().position(|(known, _)| *known == facts);
        let mut shared = known.map(|at| self.by_pod.remove(at).1).unwrap_or_default();
        let results = Rc::make_mut(&mut shared);
        if self.reads_pods() || results.revision < Some(view.cluster.node_revision()) {
            results.forget_changed(view);
        }
        results.revision = Some(view.cluster.revision());
        let outcome = self.complete(&facts, view, results);
        self.by_pod.truncate(CACHED_PODS - 1);
        self.by_pod.insert(0, (facts, shared.clone()));
        outcome.map(|()| shared)
    }

    fn complete(
        &self,
        facts: &Facts,
        view: View<'_>,
        results: &mut NodeResults,
    ) -> Result<(), PluginError> {
        results.numbers.grow_to(if self.weight > 0 { view.cluster.blocks } else { 0 });
        for node in results.unknown.clone().iter() {
            let answer = self.answer(facts, view, node)?;
            if self.weight > 0 {
                results.numbers[node] = *answer.as_ref().unwrap_or(&f64::NAN);
            }
            if !self.passes(&answer) {
                results.reject(node, answer);
            }
            results.unknown.remove(node);
            view.note_progress();
        }
        Ok(())
    }

    fn passes(&self, answer: &Answer) -> bool {
        answer.as_ref().is_ok_and(|number| self.weight > 0 || *number > 0.0)
    }

    /// Nodes that look alike to the expression share one evaluation.
    fn answer(&self, pod: &Facts, view: View<'_>, node: NodeId) -> Result<Answer, PluginError> {
        let facts =
            (pod.clone(), self.node_projection.of_node(view.node(node), Some((view, node))));
        let values = facts.0.len() + facts.1.len();
        view.charge(STEPS_PER_NODE + STEPS_PER_FACT * values)?;
        let mut answers = self.answers.borrow_mut();
        if let Some(known) = answers.get(&facts) {
            return Ok(known.clone());
        }

        view.charge_saved(self.expression.compile_patterns())?;
        let inputs = [
            ("pod", &self.pod_projection.to_value(&facts.0)),
            ("node", &self.node_projection.to_value(&facts.1)),
        ];
        let (result, steps) = if self.weight > 0 {
            self.expression.number(&inputs)
        } else {
            let (holds, steps) = self.expression.holds(&inputs);
            (holds.map(f64::from), steps)
        };
        let answer = result.map_err(|error| error.to_string().into());
        if answers.len() >= CACHED_ANSWERS + view.cluster.node_count() {
            answers.clear();
        }
        answers.insert(facts, answer.clone());
        view.charge_saved(steps + Value::STEPS_PER_ENTRY * values)?;
        Ok(answer)
    }
}
