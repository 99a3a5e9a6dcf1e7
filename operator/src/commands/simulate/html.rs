//! A report as one page that needs nothing else: no script, no font, no request.

use std::io::{self, Write};

use askama::Template;

use super::{
    report::{MAX_PARTS, Report, Run},
    table,
    timeline::{SAMPLES, Timeline, in_words},
    usage::{Usage, percent},
};

/// The plot area of a fullness chart, as in the template.
const WIDTH: usize = 400;
const HEIGHT: f32 = 140.0;
const MAX_GROUPS: usize = 20;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report,
    rows: Vec<(String, Vec<String>)>,
    charts: Vec<Chart<'a>>,
    over_time: Vec<TimeChart<'a>>,
    max_groups: usize,
}

/// One count over the time of a replay, under every profile.
struct TimeChart<'a> {
    title: String,
    most: usize,
    length: String,
    /// Each profile with its SVG path.
    lines: Vec<(&'a str, String)>,
}

/// One resource under every profile.
struct Chart<'a> {
    first: &'a Usage,
    series: Vec<Series<'a>>,
}

struct Series<'a> {
    profile: &'a str,
    usage: &'a Usage,
    /// An SVG path that steps down from the fullest node to the emptiest.
    steps: String,
}

impl Page<'_> {
    fn sections(&self, run: &Run) -> Vec<(&'static str, Vec<String>)> {
        table::sections(run)
    }

    fn share(&self, part: &usize, whole: &usize) -> String {
        format!("{:.2}", percent(*part as i64, *whole as i64))
    }
}

pub(super) fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    let resources = report.runs.iter().take(1).flat_map(|run| &run.resources);
    let charts = resources.enumerate().map(|(index, first)| {
        let series = report.runs.iter().map(|run| {
            let usage = &run.resources[index];
            Series { profile: &run.profile, usage, steps: steps(&usage.fullness) }
        });
        Chart { first, series: series.collect() }
    });
    let (rows, charts) = (table::rows(report), charts.collect());
    Page { report, rows, charts, over_time: over_time(report), max_groups: MAX_GROUPS }
        .write_into(out)
}

/// At most one step for each unit of width, however many nodes there are.
fn steps(fullness: &[f32]) -> String {
    let count = fullness.len().min(WIDTH);
    let step = |step: usize| {
        let y = HEIGHT * (1.0 - fullness[step * fullness.len() / count]);
        let x = ((step + 1) * WIDTH) as f32 / count as f32;
        format!("{}{y:.1}H{x:.1}", if step == 0 { "M0 " } else { "V" })
    };
    (0..count).map(step).collect()
}

fn over_time(report: &Report) -> Vec<TimeChart<'_>> {
    let replays: Vec<_> =
        report.runs.iter().filter_map(|run| Some((&*run.profile, run.replay.as_ref()?))).collect();
    let Some((_, first)) = replays.first() else { return Vec::new() };
    // A profile under which pods wait longer also takes longer.
    let longest = replays.iter().map(|(_, replay)| replay.seconds).fold(0.0, f64::max);
    let chart = |title: String, queue: Option<&String>, counts: fn(&Timeline) -> &[usize]| {
        let series = replays.iter().map(|(profile, replay)| {
            let timeline = queue.map_or(Some(&replay.all), |queue| replay.queues.get(queue));
            (
                *profile,
                if longest > 0.0 { replay.seconds / longest } else { 1.0 },
                timeline.map_or(&[][..], counts),
            )
        });
        let most = series.clone().flat_map(|(.., counts)| counts).copied().fold(1, usize::max);
        let line = |(profile, width, counts): (_, f64, &[usize])| {
            let step = |(at, count): (usize, &usize)| {
                let (x, y) = (
                    width * ((at + 1) * WIDTH) as f64 / SAMPLES as f64,
                    HEIGHT * (1.0 - *count as f32 / most as f32),
                );
                format!("{}{y:.1}H{x:.1}", if at == 0 { "M0 " } else { "V" })
            };
            (profile, counts.iter().enumerate().map(step).collect())
        };
        TimeChart { title, most, length: in_words(longest), lines: series.map(line).collect() }
    };
    let parts = [None].into_iter().chain(first.queues.keys().take(MAX_PARTS).map(Some));
    let charts = parts.flat_map(|queue| {
        let of = queue.map(|queue| format!(" in queue {queue}")).unwrap_or_default();
        [
            chart(format!("Nodes used{of}"), queue, |it| &it.nodes_used),
            chart(format!("Pods waiting{of}"), queue, |it| &it.pods_waiting),
        ]
    });
    charts.collect()
}
