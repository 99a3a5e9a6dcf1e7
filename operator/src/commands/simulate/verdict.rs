//! What a change does, for the terminal: the verdict, then each workload with its cause and advice.

use std::io::{self, Write};

use super::summary::{Summary, examples};
use crate::files::printable;

const MAX_GROUPS: usize = 3;

pub(super) fn write(summary: &Summary, out: &mut impl Write) -> io::Result<()> {
    let mut line = |text: String| writeln!(out, "{}", printable(&text));
    line(summary.verdict())?;
    let mut follows_detail = true;
    for effect in summary.changed() {
        let has_detail = effect.pending() + effect.preempted.len() > 0;
        if std::mem::replace(&mut follows_detail, has_detail) || has_detail {
            line(String::new())?;
        }
        let location = effect.location().map(|it| format!("{it}: ")).unwrap_or_default();
        line(format!("{location}{}: {}", effect.object(), effect.outcome()))?;
        for group in effect.pending_groups.iter().take(MAX_GROUPS) {
            line(format!("  {}: {}", group.label(), examples(group.pods.iter())))?;
            line(format!("    {}", group.message))?;
            group.advice.iter().try_for_each(|advice| line(format!("    Advice: {advice}")))?;
        }
        if effect.pending_groups.len() > MAX_GROUPS {
            line("  More pods wait for other reasons; -o json lists all".to_owned())?;
        }
        if !effect.preempted.is_empty() {
            line(format!("  Preempted: {}", examples(effect.preempted.iter())))?;
        }
    }
    let asides = summary.asides();
    asides.first().map(|_| String::new()).into_iter().chain(asides).try_for_each(line)
}
