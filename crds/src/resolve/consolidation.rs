//! Checks `spec.consolidation`, and fills in its defaults.

use std::time::Duration;

use super::values::duration;
use crate::{
    Cause, FieldPath,
    findings::Findings,
    resolved::ConsolidationArgs,
    spec::{Consolidation, ConsolidationMode},
};

pub(super) fn resolve(spec: &Consolidation, findings: &mut Findings) -> ConsolidationArgs {
    let (path, defaults) = (FieldPath::spec().field("consolidation"), ConsolidationArgs::default());
    let after = duration(spec.after.as_deref(), path.field("after"), findings);
    let timeout = duration(spec.timeout.as_deref(), path.field("timeout"), findings);
    if timeout.is_some_and(|timeout| timeout < Duration::from_secs(1)) {
        findings.refuse(path.field("timeout"), Cause::Other("must be at least 1s".into()));
    }
    ConsolidationArgs {
        evicts: spec.mode == Some(ConsolidationMode::Evict),
        after: after.unwrap_or(defaults.after),
        timeout: timeout.unwrap_or(defaults.timeout),
        max_nodes: spec.max_nodes.map_or(defaults.max_nodes, |it| it.unsigned_abs() as usize),
        also_move: spec.also_move.clone(),
    }
}
