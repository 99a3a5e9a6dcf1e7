//! What the search has found on each node, kept from turn to turn and shared by replicas.
//!
//! The result depends on what the unallocated claims ask for, and on the devices that reach the node.
//! Adding or removing pods changes neither, so the preemption dry run reuses it too.

use std::{cell::RefCell, collections::BTreeMap, fmt, rc::Rc};

use smallvec::SmallVec;

use super::{
    candidates::{NodeCandidates, ReachableSlices},
    claims::UnallocatedClaim,
    search,
    steps::{SearchError, SearchSteps},
};
use crate::{NodeId, NodeSet, PluginError, Symbol, View, intern::Map};

pub(super) const NO_DEVICES: &str = "cannot allocate all claims";
pub(super) const TIMED_OUT: &str = "timed out trying to allocate devices";

/// For how many different demands a profile keeps results. Each takes a few bits a node.
const CAPACITY: usize = 32;
const STEPS_PER_CHANGE: usize = 4;

/// The most recently used comes first.
#[derive(Default)]
pub(super) struct ResultCache(Vec<(Vec<UnallocatedClaim>, Rc<RefCell<NodeResults>>)>);

#[derive(Default)]
pub(super) struct NodeResults {
    /// The journal's revision for which the rest holds.
    revision: u64,
    searched: NodeSet,
    pub(super) failed: BTreeMap<Failure, NodeSet>,
}

/// Why a node has no devices for the pod.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Failure {
    TooFew,
    /// Too few, once the devices with this field are left out.
    Unsupported(Symbol),
    TimedOut,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooFew => f.write_str(NO_DEVICES),
            Self::Unsupported(field) => {
                write!(f, "{NO_DEVICES} (berth does not support devices with {field})")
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
        let at = self.0.iter().position(|(known, _)| is_alike(known)).unwrap_or_else(|| {
            self.0.truncate(CAPACITY - 1);
            self.0.push((claims.to_vec(), Rc::default()));
            self.0.len() - 1
        });
        self.0[..=at].rotate_right(1);
        self.0[0].1.clone()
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
        let mut unknown = nodes.clone();
        unknown.subtract(&self.searched);
        if unknown.is_empty() {
            return Ok(());
        }
        let slices = ReachableSlices::new(view, &unknown)?;
        // The nodes without slices of their own differ only in the shared ones that reach them.
        let mut by_shared: Map<SmallVec<[usize; 2]>, Option<Failure>> = Map::default();
        for node in unknown.iter() {
            view.charge(slices.steps_per_node())?;
            let shared =
                slices.local_to(node).is_empty().then(|| slices.shared_with(node).collect());
            let (failure, spent) = match shared.as_ref().and_then(|it| by_shared.get(it)) {
                Some(known) => (known.clone(), 0),
                None => search_node(claims, &slices, node, steps)?,
            };
            by_shared.extend(shared.map(|shared| (shared, failure.clone())));
            if let Some(failure) = failure {
                self.failed.entry(failure).or_default().insert(node);
            }
            self.searched.insert(node);
            view.note_progress();
            view.charge(spent)?;
        }
        Ok(())
    }

    fn forget_changed(&mut self, view: View<'_>) -> Result<(), PluginError> {
        let journal = &view.devices().journal;
        match journal.changed_since(self.revision).filter(|_| !self.searched.is_empty()) {
            Some(names) if names.len() == 0 => {}
            Some(names) => {
                view.charge(names.len() * STEPS_PER_CHANGE)?;
                let changed = names.filter_map(|name| view.cluster.id(name)).collect();
                self.searched.subtract(&changed);
                self.failed.retain(|_, nodes| {
                    nodes.subtract(&changed);
                    !nodes.is_empty()
                });
            }
            None => *self = Self::default(),
        }
        self.revision = journal.revision();
        Ok(())
    }
}

/// Why a node has no devices, if it has none, and the steps that finding out took.
fn search_node(
    claims: &[UnallocatedClaim],
    slices: &ReachableSlices<'_>,
    node: NodeId,
    mut steps: SearchSteps,
) -> Result<(Option<Failure>, usize), PluginError> {
    let searched = NodeCandidates::gather(claims, slices, node, &mut steps).and_then(|on_node| {
        let failure = on_node.unsupported.clone().map_or(Failure::TooFew, Failure::Unsupported);
        Ok(search::run(&on_node, &mut steps)?.is_none().then_some(failure))
    });
    match searched {
        Ok(failure) => Ok((failure, steps.spent())),
        Err(SearchError::TimedOut) => Ok((Some(Failure::TimedOut), steps.spent())),
        Err(SearchError::Failed(cause)) => Err(PluginError::new(cause)),
        Err(SearchError::Interrupted(error)) => Err(error),
    }
}
