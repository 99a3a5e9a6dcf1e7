//! Calls that are rewritten as they are parsed: `cel.bind`, and loops with two variables.

use cel::{
    DeclarationError, Env, IdedExpr, ParseError,
    common::ast::{CallExpr, ComprehensionExpr, Expr, ListExpr, LiteralValue, operators},
    parser::{Macro, MacroExprHelper},
};

/// Names that no expression can spell.
const RESULT: &str = "@result";
const RANGE: &str = "@range";

pub(super) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    env.add_macro(Macro::receiver("bind", 3, |helper, target, args| {
        if !matches!(target, Some(IdedExpr { expr: Expr::Ident(name), .. }) if name == "cel") {
            return Ok(None);
        }
        let (mut build, [name, value, body]) = (Builder(helper), take(args));
        let name = build.name_of(name)?;
        Ok(Some(build.bind(name, value, body)))
    }))?;

    // The interpreter's own `matches` would compile its pattern on every call.
    for (declare, arity) in [(Macro::receiver as fn(_, _, _) -> _, 1), (Macro::global, 2)] {
        env.add_macro(declare("matches", arity, redirect_matches))?;
    }

    for (name, fold) in [
        ("all", Fold::All),
        ("exists", Fold::Any),
        ("existsOne", Fold::One),
        ("exists_one", Fold::One),
        ("transformList", Fold::List),
    ] {
        env.add_macro(Macro::receiver(name, 3, move |helper, target, args| {
            Builder(helper).pairs(fold, target.take().unwrap_or_default(), take(args)).map(Some)
        }))?;
    }
    Ok(())
}

fn redirect_matches(
    helper: &mut MacroExprHelper<'_>,
    target: &mut Option<IdedExpr>,
    args: &mut Vec<IdedExpr>,
) -> Result<Option<IdedExpr>, ParseError> {
    Ok(Some(Builder(helper).call("@matches", target.take().into_iter().chain(args.drain(..)))))
}

/// The arguments of a macro that was declared with three.
fn take(args: &mut Vec<IdedExpr>) -> [IdedExpr; 3] {
    std::mem::take(args).try_into().unwrap_or_default()
}

/// What a loop makes of its body's values.
#[derive(Clone, Copy)]
enum Fold {
    All,
    Any,
    One,
    List,
}

struct Builder<'a, 'b>(&'a mut MacroExprHelper<'b>);

impl Builder<'_, '_> {
    fn name_of(&self, node: IdedExpr) -> Result<String, ParseError> {
        match node.expr {
            Expr::Ident(name) => Ok(name),
            _ => Err(self.0.new_error(node.id, "a variable's name must be a simple identifier")),
        }
    }

    fn name(&mut self, name: &str) -> IdedExpr {
        self.0.next_expr(Expr::Ident(name.into()))
    }

    fn bool(&mut self, value: bool) -> IdedExpr {
        self.0.next_expr(Expr::Literal(LiteralValue::Boolean(value.into())))
    }

    fn int(&mut self, value: i64) -> IdedExpr {
        self.0.next_expr(Expr::Literal(LiteralValue::Int(value.into())))
    }

    fn list(&mut self, elements: Vec<IdedExpr>) -> IdedExpr {
        self.0.next_expr(Expr::List(ListExpr::new(elements)))
    }

    fn call(&mut self, function: &str, args: impl IntoIterator<Item = IdedExpr>) -> IdedExpr {
        let args = args.into_iter().collect();
        self.0.next_expr(Expr::Call(CallExpr { func_name: function.into(), target: None, args }))
    }

    /// A loop over nothing, whose accumulator is the variable.
    fn bind(&mut self, name: String, value: IdedExpr, body: IdedExpr) -> IdedExpr {
        let binding = ComprehensionExpr {
            iter_range: self.list(Vec::new()),
            iter_var: "@unused".into(),
            iter_var2: None,
            loop_cond: self.bool(false),
            loop_step: self.name(&name),
            accu_var: name,
            accu_init: value,
            result: body,
        };
        self.0.next_expr(Expr::Comprehension(Box::new(binding)))
    }

    /// The interpreter's loops have one variable. It runs over the keys, and the value is looked up.
    fn pairs(
        &mut self,
        fold: Fold,
        range: IdedExpr,
        [key, value, body]: [IdedExpr; 3],
    ) -> Result<IdedExpr, ParseError> {
        let (key, value) = (self.name_of(key)?, self.name_of(value)?);
        let lookup = [self.name(RANGE), self.name(&key)];
        let lookup = self.call(operators::INDEX, lookup);
        let body = self.bind(value, lookup, body);
        let (start, operator, operand) = match fold {
            Fold::All => (self.bool(true), operators::LOGICAL_AND, body),
            Fold::Any => (self.bool(false), operators::LOGICAL_OR, body),
            Fold::One => {
                let choice = [body, self.int(1), self.int(0)];
                (self.int(0), operators::ADD, self.call(operators::CONDITIONAL, choice))
            }
            Fold::List => (self.list(Vec::new()), operators::ADD, self.list(vec![body])),
        };
        let mut result = self.name(RESULT);
        if matches!(fold, Fold::One) {
            let one = self.int(1);
            result = self.call(operators::EQUALS, [result, one]);
        }
        let (whole, so_far) = (self.name(RANGE), self.name(RESULT));
        let over_keys = ComprehensionExpr {
            iter_range: self.call("@keys", [whole]),
            iter_var: key,
            iter_var2: None,
            accu_var: RESULT.into(),
            accu_init: start,
            loop_cond: self.bool(true),
            loop_step: self.call(operator, [so_far, operand]),
            result,
        };
        let over_keys = self.0.next_expr(Expr::Comprehension(Box::new(over_keys)));
        Ok(self.bind(RANGE.into(), range, over_keys))
    }
}
