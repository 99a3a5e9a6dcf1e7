//! Checks the arguments of the plugin Rules, except for their CEL, which the plugin compiles.

use std::collections::BTreeSet;

use super::values::percent;
use crate::{
    Cause, FieldPath,
    findings::Findings,
    resolved::{FilterRule, RulesArgs, ScoreRule},
    spec::PluginArgs,
};

pub(super) fn resolve(args: &PluginArgs, path: &FieldPath, findings: &mut Findings) -> RulesArgs {
    let filters = args.filters.iter().enumerate().map(|(index, it)| ("filters", index, &it.name));
    let scores = args.scores.iter().enumerate().map(|(index, it)| ("scores", index, &it.name));
    let mut seen = BTreeSet::new();
    for (list, index, name) in filters.chain(scores).filter(|(_, _, name)| !seen.insert(*name)) {
        findings
            .refuse(path.field(list).index(index).field("name"), Cause::Duplicate(name.clone()));
    }

    let filters = args.filters.iter().map(|rule| FilterRule {
        name: rule.name.clone(),
        expression: rule.expression.clone(),
        message: rule
            .message
            .clone()
            .unwrap_or_else(|| format!("node(s) didn't satisfy rule {:?}", rule.name)),
    });
    let scores = args.scores.iter().map(|rule| ScoreRule {
        name: rule.name.clone(),
        expression: rule.expression.clone(),
        weight: percent(rule.weight.unwrap_or(1)).max(1),
    });
    RulesArgs { filters: filters.collect(), scores: scores.collect() }
}
