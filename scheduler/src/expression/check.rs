//! Walks an expression once, with each value replaced by its [`Extent`], to refuse names that do not
//! exist and to add up the cost of the worst case.

use cel::{
    IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, SelectExpr},
};

use super::{Field, MAX_COST, Variable, extent::Extent};
use crate::intern::Map;

/// Keeps the interpreter, which recurses, within a small stack. Macros deepen what was written.
const MAX_DEPTH: usize = 40;
/// What a regular expression adds to the worst case. Its steps are counted as it runs.
const PATTERN_COST: u64 = 500;
const STEPS_PER_UNIT: u64 = 5;
const TYPE_NAMES: [&str; 10] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];
const NAMESPACES: [&str; 4] = ["math", "optional", "sets", "strings"];

/// What is wrong, and the id of the node at which it is.
pub(super) struct Flaw {
    pub(super) node: u64,
    pub(super) cause: String,
}

/// What the walk has learnt of an expression.
#[derive(Default)]
pub(super) struct Checked {
    /// The units of the worst case.
    pub(super) cost: u64,
    /// The steps outside of loops and patterns.
    pub(super) steps: u64,
    /// The same for one round of each loop, by its id.
    pub(super) rounds: Map<u64, u64>,
    /// The regular expressions that are written as literals.
    pub(super) patterns: Vec<Box<str>>,
}

pub(super) fn check(tree: &IdedExpr, variables: &[Variable]) -> Result<Checked, Flaw> {
    let mut walk =
        Walk { variables, locals: Vec::new(), depth: 0, repeats: 1, found: Checked::default() };
    walk.visit(tree)?;
    Ok(walk.found)
}

struct Walk<'a> {
    variables: &'a [Variable],
    /// What the enclosing macros bind, innermost last.
    locals: Vec<(&'a str, Extent)>,
    depth: usize,
    /// How often the enclosing loops can run the current node.
    repeats: u64,
    found: Checked,
}

