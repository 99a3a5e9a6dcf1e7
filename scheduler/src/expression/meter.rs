//! Counts the steps that an evaluation really takes, which are usually far fewer than its worst case.
//!
//! What runs once is counted in advance. A loop pays for all its rounds as it begins, and a pattern
//! for each search. The interpreter calls plain functions, so the count is kept by the thread.

use std::cell::Cell;

use cel::{
    ExecutionError, IdedExpr,
    common::{
        ast::{CallExpr, EntryExpr, Expr, LiteralValue},
        types::CelInt,
        value::CowVal,
    },
};

use crate::intern::Map;

/// The most steps for one evaluation, and for compiling the literal patterns of one expression.
pub(super) const MAX_STEPS: u64 = 2_500_000;
/// The function through which a loop's range passes. No expression can spell its name.
pub(super) const LOOP: &str = "@loop";

thread_local!(static SPENT: Cell<u64> = const { Cell::new(0) });

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the expression needs more than {MAX_STEPS} steps")]
pub(super) struct OutOfSteps;

/// Runs `work`, and gives the steps that it has spent. Its result is void if it ran out of them,
/// because `||` and `&&` may have hidden that error.
pub(super) fn measure<T>(work: impl FnOnce() -> T) -> (Result<T, OutOfSteps>, usize) {
    SPENT.set(0);
    let result = work();
    (spend(0).map(|()| result), SPENT.get().min(MAX_STEPS) as usize)
}

/// Call it before the work is done.
pub(super) fn spend(steps: u64) -> Result<(), OutOfSteps> {
    SPENT.set(SPENT.get().saturating_add(steps));
    if SPENT.get() <= MAX_STEPS { Ok(()) } else { Err(OutOfSteps) }
}

pub(super) fn remaining() -> u64 {
    MAX_STEPS.saturating_sub(SPENT.get())
}

impl From<OutOfSteps> for ExecutionError {
    fn from(error: OutOfSteps) -> Self {
        Self::function_error(LOOP, error)
    }
}

/// [`LOOP`]: takes a range and the steps of one round, and gives the range back.
pub(super) fn begin_loop<'b, 'v>(
    mut args: Vec<CowVal<'b, 'v>>,
) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let round = args.pop().and_then(|it| Some(*it.downcast_ref::<CelInt>()?.inner()));
    let (range, round) = args.pop().zip(round).ok_or(ExecutionError::MissingArgumentOrTarget)?;
    let rounds = range.as_sizer().map_or(0, |it| *it.size().inner());
    spend(rounds.saturating_mul(round).unsigned_abs())?;
    Ok(range)
}

/// Passes the range of each loop in `rounds`, which gives the steps of a round by the loop's id,
/// through [`LOOP`].
pub(super) fn instrument(node: &mut IdedExpr, rounds: &Map<u64, u64>) {
    let visit = |child: &mut IdedExpr| instrument(child, rounds);
    match &mut node.expr {
        Expr::Select(select) => visit(&mut select.operand),
        Expr::Call(call) => {
            call.target.as_deref_mut().into_iter().chain(&mut call.args).for_each(visit);
        }
        Expr::List(list) => list.elements.iter_mut().for_each(visit),
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    [&mut entry.key, &mut entry.value].into_iter().for_each(visit);
                }
            }
        }
        Expr::Comprehension(it) => {
            let parts = [&mut it.iter_range, &mut it.accu_init, &mut it.loop_step, &mut it.result];
            parts.into_iter().for_each(visit);
            if let Some(round) = rounds.get(&node.id) {
                let round = LiteralValue::Int(i64::try_from(*round).unwrap_or(i64::MAX).into());
                let round = IdedExpr { id: node.id, expr: Expr::Literal(round) };
                let args = vec![std::mem::take(&mut it.iter_range), round];
                let call = CallExpr { func_name: LOOP.into(), target: None, args };
                it.iter_range = IdedExpr { id: node.id, expr: Expr::Call(call) };
            }
        }
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
    }
}
