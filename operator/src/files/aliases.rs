//! Refuses YAML whose anchors and aliases stand for too much, before any of it is built.
//!
//! The deserializer has limits too, but it meets one only after it has built all that the limit
//! allows, which takes seconds and most of a gigabyte. Here sizes are only added up.

use std::collections::HashMap;

use serde_saphyr::granit_parser::{Event, Parser};

/// The values that aliases may stand for in one object. etcd takes no object that is much larger.
const MAX_IN_OBJECT: usize = 250_000;
/// The same for a whole file. A larger file may have one for each of its bytes.
const MAX_IN_FILE: usize = 5_000_000;
/// The values under one document's anchors, each counted once for every anchor above it.
const MAX_ANCHORED: usize = 500_000;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Excess {
    #[error("aliases expand past the limit of {MAX_IN_OBJECT} values in one object")]
    InObject,
    #[error("aliases expand past the limit of {0} values in one file")]
    InFile(usize),
    #[error("anchors hold more than the limit of {MAX_ANCHORED} values in one document")]
    Anchored,
}

/// What the aliases of a file's documents have stood for so far.
pub(super) struct Expansion {
    values: usize,
    limit: usize,
}

/// A map or a list whose end is still to come.
struct Collection {
    anchor: usize,
    /// How many values came before it.
    start: usize,
    is_list_of_objects: bool,
}

impl Expansion {
    pub(super) fn new(file_len: usize) -> Self {
        Self { values: 0, limit: MAX_IN_FILE.max(file_len) }
    }

    /// Adds a document, or gives the line at which it passes a limit. A syntax error ends the count,
    /// and is left for the deserializer to report.
    pub(super) fn add(&mut self, document: &str) -> Result<(), (usize, Excess)> {
        if !document.contains('&') {
            return Ok(());
        }
        let (mut open, mut sizes) = (Vec::<Collection>::new(), HashMap::new());
        let (mut values, mut in_object, mut anchored) = (0, 0, 0);
        let mut follows_items_key = false;
        for (event, span) in Parser::new_from_str(document).map_while(Result::ok) {
            if open.last().is_some_and(|parent| parent.is_list_of_objects) {
                in_object = 0;
            }
            let mut is_items_key = false;
            // The anchor and the size of the value that this event completes.
            let (anchor, size) = match event {
                Event::Scalar { value, anchor_id, .. } => {
                    is_items_key = value == "items";
                    values += 1;
                    (anchor_id, 1)
                }
                Event::Alias { anchor_id, .. } => {
                    let size = sizes.get(&anchor_id).copied().unwrap_or(1);
                    (values, in_object) = (values + size, in_object + size);
                    self.values += size;
                    (0, size)
                }
                Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                    let is_list_of_objects = matches!(event, Event::SequenceStart { .. })
                        && (open.is_empty() || open.len() == 1 && follows_items_key);
                    open.push(Collection { anchor: anchor_id, start: values, is_list_of_objects });
                    values += 1;
                    (0, 0)
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                    open.pop().map_or((0, 0), |ended| (ended.anchor, values - ended.start))
                }
                _ => continue,
            };
            follows_items_key = is_items_key;
            // The parser numbers anchors from 1.
            if anchor != 0 {
                sizes.insert(anchor, size);
                anchored += size;
            }
            let excess = if in_object > MAX_IN_OBJECT {
                Excess::InObject
            } else if self.values > self.limit {
                Excess::InFile(self.limit)
            } else if anchored > MAX_ANCHORED {
                Excess::Anchored
            } else {
                continue;
            };
            return Err((span.start.line(), excess));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_limit_is_met_by_counting_alone() {
        let thousand = format!("a: &a [{}]\n", "x,".repeat(999));
        let in_one = |uses: usize| format!("{thousand}b: [{}]", "*a,".repeat(uses));
        let in_items = |uses: usize| format!("{thousand}items:\n{}", "- {b: *a}\n".repeat(uses));
        let opening: String = (0..100).map(|level| format!("&a{level} [")).collect();
        let nested = format!("a: {opening}{}{}", "x,".repeat(5000), "]".repeat(100));
        for (document, expected) in [
            (in_one(250), Ok(())),
            (in_one(251), Err((2, Excess::InObject))),
            (in_items(5000), Ok(())),
            (in_items(5001), Err((5003, Excess::InFile(MAX_IN_FILE)))),
            (nested, Err((1, Excess::Anchored))),
        ] {
            assert_eq!(Expansion::new(document.len()).add(&document), expected, "{document:.60}");
        }
    }
}
