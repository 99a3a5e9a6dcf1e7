//! How much work the affinity terms of each namespace's placed pods can cause.
//!
//! A pending pod is matched against the terms of all namespaces. It is charged only for as many as
//! its own has, so that no tenant can have the pods of another deferred or given up.

use crate::{
    Pod, Symbol,
    intern::{Interned, Map},
    object::Shape,
};

/// What matching a pod against a term of a short list takes.
pub(super) const STEPS_PER_TERM: usize = 8;
/// What looking up a pod's answer in a long list takes.
pub(super) const STEPS_PER_LIST: usize = 16;

#[derive(Default)]
pub(super) struct TermsByNamespace(Map<Symbol, Held>);

#[derive(Default)]
struct Held {
    /// The number of pods of each shape. Replicas share their terms, which are matched once.
    shapes: Map<Interned<Shape>, i32>,
    steps: usize,
}

impl TermsByNamespace {
    pub(super) fn steps(&self, namespace: &Symbol) -> usize {
        self.0.get(namespace).map_or(0, |held| held.steps)
    }

    /// Adds a placed pod, or with a `sign` of -1 takes it out.
    pub(super) fn count(&mut self, pod: &Pod, sign: i32) {
        let steps = || match pod.shape.has_long_term_list() {
            true => STEPS_PER_LIST,
            false => STEPS_PER_TERM * pod.shape.pod_terms.len(),
        };
        let held = self.0.entry(pod.key.namespace.clone()).or_default();
        let pods = held.shapes.entry(pod.shape.clone()).or_insert_with(|| {
            held.steps += steps();
            0
        });
        *pods += sign;
        if *pods == 0 {
            held.shapes.remove(&pod.shape);
            held.steps -= steps();
        }
        if held.shapes.is_empty() {
            self.0.remove(&pod.key.namespace);
        }
    }
}
