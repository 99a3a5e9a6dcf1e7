//! Resources and amounts of them.

use std::{collections::BTreeMap, sync::LazyLock};

use super::{List, Quantity, is_extended, sorted::value_of};
use crate::Symbol;

pub(crate) static CPU: LazyLock<Symbol> = LazyLock::new(|| "cpu".into());
pub(crate) static MEMORY: LazyLock<Symbol> = LazyLock::new(|| "memory".into());
pub(crate) static EPHEMERAL_STORAGE: LazyLock<Symbol> =
    LazyLock::new(|| "ephemeral-storage".into());

/// Followed by a device class's name, it is a resource that the class backs without saying so.
pub(crate) const IMPLICIT_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

/// Exact quantities by resource, as an object states them.
pub(super) type Quantities = BTreeMap<Symbol, Quantity>;

/// Whether this is a resource that kube-scheduler counts, other than cpu, memory and storage.
pub(crate) fn is_scalar(name: &str) -> bool {
    is_extended(name)
        || name.contains("kubernetes.io/")
        || name.starts_with("hugepages-")
        || name.starts_with("attachable-volumes-")
}

/// Millicores of cpu, and whole units of anything else.
pub(super) fn in_units(resource: &Symbol, quantity: Quantity) -> i64 {
    if *resource == *CPU { quantity.to_millis() } else { quantity.to_units() }
}

/// The way back from [`in_units`]: exact, and in a form that the API server accepts.
pub(crate) fn as_quantity(resource: &Symbol, amount: i128) -> String {
    let is_bytes =
        [&*MEMORY, &*EPHEMERAL_STORAGE].contains(&resource) || resource.starts_with("hugepages-");
    let units: &[(&str, i128)] = match is_bytes {
        true => &[
            ("Ti", 1 << 40),
            ("Gi", 1 << 30),
            ("G", 1_000_000_000),
            ("Mi", 1 << 20),
            ("M", 1_000_000),
        ],
        false if *resource == *CPU => &[("", 1000), ("m", 1)],
        false => &[],
    };
    match units.iter().find(|(_, unit)| amount > 0 && amount % unit == 0) {
        Some((suffix, unit)) => format!("{}{suffix}", amount / unit),
        None => amount.to_string(),
    }
}

/// Positive amounts of the resources that count: millicores of cpu, whole units of the rest.
///
/// `i64::MAX` stands for any amount that is too large to hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Amounts(List<(Symbol, i64)>);

impl Amounts {
    pub(super) fn new(quantities: &Quantities) -> Self {
        let counted = |name: &Symbol| {
            [&*CPU, &*MEMORY, &*EPHEMERAL_STORAGE].contains(&name) || is_scalar(name)
        };
        let all = quantities.iter().filter(|(name, _)| counted(name));
        let all = all.map(|(name, quantity)| (name.clone(), in_units(name, *quantity)));
        // Most objects have only resources that count, and the list then needs no shrinking.
        let mut amounts = Vec::with_capacity(quantities.len());
        amounts.extend(all.filter(|(_, amount)| *amount > 0));
        Self(amounts.into_iter().collect())
    }

    pub(crate) fn get(&self, resource: &Symbol) -> i64 {
        value_of(&self.0, resource).copied().unwrap_or(0)
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// In the order of their names.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&Symbol, i64)> {
        self.0.iter().map(|(name, amount)| (name, *amount))
    }

    /// Whether some amount here is larger than `other`'s.
    pub(crate) fn exceeds(&self, other: &Self) -> bool {
        self.iter().any(|(name, amount)| amount > other.get(name))
    }
}

impl FromIterator<(Symbol, i64)> for Amounts {
    fn from_iter<I: IntoIterator<Item = (Symbol, i64)>>(amounts: I) -> Self {
        let sorted: BTreeMap<_, _> =
            amounts.into_iter().filter(|(_, amount)| *amount > 0).collect();
        Self(sorted.into_iter().collect())
    }
}
