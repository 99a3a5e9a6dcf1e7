//! CEL expressions that users write, made safe to run inside the scheduler.
//!
//! The `cel` crate parses and evaluates, but neither checks names nor limits work. So an
//! [`Expression`] is checked once, when it is compiled, against the [`Variable`]s that it may read:
//! every name must exist, and the worst case over the largest inputs must stay within [`MAX_COST`].
//! Types are checked only as it runs.
//!
//! | File | Its part |
//! |---|---|
//! | `check` | Refuses unknown names, and bounds the cost. |
//! | `extent` | How large a value can be. |
//! | `reads` | Which parts of a variable an expression reads. |
//! | `value` | What an expression is given. |
//! | `patterns`, `go_syntax` | Regular expressions, read as Go reads them. |
//! | `library`, `macros`, `ordered` | What Kubernetes adds to CEL. |

mod check;
mod extent;
mod go_syntax;
mod library;
mod macros;
mod ordered;
mod patterns;
mod reads;
#[cfg(test)]
mod tests;
mod value;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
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
    patterns: Arc<Patterns>,
}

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
    pub(crate) fn compile(source: &str, variables: &[Variable]) -> Result<Self, CompileError> {
        if source.len() > MAX_LENGTH {
            let cause = format!("the expression is longer than {MAX_LENGTH} bytes");
            return Err(CompileError::at(source, 0, cause));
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
        let (tree, source_info) = parsed.map_err(|errors| {
            let first = errors.errors.into_iter().next();
            let ((line, column), cause) = first.map(|it| (it.pos, it.msg)).unwrap_or_default();
            let [line, column] = [line, column].map(|number| number.max(1).unsigned_abs());
            CompileError { line, column, cause }
        })?;
        let (cost, literals) =
            check::check(&tree, variables).map_err(|check::Flaw { node, cause }| {
                let offset = source_info.offset_for(node).map_or(0, |(start, _)| start as usize);
                CompileError::at(source, offset, cause)
            })?;
        let patterns = Arc::new(Patterns::of_literals(literals));
        Ok(Self { tree, cost, patterns })
    }

    /// The most work that one evaluation can take, up to [`MAX_COST`].
    pub(crate) fn cost(&self) -> u64 {
        self.cost
    }

    /// Evaluates a condition, given a value for each variable by name.
    pub(crate) fn holds(&self, inputs: &[(&str, &Value)]) -> Result<bool, RunError> {
        self.evaluate(inputs, "bool", |result| Some(*result.downcast_ref::<CelBool>()?.inner()))
    }

    /// Evaluates to a finite number, from an int or a double.
    pub(crate) fn number(&self, inputs: &[(&str, &Value)]) -> Result<f64, RunError> {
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
    ) -> Result<T, RunError> {
        let run = || {
            self.patterns.begin_evaluation();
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
        catch_unwind(AssertUnwindSafe(run))
            .unwrap_or_else(|_| Err(RunError("the expression cannot be evaluated".into())))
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
