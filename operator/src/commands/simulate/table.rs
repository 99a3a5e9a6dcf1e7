//! A report for the terminal: a column for each profile, then why pods are pending.

use std::io::{self, Write};

use berth_crds::shared::counted;
use comfy_table::{CellAlignment, ContentArrangement, Table, presets};

use super::{
    cost::Sum,
    report::{MAX_PARTS, Report, Run},
    timeline::{Timeline, in_words},
};
use crate::files::printable;

const MAX_GROUPS: usize = 5;
const MAX_MOVES: usize = 10;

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
    let first = report.runs.first();
    if first.is_some_and(|run| run.moves.is_some()) {
        rows.push(row("Nodes emptied", &|run| run.nodes_emptied().to_string()));
        rows.push(row("Moves", &|run| run.moves.as_ref().map_or(0, Vec::len).to_string()));
    }
    if let Some(replay) = first.and_then(|run| run.replay.as_ref()) {
        for queue in [None].into_iter().chain(replay.queues.keys().take(MAX_PARTS).map(Some)) {
            let mut add = |label: &str, cell: &dyn Fn(&Timeline) -> String| {
                let of_run = |run: &Run| {
                    let replay = run.replay.as_ref()?;
                    queue.map_or(Some(&replay.all), |queue| replay.queues.get(queue)).map(cell)
                };
                rows.push(row(label, &|run| of_run(run).unwrap_or_default()));
            };
            let title =
                queue.map_or("Median wait".into(), |queue| format!("Queue {queue}: median wait"));
            add(&title, &|it| in_words(it.wait_seconds.median));
            add("  90th percentile", &|it| in_words(it.wait_seconds.p90));
            add("  longest", &|it| in_words(it.wait_seconds.max));
            add("  most nodes used", &|it| it.peak_nodes().to_string());
            add("  node hours", &|it| format!("{:.1}", it.node_hours));
        }
    }
    if let Some(cost) = first.and_then(|run| run.cost.as_ref()) {
        let show = |sum: &Sum| match sum.total.unwrap_or(sum.per_hour) {
            small if small > 0.0 && small < 0.1 => format!("{small:.4}"),
            amount => format!("{amount:.2}"),
        };
        let title = if cost.all.total.is_some() { "Cost in all" } else { "Cost per hour" };
        rows.push(row(title, &|run| run.cost.iter().map(|it| show(&it.all)).collect()));
        for pool in cost.pools.keys().take(MAX_PARTS).filter(|_| cost.pools.len() > 1) {
            rows.push(row(&format!("  {pool}"), &|run| {
                run.cost.iter().map(|it| show(&it.pools[pool])).collect()
            }));
        }
    }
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
        for (title, lines) in sections(run) {
            writeln!(out, "\n{title} under {}", run.profile)?;
            lines.iter().try_for_each(|line| writeln!(out, "  {}", printable(line)))?;
        }
    }
    Ok(())
}

/// What a run has to say beside its figures and its pending pods, each under a title.
pub(super) fn sections(run: &Run) -> Vec<(&'static str, Vec<String>)> {
    let moves = run.moves.as_deref().unwrap_or_default();
    let shown =
        moves.iter().take(MAX_MOVES).map(|it| format!("{}: {} to {}", it.pod, it.from, it.to));
    let more = (moves.len() > MAX_MOVES)
        .then(|| format!("and {} more; -o json lists all", moves.len() - MAX_MOVES));
    let blocked = run.blocked_nodes.iter().map(|it| format!("{}: {}", it.name, it.reason));
    let sections = [
        ("Moves", shown.chain(more).collect()),
        ("The emptiest nodes left", blocked.collect()),
        ("Warnings", run.cautions()),
    ];
    sections.into_iter().filter(|(_, lines)| !lines.is_empty()).collect()
}
