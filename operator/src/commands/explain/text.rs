//! Explanations for the terminal.

use std::{
    collections::BTreeSet,
    io::{self, Write},
};

use berth_crds::shared::counted;
use berth_scheduler::{Explanation, RankedNode, RejectedNodes};
use comfy_table::{CellAlignment, Table, presets};

use super::report::Explained;
use crate::files::printable;

const BEST_NODES: usize = 3;
const NAMES_SHOWN: usize = 3;
const GROUPS_SHOWN: usize = 10;

/// Writes the explanations. Pods whose explanations are identical, such as replicas, share a
/// section.
pub(super) fn write<'a>(
    explained: impl Iterator<Item = Explained<'a>>,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut sections: Vec<(Vec<String>, Vec<String>)> = Vec::new();
    for one in explained {
        let lines = lines(&one);
        match sections.iter_mut().find(|(_, known)| *known == lines) {
            Some((pods, _)) => pods.push(one.pod),
            None => sections.push((vec![one.pod], lines)),
        }
    }
    for (at, (pods, lines)) in sections.iter().enumerate() {
        let gap = if at == 0 { "" } else { "\n" };
        writeln!(out, "{gap}Pod:      {}", printable(&some_of(pods)))?;
        lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
    }
    Ok(())
}

fn some_of(names: &[String]) -> String {
    match names.split_at_checked(NAMES_SHOWN) {
        Some((shown, others)) if !others.is_empty() => {
            format!("{} and {} more", shown.join(", "), others.len())
        }
        _ => names.join(", "),
    }
}

fn lines(one: &Explained<'_>) -> Vec<String> {
    let Explanation { gated, gang, message, rejected, ranking, preemption, advice, .. } =
        &one.explanation;
    let profile = match (one.profile, one.scheduler_name) {
        (Some(profile), _) => profile.to_owned(),
        (None, "default-scheduler") => "kube-scheduler's defaults".to_owned(),
        (None, other) => format!("none serves {other:?}; taking kube-scheduler's defaults"),
    };
    let nodes = ranking.len() + rejected.iter().map(|group| group.nodes.len()).sum::<usize>();
    let fits = format!("fits on {} of {}", ranking.len(), counted(nodes, "node"));
    let verdict = match (one.node, message) {
        (Some(node), _) => format!("bound to {node}, which {}", describe_rank(node, ranking)),
        (None, Some(message)) => message.clone(),
        (None, None) => fits,
    };
    let mut lines = vec![format!("Profile:  {profile}"), format!("Verdict:  {verdict}")];
    lines.extend(gated.iter().map(|reason| format!("Gated:    {reason}")));
    let gang = gang.iter().filter(|gang| **gang != verdict);
    lines.extend(gang.map(|gang| format!("Gang:     {}", gang.trim_start_matches("gang "))));

    let mut section = |title: &str, body: Vec<String>| {
        if !body.is_empty() {
            lines.extend([String::new(), title.to_owned()]);
            lines.extend(body.into_iter().map(|line| format!("  {line}")));
        }
    };
    section("Best nodes, with weighted scores", scores(ranking, one.node));
    section("Rejected nodes", rejections(rejected));
    let evicts = preemption
        .iter()
        .map(|plan| format!("would evict {} from {}", plan.victims.join(", "), plan.node));
    section("Preemption", evicts.collect());
    section("Advice", advice.clone());
    lines
}

fn describe_rank(node: &str, ranking: &[RankedNode]) -> String {
    let Some(own) = ranking.iter().find(|ranked| ranked.node == node) else {
        return "would not take it now".to_owned();
    };
    let better = ranking.iter().filter(|other| other.total > own.total).count();
    format!("now ranks {} of the {} that fit", better + 1, counted(ranking.len(), "node"))
}

/// A column for each of the best nodes and for the pod's own, and a row for each plugin.
fn scores(ranking: &[RankedNode], own: Option<&str>) -> Vec<String> {
    let is_shown =
        |(at, ranked): &(usize, &RankedNode)| *at < BEST_NODES || Some(&*ranked.node) == own;
    let shown: Vec<_> =
        ranking.iter().enumerate().filter(is_shown).map(|(_, ranked)| ranked).collect();
    if shown.is_empty() {
        return Vec::new();
    }
    let row = |label: &str, cell: &dyn Fn(&RankedNode) -> String| {
        [label.to_owned()]
            .into_iter()
            .chain(shown.iter().map(|ranked| cell(ranked)))
            .collect::<Vec<_>>()
    };
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(row("", &|ranked| ranked.node.clone()));
    for plugin in shown.iter().flat_map(|ranked| ranked.scores.keys()).collect::<BTreeSet<_>>() {
        table.add_row(row(plugin, &|ranked| ranked.scores.get(plugin).unwrap_or(&0).to_string()));
    }
    table.add_row(row("Total", &|ranked| ranked.total.to_string()));
    for (at, column) in table.column_iter_mut().enumerate() {
        column.set_padding((if at == 0 { 0 } else { 3 }, 0));
        column.set_cell_alignment(if at == 0 { CellAlignment::Left } else { CellAlignment::Right });
    }
    table.lines().map(|line| line.trim_end().to_owned()).collect()
}

fn rejections(groups: &[RejectedNodes]) -> Vec<String> {
    let mut lines = Vec::new();
    for RejectedNodes { reasons, nodes, .. } in groups.iter().take(GROUPS_SHOWN) {
        lines.push(format!("{}: {}", counted(nodes.len(), "node"), some_of(nodes)));
        lines.extend(reasons.iter().map(|it| format!("  {}: {}", it.plugin(), it.reason())));
    }
    let others: usize = groups.iter().skip(GROUPS_SHOWN).map(|group| group.nodes.len()).sum();
    if others > 0 {
        lines.push(format!("and {} with more reasons; -o json lists all", counted(others, "node")));
    }
    lines
}
