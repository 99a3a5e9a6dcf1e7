//! Why bytes cannot be read.

use std::fmt;

/// The cause, after the path of the field if it lies in one. It is a single pointer, so that the
/// results of every step stay small.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{}{}{}", .0.path.trim_start_matches('.'), if .0.path.is_empty() { "" } else { ": " }, .0.cause)]
pub struct Error(Box<Located>);

#[derive(Debug, PartialEq)]
struct Located {
    path: String,
    cause: String,
}

impl Error {
    /// The same error, as seen from the message or the map that has this field or key.
    #[cold]
    pub(crate) fn in_field(mut self, name: &str) -> Self {
        self.0.path = format!(".{name}{}", self.0.path);
        self
    }

    /// The same for an item of a list.
    #[cold]
    pub(crate) fn in_item(mut self, index: usize) -> Self {
        self.0.path = format!("[{index}]{}", self.0.path);
        self
    }
}

impl serde::de::Error for Error {
    #[cold]
    fn custom<T: fmt::Display>(cause: T) -> Self {
        Self(Box::new(Located { path: String::new(), cause: cause.to_string() }))
    }
}
