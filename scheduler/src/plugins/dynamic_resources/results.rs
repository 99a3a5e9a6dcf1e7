//! What the search has found on each node, kept from turn to turn and shared by replicas.
//!
//! The result depends on what the unallocated claims ask for, and on the devices that reach the node.
//! Adding or removing pods changes neither, so the preemption dry run reuses it too, unless it
//! takes some devices to be free.

use std::{cell::RefCell, collections::BTreeMap, fmt, rc::Rc};

use super::{
    candidates::NodeCandidates,
    claims::UnallocatedClaim,
    pools::ReachableSlices,
    score, search,
    searched::Searched,
    steps::{SearchError, SearchSteps},
};
use crate::{
    NodeId, NodeSet, PluginError, Symbol, View, intern::Map, object::devices::PoolId,
    recent::Recent,
};

pub(super) const NO_DEVICES: &str = "cannot allocate all claims";
pub(super) const TIMED_OUT: &str = "timed out trying to allocate devices";

/// For how many different demands a profile keeps results. Each takes a few bits a node.
const CAPACITY: usize = 32;
/// How many distinct failures may name a pool. Every node may have one, and a message must be short.
const NAMED_FAILURES: usize = 4;

#[derive(Default)]
pub(super) struct ResultCache(Recent<(Vec<UnallocatedClaim>, Rc<RefCell<NodeResults>>), CAPACITY>);

#[derive(Default)]
pub(super) struct NodeResults {
    searched: Searched,
    pub(super) failed: BTreeMap<Failure, NodeSet>,
    /// The nodes on which `firstAvailable` requests are met, by their score before it is normalised.
    pub(super) scores: BTreeMap<usize, NodeSet>,
}

/// Why a node has no devices for the pod.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Failure {
    TooFew,
    /// Too few, once the devices with this field are left out.
    Unsupported(Symbol),
    /// Too few, once invalid pools are left out.
    InvalidPools,
    /// A request is for all devices, and a pool is incomplete or else invalid.
    UnknownPool {
        pool: Option<PoolId>,
        is_invalid: bool,
    },
    TimedOut,
}

impl Failure {
    /// What an error means for its node, unless it ends the whole attempt.
    pub(super) fn of(error: SearchError) -> Result<Self, PluginError> {
        match error {
            SearchError::TimedOut => Ok(Self::TimedOut),
            SearchError::UnknownPool { pool, is_invalid } => {
                Ok(Self::UnknownPool { pool: Some(pool), is_invalid })
            }
            SearchError::Failed(cause) => Err(PluginError::new(cause)),
            SearchError::Interrupted(error) => Err(error),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooFew => f.write_str(NO_DEVICES),
            Self::Unsupported(field) => {
                write!(f, "{NO_DEVICES} (berth does not support devices with {field})")
            }
            Self::InvalidPools => f.write_str("invalid resource pools were encountered"),
            Self::UnknownPool { pool, is_invalid } => {
                let pool = pool
                    .as_ref()
                    .map_or("a resource pool".into(), |it| format!("resource pool {it}"));
                let state = if *is_invalid { "invalid" } else { "being updated" };
                write!(f, "claim asks for all devices, but {pool} is currently {state}")
            }
            Self::TimedOut => f.write_str(TIMED_OUT),
        }
    }
}

impl ResultCache {
    /// The results for claims that ask for the same as these.
    pub(super) fn entry(&mut self, claims: &[UnallocatedClaim]) -> Rc<RefCell<NodeResults>> {
        let is_alike = |known: &[UnallocatedClaim]| {
            known.len() == claims.len() && known.iter().zip(claims).all(|(a, b)| a.asks_as(b))
        };
        let make = |_| (claims.to_vec(), Rc::default());
        self.0.find_or_insert(|(known, _)| is_alike(known), make).1.clone()
    }
}

impl NodeResults {
    /// Searches those of `nodes` whose result is not known. What it finds before an error is kept.
    pub(super) fn complete(
        &mut self,
        claims: &[UnallocatedClaim],
        nodes: &NodeSet,
        steps: SearchSteps,
        view: View<'_>,
    ) -> Result<(), PluginError> {
        self.forget_changed(view)?;
        let unknown = self.searched.unknown_among(nodes);
        if unknown.is_empty() {
            return Ok(());
        }
        let slices = ReachableSlices::new(view, &unknown)?;
        // The nodes without slices of their own differ only in the shared ones that reach them.
        let mut by_shared: Map<_, Result<usize, Failure>> = Map::default();
        for node in unknown.iter() {
            view.charge(slices.steps_per_node())?;
            let shared = slices.only_shared_with(node);
            let (result, spent) = match shared.as_ref().and_then(|it| by_shared.get(it)) {
                Some(known) => (known.clone(), 0),
                None => search_node(claims, &slices, node, steps)?,
            };
            by_shared.extend(shared.map(|shared| (shared, result.clone())));
            match result {
                Ok(0) => {}
                Ok(score) => self.scores.entry(score).or_default().insert(node),
                Err(failure) => self.add_failure(node, failure),
            }
            self.searched.add(node, spent, view)?;
        }
        Ok(())
    }

    fn add_failure(&mut self, node: NodeId, mut failure: Failure) {
        let is_one_too_many =
            self.failed.len() >= NAMED_FAILURES && !self.failed.contains_key(&failure);
        if let Failure::UnknownPool { pool, .. } = &mut failure {
            pool.take_if(|_| is_one_too_many);
        }
        self.failed.entry(failure).or_default().insert(node);
    }

    fn forget_changed(&mut self, view: View<'_>) -> Result<(), PluginError> {
        let changed = self.searched.take_changed(view)?;
        let keep_others = |nodes: &mut NodeSet| {
            nodes.subtract(&changed);
            !nodes.is_empty()
        };
        self.failed.retain(|_, nodes| keep_others(nodes));
        self.scores.retain(|_, nodes| keep_others(nodes));
        Ok(())
    }
}

/// A node's score or why it has no devices, and the steps that finding out took.
pub(super) fn search_node<'a>(
    claims: &'a [UnallocatedClaim],
    slices: &ReachableSlices<'a>,
    node: NodeId,
    mut steps: SearchSteps,
) -> Result<(Result<usize, Failure>, usize), PluginError> {
    let searched = NodeCandidates::gather(claims, slices, node, &mut steps).and_then(|on_node| {
        let failure = || match on_node.unsupported.clone() {
            _ if on_node.skipped_invalid => Failure::InvalidPools,
            field => field.map_or(Failure::TooFew, Failure::Unsupported),
        };
        Ok(search::run(&on_node, &mut steps)?.map(score::of_picks).ok_or_else(failure))
    });
    let result = searched.or_else(|error| Failure::of(error).map(Err))?;
    Ok((result, steps.spent()))
}
