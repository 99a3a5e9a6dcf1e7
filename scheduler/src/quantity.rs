//! Kubernetes quantities, such as `1500m`, `2Gi` and `3e9`.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, de};

/// A quantity in thousandths, rounded up as the API server rounds it. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Quantity {
    millis: i128,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0:?} is not a quantity, such as 250m, 1.5 or 2Gi")]
pub(crate) struct NotAQuantity(String);

impl Quantity {
    pub(crate) const fn from_millis(millis: i128) -> Self {
        Self { millis }
    }

    pub(crate) fn saturating_add(self, other: Self) -> Self {
        Self { millis: self.millis.saturating_add(other.millis) }
    }

    pub(crate) fn signed_millis(self) -> i128 {
        self.millis
    }

    /// In thousandths, from 0 to `i64::MAX`.
    pub(crate) fn to_millis(self) -> i64 {
        self.millis.max(0).try_into().unwrap_or(i64::MAX)
    }

    /// In whole units, rounded up, from 0 to `i64::MAX`.
    pub(crate) fn to_units(self) -> i64 {
        self.millis.max(0).cast_unsigned().div_ceil(1000).try_into().unwrap_or(i64::MAX)
    }
}

/// A quantity such as `1500m` or `2Gi` in thousandths, from 0 to `i64::MAX`.
pub fn parse_millis(text: &str) -> Option<i64> {
    text.parse().ok().map(Quantity::to_millis)
}

/// The powers of two and of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(u32, i64)> {
    const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
    const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    if let Some((_, tens)) =
        DECIMAL.into_iter().zip((-9..).step_by(3)).find(|(name, _)| *name == suffix)
    {
        Some((0, tens))
    } else if let Some((_, twos)) =
        BINARY.into_iter().zip((10..).step_by(10)).find(|(name, _)| *name == suffix)
    {
        Some((twos, 0))
    } else {
        // Kubernetes takes an exponent of 64 bits and uses the lower 32. The kubelet and quotas
        // count `1e4294967296` as 1, so any other reading would misjudge the node's room.
        let exponent: i64 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
        Some((0, (exponent as i32).into()))
    }
}

fn parse(text: &str) -> Option<Quantity> {
    /// Leaves room in a `u128` for the largest binary suffix.
    const PRECISE_UP_TO: u128 = 10u128.pow(19);

    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (number, suffix) = unsigned.split_at(
        unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len()),
    );
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let (twos, mut tens) = scale(suffix)?;
    tens += 3 - i64::try_from(fraction.len()).ok()?;

    let (mut digits, mut inexact) = (0u128, false);
    for digit in whole.bytes().chain(fraction.bytes()).map(|byte| u128::from(byte - b'0')) {
        if digits < PRECISE_UP_TO {
            digits = digits * 10 + digit;
        } else {
            tens += 1;
            inexact |= digit != 0;
        }
    }
    let digits = (digits + u128::from(inexact)) << twos;
    let power = 10u128.saturating_pow(tens.unsigned_abs().min(64) as u32);
    let magnitude = if tens < 0 { digits.div_ceil(power) } else { digits.saturating_mul(power) };
    let millis = i128::try_from(magnitude).unwrap_or(i128::MAX);
    Some(Quantity { millis: if text.starts_with('-') { -millis } else { millis } })
}

impl FromStr for Quantity {
    type Err = NotAQuantity;

    fn from_str(text: &str) -> Result<Self, NotAQuantity> {
        parse(text.trim()).ok_or_else(|| NotAQuantity(text.into()))
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TextOrNumber;

        impl de::Visitor<'_> for TextOrNumber {
            type Value = Quantity;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a quantity, such as 250m, 1.5 or 2Gi")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
                text.parse().map_err(E::custom)
            }

            fn visit_i64<E>(self, units: i64) -> Result<Quantity, E> {
                Ok(Quantity::from_millis(i128::from(units) * 1000))
            }

            fn visit_u64<E>(self, units: u64) -> Result<Quantity, E> {
                Ok(Quantity::from_millis(i128::from(units) * 1000))
            }

            fn visit_f64<E: de::Error>(self, units: f64) -> Result<Quantity, E> {
                // The shortest decimal form is what the user wrote: 0.1 must not round up to 101m.
                self.visit_str(&units.to_string())
            }

            fn visit_unit<E>(self) -> Result<Quantity, E> {
                Ok(Quantity::default())
            }
        }

        deserializer.deserialize_any(TextOrNumber)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_notation_is_read_in_thousandths_rounded_up() {
        for (json, millis) in [
            (r#""1500m""#, 1500),
            (r#""0.25""#, 250),
            (r#"".5""#, 500),
            (r#""+2.""#, 2000),
            (r#""-1""#, -1000),
            (r#""1n""#, 1),
            (r#""1001u""#, 2),
            (r#""1k""#, 1_000_000),
            (r#""1.5Gi""#, 1_610_612_736_000),
            (r#""3e9""#, 3_000_000_000_000),
            (r#""12E-1""#, 1200),
            (r#""1E""#, 10i128.pow(21)),
            (r#""1.00000000000000000000000000000000000000000001""#, 1001),
            (r#""1e-999999""#, 1),
            (r#""0e999999""#, 0),
            (r#""1e999999""#, i128::MAX),
            (r#""99999999999999999999999999999999999999999Ei""#, i128::MAX),
            (r#""1e4294967296""#, 1000),
            (r#""1e-4294967294""#, 100_000),
            ("2", 2000),
            ("0.1", 100),
        ] {
            assert_eq!(serde_json::from_str::<Quantity>(json).unwrap().millis, millis, "{json}");
        }
    }

    #[test]
    fn what_is_not_a_quantity_is_refused() {
        for text in ["", ".", "Gi", "1GB", "1K", "1.2.3", "1 Gi", "1e", "--1", "1e1.5", "１"] {
            assert_eq!(text.parse::<Quantity>(), Err(NotAQuantity(text.into())));
        }
    }

    #[test]
    fn amounts_too_large_for_an_integer_saturate() {
        let huge: Quantity = "50E".parse().unwrap();
        assert_eq!((huge.to_units(), huge.to_millis()), (i64::MAX, i64::MAX));
    }

    #[test]
    fn fuzzed_quantities_agree_with_floating_point() {
        let corpus = berth_fuzz::Corpus {
            samples: &["1500m", "-0.25", "1.5Gi", "3e9", "12E-1", "+2.k", "100n"],
            tokens: &["e", "E", "-", "+", ".", "Ki", "Ei", "m", "000000000000", " "],
        };
        corpus.fuzz(20_000, |input| {
            let text = String::from_utf8_lossy(input);
            let Ok(Quantity { millis }) = text.parse() else { return false };
            let mut spelt = text.trim().to_owned();
            let mut factor = 1000.0;
            for (suffix, worth) in [("Ki", 1024.0), ("Gi", 2f64.powi(30)), ("m", 1e-3), ("k", 1e3)]
            {
                if let Some(number) = spelt.strip_suffix(suffix) {
                    (spelt, factor) = (number.to_owned(), factor * worth);
                }
            }
            let wraps = spelt.split_once(['e', 'E']).is_some_and(|it| it.1.parse::<i32>().is_err());
            if let Some(number) = spelt.parse::<f64>().ok().filter(|_| !wraps) {
                let expected = (number * factor).clamp(i128::MIN as f64, i128::MAX as f64);
                assert!(
                    (millis as f64 - expected).abs() <= 1.0 + expected.abs() * 1e-12,
                    "{millis}"
                );
            }
            true
        });
    }
}
