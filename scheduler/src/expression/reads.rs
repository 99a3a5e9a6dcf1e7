//! Which parts of a variable an expression can read.

use std::collections::{BTreeMap, BTreeSet};

use cel::{
    IdedExpr,
    common::ast::{EntryExpr, Expr, LiteralValue},
};

use super::Variable;

/// Each field that is read, with the keys that are looked up in it unless it may be read whole.
pub(crate) type Reads = BTreeMap<&'static str, Option<BTreeSet<String>>>;

/// Adds to `reads` what `node` reads of `variable`. A macro's local variable of the same name is
/// mistaken for it, which is safe because it can only add reads.
pub(super) fn collect(node: &IdedExpr, variable: &Variable, reads: &mut Reads) {
    if let Some((map, key)) = lookup(node)
        && let Some(field) = field_of(map, variable)
    {
        let keys = reads.entry(field).or_insert_with(|| Some(BTreeSet::new()));
        if let Some(keys) = keys {
            keys.insert(key.to_owned());
        }
    } else if let Some(field) = field_of(node, variable) {
        reads.insert(field, None);
    } else if is_named(node, variable) {
        reads.extend(variable.fields.iter().map(|field| (field.name, None)));
    } else {
        children(node).into_iter().for_each(|child| collect(child, variable, reads));
    }
}

fn is_named(node: &IdedExpr, variable: &Variable) -> bool {
    matches!(&node.expr, Expr::Ident(name) if name == variable.name)
}

fn field_of(node: &IdedExpr, variable: &Variable) -> Option<&'static str> {
    let (_, name) = lookup(node).filter(|(operand, _)| is_named(operand, variable))?;
    variable.fields.iter().map(|field| field.name).find(|field| *field == name)
}

/// The map and the key, if `node` looks up a key that is spelt out.
fn lookup(node: &IdedExpr) -> Option<(&IdedExpr, &str)> {
    let (map, key) = match &node.expr {
        Expr::Select(select) => return Some((&select.operand, &select.field)),
        Expr::Call(call) => match (call.func_name.as_str(), call.args.as_slice()) {
            ("_[_]" | "_[?_]" | "_?._", [map, key]) | ("@in", [key, map]) => (map, key),
            _ => return None,
        },
        _ => return None,
    };
    if let Expr::Literal(LiteralValue::String(key)) = &key.expr {
        Some((map, key.inner()))
    } else {
        None
    }
}

fn children(node: &IdedExpr) -> Vec<&IdedExpr> {
    match &node.expr {
        Expr::Select(select) => vec![&select.operand],
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(map) => (map.entries.iter())
            .flat_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                EntryExpr::StructField(field) => vec![&field.value],
            })
            .collect(),
        Expr::Comprehension(it) => {
            vec![&it.iter_range, &it.accu_init, &it.loop_cond, &it.loop_step, &it.result]
        }
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Vec::new(),
    }
}
