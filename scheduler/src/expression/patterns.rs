//! Keeps compiled regular expressions, because compiling costs far more than matching.
//!
//! A pattern that is written as a literal is compiled once for its expression. One that is computed
//! is compiled once for each evaluation that meets it, out of that evaluation's steps.

use std::{cell::RefCell, sync::Arc};

use super::{meter, pattern::Pattern};
use crate::intern::Map;

/// Compiled patterns by their text, or why they cannot be compiled.
#[derive(Debug, Default)]
pub(super) struct Patterns(Map<Box<str>, Result<Arc<Pattern>, String>>);

/// The interpreter calls plain functions, which can find the expression's patterns only here.
#[derive(Default)]
struct Evaluation {
    literals: Arc<Patterns>,
    computed: Patterns,
}

thread_local!(static EVALUATION: RefCell<Evaluation> = RefCell::default());

impl Patterns {
    /// Also gives the steps that it took. A pattern that cannot be compiled fails only the
    /// evaluations that use it, as in Kubernetes.
    pub(super) fn of_literals(literals: &[Box<str>]) -> (Self, usize) {
        let mut patterns = Self::default();
        let (_, steps) =
            meter::measure(|| literals.iter().for_each(|text| _ = patterns.get_or_add(text)));
        (patterns, steps)
    }

    /// Makes these the literal patterns for the evaluation that this thread is about to begin.
    pub(super) fn begin_evaluation(self: &Arc<Self>) {
        EVALUATION.set(Evaluation { literals: self.clone(), computed: Self::default() });
    }

    fn get_or_add(&mut self, text: &str) -> Result<Arc<Pattern>, String> {
        self.0.entry(text.into()).or_insert_with(|| Pattern::compile(text).map(Arc::new)).clone()
    }
}

/// A pattern of the evaluation that this thread is in.
pub(super) fn get(text: &str) -> Result<Arc<Pattern>, String> {
    EVALUATION.with_borrow_mut(|Evaluation { literals, computed }| {
        literals.0.get(text).cloned().unwrap_or_else(|| computed.get_or_add(text))
    })
}
