//! CEL expressions that users write, made safe to run inside the scheduler.
//!
//! The `cel` crate parses and evaluates, but neither checks names nor limits work. So an
//! [`Expression`] is checked once, when it is compiled, against the [`Variable`]s that it may read:
//! every name must exist, and the worst case over the largest inputs must stay within [`MAX_COST`].
//! Types are checked only as it runs.
//!
//! Parsing, compiling the patterns and each evaluation say how many of a turn's steps they take, and
//! each has a limit that is below a turn's.
//!
//! | File | Its part |
//! |---|---|
//! | `check` | Refuses unknown names, and bounds the cost. |
//! | `extent` | How large a value can be. |
//! | `meter` | Counts the steps of an evaluation. |
//! | `reads` | Which parts of a variable an expression reads. |
//! | `value` | What an expression is given. |
//! | `pattern`, `patterns`, `go_syntax` | Regular expressions, read as Go reads them. |
//! | `library`, `macros`, `ordered` | What Kubernetes adds to CEL. |

mod check;
mod extent;
mod go_syntax;
mod library;
mod macros;
mod meter;
mod ordered;
mod pattern;
mod patterns;
mod reads;
#[cfg(test)]
mod tests;
mod value;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, OnceLock},
    thread,
};

use cel::{
    Context, ExecutionError, IdedExpr,
    common::types::{CelBool, CelDouble, CelInt},
};

use self::patterns::Patterns;
pub(crate) use self::value::Value;

/// Kubernetes' limit on the text of a device selector, in bytes.
const MAX_LENGTH: usize = 10 * 1024;
/// The parser's time grows with the words and signs of a text, far more than with its bytes.
const MAX_TOKENS: usize = 4096;
const STEPS_PER_TOKEN: usize = 680;
const STEPS_PER_PARSE: usize = 10_000;
const STEPS_PER_EVALUATION: u64 = 20;
const MAX_NESTING: u16 = 32;
/// Unoptimised, the parser needs about 6 MiB for that nesting, which is more than a caller's thread
/// may have. So it runs on one of its own, which also contains a panic.
const PARSER_STACK: usize = 32 << 20;
/// A unit is one operation, or copying or comparing one small value.
const MAX_COST: u64 = 1_000_000;

/// A record that expressions can read, such as `device`.
pub(crate) struct Variable {
    pub(crate) name: &'static str,
    pub(crate) fields: &'static [Field],
}

/// A field of a [`Variable`], and how large it can be. The cost bound holds for values within that.
pub(crate) struct Field {
    pub(crate) name: &'static str,
    /// The most entries at each level of maps or lists, outermost first.
    pub(crate) lengths: &'static [u64],
    /// The most bytes in any string or key.
    pub(crate) text: u64,
}

/// An expression that names only what exists, and whose work is bounded.
#[derive(Debug)]
pub(crate) struct Expression {
    tree: IdedExpr,
    cost: u64,
    /// What each evaluation takes outside of loops and patterns.
    steps: u64,
    literal_patterns: Vec<Box<str>>,
    compiled_patterns: OnceLock<Arc<Patterns>>,
}

/// The result of an evaluation, and the steps that it took.
pub(crate) type Evaluated<T> = (Result<T, RunError>, usize);

/// Why a text is no [`Expression`], and where. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {cause}")]
pub(crate) struct CompileError {
    line: usize,
    column: usize,
    cause: String,
}

/// Why an expression has no value for some input.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct RunError(String);

impl Expression {
    /// The steps that [`Self::compile`] takes at most.
    pub(crate) fn steps_to_compile(source: &str) -> usize {
        let tokens = Some(tokens(source).count()).filter(|count| *count <= MAX_TOKENS);
        STEPS_PER_PARSE + STEPS_PER_TOKEN * tokens.unwrap_or(0)
    }

