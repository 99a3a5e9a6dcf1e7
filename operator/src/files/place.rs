//! Where an object stands in its file, and on which lines its fields are.

use std::{collections::BTreeMap, fmt::Display, ops::Range, sync::Arc};

use berth_crds::{FieldPath, Segment};
use serde_saphyr::granit_parser::{Event, Parser};

use super::{
    message::Message,
    source::{Lines, Source},
};

/// A value in a document of a file.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    source: Arc<Source>,
    document: Range<usize>,
    path: FieldPath,
}

impl Place {
    pub(super) fn document(source: &Arc<Source>, document: Range<usize>) -> Self {
        Self { source: Arc::clone(source), document, path: FieldPath::default() }
    }

    pub(crate) fn field(&self, name: &str) -> Self {
        Self { path: self.path.field(name), ..self.clone() }
    }

    pub(crate) fn index(&self, index: usize) -> Self {
        Self { path: self.path.index(index), ..self.clone() }
    }

    pub(super) fn is_from_folder(&self) -> bool {
        self.source.from_folder
    }

    /// A message about this value as a whole.
    pub(crate) fn message(&self, text: impl Display) -> Message {
        self.source.message(Some(self.lines(&[FieldPath::default()])[0]), text)
    }

    /// A message about one field, which it names.
    pub(crate) fn message_at(&self, path: &FieldPath, text: impl Display) -> Message {
        self.messages([(path.clone(), text)]).swap_remove(0)
    }

    /// As [`Self::message_at`] for many fields, in one pass over the text and in its order.
    pub(crate) fn messages<T: Display>(
        &self,
        about: impl IntoIterator<Item = (FieldPath, T)>,
    ) -> Vec<Message> {
        let (paths, texts): (Vec<_>, Vec<_>) = about.into_iter().unzip();
        if paths.is_empty() {
            return Vec::new();
        }
        let mut messages: Vec<_> = (self.lines(&paths).into_iter().zip(paths.iter().zip(texts)))
            .map(|(line, (path, text))| self.source.message(Some(line), format!("{path}: {text}")))
            .collect();
        messages.sort_by_key(|message| message.line);
        messages
    }

    /// `text`, the value of the field at `path`, as a source with this file's name and lines.
    pub(super) fn embed(&self, path: &FieldPath, text: &str) -> Source {
        let line = self.lines(std::slice::from_ref(path))[0];
        let key_line = self.source.text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
        let is_literal_block = key_line.split_whitespace().take(2).any(|it| it.starts_with('|'));
        Source {
            name: self.source.name.clone(),
            text: text.to_owned(),
            lines: if is_literal_block { Lines::After(line) } else { Lines::Within(line) },
            from_folder: false,
        }
    }

    /// The line of each field. One that is absent, or comes from an alias, gets its parent's.
    fn lines(&self, paths: &[FieldPath]) -> Vec<usize> {
        let own = self.path.segments();
        let paths: Vec<_> = paths.iter().map(|path| [own, path.segments()].concat()).collect();
        let mut found: BTreeMap<&[Segment], Option<usize>> =
            paths.iter().flat_map(|path| ancestors(path)).map(|path| (path, None)).collect();
        let mut entered = false;
        walk(&self.source.text[self.document.clone()], |path, line| {
            if let Some(slot) = found.get_mut(path) {
                slot.get_or_insert(line);
            }
            let inside = path.starts_with(own);
            entered |= inside;
            inside || !entered
        });
        let first = self.source.line(self.document.start, 0);
        let in_file = |line: usize| match self.source.lines {
            Lines::After(_) => first + line,
            Lines::Within(line) => line,
        };
        let line_of = |path| ancestors(path).find_map(|path| found[path]).unwrap_or(1);
        paths.iter().map(|path| in_file(line_of(path))).collect()
    }
}

/// `a.b.c` as a path.
pub(crate) fn field(dotted: &str) -> FieldPath {
    dotted.split('.').fold(FieldPath::default(), |path, name| path.field(name))
}

/// The path itself, its parent, and so on to the root.
fn ancestors(path: &[Segment]) -> impl Iterator<Item = &[Segment]> {
    (0..=path.len()).rev().map(|len| &path[..len])
}

/// What the next value in an open collection is.
enum Next {
    Key,
    Value,
    Item(usize),
}

/// Calls `at` with the path and the line of each key and list item, while it answers true. JSON
/// is YAML too. Whatever the parser refuses ends the walk, and leaves the lines less exact.
fn walk(text: &str, mut at: impl FnMut(&[Segment], usize) -> bool) {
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
        if let Some(next) = open.last_mut() {
            let (segment, following) = match *next {
                Next::Key => (Some(Segment::Field(key.into_owned())), Next::Value),
                Next::Value => (None, Next::Key),
                Next::Item(index) => (Some(Segment::Index(index)), Next::Item(index + 1)),
            };
            *next = following;
            if let Some(segment) = segment {
                path.truncate(parents);
                path.push(segment);
            }
        }
        if !at(&path, span.start.line()) {
            return;
        }
        open.extend(opens);
    }
}
