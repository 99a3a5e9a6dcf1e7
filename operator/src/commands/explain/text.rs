//! Explanations for the terminal.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
};

use berth_crds::{ChosenBy, DecisionRecord, shared::DEFAULT_SCHEDULER, shared::counted};
use berth_scheduler::{Explanation, RankedNode, RejectedNodes};
use comfy_table::{CellAlignment, Table, presets};

use super::report::{Explained, PastEvent, Source};
use crate::files::printable;

const BEST_NODES: usize = 3;
const NAMES_SHOWN: usize = 3;
const GROUPS_SHOWN: usize = 5;

/// Writes the explanations. Pods whose explanations are identical, such as replicas, share a
/// section.
pub(super) fn write(
    explained: impl Iterator<Item = Explained>,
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

/// The verdict and the advice come first, since most readers stop there.
fn lines(one: &Explained) -> Vec<String> {
    let Explanation { gated, gang, queue, rejected, ranking, preemption, .. } = &one.explanation;
    let verdict = verdict(one);
    let mut lines = Vec::from_iter(profile(one).map(|profile| format!("Profile:  {profile}")));
    lines.push(format!("Verdict:  {verdict}"));
    lines.extend(gated.iter().map(|reason| format!("Gated:    {reason}")));
    let gang = gang.iter().filter(|gang| **gang != verdict);
    lines.extend(gang.map(|gang| format!("Gang:     {}", gang.trim_start_matches("gang "))));
    lines.extend(queue.iter().map(|queue| format!("Queue:    {queue}")));

    let mut section = |title: &str, body: Vec<String>| {
        if !body.is_empty() {
            lines.extend([String::new(), title.to_owned()]);
            lines.extend(body.into_iter().map(|line| format!("  {line}")));
        }
    };
    section("Advice", advice(one));
    // How kube-scheduler's defaults would judge it says little to a pod that nobody will try.
    if one.unserved {
        return lines;
    }
    let evicts = preemption
        .iter()
        .map(|plan| format!("would evict {} from {}", plan.victims.join(", "), plan.node));
    section("Preemption", evicts.collect());
    section("Events", one.events.iter().map(event).collect());
    section("When it was bound", decision(one));
    let now = if one.node.is_some() { " now" } else { "" };
    section(
        &format!("Best nodes{now}, with weighted scores"),
        best_nodes(ranking, one.node.as_deref()),
    );
    let remarks = ranking.iter().flat_map(|RankedNode { node, remarks, .. }| {
        remarks.iter().map(move |(plugin, remark)| format!("{plugin} on {node}: {remark}"))
    });
    section("Behind the scores, on the best node and on the worst", remarks.collect());
    section("Rejected nodes", rejections(rejected));
    lines
}

fn profile(one: &Explained) -> Option<String> {
    Some(match (&one.profile, one.source, &*one.scheduler_name) {
        (Some(profile), ..) if one.routed => format!("{profile}, by its route"),
        (Some(profile), ..) => profile.clone(),
        (None, Source::Records, "") => return None,
        (None, Source::Records, name) => format!("whichever serves {name:?}"),
        (None, _, DEFAULT_SCHEDULER) => "kube-scheduler's defaults".to_owned(),
        (None, ..) if one.unserved => "none".to_owned(),
        (None, _, name) => format!("none serves {name:?}; taking kube-scheduler's defaults"),
    })
}

fn verdict(one: &Explained) -> String {
    let Explanation { gang, message, rejected, ranking, .. } = &one.explanation;
    let is_preemption = |event: &PastEvent| event.reason == "Preempted" && !event.of_earlier_pod;
    let was_preempted = one.events.iter().any(is_preemption);
    let end = match (one.gone, was_preempted) {
        (true, true) => Some("preempted, and gone"),
        (true, false) => Some("gone"),
        (false, true) => Some("preempted"),
        (false, false) => None,
    };
    match (&one.node, end, message.as_ref().or(gang.as_ref().filter(|_| ranking.is_empty()))) {
        (Some(node), Some(end), _) => format!("{end}; it was bound to {node}"),
        (None, Some(end), _) => end.to_owned(),
        (Some(node), ..) if one.source == Source::Records => format!("bound to {node}"),
        (Some(node), ..) => format!("bound to {node}, which {}", describe_rank(node, ranking)),
        (None, None, Some(message)) => message.clone(),
        (None, None, None) => {
            let others: usize = rejected.iter().map(|group| group.nodes.len()).sum();
            format!("fits on {} of {}", ranking.len(), counted(ranking.len() + others, "node"))
        }
    }
}

fn advice(one: &Explained) -> Vec<String> {
    let waits = one.source == Source::Records && one.node.is_none() && !one.gone;
    if waits && one.explanation.advice.is_empty() {
        return vec![
            "None is on record. A profile sends advice if it sets spec.explain.advice.".into(),
        ];
    }
    one.explanation.advice.clone()
}

fn event(PastEvent { time, reason, message, of_earlier_pod }: &PastEvent) -> String {
    let whose = if *of_earlier_pod { " (an earlier pod of this name)" } else { "" };
    format!("{time:.0}  {reason}{whose}: {message}")
}

fn decision(one: &Explained) -> Vec<String> {
    let Some(record) = &one.decision else {
        let is_missed = one.source == Source::Records && one.node.is_some();
        let hint =
            "Nothing is on record. A profile records why if it sets spec.explain.placements.";
        return Vec::from_iter(is_missed.then(|| hint.to_owned()));
    };
    let DecisionRecord {
        profile, generation, nodes, feasible, sampled, chosen_by, ranking, ..
    } = record;
    let generation = generation.map(|it| format!(", generation {it},")).unwrap_or_default();
    let node = ranking.first().map_or("", |chosen| &chosen.node);
    let why = match chosen_by {
        ChosenBy::Score => ", which scored highest",
        ChosenBy::Tie => " at random among those that scored highest",
        ChosenBy::OnlyCandidate => ", the only candidate",
        ChosenBy::Nomination => ", which was held for the pod",
        _ => "",
    };
    let mut sentence = format!("Profile {profile}{generation} chose {node}{why}.");
    if let Some(feasible) = feasible {
        let sample = sampled.map(|it| format!(", of which it scored {it}")).unwrap_or_default();
        sentence +=
            &format!(" The pod fitted on {feasible} of {}{sample}.", counted(*nodes, "node"));
    }
    let columns = ranking.iter().filter_map(|it| Some((&*it.node, it.total?, it.scores.clone())));
    [sentence].into_iter().chain(score_table(&columns.collect::<Vec<_>>())).collect()
}

fn describe_rank(node: &str, ranking: &[RankedNode]) -> String {
    let Some(own) = ranking.iter().find(|ranked| ranked.node == node) else {
        return "would not take it now".to_owned();
    };
    let better = ranking.iter().filter(|other| other.total > own.total).count();
    format!("now ranks {} of the {} that fit", better + 1, counted(ranking.len(), "node"))
}

/// The best nodes, and the pod's own.
fn best_nodes(ranking: &[RankedNode], own: Option<&str>) -> Vec<String> {
    let is_shown =
        |(at, ranked): &(usize, &RankedNode)| *at < BEST_NODES || Some(&*ranked.node) == own;
    let columns = ranking.iter().enumerate().filter(is_shown).map(|(_, ranked)| {
        let scores = ranked.scores.iter().map(|(plugin, score)| (plugin.clone(), (*score).into()));
        (&*ranked.node, ranked.total.into(), scores.collect())
    });
    score_table(&columns.collect::<Vec<_>>())
}

/// A node's name, its total, and its scores by plugin.
type Column<'a> = (&'a str, i64, BTreeMap<String, i64>);

/// A column for each node, and a row for each plugin.
fn score_table(columns: &[Column<'_>]) -> Vec<String> {
    if columns.is_empty() {
        return Vec::new();
    }
    let row = |label: &str, cell: &dyn Fn(&Column<'_>) -> String| {
        [label.to_owned()].into_iter().chain(columns.iter().map(cell)).collect::<Vec<_>>()
    };
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(row("", &|(node, ..)| (*node).to_owned()));
    for plugin in columns.iter().flat_map(|(.., scores)| scores.keys()).collect::<BTreeSet<_>>() {
        table.add_row(row(plugin, &|(.., scores)| scores.get(plugin).unwrap_or(&0).to_string()));
    }
    table.add_row(row("Total", &|(_, total, _)| total.to_string()));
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
