//! A report as a comment on a pull request.
//!
//! Whatever comes from a file stands in a code span. An escape would keep it from being markup, but
//! not from being a link or from notifying whoever has its `@name`.

use std::io::{self, Write};

use super::{
    report::Report,
    summary::{Effect, Summary, examples},
    table,
};
use crate::files::printable;

/// GitHub refuses a comment of more than 65,536 characters.
const MAX_BYTES: usize = 60_000;
const MAX_SPAN: usize = 600;
const MAX_GROUPS: usize = 3;

pub(super) fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let mut blocks = report.change.as_ref().map_or_else(|| of_runs(report), of_change);
    if !report.warnings.is_empty() {
        blocks.push("\n**Warnings**\n\n".to_owned());
        blocks.extend(report.warnings.iter().map(|warning| format!("- {}\n", code(warning))));
    }
    let mut written = 0;
    for block in blocks {
        written += block.len();
        if written > MAX_BYTES {
            return writeln!(out, "\nThe rest is left out; `-o json` has all results.");
        }
        out.write_all(block.as_bytes())?;
    }
    Ok(())
}

fn of_change(summary: &Summary) -> Vec<String> {
    let mut blocks = vec![format!("### {}\n\n", summary.verdict().trim_end_matches('.'))];
    blocks.extend(summary.changed().map(of_effect));
    blocks.extend(summary.asides().into_iter().map(|aside| format!("\n{aside}\n")));
    blocks
}

fn of_effect(effect: &Effect) -> String {
    let location = effect.location().map(|it| format!(" in {}", code(&it))).unwrap_or_default();
    let stress = if effect.pending() > 0 { "**" } else { "" };
    let mut text =
        format!("- {}{location}: {stress}{}{stress}\n", code(&effect.object()), effect.outcome());
    for group in effect.pending_groups.iter().take(MAX_GROUPS) {
        text += &format!("  - {}: {}\n", group.label(), code(&examples(group.pods.iter())));
        text += &format!("    - {}\n", code(&group.message));
        text.extend(group.advice.iter().map(|advice| format!("    - Advice: {}\n", code(advice))));
    }
    if effect.pending_groups.len() > MAX_GROUPS {
        text += "  - More pods wait for other reasons.\n";
    }
    if !effect.preempted.is_empty() {
        text += &format!("  - Preempted: {}\n", code(&examples(effect.preempted.iter())));
    }
    text
}

fn of_runs(report: &Report) -> Vec<String> {
    let cell = |text: &str| code(text.trim()).replace('|', "\\|");
    let row = |label: String, cells: Vec<String>| format!("| {label} | {} |\n", cells.join(" | "));
    let mut blocks = vec![
        format!("### {}\n\n", report.headline()),
        row(String::new(), report.runs.iter().map(|run| cell(&run.profile)).collect()),
        row("---".to_owned(), vec!["---:".to_owned(); report.runs.len()]),
    ];
    blocks.extend(table::rows(report).into_iter().map(|(label, cells)| row(cell(&label), cells)));
    for run in &report.runs {
        if run.pending > 0 {
            blocks.push(format!("\n**Pending under {}**\n\n", code(&run.profile)));
        }
        let groups = run.pending_groups.iter();
        blocks.extend(
            groups.map(|it| format!("- {}\n  - {}\n", code(&it.some_pods()), code(&it.message))),
        );
        if run.preempted > 0 {
            blocks.push(format!(
                "\n**Preempted under {}**: {}\n",
                code(&run.profile),
                code(&run.some_victims())
            ));
        }
        for (title, lines) in table::sections(run) {
            blocks.push(format!("\n**{title} under {}**\n\n", code(&run.profile)));
            blocks.extend(lines.iter().map(|line| format!("- {}\n", code(line))));
        }
    }
    blocks
}

/// A code span on one line, between more backticks than the text has in a row.
fn code(text: &str) -> String {
    let mut text = printable(text);
    if text.len() > MAX_SPAN {
        text = format!("{}...", &text[..text.floor_char_boundary(MAX_SPAN)]);
    }
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, gap) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{gap}{text}{gap}{fence}")
}
