//! The running count on standard error: one line on a terminal, and otherwise a line now and then.

use std::time::{Duration, Instant};

use berth_scheduler::ShadowSummary;
use indicatif::{ProgressBar, ProgressFinish};

use crate::error::remark;

const LOG_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Progress {
    line: ProgressBar,
    /// How many decisions the last logged line stood for, and when it was logged.
    logged: (u64, Instant),
}

impl Progress {
    pub(super) fn new() -> Self {
        let line = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
        Self { line, logged: (0, Instant::now()) }
    }

    pub(super) fn show(&mut self, summary: &ShadowSummary) {
        let (seen, (logged, at)) = (summary.compared + summary.skipped, self.logged);
        if !self.line.is_hidden() {
            self.line.set_message(count(summary));
        } else if seen != logged && at.elapsed() >= LOG_INTERVAL {
            remark!("{}", count(summary));
            self.logged = (seen, Instant::now());
        }
    }
}

fn count(summary: &ShadowSummary) -> String {
    let ShadowSummary { compared, agreed, skipped, .. } = summary;
    let differed = summary.ranked_lower + summary.refused + summary.would_place;
    let unclear = summary.sampled + summary.out_of_order;
    format!(
        "{compared} compared: {agreed} agreed, {differed} differed, {unclear} inconclusive; \
         {skipped} skipped"
    )
}
