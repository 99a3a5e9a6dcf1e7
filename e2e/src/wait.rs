//! Waiting for what another process does.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

/// How long anything may take. It only bounds a failure, so it allows for a very busy machine.
pub const TIMEOUT: Duration = Duration::from_secs(45);

/// Polls until `probe` gives a value, for at most [`TIMEOUT`]. An error ends the wait.
pub fn until<T>(what: &str, probe: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    within(TIMEOUT, what, probe)
}

/// Like [`until`], with a limit of the caller's.
pub fn within<T>(
    limit: Duration,
    what: &str,
    mut probe: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let began = Instant::now();
    loop {
        if let Some(found) = probe()? {
            return Ok(found);
        }
        if began.elapsed() > limit {
            bail!("not within {limit:?}: {what}");
        }
        // Quick outcomes are seen at once, and slow ones are not slowed by the polling.
        sleep((began.elapsed() / 4).clamp(Duration::from_millis(3), Duration::from_millis(200)));
    }
}
