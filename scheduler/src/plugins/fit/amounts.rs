//! Amounts of resources, as people read and write them.

use crate::{
    Symbol,
    object::{CPU, EPHEMERAL_STORAGE, MEMORY},
};

const KI: i64 = 1 << 10;
const MI: i64 = 1 << 20;
const GI: i64 = 1 << 30;
/// The largest first.
const BINARY: [(&str, i64); 6] =
    [("Ei", 1 << 60), ("Pi", 1 << 50), ("Ti", 1 << 40), ("Gi", GI), ("Mi", MI), ("Ki", KI)];
const DECIMAL: [(&str, i64); 3] =
    [("T", 1_000_000_000_000), ("G", 1_000_000_000), ("M", 1_000_000)];

/// An amount that somebody has asked for or set. It is exact if that takes at most four digits, as
/// it does when a person chose it, and is otherwise rounded up.
pub(crate) fn written(resource: &Symbol, amount: i64) -> String {
    // Huge pages come whole, so a rounded amount could not be asked for.
    let is_paged = resource.starts_with("hugepages-");
    let is_exact =
        |(_, unit): &(_, i64)| amount % unit == 0 && (amount / unit < 10_000 || is_paged);
    match amount {
        i64::MAX => "more than can be counted".into(),
        _ if *resource == *CPU && amount < 10_000 && amount % 1000 != 0 => format!("{amount}m"),
        _ if *resource == *CPU => decimal(amount.into(), 3),
        KI.. if is_bytes(resource) || is_paged => {
            match BINARY.into_iter().chain(DECIMAL).find(is_exact) {
                Some((suffix, unit)) => format!("{}{suffix}", amount / unit),
                None => in_largest_unit(amount, u128::div_ceil).0,
            }
        }
        _ => amount.to_string(),
    }
}

/// An amount that is left, rounded down, and what a pod that requests those words would get.
pub(super) fn at_most(resource: &Symbol, amount: i64) -> (String, i64) {
    match amount {
        KI.. if is_bytes(resource) && amount < i64::MAX => {
            in_largest_unit(amount, |amount, step| amount / step)
        }
        _ => (written(resource, amount), amount),
    }
}

/// What was probably meant by a request that even the `largest` node cannot meet, if it looks like
/// a slip of the unit: `500` or `500M` for `500m` of cpu, or `512Gi` for `512Mi`.
pub(super) fn meant(resource: &Symbol, asked: i64, largest: i64) -> Option<i64> {
    // People do ask for somewhat more than any node has, and mean it.
    let is_far_off = asked / 2 > largest;
    let meant = if *resource == *CPU {
        // Other containers may add millicores of their own.
        let (cores, millis) = (asked / 1000, asked % 1000);
        let suffix = [MI, 1_000_000].into_iter().find(|unit| cores % unit == 0).unwrap_or(1);
        (cores >= 100 && (is_far_off || cores % 50 == 0)).then_some(cores / suffix + millis)
    } else if is_bytes(resource) && is_far_off {
        let steps = [(GI, KI), (1_000_000_000, 1000)];
        let step = steps.into_iter().find(|(unit, _)| asked % unit == 0 && asked / unit >= 100);
        step.map(|(_, step)| asked / step)
    } else {
        None
    };
    meant.filter(|meant| *meant <= largest && largest < asked)
}

fn is_bytes(resource: &Symbol) -> bool {
    [&*MEMORY, &*EPHEMERAL_STORAGE].contains(&resource)
}

/// With one decimal below 100, and none above. `divide` decides which way it is rounded.
fn in_largest_unit(bytes: i64, divide: fn(u128, u128) -> u128) -> (String, i64) {
    let (suffix, unit) = BINARY.into_iter().find(|(_, unit)| *unit <= bytes).unwrap_or(("", 1));
    let places = u32::from(bytes / unit < 100);
    let (scale, unit) = (10u128.pow(places), u128::from(unit.unsigned_abs()));
    let digits = divide(u128::from(bytes.unsigned_abs()) * scale, unit);
    // Kubernetes rounds a fraction of a byte up.
    let parsed = (digits * unit).div_ceil(scale).try_into().unwrap_or(i64::MAX);
    (decimal(digits.cast_signed(), places) + suffix, parsed)
}

/// `digits` with so many of them after the point, less any trailing zeros.
fn decimal(digits: i128, places: u32) -> String {
    let (scale, width) = (10i128.pow(places), places as usize);
    let text = format!("{}.{:0width$}", digits / scale, digits % scale);
    text.trim_end_matches('0').trim_end_matches('.').into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::quantity::Quantity;

    fn parsed(resource: &str, text: &str) -> i64 {
        let quantity: Quantity = text.parse().unwrap();
        if resource == "cpu" { quantity.to_millis() } else { quantity.to_units() }
    }

    #[test]
    fn a_request_is_exact_or_rounded_up_and_free_room_is_rounded_down() {
        for (resource, amount, asked, free) in [
            ("cpu", "3500m", "3500m", "3500m"),
            ("cpu", "100", "100", "100"),
            ("cpu", "95870m", "95.87", "95.87"),
            ("memory", "0", "0", "0"),
            ("memory", "682752Mi", "667Gi", "666Gi"),
            ("memory", "1500Mi", "1500Mi", "1.4Gi"),
            ("memory", "8Gi", "8Gi", "8Gi"),
            ("memory", "7G", "7G", "6.5Gi"),
            ("memory", "16283412Ki", "15.6Gi", "15.5Gi"),
            ("ephemeral-storage", "100Gi", "100Gi", "100Gi"),
            ("hugepages-2Mi", "10242Mi", "10242Mi", "10242Mi"),
            ("example.com/dongle", "1024", "1024", "1024"),
        ] {
            let (name, amount) = (&resource.into(), parsed(resource, amount));
            assert_eq!(written(name, amount), asked);
            assert_eq!(at_most(name, amount), (free.into(), parsed(resource, free)));
        }
    }

    #[test]
    fn only_a_request_that_another_unit_explains_is_a_slip() {
        for (resource, asked, largest, expected) in [
            ("cpu", "500", "64", Some("500m")),
            ("cpu", "100", "96", Some("100m")),
            ("cpu", "500100m", "64", Some("600m")),
            ("cpu", "250M", "4", Some("250m")),
            ("cpu", "250Mi", "4", Some("250m")),
            ("cpu", "128", "96", None),
            ("cpu", "64", "4", None),
            ("cpu", "100", "128", None),
            ("cpu", "9000", "4", None),
            ("memory", "512Gi", "64Gi", Some("512Mi")),
            ("memory", "500G", "64Gi", Some("500M")),
            ("memory", "4Ti", "64Gi", Some("4Gi")),
            ("memory", "128Gi", "120Gi", None),
            ("memory", "32Gi", "8Gi", None),
            ("example.com/dongle", "1000", "1", None),
        ] {
            let [asked, largest] = [asked, largest].map(|text| parsed(resource, text));
            let expected = expected.map(|text| parsed(resource, text));
            assert_eq!(meant(&resource.into(), asked, largest), expected, "{resource} {asked}");
        }
    }
}
