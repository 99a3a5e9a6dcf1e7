//! Taints and tolerations.

use std::{cmp::Ordering, fmt};

use serde::Deserialize;

use crate::Symbol;

/// What a taint does to the pods that do not tolerate it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[non_exhaustive]
pub enum TaintEffect {
    /// They are not placed on the node.
    NoSchedule,
    /// They are placed elsewhere if possible.
    PreferNoSchedule,
    /// As `NoSchedule`, and those that run there are evicted.
    NoExecute,
    /// The empty string, which in a toleration stands for every effect.
    #[serde(rename = "")]
    Any,
    /// An effect of a later Kubernetes.
    #[serde(other)]
    Unknown,
}

/// An entry of a node's `spec.taints`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub struct Taint {
    pub(crate) key: Symbol,
    #[serde(default)]
    pub(crate) value: Symbol,
    pub(crate) effect: TaintEffect,
}

impl Taint {
    /// Its key.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Its value, which may be empty.
    pub fn value(&self) -> &str {
        &self.value
    }

    /// Its effect.
    pub fn effect(&self) -> TaintEffect {
        self.effect
    }
}

/// In kubectl's notation.
impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, value, effect } = self;
        if value.is_empty() {
            write!(f, "{key}:{effect:?}")
        } else {
            write!(f, "{key}={value}:{effect:?}")
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
enum Comparison {
    #[serde(alias = "")]
    Equal,
    Exists,
    /// The taint's value is the smaller number.
    Lt,
    /// The taint's value is the greater number.
    Gt,
    #[serde(other)]
    Unknown,
}

/// An entry of a pod's `spec.tolerations`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct Toleration {
    key: Option<Symbol>,
    operator: Option<Comparison>,
    value: Option<Symbol>,
    effect: Option<TaintEffect>,
}

impl Toleration {
    pub(crate) fn of(taint: &Taint) -> Self {
        Self {
            key: Some(taint.key.clone()),
            operator: None,
            value: Some(taint.value.clone()),
            effect: Some(taint.effect),
        }
    }

    /// Its key. Without one it is for every key.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref().filter(|key| !key.is_empty())
    }

    /// Whether it matches the taint.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.effect.is_none_or(|effect| effect == TaintEffect::Any || effect == taint.effect)
            && self.key.as_ref().is_none_or(|key| key.is_empty() || *key == taint.key)
            && match self.operator.unwrap_or(Comparison::Equal) {
                Comparison::Equal => self
                    .value
                    .as_ref()
                    .map_or(taint.value.is_empty(), |value| *value == taint.value),
                Comparison::Exists => true,
                Comparison::Lt => self.compare(taint) == Some(Ordering::Less),
                Comparison::Gt => self.compare(taint) == Some(Ordering::Greater),
                Comparison::Unknown => false,
            }
    }

    /// How the taint's value compares with its own, if both are numbers.
    fn compare(&self, taint: &Taint) -> Option<Ordering> {
        Some(plain_integer(&taint.value)?.cmp(&plain_integer(self.value.as_ref()?)?))
    }
}

/// Kubernetes takes no plus sign and no leading zero here, both of which Rust's parser does.
fn plain_integer(text: &str) -> Option<i64> {
    let is_plain = text == "0" || !text.trim_start_matches('-').starts_with(['+', '0']);
    text.parse().ok().filter(|_| is_plain)
}
