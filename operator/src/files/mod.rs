//! The one reader of users' files.
//!
//! ```text
//! paths ──► sources ──► documents ──► objects
//!           (text)      (JSON, YAML)  (a List gives its items, one at a time)
//! ```
//!
//! Each object comes out as JSON with its [`Place`]. Lines are not tracked while reading: a place
//! finds the line of a field afterwards, which only a message ever needs. So a file costs its text
//! and one object at a time, however many it holds.

pub(crate) mod cluster;
pub(crate) mod keep;
mod objects;
mod place;
pub(crate) mod profiles;
mod source;
mod syntax;

use std::{
    fmt::{self, Display},
    path::Path,
    sync::Arc,
};

use berth_crds::FieldPath;
use serde_json::Value;

pub(crate) use self::place::Place;
use self::source::Source;

/// One Kubernetes object of a file.
#[derive(Debug)]
pub(crate) struct Manifest {
    /// A map that has a `kind`.
    pub(crate) json: Value,
    pub(crate) place: Place,
}

impl Manifest {
    pub(crate) fn kind(&self) -> &str {
        self.json["kind"].as_str().unwrap_or_default()
    }

    pub(crate) fn api_version(&self) -> &str {
        self.json["apiVersion"].as_str().unwrap_or_default()
    }

    /// The API group, which is empty for the core kinds.
    pub(crate) fn group(&self) -> &str {
        self.api_version().split_once('/').map_or("", |(group, _)| group)
    }
}

/// Something to say about a place in a file. Reads: `cluster.yaml:12: what is wrong`.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) struct Message {
    file: String,
    line: Option<usize>,
    text: String,
}

impl Message {
    fn about_file(file: impl Display, text: impl Display) -> Self {
        Self { file: file.to_string(), line: None, text: text.to_string() }
    }

    /// The message as compilers print theirs, which editors and CI systems turn into links.
    pub(crate) fn labelled(self, label: &str) -> Self {
        Self { text: format!("{label}: {}", self.text), ..self }
    }
}

impl Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        f.write_str(&printable(&format!("{}{line}: {}", self.file, self.text)))
    }
}

/// `text` with its control characters escaped, so that a file cannot write to the terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped
}

/// `a.b.c` as a path.
pub(crate) fn field(dotted: &str) -> FieldPath {
    dotted.split('.').fold(FieldPath::default(), |path, name| path.field(name))
}

/// Takes each object as it is read. An error ends the reading of that file.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(Manifest) -> Result<(), Message>;

/// Reads files, folders and `-` in the order given, and stops at the first error.
pub(crate) fn read(paths: &[impl AsRef<Path>], visit: Visit) -> Result<(), Message> {
    source::open_all(paths).try_for_each(|source| syntax::read(&Arc::new(source?), visit))
}

/// Reads on past a file that has an error, and gives the errors of all.
pub(crate) fn read_all(paths: &[impl AsRef<Path>], visit: Visit) -> Vec<Message> {
    let read = |source: Result<Source, _>| syntax::read(&Arc::new(source?), visit);
    source::open_all(paths).map(read).filter_map(Result::err).collect()
}

/// Reads objects that come from no file. `name` stands for one in messages.
fn read_text(name: &str, text: String, visit: Visit) -> Result<(), Message> {
    let source =
        Source { name: name.to_owned(), text, lines: source::Lines::After(0), found: false };
    syntax::read(&Arc::new(source), visit)
}

/// Reads the objects in `text`, the value of the field at `path`: a file inside a ConfigMap.
pub(crate) fn read_embedded(
    place: &Place,
    path: &FieldPath,
    text: &str,
    visit: Visit,
) -> Result<(), Message> {
    syntax::read(&Arc::new(place.embed(path, text)), visit)
}
