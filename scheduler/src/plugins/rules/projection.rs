//! The part of a pod or a node that one expression reads.
//!
//! An expression is shown its [`Facts`] and nothing else, so equal facts always give equal results.

use crate::{
    Labels, Node, NodeId, Pod, Symbol, View,
    expression::{Expression, Field, Value, Variable},
};

/// The most entries that a map shows, beyond those that the expression names.
const MAX_ENTRIES: u64 = 256;
/// The longest key, which is longer than any name or kept value.
const MAX_TEXT: u64 = 317;

const fn scalar(name: &'static str) -> Field {
    Field { name, lengths: &[], text: MAX_TEXT }
}

const fn map(name: &'static str) -> Field {
    Field { name, lengths: &[MAX_ENTRIES], text: MAX_TEXT }
}

pub(super) const VARIABLES: [Variable; 2] = [
    Variable {
        name: "pod",
        fields: &[
            scalar("name"),
            scalar("namespace"),
            scalar("priority"),
            map("labels"),
            map("annotations"),
            map("requests"),
        ],
    },
    Variable {
        name: "node",
        fields: &[
            scalar("name"),
            scalar("created"),
            map("labels"),
            map("annotations"),
            map("allocatable"),
            map("requested"),
        ],
    },
];

/// The fields of one variable that an expression reads, each with its keys unless it reads all.
pub(super) struct Projection(Vec<(&'static str, Option<Vec<Symbol>>)>);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Facts(Vec<Fact>);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Fact {
    Text(Box<str>),
    Number(i64),
    Texts(Vec<(Symbol, Symbol)>),
    Amounts(Vec<(Symbol, i64)>),
}

impl Facts {
    /// How many values they hold.
    pub(super) fn len(&self) -> usize {
        let entries = self.0.iter().map(|fact| match fact {
            Fact::Text(_) | Fact::Number(_) => 0,
            Fact::Texts(pairs) => pairs.len(),
            Fact::Amounts(pairs) => pairs.len(),
        });
        self.0.len() + entries.sum::<usize>()
    }
}

fn picked<'a, T>(
    entries: impl Iterator<Item = (&'a Symbol, T)>,
    keys: Option<&[Symbol]>,
) -> Vec<(Symbol, T)> {
    let wanted = entries.filter(|(key, _)| keys.is_none_or(|keys| keys.contains(key)));
    wanted.take(MAX_ENTRIES as usize).map(|(key, value)| (key.clone(), value)).collect()
}

fn texts(labels: &Labels, keys: Option<&[Symbol]>) -> Fact {
    Fact::Texts(picked(labels.iter().map(|(key, value)| (key, value.clone())), keys))
}

impl Projection {
    pub(super) fn new(expression: &Expression, variable: &Variable) -> Self {
        let fields = expression.reads(variable).into_iter();
        Self(
            fields
                .map(|(field, keys)| {
                    (field, keys.map(|keys| keys.iter().map(|key| key.as_str().into()).collect()))
                })
                .collect(),
        )
    }

    pub(super) fn reads(&self, field: &str) -> bool {
        self.0.iter().any(|(read, _)| *read == field)
    }

    fn facts(&self, fact: impl Fn(&str, Option<&[Symbol]>) -> Fact) -> Facts {
        Facts(self.0.iter().map(|(field, keys)| fact(field, keys.as_deref())).collect())
    }

    pub(super) fn of_pod(&self, pod: &Pod) -> Facts {
        self.facts(|field, keys| match field {
            "name" => Fact::Text(pod.name().into()),
            "namespace" => Fact::Text(pod.namespace().into()),
            "priority" => Fact::Number(pod.priority().into()),
            "labels" => texts(&pod.labels, keys),
            "annotations" => texts(&pod.annotations, keys),
            _ => Fact::Amounts(picked(pod.shape.requests.actual.iter(), keys)),
        })
    }

    /// Without a `place` in the cluster, the node counts as empty.
    pub(super) fn of_node(&self, node: &Node, place: Option<(View<'_>, NodeId)>) -> Facts {
        self.facts(|field, keys| match field {
            "name" => Fact::Text(node.name().into()),
            "created" => Fact::Number(node.created.unwrap_or_default().to_timestamp().as_second()),
            "labels" => texts(&node.labels, keys),
            "annotations" => texts(&node.annotations, keys),
            "allocatable" => Fact::Amounts(picked(node.allocatable.iter(), keys)),
            _ => {
                let requested = |resource, offered: i64| {
                    place.map_or(0, |(view, id)| offered.saturating_sub(view.free(id, resource)))
                };
                Fact::Amounts(picked(
                    node.allocatable.iter().map(|(name, offered)| (name, requested(name, offered))),
                    keys,
                ))
            }
        })
    }

    /// The variable as the expression sees it.
    pub(super) fn to_value(&self, facts: &Facts) -> Value {
        let value = |fact: &Fact| match fact {
            Fact::Text(text) => Value::from(&**text),
            Fact::Number(number) => Value::from(*number),
            Fact::Texts(pairs) => {
                Value::map(pairs.iter().map(|(key, text)| (key.as_str(), text.as_str().into())))
            }
            Fact::Amounts(pairs) => Value::map_or(
                pairs.iter().map(|(key, amount)| (key.as_str(), (*amount).into())),
                0.into(),
            ),
        };
        Value::map(self.0.iter().zip(&facts.0).map(|((field, _), fact)| (*field, value(fact))))
    }
}