impl<'a> Walk<'a> {
    fn visit(&mut self, node: &'a IdedExpr) -> Result<Extent, Flaw> {
        let flaw = |cause: String| Flaw { node: node.id, cause };
        if self.depth == MAX_DEPTH {
            return Err(flaw("the expression is nested too deeply".into()));
        }
        self.depth += 1;
        let extent = match &node.expr {
            Expr::Literal(LiteralValue::String(text)) => {
                Extent::new(&[], text.inner().len() as u64)
            }
            Expr::Literal(LiteralValue::Bytes(bytes)) => {
                Extent::new(&[], bytes.inner().len() as u64)
            }
            Expr::Literal(_) => Extent::default(),
            Expr::Ident(name) => {
                self.named(name).ok_or_else(|| flaw(format!("nothing is named {name:?}")))?
            }
            Expr::Select(select) => self.select(node.id, select)?,
            Expr::Call(call) => self.call(node.id, call)?,
            Expr::List(list) => self.collection(list.elements.len(), &list.elements)?,
            Expr::Map(map) => {
                let parts = map.entries.iter().filter_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => Some([&entry.key, &entry.value]),
                    EntryExpr::StructField(_) => None,
                });
                self.collection(map.entries.len(), parts.flatten())?
            }
            Expr::Comprehension(it) => self.comprehension(node.id, it)?,
            Expr::Struct(_) | Expr::Unspecified => {
                return Err(flaw("objects cannot be constructed".into()));
            }
        };
        self.depth -= 1;
        self.spend(1);
        if self.found.cost > MAX_COST {
            return Err(flaw(format!("the expression may cost more than the limit of {MAX_COST}")));
        }
        Ok(extent)
    }

    fn spend(&mut self, units: u64) {
        self.add_to_worst_case(units);
        self.found.steps = self.found.steps.saturating_add(units.saturating_mul(STEPS_PER_UNIT));
    }

    fn add_to_worst_case(&mut self, units: u64) {
        self.found.cost = self.found.cost.saturating_add(units.saturating_mul(self.repeats));
    }

    fn copied(&mut self, extent: Extent) -> Extent {
        self.spend(extent.copy_weight());
        extent
    }

    fn local(&self, name: &str) -> Option<&Extent> {
        self.locals.iter().rfind(|(local, _)| *local == name).map(|(_, extent)| extent)
    }

    fn variable(&self, name: &str) -> Option<&'a Variable> {
        self.variables.iter().find(|it| it.name == name && self.local(name).is_none())
    }

    fn named(&self, name: &str) -> Option<Extent> {
        if let Some(Variable { fields, .. }) = self.variable(name) {
            let any = fields.iter().fold(Extent::default(), |any, field| any.or(&field.extent()));
            return Some(any.in_record(fields.len() as u64));
        }
        self.local(name).cloned().or_else(|| TYPE_NAMES.contains(&name).then(Extent::default))
    }

    fn select(&mut self, node: u64, select: &'a SelectExpr) -> Result<Extent, Flaw> {
        let extent = if let Expr::Ident(name) = &select.operand.expr
            && let Some(variable) = self.variable(name)
        {
            let field = variable.fields.iter().find(|field| field.name == select.field);
            let cause = || format!("{name} has no field {:?}", select.field);
            field.ok_or_else(|| Flaw { node, cause: cause() })?.extent()
        } else {
            let entry = self.visit(&select.operand)?.entry();
            self.copied(entry)
        };
        Ok(if select.test { Extent::default() } else { extent })
    }

    fn collection(
        &mut self,
        len: usize,
        parts: impl IntoIterator<Item = &'a IdedExpr>,
    ) -> Result<Extent, Flaw> {
        let mut any = Extent::default();
        for part in parts {
            let part = self.visit(part)?;
            any = any.or(&self.copied(part));
        }
        Ok(any.repeated(len as u64))
    }

    fn call(&mut self, node: u64, call: &'a CallExpr) -> Result<Extent, Flaw> {
        let (name, target) = match call.target.as_deref().map(|target| &target.expr) {
            Some(Expr::Ident(space))
                if NAMESPACES.contains(&space.as_str()) && self.local(space).is_none() =>
            {
                (format!("{space}.{}", call.func_name), None)
            }
            _ => (call.func_name.clone(), call.target.as_deref()),
        };
        let is_search = matches!(name.as_str(), "@matches" | "find" | "findAll");
        if is_search
            && let Some(Expr::Literal(LiteralValue::String(text))) =
                call.args.last().map(|it| &it.expr)
        {
            self.found.patterns.push(text.inner().into());
        }
        let operands = target.into_iter().chain(&call.args).map(|operand| self.visit(operand));
        let operands = operands.collect::<Result<Vec<_>, _>>()?;
        let (result, work) = effect_of(&name, &operands)
            .ok_or_else(|| Flaw { node, cause: format!("no function is named {name:?}") })?;
        if is_search {
            self.add_to_worst_case(work)
        } else {
            self.spend(work)
        }
        Ok(self.copied(result))
    }

    /// Bounds a loop. Only macros make loops, and each of their steps either folds a scalar or
    /// appends to a list that starts empty, so one step bounds them all.
    fn comprehension(&mut self, node: u64, it: &'a ComprehensionExpr) -> Result<Extent, Flaw> {
        let range = self.visit(&it.iter_range)?;
        let start = self.visit(&it.accu_init)?;
        let start = self.copied(start);
        let (outer_locals, outer_repeats) = (self.locals.len(), self.repeats);

        let outer_steps = std::mem::take(&mut self.found.steps);
        self.repeats = outer_repeats.saturating_mul(range.len());
        let item = self.copied(range.entry());
        self.locals.extend([(it.accu_var.as_str(), start.clone()), (it.iter_var.as_str(), item)]);
        self.visit(&it.loop_cond)?;
        let step = self.visit(&it.loop_step)?;
        self.locals.truncate(outer_locals);
        self.repeats = outer_repeats;
        let round = std::mem::replace(&mut self.found.steps, outer_steps);
        self.found.rounds.extend((range.len() > 0).then_some((node, round)));

        let end = match step.len().saturating_mul(range.len()) {
            0 => start,
            appended => step.entry().repeated(appended),
        };
        self.locals.push((&it.accu_var, end));
        let result = self.visit(&it.result)?;
        self.locals.truncate(outer_locals);
        Ok(self.copied(result))
    }
}

