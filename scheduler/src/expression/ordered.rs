//! Kubernetes' two ordered types, quantities and semantic versions, with their functions.

use std::{any::Any, cmp::Ordering, sync::LazyLock};

use cel::{
    DeclarationError, Env, ExecutionError, add_member_overload, add_overload,
    common::{
        types::{CelBool, CelDouble, CelInt, CelString, Type},
        value::{StaticVal, Val},
    },
};

use crate::quantity::Quantity;

type Fallible<T> = Result<T, ExecutionError>;

/// A quantity, in thousandths.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Amount(i128);

/// A version without its build metadata, which takes no part in comparisons.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version(semver::Version);

impl From<Quantity> for Amount {
    fn from(quantity: Quantity) -> Self {
        Self(quantity.signed_millis())
    }
}

impl From<semver::Version> for Version {
    fn from(version: semver::Version) -> Self {
        Self(semver::Version { build: semver::BuildMetadata::EMPTY, ..version })
    }
}

macro_rules! opaque {
    ($type:ident, $name:literal) => {
        impl Val for $type {
            fn get_type(&self) -> &Type {
                Self::cel_type()
            }

            fn cel_type() -> &'static Type {
                static TYPE: LazyLock<Type> = LazyLock::new(|| Type::new_opaque_type($name));
                &TYPE
            }

            fn equals(&self, other: &dyn Val) -> bool {
                other.downcast_ref() == Some(self)
            }

            fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
                Box::new(self.clone())
            }

            fn as_any(&self) -> Option<&dyn Any> {
                Some(self)
            }
        }

        impl StaticVal for $type {}
    };
}

opaque!(Amount, "kubernetes.Quantity");
opaque!(Version, "kubernetes.Semver");

pub(super) fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    add_overload!(env, fn quantity: (CelString) -> Result<Amount>)?;
    add_overload!(env, fn is_quantity: (CelString) -> CelBool)?;
    add_overload!(env, fn sign: (Amount) -> CelInt)?;
    add_member_overload!(env, fn sign: (Amount) -> CelInt)?;
    add_member_overload!(env, fn compare_to: (Amount, Amount) -> CelInt)?;
    add_member_overload!(env, fn is_greater_than: (Amount, Amount) -> CelBool)?;
    add_member_overload!(env, fn is_less_than: (Amount, Amount) -> CelBool)?;
    add_member_overload!(env, fn add: (Amount, Amount) -> Amount)?;
    add_member_overload!(env, fn sub: (Amount, Amount) -> Amount)?;
    add_member_overload!(env, fn add_units: (Amount, CelInt) -> Amount, name = "add")?;
    add_member_overload!(env, fn sub_units: (Amount, CelInt) -> Amount, name = "sub")?;
    add_member_overload!(env, fn is_integer: (Amount) -> CelBool)?;
    add_member_overload!(env, fn as_integer: (Amount) -> Result<CelInt>)?;
    add_member_overload!(env, fn as_approximate_float: (Amount) -> CelDouble)?;

    add_overload!(env, fn strict: (CelString) -> Result<Version>, name = "semver")?;
    add_overload!(env, fn version: (CelString, CelBool) -> Result<Version>, name = "semver")?;
    add_overload!(env, fn is_strict: (CelString) -> CelBool, name = "isSemver")?;
    add_overload!(env, fn is_version: (CelString, CelBool) -> CelBool, name = "isSemver")?;
    add_member_overload!(env, fn compare_to: (Version, Version) -> CelInt)?;
    add_member_overload!(env, fn is_greater_than: (Version, Version) -> CelBool)?;
    add_member_overload!(env, fn is_less_than: (Version, Version) -> CelBool)?;
    add_member_overload!(env, fn major: (Version) -> CelInt)?;
    add_member_overload!(env, fn minor: (Version) -> CelInt)?;
    add_member_overload!(env, fn patch: (Version) -> CelInt)
}

fn compare_to<T: Ord>(this: &T, other: &T) -> CelInt {
    (this.cmp(other) as i64).into()
}

fn is_greater_than<T: Ord>(this: &T, other: &T) -> CelBool {
    (this.cmp(other) == Ordering::Greater).into()
}

fn is_less_than<T: Ord>(this: &T, other: &T) -> CelBool {
    is_greater_than(other, this)
}

fn quantity(text: &CelString<'_>) -> Fallible<Amount> {
    let parsed = text.inner().parse::<Quantity>();
    parsed.map(Amount::from).map_err(|error| ExecutionError::function_error("quantity", error))
}

fn is_quantity(text: &CelString<'_>) -> CelBool {
    quantity(text).is_ok().into()
}

fn sign(this: &Amount) -> CelInt {
    compare_to(this, &Amount(0))
}

fn add(this: &Amount, other: &Amount) -> Amount {
    Amount(this.0.saturating_add(other.0))
}

fn sub(this: &Amount, other: &Amount) -> Amount {
    Amount(this.0.saturating_sub(other.0))
}

fn add_units(this: &Amount, units: &CelInt) -> Amount {
    add(this, &Amount(i128::from(*units.inner()) * 1000))
}

fn sub_units(this: &Amount, units: &CelInt) -> Amount {
    sub(this, &Amount(i128::from(*units.inner()) * 1000))
}

fn is_integer(this: &Amount) -> CelBool {
    as_integer(this).is_ok().into()
}

fn as_integer(this: &Amount) -> Fallible<CelInt> {
    let units = i64::try_from(this.0 / 1000).ok().filter(|_| this.0 % 1000 == 0);
    let error = || ExecutionError::function_error("asInteger", "the quantity is not an integer");
    units.map(CelInt::from).ok_or_else(error)
}

fn as_approximate_float(this: &Amount) -> CelDouble {
    (this.0 as f64 / 1000.0).into()
}

pub(super) fn strict(text: &CelString<'_>) -> Fallible<Version> {
    version(text, &false.into())
}

fn version(text: &CelString<'_>, normalize: &CelBool) -> Fallible<Version> {
    let text = text.inner();
    let parsed = if *normalize.inner() { normalized(text).parse() } else { text.parse() };
    parsed.map(|version: semver::Version| version.into()).map_err(|error| {
        ExecutionError::function_error("semver", format!("{text:?} is not a version: {error}"))
    })
}

/// Forgives a leading `v`, leading zeros and missing numbers: `v01.2` is `1.2.0`.
fn normalized(text: &str) -> String {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (numbers, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
    let plain = |part: &str| part.parse::<u64>().map_or_else(|_| part.into(), |it| it.to_string());
    let mut parts: Vec<_> = numbers.split('.').map(plain).collect();
    if suffix.is_empty() {
        parts.resize(parts.len().max(3), "0".into());
    }
    parts.join(".") + suffix
}

fn is_strict(text: &CelString<'_>) -> CelBool {
    strict(text).is_ok().into()
}

fn is_version(text: &CelString<'_>, normalize: &CelBool) -> CelBool {
    version(text, normalize).is_ok().into()
}

fn major(this: &Version) -> CelInt {
    this.0.major.cast_signed().into()
}

fn minor(this: &Version) -> CelInt {
    this.0.minor.cast_signed().into()
}

fn patch(this: &Version) -> CelInt {
    this.0.patch.cast_signed().into()
}
