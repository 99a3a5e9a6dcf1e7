//! The line of each key and list item of a document.
//!
//! An outline goes only as far into its document as messages have needed, and at least doubles when
//! it must go further. So one message about the start of a large file is cheap, and a message about
//! each of its objects costs a few passes in all.

use std::collections::HashMap;

use berth_crds::Segment;
use serde_saphyr::granit_parser::{Event, Parser};

/// The index of an entry in the order of the text, from 1. The document's root is 0.
type Id = u32;

#[derive(Debug, Default)]
pub(super) struct Outline {
    /// Sorted, so that a parent's child can be found by its step.
    entries: Vec<Entry>,
    keys: HashMap<String, u32>,
    root_line: Option<usize>,
    /// The entries that were open where the walk stopped, if that was before the document's end.
    unfinished: Option<Vec<Id>>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    parent: Id,
    step: Step,
    id: Id,
    line: u32,
}

/// A [`Segment`] in a few bytes. The limit on a file's size keeps every number within 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Field(u32),
    Index(u32),
}

impl Outline {
    /// Extends the outline, if need be, so that it holds everything within the value at `path`.
    pub(super) fn cover(&mut self, text: &str, path: &[Segment]) {
        if !self.covers(path) {
            *self = Self::of(text, path);
        }
    }

    /// The line of the field at `path`. One that is absent, or comes from an alias, gets its parent's.
    pub(super) fn line(&self, path: &[Segment]) -> usize {
        self.along(path).last().map(|entry| entry.line as usize).or(self.root_line).unwrap_or(1)
    }

    fn covers(&self, path: &[Segment]) -> bool {
        let is_finished = |open: &Vec<Id>| {
            self.along(path).last().is_some_and(|nearest| !open.contains(&nearest.id))
        };
        self.root_line.is_some() && self.unfinished.as_ref().is_none_or(is_finished)
    }

    /// The entries on the way to `path`, as far as they exist.
    fn along(&self, path: &[Segment]) -> impl Iterator<Item = &Entry> {
        path.iter().scan(0, |parent, segment| {
            let step = match segment {
                Segment::Field(name) => Step::Field(*self.keys.get(name)?),
                Segment::Index(index) => Step::Index(*index as u32),
            };
            let wanted = (*parent, step);
            let at = self.entries.partition_point(|it| (it.parent, it.step) < wanted);
            let entry = self.entries.get(at).filter(|it| (it.parent, it.step) == wanted)?;
            *parent = entry.id;
            Some(entry)
        })
    }

    /// Walks past the value at `wanted`, and as far again.
    fn of(text: &str, wanted: &[Segment]) -> Self {
        let (mut outline, mut open) = (Self::default(), Vec::new());
        let mut last_inside = None;
        let is_whole = walk(text, |path, line| {
            let Some((segment, parents)) = path.split_last() else {
                outline.root_line.get_or_insert(line);
                return true;
            };
            let step = match segment {
                Segment::Field(name) => {
                    let next = outline.keys.len() as u32;
                    Step::Field(*outline.keys.entry(name.clone()).or_insert(next))
                }
                Segment::Index(index) => Step::Index(*index as u32),
            };
            open.truncate(parents.len());
            let (parent, id) = (open.last().copied().unwrap_or(0), outline.entries.len() as Id + 1);
            outline.entries.push(Entry { parent, step, id, line: line as u32 });
            open.push(id);
            if path.starts_with(wanted) {
                last_inside = Some(id);
            }
            last_inside.is_none_or(|last| id / 2 < last)
        });
        outline.entries.sort_unstable();
        Self { unfinished: (!is_whole).then_some(open), ..outline }
    }
}

/// What the next value in an open collection is.
enum Next {
    Key,
    Value,
    Item(usize),
}

/// Calls `at` with the path and the line of the root and of each key and list item. Returns false as
/// soon as `at` does. JSON is YAML too. Whatever the parser refuses ends the walk, and leaves the
/// lines less exact.
fn walk(text: &str, mut at: impl FnMut(&[Segment], usize) -> bool) -> bool {
    let mut open: Vec<Next> = Vec::new();
    let mut path: Vec<Segment> = Vec::new();
    for (event, span) in Parser::new_from_str(text).map_while(Result::ok) {
        let (key, opens) = match event {
            Event::Scalar { value, .. } => (value, None),
            Event::Alias { .. } => ("".into(), None),
            Event::MappingStart { .. } => ("".into(), Some(Next::Key)),
            Event::SequenceStart { .. } => ("".into(), Some(Next::Item(0))),
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => {
                open.pop();
                continue;
            }
            _ => continue,
        };
        let parents = open.len().saturating_sub(1);
        let mut is_value_of_key = false;
        if let Some(next) = open.last_mut() {
            let (segment, following) = match *next {
                Next::Key => (Some(Segment::Field(key.into_owned())), Next::Value),
                Next::Value => (None, Next::Key),
                Next::Item(index) => (Some(Segment::Index(index)), Next::Item(index + 1)),
            };
            (*next, is_value_of_key) = (following, segment.is_none());
            if let Some(segment) = segment {
                path.truncate(parents);
                path.push(segment);
            }
        }
        if !is_value_of_key && !at(&path, span.start.line()) {
            return false;
        }
        open.extend(opens);
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::field;

    #[test]
    fn a_message_about_every_item_of_a_list_takes_a_few_passes() {
        let text = format!("kind: List\nitems:\n{}", "- name: a\n  spec: {b: 1}\n".repeat(1000));
        let (mut outline, mut walked) = (Outline::default(), 0);
        for index in 0..1000 {
            let item = field("items").index(index);
            if !outline.covers(item.segments()) {
                outline.cover(&text, item.segments());
                walked += outline.entries.len();
            }
            assert!(index > 0 || walked < 20, "the first item took {walked} entries");
            let line = |name| outline.line(item.field("spec").field(name).segments());
            assert_eq!([line("b"), line("absent")], [4 + 2 * index; 2]);
        }
        assert!(walked < 3 * outline.entries.len(), "{walked}");
    }
}
