//! Carries out a consolidation at once, as if every move went as planned.

use std::sync::Arc;

use berth_crds::{BlockedNode, PodMove};

use super::Simulation;
use crate::{Object, Pod, ProfileError, Symbol, intern::Interned, object::Shape};

/// The result of [`Simulation::consolidate`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Consolidated {
    /// In their order.
    pub moves: Vec<PodMove>,
    /// The emptiest of the nodes that stay in use.
    pub blocked: Vec<BlockedNode>,
}

impl Simulation {
    /// Empties the nodes that the first profile would, under its `spec.consolidation` or else the
    /// defaults. The profile takes every pod for its own, whatever scheduler it names.
    pub fn consolidate(&mut self) -> Result<Consolidated, ProfileError> {
        let mut profile = self.profile.clone();
        profile.consolidation.get_or_insert_default();
        self.engine.set_profile(self.clock.now(), &profile)?;
        let mut foreign: Vec<_> = self
            .engine
            .pods()
            .filter(|it| it.shape.scheduler_name != self.scheduler_name)
            .cloned()
            .collect();
        foreign.sort_unstable_by(|one, other| one.key.cmp(&other.key));
        foreign.iter().for_each(|pod| self.put_on(pod, pod.node_name.clone()));

        let mut consolidated = Consolidated::default();
        loop {
            let findings = self.engine.survey(self.clock.now(), &self.scheduler_name);
            for relocation in findings.drains.iter().flat_map(|drain| &drain.moves) {
                self.put_on(&relocation.pod, Some(relocation.to.clone()));
                consolidated.moves.push(relocation.describe());
            }
            if !findings.is_partial {
                self.set_profile(&profile)?;
                return Ok(Consolidated { blocked: findings.blocked, ..consolidated });
            }
        }
    }

    fn put_on(&mut self, pod: &Pod, node_name: Option<Symbol>) {
        let shape = Interned::new(Shape {
            scheduler_name: self.scheduler_name.clone(),
            ..Shape::clone(&pod.shape)
        });
        let pod = Arc::new(Pod { shape, node_name, ..pod.clone() });
        self.placed.entry(pod.key.clone()).and_modify(|placed| *placed = pod.clone());
        self.apply(Object::of_pod(pod));
    }
}
