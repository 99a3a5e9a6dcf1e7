//! The real kube-scheduler, with the part of its log that gives every score.

use std::fs::File;
use std::io::{BufRead, BufReader};

use berth_e2e::{KubeScheduler, Scheduler, World};
use serde_json::Value;

use super::cluster::{Cluster, Prepared};
use super::decision::Decision;

/// Its scheduler name.
pub(super) const NAME: &str = "reference";

pub(super) struct Reference {
    log: BufReader<File>,
    unfinished_line: String,
    _process: Scheduler,
}

impl Reference {
    pub(super) fn start(world: &World, spec: &Value) -> Self {
        // `-v=10` for the file that logs scores. Everywhere, it would also log every request's body.
        let mut verbose = KubeScheduler::new(NAME, spec).flag("--vmodule=schedule_one=10");
        // Before 1.37, VolumeBinding takes a `shape` only behind this gate.
        let mut configs = spec["pluginConfig"].as_array().into_iter().flatten();
        if configs.any(|config| config["args"]["shape"].is_array()) {
            verbose = verbose.flag("--feature-gates=StorageCapacityScoring=true");
        }
        let process = verbose.attempting_once().start(world).unwrap();
        let log = BufReader::new(File::open(process.log_path()).unwrap());
        Self { log, unfinished_line: String::new(), _process: process }
    }

    /// Has it decide on the case, and undoes what it did.
    pub(super) fn decide(&mut self, cluster: &mut Cluster, case: Prepared) -> Decision {
        // The scores are logged, and the victims evicted, before the pod shows the result.
        let attempt = cluster.attempt(case, NAME);
        let mut decision =
            Decision { outcome: cluster.outcome(&attempt), scores: Default::default() };
        let lines = self.new_lines(&format!("/{}\"", attempt.pod_name()));
        for line in lines.iter().filter(|line| line.contains("Plugin scored node for pod")) {
            let by_plugin = decision.scores.entry(field(line, "node").to_owned()).or_default();
            by_plugin
                .insert(field(line, "plugin").to_owned(), field(line, "score").parse().unwrap());
        }
        cluster.undo(attempt);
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

/// The value of `key=value` or `key="value"` in a line of the log.
fn field<'a>(line: &'a str, key: &str) -> &'a str {
    let value = line.split_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
    value.unwrap_or_else(|| panic!("no {key} in {line}")).trim_matches('"')
}
