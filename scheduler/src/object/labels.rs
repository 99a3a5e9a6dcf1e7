//! Labels, and selectors over them.

use std::{collections::BTreeMap, fmt, sync::LazyLock};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};

use super::{List, sorted::value_of};
use crate::{
    Symbol,
    intern::{Interned, pooled},
};

type Pairs = List<(Symbol, Symbol)>;
pooled!(Pairs);

/// An object's labels. Objects with equal labels share them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Labels(Interned<Pairs>);

impl Labels {
    /// The value of the label `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(name, _)| *name == key).map(|(_, value)| value.as_str())
    }

    /// Keys and values, in the order of the keys.
    pub fn iter(&self) -> impl Iterator<Item = (&Symbol, &Symbol)> {
        self.0.iter().map(|(key, value)| (key, value))
    }

    pub(crate) fn value(&self, key: &Symbol) -> Option<&Symbol> {
        value_of(&self.0, key)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Default for Labels {
    fn default() -> Self {
        static NONE: LazyLock<Labels> = LazyLock::new(|| Labels::from_iter([]));
        NONE.clone()
    }
}

impl FromIterator<(Symbol, Symbol)> for Labels {
    fn from_iter<I: IntoIterator<Item = (Symbol, Symbol)>>(pairs: I) -> Self {
        let mut pairs = Vec::from_iter(pairs);
        if !pairs.is_sorted_by(|first, second| first.0 < second.0) {
            pairs = BTreeMap::from_iter(pairs).into_iter().collect();
        }
        Self(Interned::new(pairs.into_iter().collect()))
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entries;

        impl<'de> Visitor<'de> for Entries {
            type Value = Labels;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map")
            }

            fn visit_unit<E>(self) -> Result<Labels, E> {
                Ok(Labels::default())
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Labels, A::Error> {
                let mut pairs = Vec::with_capacity(map.size_hint().unwrap_or(0));
                while let Some(pair) = map.next_entry()? {
                    pairs.push(pair);
                }
                Ok(Labels::from_iter(pairs))
            }
        }

        deserializer.deserialize_any(Entries)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
pub(crate) enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    /// An operator of a later Kubernetes. It matches nothing.
    #[serde(other)]
    Unknown,
}

/// A condition on one label.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub(crate) struct Requirement {
    pub(crate) key: Symbol,
    pub(crate) operator: Operator,
    #[serde(default)]
    pub(crate) values: List<Symbol>,
}

impl Requirement {
    pub(crate) fn equals(key: &Symbol, value: &Symbol) -> Self {
        Self { key: key.clone(), operator: Operator::In, values: List::from_iter([value.clone()]) }
    }

    pub(crate) fn matches(&self, labels: &Labels) -> bool {
        self.accepts(labels.value(&self.key))
    }

    /// Whether the label may have this value, or be absent.
    pub(crate) fn accepts(&self, value: Option<&Symbol>) -> bool {
        let listed = || value.is_some_and(|value| self.values.contains(value));
        let compared =
            || Some(value?.parse::<i64>().ok()?.cmp(&self.values.first()?.parse().ok()?));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => compared().is_some_and(|order| order.is_gt()),
            Operator::Lt => compared().is_some_and(|order| order.is_lt()),
            Operator::Unknown => false,
        }
    }
}

/// In kubectl's notation.
impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, operator, values } = self;
        let list = values.iter().map(Symbol::as_str).collect::<Vec<_>>().join(",");
        match (operator, values.len()) {
            (Operator::In, 1) => write!(f, "{key}={list}"),
            (Operator::In, _) => write!(f, "{key} in ({list})"),
            (Operator::NotIn, 1) => write!(f, "{key}!={list}"),
            (Operator::NotIn, _) => write!(f, "{key} notin ({list})"),
            (Operator::Exists | Operator::Unknown, _) => write!(f, "{key}"),
            (Operator::DoesNotExist, _) => write!(f, "!{key}"),
            (Operator::Gt, _) => write!(f, "{key}>{list}"),
            (Operator::Lt, _) => write!(f, "{key}<{list}"),
        }
    }
}

/// Requirements that must all hold. Without any, everything matches.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "RawSelector")]
pub(crate) struct Selector(List<Requirement>);

impl Selector {
    pub(crate) fn requirements(&self) -> &[Requirement] {
        &self.0
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }

    /// The most steps that [`Self::matches`] takes, for so many labels.
    pub(crate) fn steps(&self, labels: usize) -> usize {
        // To find one of any number of labels takes no longer than to go through 256.
        self.0.iter().map(|requirement| 1 + (labels.min(256) + requirement.values.len()) / 16).sum()
    }
}

impl FromIterator<Requirement> for Selector {
    fn from_iter<I: IntoIterator<Item = Requirement>>(requirements: I) -> Self {
        Self(requirements.into_iter().collect())
    }
}

impl From<Labels> for Selector {
    fn from(labels: Labels) -> Self {
        labels.iter().map(|(key, value)| Requirement::equals(key, value)).collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawSelector {
    match_labels: Option<BTreeMap<Symbol, Symbol>>,
    match_expressions: List<Requirement>,
}

impl From<RawSelector> for Selector {
    fn from(raw: RawSelector) -> Self {
        let equalities =
            raw.match_labels.iter().flatten().map(|(key, value)| Requirement::equals(key, value));
        equalities.chain(raw.match_expressions).collect()
    }
}
