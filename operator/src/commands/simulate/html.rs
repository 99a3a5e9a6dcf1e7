//! A report as one page that needs nothing else: no script, no font, no request.

use std::io::{self, Write};

use askama::Template;

use super::{
    report::Report,
    table,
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
    max_groups: usize,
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
    Page { report, rows, charts, max_groups: MAX_GROUPS }.write_into(out)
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
