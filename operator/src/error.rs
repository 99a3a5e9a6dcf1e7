//! How errors leave a command, and how they are printed.

use std::{error::Error, process::ExitCode};

/// How a command ends: with its own exit code, or with an error that is printed and exits with 1.
pub(crate) type Exit = Result<ExitCode, Box<dyn Error>>;

/// An error and its causes on one line, leaving out a cause that its wrapper already quotes.
pub(crate) fn describe(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in
        std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string)
    {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
