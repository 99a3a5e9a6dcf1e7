//! A report for the terminal: a column for each profile, then why pods are pending.

use std::io::{self, Write};

use berth_crds::shared::counted;
use comfy_table::{CellAlignment, ContentArrangement, Table, presets};

use super::report::{Report, Run};
use crate::files::printable;

const MAX_GROUPS: usize = 5;

/// The figures of all runs side by side: each row's label, and its cell for each run.
pub(super) fn rows(report: &Report) -> Vec<(String, Vec<String>)> {
    let row = |label: &str, cell: &dyn Fn(&Run) -> String| {
        (label.to_owned(), report.runs.iter().map(cell).collect())
    };
    let mut rows = vec![
        row("Placed", &|run| run.placed.to_string()),
        row("Pending", &|run| run.pending.to_string()),
        row("Preempted", &|run| run.preempted.to_string()),
        row("Nodes used", &|run| run.nodes_used.to_string()),
        row("Nodes empty", &|run| (report.nodes - run.nodes_used).to_string()),
    ];
    let resources = report.runs.iter().take(1).flat_map(|run| &run.resources);
    for (index, resource) in resources.enumerate() {
        let name = &resource.name;
        rows.push(row(&format!("{name} requested"), &|run| {
            let usage = &run.resources[index];
            format!("{} ({:.0}%)", usage.show(usage.requested), usage.utilization())
        }));
        rows.push(row("  on used nodes", &|run| {
            format!("{:.0}%", run.resources[index].utilization_of_used_nodes())
        }));
        rows.push(row("  stranded", &|run| {
            let usage = &run.resources[index];
            format!("{} ({:.0}%)", usage.show(usage.stranded), usage.stranded_share())
        }));
    }
    rows
}

pub(super) fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    table.set_header([""].into_iter().chain(report.runs.iter().map(|run| &*run.profile)));
    for (label, cells) in rows(report) {
        table.add_row([printable(&label)].into_iter().chain(cells));
    }
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((if index == 0 { 0 } else { 3 }, 0));
        column.set_cell_alignment(if index == 0 {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    writeln!(out, "{}\n\n{}", report.headline(), table.trim_fmt())?;

    for run in &report.runs {
        let (groups, others) = run.largest_groups(MAX_GROUPS);
        if !groups.is_empty() {
            writeln!(out, "\nPending under {}", run.profile)?;
        }
        for group in groups {
            let count = counted(group.pods.len(), "pod");
            writeln!(out, "  {count}: {}", printable(&group.some_pods()))?;
            writeln!(out, "    {}", printable(&group.message))?;
        }
        if others > 0 {
            writeln!(out, "  and {} in smaller groups; -o json lists all", counted(others, "pod"))?;
        }
        if run.preempted > 0 {
            writeln!(
                out,
                "\nPreempted under {}\n  {}",
                run.profile,
                printable(&run.some_victims())
            )?;
        }
    }
    Ok(())
}