impl Field {
    fn extent(&self) -> Extent {
        Extent::new(self.lengths, self.text)
    }
}

/// A function's result and its work on the operands, of which a receiver is the first.
///
/// This is the list of functions that expressions may call: one without a bound stays out.
fn effect_of(function: &str, operands: &[Extent]) -> Option<(Extent, u64)> {
    /// The longest that a number or a time gets as text.
    const PRINTED: u64 = 400;
    let none = &Extent::default();
    let [first, second, third] = [0, 1, 2].map(|at| operands.get(at).unwrap_or(none));
    let any = || operands.iter().fold(Extent::default(), Extent::or);
    let text = |bytes: u64| Extent::new(&[], bytes);
    let pieces = || text(first.text).repeated(first.text.saturating_add(1));
    let linear = operands.iter().map(Extent::weight).fold(0, u64::saturating_add);
    let pairwise = first.weight().saturating_mul(second.weight());
    let search = first.text.saturating_mul(second.weight()).saturating_add(PATTERN_COST);
    Some(match function {
        "_&&_"
        | "_||_"
        | "!_"
        | "@not_strictly_false"
        | "-_"
        | "_-_"
        | "_*_"
        | "_/_"
        | "_%_"
        | "hasValue"
        | "type" => (none.clone(), 0),
        "@in" => (none.clone(), first.copy_weight().saturating_add(second.copy_weight())),
        "size" => (none.clone(), text(first.text).weight()),
        // A comparison ends with the smaller operand.
        "_==_" | "_!=_" | "_<_" | "_<=_" | "_>_" | "_>=_" => {
            (none.clone(), first.weight().min(second.weight()).saturating_mul(2))
        }
        "bool" | "int" | "uint" | "double" | "duration" | "timestamp" | "getFullYear"
        | "getMonth" | "getDate" | "getDayOfMonth" | "getDayOfWeek" | "getDayOfYear"
        | "getHours" | "getMinutes" | "getSeconds" | "getMilliseconds" | "contains"
        | "startsWith" | "endsWith" | "isSorted" | "sum" | "isQuantity" | "quantity"
        | "isSemver" | "compareTo" | "isGreaterThan" | "isLessThan" | "sign" | "add" | "sub"
        | "isInteger" | "asInteger" | "asApproximateFloat" | "major" | "minor" | "patch"
        | "math.@min" | "math.@max" | "math.abs" | "math.ceil" | "math.floor" | "math.round"
        | "math.trunc" | "math.sign" | "math.sqrt" => (none.clone(), linear),
        "indexOf" | "lastIndexOf" => (none.clone(), first.weight().saturating_mul(1 + second.text)),
        "sets.contains" | "sets.equivalent" | "sets.intersects" => (none.clone(), pairwise),
        "_?_:_"
        | "dyn"
        | "bytes"
        | "semver"
        | "optional.none"
        | "optional.of"
        | "optional.ofNonZeroValue"
        | "value"
        | "or"
        | "orValue"
        | "charAt"
        | "lowerAscii"
        | "upperAscii"
        | "trim"
        | "substring"
        | "reverse"
        | "slice"
        | "@keys" => (any(), 0),
        "distinct" | "sort" | "@sortByAssociatedKeys" => {
            (first.clone(), linear.saturating_mul(first.len()))
        }
        "_[_]" | "_[?_]" | "_?._" => (first.entry(), second.weight()),
        "min" | "max" => (first.entry(), linear),
        "_+_" => (first.followed_by(second), 0),
        "flatten" => (first.entry().repeated(first.leaves()), 0),
        "string" => (text(first.text.max(PRINTED)), 0),
        "strings.quote" => (text(first.text.saturating_add(1).saturating_mul(3)), 0),
        "join" => {
            (text(first.len().saturating_mul(first.text.saturating_add(second.text))), linear)
        }
        "replace" => (
            text(first.text.saturating_add(1).saturating_mul(third.text.saturating_add(1))),
            linear,
        ),
        "split" => (pieces(), linear),
        "@matches" => (none.clone(), search),
        "find" => (text(first.text), search),
        "findAll" => (pieces(), search),
        _ => return None,
    })
}
