//! How errors leave a command, and how they are printed.

use std::{error::Error, io, process::ExitCode};

/// How a command ends: with its own exit code, or with an error that is printed and exits with 1.
pub(crate) type Exit = Result<ExitCode, Box<dyn Error>>;

/// As `eprintln!`, which panics once standard error is a closed pipe. A remark that nobody reads
/// must not cost the result.
macro_rules! remark {
    ($($text:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stderr(), $($text)*);
    }};
}
pub(crate) use remark;

/// Whether a command failed because its output is no longer read, as under `| head`.
pub(crate) fn is_closed_pipe(error: &(dyn Error + 'static)) -> bool {
    let of_json = || error.downcast_ref::<serde_json::Error>()?.io_error_kind();
    error.downcast_ref().map(io::Error::kind).or_else(of_json) == Some(io::ErrorKind::BrokenPipe)
}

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
