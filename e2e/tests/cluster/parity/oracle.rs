//! The real kube-scheduler, with the part of its log that gives every score.

use std::fs::File;
use std::io::{BufRead, BufReader};

use berth_e2e::{Scheduler, World, wait};
use serde_json::Value;

use super::arena::Arena;
use super::decision::Decision;
use super::generate::Case;

const NAME: &str = "oracle";

pub(super) struct Oracle {
    log: BufReader<File>,
    unfinished_line: String,
    _process: Scheduler,
}

impl Oracle {
    pub(super) fn start(world: &World, spec: &Value) -> Self {
        // `-v=10` for the two files that matter. Everywhere, it would also log every request's body.
        let flags = ["--vmodule=schedule_one=10,preemption=10"];
        let process = Scheduler::reference(world, NAME, spec, &flags).unwrap().ready().unwrap();
        let log = BufReader::new(File::open(process.log_path()).unwrap());
        Self { log, unfinished_line: String::new(), _process: process }
    }

    pub(super) fn decide(&mut self, arena: &mut Arena, case: &Case) -> Decision {
        let offer = arena.offer(case, NAME);
        let about_the_pod = format!("/{}\"", offer.pod().name());
        let mut lines = self.new_lines(&about_the_pod);
        // Evictions follow the nomination, in the background.
        if logged(&lines, "Start the preemption asynchronously") || offer.is_newly_nominated() {
            wait::until("kube-scheduler finishes its evictions", || {
                lines.extend(self.new_lines(&about_the_pod));
                Ok(logged(&lines, "Async Preemption finished completely").then_some(()))
            })
            .unwrap();
        }
        let mut decision = Decision { outcome: arena.withdraw(offer), scores: Default::default() };
        for line in lines.iter().filter(|line| line.contains("Plugin scored node for pod")) {
            let by_plugin = decision.scores.entry(field(line, "node").to_owned()).or_default();
            by_plugin
                .insert(field(line, "plugin").to_owned(), field(line, "score").parse().unwrap());
        }
        decision
    }

    fn new_lines(&mut self, containing: &str) -> Vec<String> {
        let mut lines = Vec::new();
        while self.log.read_line(&mut self.unfinished_line).unwrap() > 0
            && self.unfinished_line.ends_with('\n')
        {
            lines.push(std::mem::take(&mut self.unfinished_line));
        }
        lines.retain(|line| line.contains(containing));
        lines
    }
}

fn logged(lines: &[String], message: &str) -> bool {
    lines.iter().any(|line| line.contains(message))
}

/// The value of `key=value` or `key="value"` in a line of the log.
fn field<'a>(line: &'a str, key: &str) -> &'a str {
    let value = line.split_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
    value.unwrap_or_else(|| panic!("no {key} in {line}")).trim_matches('"')
}
