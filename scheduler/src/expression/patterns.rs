//! Compiles regular expressions, which costs far more than matching them.
//!
//! A pattern that is written as a literal is compiled once, with its expression. One that is computed
//! is compiled as it is met. Either way, the memory that one expression's patterns may take is
//! limited, and so is the time to compile them.

use std::{cell::RefCell, sync::Arc};

use regex_automata::meta::{self, Regex};

use super::go_syntax;
use crate::intern::Map;

/// For the literal patterns of one expression, and again for those that one evaluation computes.
const MAX_BYTES: usize = 8 << 20;
/// What each pattern may keep from one search for the next.
const SEARCH_CACHE_BYTES: usize = 128 << 10;

/// Compiled patterns by their text, or why they cannot be compiled.
#[derive(Debug, Default)]
pub(super) struct Patterns {
    compiled: Map<Box<str>, Result<Arc<Regex>, String>>,
    bytes: usize,
}

/// The interpreter calls plain functions, which can find the expression's patterns only here.
#[derive(Default)]
struct Evaluation {
    literals: Arc<Patterns>,
    computed: Patterns,
    /// Those of the last evaluation that computed any. The next device is likely to need the same.
    earlier: Patterns,
}

thread_local!(static EVALUATION: RefCell<Evaluation> = RefCell::default());

impl Patterns {
    /// A pattern that cannot be compiled fails only the evaluations that use it, as in Kubernetes.
    pub(super) fn of_literals<'a>(literals: impl IntoIterator<Item = &'a str>) -> Self {
        let mut patterns = Self::default();
        literals.into_iter().for_each(|text| _ = patterns.get_or_add(text, || None));
        patterns
    }

    /// Makes these the literal patterns for the evaluation that this thread is about to begin.
    pub(super) fn begin_evaluation(self: &Arc<Self>) {
        EVALUATION.with_borrow_mut(|evaluation| {
            evaluation.literals = self.clone();
            if !evaluation.computed.compiled.is_empty() {
                evaluation.earlier = std::mem::take(&mut evaluation.computed);
            }
        });
    }

    fn get_or_add(
        &mut self,
        text: &str,
        reuse: impl FnOnce() -> Option<Arc<Regex>>,
    ) -> Result<Arc<Regex>, String> {
        if let Some(known) = self.compiled.get(text) {
            return known.clone();
        }
        let room = MAX_BYTES.saturating_sub(self.bytes);
        let regex = match reuse().map_or_else(|| compile(text, room), Ok) {
            Ok(regex) if regex.memory_usage() <= room => {
                self.bytes += regex.memory_usage();
                Ok(regex)
            }
            Err(error) if error.size_limit().is_none() => {
                Err(error.syntax_error().map_or_else(|| error.to_string(), ToString::to_string))
            }
            // Finding that out took as long as filling the room, so later patterns fail at once.
            _ => {
                self.bytes = MAX_BYTES;
                Err(format!("the expression's patterns need more than {} MiB", MAX_BYTES >> 20))
            }
        };
        self.compiled.insert(text.into(), regex.clone());
        regex
    }
}

fn compile(text: &str, max_bytes: usize) -> Result<Arc<Regex>, Box<meta::BuildError>> {
    let config = meta::Config::new()
        .nfa_size_limit(Some(max_bytes))
        .hybrid_cache_capacity(SEARCH_CACHE_BYTES)
        .onepass(false);
    Ok(Arc::new(Regex::builder().configure(config).build(&go_syntax::to_rust(text))?))
}

/// A pattern of the evaluation that this thread is in.
pub(super) fn get(text: &str) -> Result<Arc<Regex>, String> {
    EVALUATION.with_borrow_mut(|Evaluation { literals, computed, earlier }| {
        let reuse = || earlier.compiled.get(text)?.clone().ok();
        literals.compiled.get(text).cloned().unwrap_or_else(|| computed.get_or_add(text, reuse))
    })
}
