//! Errors and warnings about users' files.

use std::fmt::{self, Display};

/// An error or a warning about a place in a file. Reads: `cluster.yaml:12: what is wrong`.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) struct Message {
    pub(super) file: String,
    pub(super) line: Option<usize>,
    pub(super) text: String,
}

impl Message {
    pub(super) fn about_file(file: impl Display, text: impl Display) -> Self {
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

/// `text` with its control characters escaped, so that a file cannot send escape sequences to the
/// terminal.
pub(crate) fn printable(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped
}
