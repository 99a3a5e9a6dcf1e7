//! Taints and tolerations.

use std::fmt;

use serde::Deserialize;

use crate::Symbol;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub(crate) enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
    /// In a toleration: every effect.
    #[serde(rename = "")]
    Any,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub(crate) struct Taint {
    pub(crate) key: Symbol,
    #[serde(default)]
    pub(crate) value: Symbol,
    pub(crate) effect: TaintEffect,
}

impl Taint {
    /// Whether it keeps pods out, rather than only discouraging them.
    pub(crate) fn is_hard(&self) -> bool {
        matches!(self.effect, TaintEffect::NoSchedule | TaintEffect::NoExecute)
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
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub(crate) struct Toleration {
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

    pub(crate) fn tolerates(&self, taint: &Taint) -> bool {
        self.effect.is_none_or(|effect| effect == TaintEffect::Any || effect == taint.effect)
            && self.key.as_ref().is_none_or(|key| key.is_empty() || *key == taint.key)
            && match self.operator.unwrap_or(Comparison::Equal) {
                Comparison::Equal => self
                    .value
                    .as_ref()
                    .map_or(taint.value.is_empty(), |value| *value == taint.value),
                Comparison::Exists => true,
                Comparison::Unknown => false,
            }
    }
}