    pub(crate) fn compile(source: &str, variables: &[Variable]) -> Result<Self, CompileError> {
        if source.len() > MAX_LENGTH {
            let cause = format!("the expression is longer than {MAX_LENGTH} bytes");
            return Err(CompileError::at(source, 0, cause));
        }
        if let Some(offset) = tokens(source).nth(MAX_TOKENS) {
            let cause = format!("the expression has more than {MAX_TOKENS} words and signs");
            return Err(CompileError::at(source, offset, cause));
        }
        let parse = || {
            let parser = library::environment().parser().max_recursion_depth(MAX_NESTING);
            parser.parse_with_source_info(source)
        };
        let parsed = thread::scope(|scope| {
            let parser = thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, parse);
            parser.ok()?.join().ok()
        })
        .ok_or_else(|| CompileError::at(source, 0, "the expression cannot be parsed".into()))?;
        let (mut tree, source_info) = parsed.map_err(|errors| {
            let first = errors.errors.into_iter().next();
            let ((line, column), cause) = first.map(|it| (it.pos, it.msg)).unwrap_or_default();
            let [line, column] = [line, column].map(|number| number.max(1).unsigned_abs());
            CompileError { line, column, cause }
        })?;
        let check::Checked { cost, steps, rounds, patterns } = check::check(&tree, variables)
            .map_err(|check::Flaw { node, cause }| {
                let offset = source_info.offset_for(node).map_or(0, |(start, _)| start as usize);
                CompileError::at(source, offset, cause)
            })?;
        meter::instrument(&mut tree, &rounds);
        Ok(Self {
            tree,
            cost,
            steps,
            literal_patterns: patterns,
            compiled_patterns: OnceLock::new(),
        })
    }

    /// Compiles the literal patterns ahead of the first evaluation, which would otherwise do it
    /// uncounted. Returns the steps that this took, which are 0 from the second call on.
    pub(crate) fn compile_patterns(&self) -> usize {
        self.patterns().1
    }

    fn patterns(&self) -> (&Arc<Patterns>, usize) {
        let mut steps = 0;
        let patterns = self.compiled_patterns.get_or_init(|| {
            let patterns;
            (patterns, steps) = Patterns::of_literals(&self.literal_patterns);
            Arc::new(patterns)
        });
        (patterns, steps)
    }

    /// The most work that one evaluation can take, up to [`MAX_COST`].
    pub(crate) fn cost(&self) -> u64 {
        self.cost
    }

    /// Evaluates a condition, given a value for each variable by name.
    pub(crate) fn holds(&self, inputs: &[(&str, &Value)]) -> Evaluated<bool> {
        self.evaluate(inputs, "bool", |result| Some(*result.downcast_ref::<CelBool>()?.inner()))
    }

    /// Evaluates to a finite number, from an int or a double.
    pub(crate) fn number(&self, inputs: &[(&str, &Value)]) -> Evaluated<f64> {
        self.evaluate(inputs, "a finite number", |result| {
            let double = result.downcast_ref::<CelDouble>().map(|double| *double.inner());
            double
                .or_else(|| Some(*result.downcast_ref::<CelInt>()?.inner() as f64))
                .filter(|it| it.is_finite())
        })
    }

    /// The parts of `variable` on which its result can depend.
    pub(crate) fn reads(&self, variable: &Variable) -> reads::Reads {
        let mut reads = reads::Reads::new();
        reads::collect(&self.tree, variable, &mut reads);
        reads
    }

    fn evaluate<T>(
        &self,
        inputs: &[(&str, &Value)],
        wanted: &str,
        read: fn(&dyn cel::common::value::Val) -> Option<T>,
    ) -> Evaluated<T> {
        self.patterns().0.begin_evaluation();
        let run = || {
            meter::spend(STEPS_PER_EVALUATION + self.steps)?;
            let mut context = Context::with_env(library::environment().clone());
            for (name, value) in inputs {
                context.add_variable_as_val(*name, value.to_val());
            }
            let result = cel::Value::resolve_val(&self.tree, &context)?;
            read(&*result).ok_or_else(|| {
                RunError(format!(
                    "the result is of type {}, not {wanted}",
                    result.get_type().name()
                ))
            })
        };
        // A panic in the interpreter is caught, so that it fails one attempt and does not stop the
        // scheduler.
        let (result, steps) = meter::measure(|| {
            catch_unwind(AssertUnwindSafe(run))
                .unwrap_or_else(|_| Err(RunError("the expression cannot be evaluated".into())))
        });
        (result.unwrap_or_else(|error| Err(error.into())), steps)
    }
}

/// The offsets of a text's words and signs, which are at least as many as its tokens.
fn tokens(source: &str) -> impl Iterator<Item = usize> {
    let mut in_word = false;
    source.bytes().take(MAX_LENGTH).enumerate().filter_map(move |(offset, byte)| {
        let was_in_word =
            std::mem::replace(&mut in_word, byte.is_ascii_alphanumeric() || byte == b'_');
        (!(byte.is_ascii_whitespace() || was_in_word && in_word)).then_some(offset)
    })
}

impl From<meter::OutOfSteps> for RunError {
    fn from(error: meter::OutOfSteps) -> Self {
        Self(error.to_string())
    }
}

impl CompileError {
    fn at(source: &str, offset: usize, cause: String) -> Self {
        let before = &source[..source.floor_char_boundary(offset)];
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        Self { line: before.matches('\n').count() + 1, column, cause }
    }
}

impl From<ExecutionError> for RunError {
    fn from(error: ExecutionError) -> Self {
        /// Errors quote values, and end up in a pod's status.
        const MAX_BYTES: usize = 300;
        let mut text = match error {
            // As Kubernetes words it.
            ExecutionError::NoSuchKey(key) => format!("no such key: {key}"),
            ExecutionError::FunctionError { function, message } => format!("{function}: {message}"),
            other => other.to_string(),
        };
        text.truncate(text.floor_char_boundary(MAX_BYTES));
        Self(text)
    }
}
