//! The summary, as JSON and for the terminal.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    io::{self, Write},
};

use berth_crds::shared::counted;
use berth_scheduler::{Difference, DifferenceKind, ShadowSummary};
use serde::Serialize;

use crate::files::printable;

const WORKLOADS_SHOWN: usize = 10;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report<'a> {
    pub(super) scheduler_name: &'a str,
    /// `None` stands for kube-scheduler's defaults.
    pub(super) profile: Option<String>,
    pub(super) kubernetes_version: String,
    #[serde(flatten)]
    pub(super) summary: ShadowSummary,
}

impl Report<'_> {
    pub(super) fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        self.lines().iter().try_for_each(|line| writeln!(out, "{}", printable(line)))
    }

    fn lines(&self) -> Vec<String> {
        let summary = &self.summary;
        let profile = self.profile.as_deref().unwrap_or("kube-scheduler's defaults");
        let mut lines = vec![
            format!("Scheduler:  {}", self.scheduler_name),
            format!("Profile:    {profile}, under the rules of {}", self.kubernetes_version),
            format!("Compared:   {}", how_many(summary.compared, "decision")),
        ];
        if summary.skipped > 0 {
            lines.push(format!("Skipped:    {}", how_many(summary.skipped, "decision")));
        }
        if summary.interruptions > 0 {
            let times = how_many(summary.interruptions, "time");
            lines.push(format!("Gaps:       the watches broke {times}, and may have missed pods"));
        }
        lines.push(String::new());
        if summary.compared == 0 {
            lines.push("No decision was compared. --scheduler-name chooses whose are.".into());
            return lines;
        }

        lines.extend(counts(summary));
        for (kind, title, total) in [
            (DifferenceKind::RankedLower, "Ranked lower", summary.ranked_lower),
            (DifferenceKind::Refused, "Refused", summary.refused),
            (DifferenceKind::WouldPlace, "Would place", summary.would_place),
        ] {
            if total > 0 {
                lines.extend([String::new(), title.to_owned()]);
                lines.extend(examples(
                    summary.differences.iter().filter(|it| it.kind == kind),
                    total,
                ));
            }
        }
        lines
    }
}

fn counts(summary: &ShadowSummary) -> [String; 6] {
    let agreed = match summary.agreed_without_choice {
        0 => "among berth's best nodes".to_owned(),
        forced => format!("among berth's best nodes; for {forced} there was no choice"),
    };
    let ranked_lower =
        by_plugin("fitted, but another scored higher", &summary.ranked_lower_by_plugin);
    let refused = by_plugin("berth would not have used the node", &summary.refused_by_plugin);
    let width = summary.compared.to_string().len();
    [
        ("Agreed", summary.agreed, agreed.as_str()),
        ("Ranked lower", summary.ranked_lower, &ranked_lower),
        ("Refused", summary.refused, &refused),
        ("Would place", summary.would_place, "left waiting, and berth has a node"),
        ("Sampled", summary.sampled, "inconclusive: may have been the best of a sample"),
        ("Out of order", summary.out_of_order, "inconclusive: agrees in another order of events"),
    ]
    .map(|(label, count, meaning)| {
        let share = 100.0 * count as f64 / summary.compared as f64;
        format!("{label:<12}  {count:>width$}  {share:>5.1}%  {meaning}")
    })
}

fn by_plugin(meaning: &str, counts: &BTreeMap<String, u64>) -> String {
    let mut counts: Vec<_> = counts.iter().collect();
    counts.sort_by_key(|(_, count)| Reverse(**count));
    let counts: Vec<_> = counts.iter().map(|(plugin, count)| format!("{plugin} {count}")).collect();
    if counts.is_empty() { meaning.to_owned() } else { format!("{meaning}: {}", counts.join(", ")) }
}

/// The largest groups among `total` differences of one kind.
fn examples<'a>(groups: impl Iterator<Item = &'a Difference>, total: u64) -> Vec<String> {
    let (mut lines, mut others) = (Vec::new(), total);
    for Difference { workload, plugin, count, example, .. } in groups.take(WORKLOADS_SHOWN) {
        let cause = plugin.as_ref().map(|plugin| format!(", by {plugin}")).unwrap_or_default();
        let node = example.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
        lines.push(format!("  {workload}: {}{cause}", how_many(*count, "pod")));
        lines.push(format!("    {}{node}: {}", example.pod, example.message));
        others -= count;
    }
    if others > 0 {
        let pods = how_many(others, "pod");
        lines.push(format!("  and {pods} of other workloads; -o json lists more"));
    }
    lines
}

fn how_many(count: u64, noun: &str) -> String {
    counted(count.try_into().unwrap_or(usize::MAX), noun)
}
