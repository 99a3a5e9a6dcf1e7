//! The functions that expressions can call: CEL's own, and Kubernetes' for patterns, lists and sets.

use std::{
    cmp::Ordering,
    sync::{Arc, LazyLock},
};

use cel::{
    DeclarationError, Env, ExecutionError, add_member_overload, add_overload,
    common::{
        functions::Function,
        types::{CelBool, CelInt, CelList, CelString, DYN_TYPE, Kind, LIST_TYPE},
        value::{CowVal, Val},
    },
    extensions,
};

use super::{macros, meter, ordered, pattern::Pattern, patterns};

type Fallible<T> = Result<T, ExecutionError>;

pub(super) fn environment() -> &'static Arc<Env> {
    static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
        let mut env = Env::stdlib();
        declare(&mut env).expect("no function or macro is declared twice");
        Arc::new(env)
    });
    &ENVIRONMENT
}

fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    extensions::strings(env)?;
    extensions::lists(env)?;
    extensions::math(env)?;
    ordered::declare(env)?;
    macros::declare(env)?;

    add_overload!(env, fn matches: (CelString, CelString) -> Result<CelBool>, name = "@matches")?;
    add_member_overload!(env, fn find: (CelString, CelString) -> Result<CelString>)?;
    add_member_overload!(env, fn find_all: (CelString, CelString) -> Result<CelList>)?;
    add_overload!(env, fn covers: (CelList, CelList) -> CelBool, name = "sets.contains")?;
    add_overload!(env, fn equivalent: (CelList, CelList) -> CelBool, name = "sets.equivalent")?;
    add_overload!(env, fn intersects: (CelList, CelList) -> CelBool, name = "sets.intersects")?;
    add_member_overload!(env, fn is_sorted: (CelList) -> Result<CelBool>)?;
    env.add_overload("@keys", "@keys", vec![DYN_TYPE], keys)?;
    env.add_overload(meter::LOOP, meter::LOOP, vec![DYN_TYPE, DYN_TYPE], meter::begin_loop)?;

    let on_lists: [(&str, usize, Function); 5] = [
        ("min", 0, |args| extreme(&args, Ordering::Less)),
        ("max", 0, |args| extreme(&args, Ordering::Greater)),
        ("sum", 0, sum),
        ("indexOf", 1, |args| Ok(CowVal::owned(index_or_minus_one(indices_of(&args).next())))),
        ("lastIndexOf", 1, |args| Ok(CowVal::owned(index_or_minus_one(indices_of(&args).last())))),
    ];
    on_lists.into_iter().try_for_each(|(name, arity, function)| {
        let id = format!("list.{name}");
        env.add_member_overload(
            name,
            &id,
            LIST_TYPE,
            (0..arity).map(|_| DYN_TYPE).collect(),
            function,
        )
    })
}

fn compiled(pattern: &CelString<'_>) -> Fallible<Arc<Pattern>> {
    patterns::get(pattern.inner()).map_err(|error| ExecutionError::function_error("pattern", error))
}

fn matches(text: &CelString<'_>, pattern: &CelString<'_>) -> Fallible<CelBool> {
    Ok(compiled(pattern)?.is_match(text.inner())?.into())
}

fn find(text: &CelString<'_>, pattern: &CelString<'_>) -> Fallible<CelString<'static>> {
    let first = compiled(pattern)?.matches(text.inner()).next().transpose()?;
    Ok(first.unwrap_or_default().to_owned().into())
}

fn find_all(text: &CelString<'_>, pattern: &CelString<'_>) -> Fallible<CelList<'static>> {
    let all: Vec<_> = compiled(pattern)?.matches(text.inner()).collect::<Result<_, _>>()?;
    Ok(list_of(all.into_iter().map(|found| CelString::from(found.to_owned()))))
}

fn list_of<'v>(items: impl Iterator<Item = impl Val + 'v>) -> CelList<'v> {
    items.map(|item| Box::new(item) as Box<dyn Val>).collect::<Vec<_>>().into()
}

fn has(list: &CelList<'_>, wanted: &dyn Val) -> bool {
    list.inner().iter().any(|item| item.equals(wanted))
}

fn covers(whole: &CelList<'_>, part: &CelList<'_>) -> CelBool {
    part.inner().iter().all(|item| has(whole, &**item)).into()
}

fn equivalent(one: &CelList<'_>, other: &CelList<'_>) -> CelBool {
    (*covers(one, other).inner() && *covers(other, one).inner()).into()
}

fn intersects(one: &CelList<'_>, other: &CelList<'_>) -> CelBool {
    one.inner().iter().any(|item| has(other, &**item)).into()
}

fn no_overload(function: &str, value: &dyn Val) -> ExecutionError {
    ExecutionError::no_such_overload(function, vec![value.get_type().name().into()])
}

fn compare(one: &dyn Val, other: &dyn Val) -> Fallible<Ordering> {
    one.as_comparer().ok_or_else(|| no_overload("_<_", one))?.compare(other)
}

fn is_sorted(list: &CelList<'_>) -> Fallible<CelBool> {
    let in_order = |sorted: bool, pair: &[Box<dyn Val + '_>]| {
        Fallible::Ok(sorted && compare(&*pair[0], &*pair[1])?.is_le())
    };
    list.inner().windows(2).try_fold(true, in_order).map(CelBool::from)
}

/// The elements of the list on which a function is called.
fn receiver<'a, 'v>(args: &'a [CowVal<'_, 'v>]) -> &'a [Box<dyn Val + 'v>] {
    args.first().and_then(|list| list.downcast_ref::<CelList>()).map_or(&[], CelList::inner)
}

fn extreme<'b, 'v>(args: &[CowVal<'b, 'v>], side: Ordering) -> Fallible<CowVal<'b, 'v>> {
    let empty = || ExecutionError::function_error("min or max", "the list is empty");
    let (mut best, others) = receiver(args).split_first().ok_or_else(empty)?;
    for item in others {
        if compare(&**item, &**best)? == side {
            best = item;
        }
    }
    Ok(best.clone().into())
}

fn sum<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Fallible<CowVal<'b, 'v>> {
    let Some((first, others)) = receiver(&args).split_first() else {
        return Ok(CowVal::owned(CelInt::from(0)));
    };
    let mut total = first.clone();
    for item in others {
        // Strings and lists add too, but would outgrow what the cost bound assumes.
        let kind = total.get_type().kind();
        let adder = total
            .as_adder()
            .filter(|_| matches!(kind, Kind::Int | Kind::UInt | Kind::Double | Kind::Duration));
        total = adder.ok_or_else(|| no_overload("sum", &*total))?.add(&**item)?.into_owned();
    }
    Ok(total.into())
}

/// The indices at which the receiver holds the argument.
fn indices_of(args: &[CowVal<'_, '_>]) -> impl Iterator<Item = usize> {
    let is_wanted = |item: &dyn Val| args.get(1).is_some_and(|wanted| item.equals(&**wanted));
    receiver(args).iter().enumerate().filter(move |(_, item)| is_wanted(&***item)).map(|(at, _)| at)
}

fn index_or_minus_one(found: Option<usize>) -> CelInt {
    found.map_or(-1, |at| at as i64).into()
}

/// What the first of two variables runs over: a list's indices, or a map's keys.
fn keys<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Fallible<CowVal<'b, 'v>> {
    let range = args.into_iter().next().ok_or(ExecutionError::MissingArgumentOrTarget)?;
    let len = range.downcast_ref::<CelList>().map(|list| list.inner().len() as i64);
    Ok(len.map_or(range, |len| CowVal::owned(list_of((0..len).map(CelInt::from)))))
}
