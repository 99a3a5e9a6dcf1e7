//! JSON that no schema describes, such as a plugin's own arguments or a driver's parameters.
//!
//! The API server stores such JSON nested thousands of levels deep, and with escapes for half a
//! surrogate pair. serde_json refuses both, and its error would lose the whole object.

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Value, value::RawValue};

/// The most levels of maps and lists that berth passes on.
pub const MAX_NESTING: usize = 100;
/// Below serde_json's limit of 128, and above [`MAX_NESTING`] plus the depth of any open field. So
/// a field that has lost something is always too deep.
const KEPT_NESTING: usize = 120;

/// Any JSON value. Half a surrogate pair becomes U+FFFD, as it does in Go. What is nested far
/// beyond [`MAX_NESTING`] becomes null, so check [`is_too_deep`] before passing a part of it on.
#[derive(Debug)]
pub struct OpenJson(pub Value);

impl<'de> Deserialize<'de> for OpenJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        serde_json::from_slice(&readable(raw.get().as_bytes())).map(Self).map_err(Error::custom)
    }
}

/// Whether `value` is nested deeper than [`MAX_NESTING`].
pub fn is_too_deep(value: &Value) -> bool {
    fn exceeds(value: &Value, levels: usize) -> bool {
        match value {
            Value::Array(items) => levels == 0 || items.iter().any(|it| exceeds(it, levels - 1)),
            Value::Object(map) => levels == 0 || map.values().any(|it| exceeds(it, levels - 1)),
            _ => false,
        }
    }
    exceeds(value, MAX_NESTING)
}

/// Rewrites valid JSON in one pass, without recursion.
fn readable(mut json: &[u8]) -> Vec<u8> {
    let mut kept = Vec::with_capacity(json.len());
    let (mut depth, mut in_string) = (0, false);
    while let Some(&byte) = json.first() {
        let (length, token) = if byte == b'\\' { escape(json) } else { (1, &json[..1]) };
        in_string ^= byte == b'"';
        if !in_string && matches!(byte, b'[' | b'{') {
            depth += 1;
            if depth == KEPT_NESTING + 1 {
                kept.extend_from_slice(b"null");
            }
        }
        if depth <= KEPT_NESTING {
            kept.extend_from_slice(token);
        }
        if !in_string && matches!(byte, b']' | b'}') {
            depth -= 1;
        }
        json = &json[length..];
    }
    kept
}

/// The length of the escape with which `json` begins, and what to write for it.
fn escape(json: &[u8]) -> (usize, &[u8]) {
    let code_unit = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(br"\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    match (code_unit(0), code_unit(6)) {
        (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => (12, &json[..12]),
        (Some(0xd800..=0xdfff), _) => (6, br"\ufffd"),
        _ => (2, &json[..2]),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(json: &str) -> Value {
        serde_json::from_str::<OpenJson>(json).unwrap().0
    }

    #[test]
    fn only_half_a_surrogate_pair_is_replaced() {
        for (json, text) in [
            (r#""\ud83d\ude00""#, "😀"),
            (r#""\ud83d""#, "\u{fffd}"),
            (r#""\uDE00\ud83d\ud83d\ude00\n""#, "\u{fffd}\u{fffd}😀\n"),
            (r#""\\ud83d\"\u00e9\\""#, r#"\ud83d"é\"#),
        ] {
            assert_eq!(read(&format!("{{{json}:{json}}}")), json!({text: text}), "{json}");
        }
    }

    #[test]
    fn any_depth_is_read_and_costs_no_other_field() {
        for depth in [1, MAX_NESTING, MAX_NESTING + 1, KEPT_NESTING, 130, 100_000] {
            let deep = format!(r#"{}"]\"[["{}"#, "[".repeat(depth), "]".repeat(depth));
            let value = read(&format!(r#"{{"deep":{deep},"next":[1]}}"#));
            assert_eq!(value["next"], json!([1]), "{depth}");
            assert_eq!(is_too_deep(&value["deep"]), depth > MAX_NESTING, "{depth}");
            assert!(depth > MAX_NESTING || serde_json::to_string(&value["deep"]).unwrap() == deep);
        }
    }
}
