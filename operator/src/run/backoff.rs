//! Pauses between attempts at a request.

use std::{
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use super::api::ApiError;

const FIRST: Duration = Duration::from_millis(50);
/// The longest pause. It is short because it delays the recovery from an outage. The API server can
/// ask for a longer one with `Retry-After`.
const LONGEST: Duration = Duration::from_secs(1);

/// Doubles with each failure, with jitter.
#[derive(Debug, Default)]
pub(super) struct Backoff {
    failures: u32,
}

impl Backoff {
    pub(super) fn failures(&self) -> u32 {
        self.failures
    }

    pub(super) async fn pause(&mut self, error: &ApiError) {
        tokio::time::sleep(self.next(error.retry_after())).await;
    }

    pub(super) async fn wait(&mut self) {
        tokio::time::sleep(self.next(None)).await;
    }

    fn next(&mut self, asked: Option<Duration>) -> Duration {
        let ceiling = FIRST.saturating_mul(2_u32.saturating_pow(self.failures)).min(LONGEST);
        self.failures = self.failures.saturating_add(1);
        asked.unwrap_or_default() + ceiling.mul_f64(0.5 + (random() % 512) as f64 / 1024.0)
    }
}

/// A number that differs from call to call and from process to process. Not for secrets.
pub(super) fn random() -> u64 {
    RandomState::new().hash_one(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_to_a_second_and_stay_there() {
        let mut backoff = Backoff::default();
        let pauses: Vec<_> = (0..100).map(|_| backoff.next(None)).collect();
        assert!(pauses[0] <= FIRST);
        assert!(
            pauses[5..].iter().all(|pause| (LONGEST / 2..=LONGEST).contains(pause)),
            "{pauses:?}"
        );
    }

    #[test]
    fn no_pause_is_shorter_than_the_server_asks() {
        assert!(Backoff::default().next(Some(Duration::from_secs(7))) >= Duration::from_secs(7));
    }
}
