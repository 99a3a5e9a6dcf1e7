//! The parts of a queue's schema that cannot be derived.
//!
//! A queue has no last good spec to fall back on, so the API server refuses every invalid one.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::{SchedulerQueue, SchedulerQueueSpec, SchedulerQueueStatus};
use crate::schema::rule_at;

pub(super) const DURATION_PATTERN: &str = r"^(0|([0-9]{1,6}(\.[0-9]{1,9})?(h|m|s|ms))+)$";
const QUANTITY_PATTERN: &str =
    r"^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,2})?$";

impl JsonSchema for SchedulerQueue {
    fn schema_name() -> Cow<'static, str> {
        "SchedulerQueue".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        // An absent status gets its fields' defaults, so that Flux does not take a queue that berth
        // has never seen for healthy.
        let mut status = generator.subschema_for::<SchedulerQueueStatus>();
        status.insert("default".to_owned(), json!({}));
        json_schema!({
            "type": "object",
            "description": "A team's part of the cluster: a guarantee, a limit, and a weight for \
                            what is left over.",
            "properties": {"spec": generator.subschema_for::<SchedulerQueueSpec>(), "status": status},
            "required": ["spec"],
        })
    }
}

pub(super) fn amounts(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "maxProperties": 32,
        "additionalProperties": {
            "x-kubernetes-int-or-string": true,
            "minimum": 0,
            "maxLength": 32,
            "pattern": QUANTITY_PATTERN,
        },
    })
}

pub(super) fn spec_rules() -> Vec<Value> {
    let names = ["guaranteed", "limit"].map(|field| {
        rule_at(
            &format!(".{field}"),
            &format!(
                "!has(self.{field}) || self.{field}.all(name, name in ['cpu', 'memory', \
                 'ephemeral-storage', 'pods'] || name.startsWith('hugepages-') || \
                 (name.contains('/') && !name.startsWith('requests.') && \
                 !name.startsWith('limits.')))"
            ),
            "each key must be a resource as pods request it, such as cpu or nvidia.com/gpu",
        )
    });
    let others = [
        rule_at(
            ".guaranteed",
            "!has(self.guaranteed) || !has(self.limit) || self.guaranteed.all(name, \
             !(name in self.limit) || \
             !quantity(string(self.guaranteed[name])).isGreaterThan(quantity(string(self.limit[name]))))",
            "must not be above the limit",
        ),
        rule_at(
            ".namespaceSelector.matchExpressions",
            "!has(self.namespaceSelector.matchExpressions) || \
             self.namespaceSelector.matchExpressions.all(it, \
             has(it.values) && size(it.values) > 0 ? it.operator == 'In' || it.operator == 'NotIn' \
             : it.operator == 'Exists' || it.operator == 'DoesNotExist')",
            "the operators In and NotIn take values, and Exists and DoesNotExist take none",
        ),
    ];
    names.into_iter().chain(others).collect()
}
