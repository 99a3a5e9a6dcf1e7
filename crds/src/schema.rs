//! The parts of the CRD's schema that cannot be derived: its CEL rules and its open objects.
//!
//! The rules repeat a part of [`crate::resolve`], so that the commonest mistakes are refused at
//! `kubectl apply`. None may refuse what `resolve` accepts.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use crate::{Cause, catalog, names::QUALIFIED_PATTERN};

/// Stands for an object whose fields the API server neither checks nor prunes.
pub(crate) struct OpenObject;

impl JsonSchema for OpenObject {
    fn schema_name() -> Cow<'static, str> {
        "OpenObject".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

fn rule(rule: &str, message: impl ToString) -> Value {
    json!({"rule": rule, "message": message.to_string()})
}

pub(crate) fn rule_at(field: &str, rule: &str, message: impl ToString) -> Value {
    json!({"rule": rule, "message": message.to_string(), "fieldPath": field})
}

/// `owners` pairs each argument with the built-in plugin that takes it.
pub(crate) fn plugin_config_rules(
    owners: impl Iterator<Item = (&'static str, Vec<&'static str>)>,
) -> Vec<Value> {
    // A name that is not built in may be another crate's plugin or a misspelling. Only the operator
    // can tell which, so these rules let it pass.
    let built_in: Vec<_> = catalog::built_in().map(|name| format!("'{name}'")).collect();
    let not_built_in = format!("!(self.name in [{}])", built_in.join(", "));
    let owned = owners.map(|(field, owners)| {
        let is_owner =
            Vec::from_iter(owners.iter().map(|it| format!("self.name == '{it}'"))).join(" || ");
        rule_at(
            &format!(".args.{field}"),
            &format!(
                "!has(self.args) || !has(self.args.{field}) || {is_owner} || \
                 {not_built_in}"
            ),
            format!("is an argument of {} only", owners.join(" and ")),
        )
    });
    let others = [
        rule_at(
            ".args.custom",
            &format!("!has(self.args) || !has(self.args.custom) || {not_built_in}"),
            Cause::CustomOnBuiltIn,
        ),
        rule_at(
            ".args.defaultingType",
            "self.name != 'PodTopologySpread' || !has(self.args) || \
             !has(self.args.defaultConstraints) || size(self.args.defaultConstraints) == 0 || \
             (has(self.args.defaultingType) && self.args.defaultingType == 'List')",
            Cause::ConstraintsNeedList,
        ),
    ];
    owned.chain(others).collect()
}

pub(crate) fn ignored_resources_rules() -> [Value; 1] {
    [rule(
        &format!("self.all(name, name.matches('{QUALIFIED_PATTERN}'))"),
        "each must be a resource's name, such as example.com/gpu",
    )]
}

pub(crate) fn ignored_groups_rules() -> [Value; 2] {
    [
        rule(
            "self.all(group, !group.contains('/'))",
            "a group cannot hold '/'; give only the part before the slash, such as example.com",
        ),
        rule(
            &format!("self.all(group, group.matches('{QUALIFIED_PATTERN}'))"),
            "each must be 1 to 63 letters, digits, '-', '_' or '.', starting and ending with a \
             letter or digit",
        ),
    ]
}

pub(crate) fn scoring_strategy_rules() -> [Value; 1] {
    [rule_at(
        ".requestedToCapacityRatio",
        "self.type != 'RequestedToCapacityRatio' || has(self.requestedToCapacityRatio)",
        "is required when type is RequestedToCapacityRatio",
    )]
}

pub(crate) fn extenders_rules() -> [Value; 1] {
    [rule("size(self.filter(it, has(it.bindVerb) && it.bindVerb != '')) <= 1", Cause::SecondBinder)]
}

pub(crate) fn extender_rules() -> [Value; 1] {
    [rule_at(
        ".weight",
        "!has(self.prioritizeVerb) || self.prioritizeVerb == '' || \
         (has(self.weight) && self.weight > 0)",
        Cause::ExtenderWeight,
    )]
}

pub(crate) fn tls_rules() -> [Value; 4] {
    ["keyData", "certFile", "keyFile", "caFile"].map(|field| {
        let unset = format!("!has(self.{field}) || self.{field} == ''");
        rule_at(&format!(".{field}"), &unset, Cause::UseSecret)
    })
}
