//! What an expression is given.

use std::{any::Any, sync::Arc};

use cel::{
    ExecutionError,
    common::{
        traits::{self, Container, Indexer, Iterable, Sizer},
        types::{CelBool, CelInt, CelString, Kind, MAP_TYPE, Type},
        value::{CowVal, StaticVal, Val},
    },
};

use super::{
    RunError,
    ordered::{self, Amount},
};
use crate::quantity::Quantity;

/// A bool, an integer, a string, a quantity, a version, or a map from strings to these.
#[derive(Debug)]
pub(crate) struct Value(Box<dyn Val>);

impl Value {
    /// What making an entry of a map takes.
    pub(crate) const STEPS_PER_ENTRY: usize = 25;

    /// A map, or the record of a variable.
    pub(crate) fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Self)>) -> Self {
        Self(Box::new(Table::new(entries, None)))
    }

    /// A map in which looking up a missing key gives `fallback`. `in` still tells the difference.
    pub(crate) fn map_or<'a>(
        entries: impl IntoIterator<Item = (&'a str, Self)>,
        fallback: Self,
    ) -> Self {
        Self(Box::new(Table::new(entries, Some(fallback))))
    }

    /// A semantic version.
    pub(crate) fn version(text: &str) -> Result<Self, RunError> {
        Ok(Self(Box::new(ordered::strict(&text.into())?)))
    }

    pub(super) fn to_val(&self) -> Box<dyn Val> {
        self.0.clone_as_boxed()
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self(Box::new(CelBool::from(value)))
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Self {
        Self(Box::new(CelInt::from(value)))
    }
}

impl From<&str> for Value {
    fn from(value: &str) -> Self {
        Self(Box::new(CelString::from(value.to_owned())))
    }
}

impl From<Quantity> for Value {
    fn from(value: Quantity) -> Self {
        Self(Box::new(Amount::from(value)))
    }
}

/// A map. Unlike the interpreter's own, it is cheap to copy, and its keys come in the same order on
/// every run.
#[derive(Clone, Debug)]
struct Table {
    entries: Arc<[(CelString<'static>, Value)]>,
    fallback: Option<Arc<Value>>,
}

impl Table {
    fn new<'a>(entries: impl IntoIterator<Item = (&'a str, Value)>, or: Option<Value>) -> Self {
        let mut entries: Vec<_> = entries.into_iter().collect();
        entries.sort_by_key(|(key, _)| *key);
        entries.dedup_by_key(|(key, _)| *key);
        let entries = entries.into_iter().map(|(key, value)| (key.to_owned().into(), value));
        Self { entries: entries.collect(), fallback: or.map(Arc::new) }
    }

    fn find(&self, key: &dyn Val) -> Option<&Value> {
        let key = key.downcast_ref::<CelString>()?.inner();
        let at = self.entries.binary_search_by(|(held, _)| held.inner().cmp(key)).ok()?;
        Some(&self.entries[at].1)
    }
}

impl Val for Table {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        &MAP_TYPE
    }

    fn as_container(&self) -> Option<&dyn Container> {
        Some(self)
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn as_sizer(&self) -> Option<&dyn Sizer> {
        Some(self)
    }

    fn equals(&self, other: &dyn Val) -> bool {
        let has = |key: &CelString<'_>, value: &Value| {
            other.as_indexer().is_some_and(|it| it.get(key).is_ok_and(|it| value.0.equals(&*it)))
        };
        other.get_type().kind() == Kind::Map
            && other.as_sizer().is_some_and(|other| other.size() == self.size())
            && self.entries.iter().all(|(key, value)| has(key, value))
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl StaticVal for Table {}

impl Container for Table {
    fn contains(&self, key: &dyn Val) -> Result<bool, ExecutionError> {
        Ok(self.find(key).is_some())
    }
}

impl Indexer for Table {
    fn get<'b, 'v>(&'b self, key: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        let name = || key.downcast_ref::<CelString>().map_or("not a string", CelString::inner);
        let found = self.find(key).or(self.fallback.as_deref());
        found.map(|it| CowVal::Borrowed(&*it.0)).ok_or_else(|| ExecutionError::no_such_key(name()))
    }

    fn steal<'v>(self: Box<Self>, key: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError>
    where
        Self: 'v,
    {
        self.get(key).map(CowVal::into_owned)
    }
}

impl Sizer for Table {
    fn size(&self) -> CelInt {
        CelInt::from(self.entries.len() as i64)
    }
}

impl Iterable for Table {
    fn iter<'b, 'v>(&'b self) -> Box<dyn traits::Iterator<'b, 'v> + 'b>
    where
        Self: 'v,
    {
        Box::new(Keys(self.entries.iter()))
    }
}

struct Keys<'a>(std::slice::Iter<'a, (CelString<'static>, Value)>);

impl<'b, 'v> traits::Iterator<'b, 'v> for Keys<'b> {
    fn next(&mut self) -> Option<&'b (dyn Val + 'v)> {
        self.0.next().map(|(key, _)| key as &dyn Val)
    }
}
