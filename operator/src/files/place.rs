//! Where an object stands in its file, and on which lines its fields are.

use std::{
    fmt::Display,
    ops::Range,
    sync::{Arc, Mutex, PoisonError},
};

use berth_crds::{FieldPath, Segment};

use super::{
    message::Message,
    outline::Outline,
    source::{Lines, Source},
};

/// A value in a document of a file.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    source: Arc<Source>,
    document: Arc<Document>,
    path: FieldPath,
}

/// What the places of one document share.
#[derive(Debug)]
struct Document {
    range: Range<usize>,
    outline: Mutex<Outline>,
}

impl Place {
    pub(super) fn document(source: &Arc<Source>, range: Range<usize>) -> Self {
        let document = Arc::new(Document { range, outline: Mutex::default() });
        Self { source: Arc::clone(source), document, path: FieldPath::default() }
    }

    pub(crate) fn field(&self, name: &str) -> Self {
        Self { path: self.path.field(name), ..self.clone() }
    }

    pub(crate) fn index(&self, index: usize) -> Self {
        Self { path: self.path.index(index), ..self.clone() }
    }

    /// The place of the field at `path` below this one.
    pub(super) fn at(&self, path: &FieldPath) -> Self {
        let path = self.path.segments().iter().chain(path.segments()).cloned().collect();
        Self { path, ..self.clone() }
    }

    /// The file's name, and the line on which this value begins.
    pub(crate) fn file_and_line(&self) -> (&str, usize) {
        (&self.source.name, self.lines(&[FieldPath::default()])[0])
    }

    pub(super) fn is_from_folder(&self) -> bool {
        self.source.from_folder
    }

    /// A message about this value as a whole.
    pub(crate) fn message(&self, text: impl Display) -> Message {
        self.source.message(Some(self.file_and_line().1), text)
    }

    /// A message about one field, which it names.
    pub(crate) fn message_at(&self, path: &FieldPath, text: impl Display) -> Message {
        self.messages([(path.clone(), text)]).swap_remove(0)
    }

    /// As [`Self::message_at`] for many fields, in the order of the text.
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
        let lines = if is_literal_block { Lines::After(line) } else { Lines::Within(line) };
        Source::new(self.source.name.clone(), text.to_owned(), lines)
    }

    /// The line of each field. One that is absent, or comes from an alias, gets its parent's.
    fn lines(&self, paths: &[FieldPath]) -> Vec<usize> {
        let (Document { range, outline }, own) = (&*self.document, self.path.segments());
        let mut outline = outline.lock().unwrap_or_else(PoisonError::into_inner);
        outline.cover(&self.source.text[range.clone()], own);
        let in_document = paths.iter().map(|path| outline.line(&[own, path.segments()].concat()));
        in_document.map(|line| self.source.line(range.start, line)).collect()
    }
}

/// `a.b.c` as a path.
pub(crate) fn field(dotted: &str) -> FieldPath {
    dotted.split('.').fold(FieldPath::default(), |path, name| path.field(name))
}

pub(super) fn field_path(path: &serde_path_to_error::Path) -> FieldPath {
    let segments = path.iter().filter_map(|segment| match segment {
        serde_path_to_error::Segment::Seq { index } => Some(Segment::Index(*index)),
        serde_path_to_error::Segment::Map { key } => Some(Segment::Field(key.clone())),
        _ => None,
    });
    segments.collect()
}
