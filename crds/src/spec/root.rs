//! The root of the CRD's schema. It is written out because the derived one has no defaults or rules.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::json;

use super::{SchedulerProfile, SchedulerProfileSpec};
use crate::{SchedulerProfileStatus, schema::rule_at};

impl JsonSchema for SchedulerProfile {
    fn schema_name() -> Cow<'static, str> {
        "SchedulerProfile".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        // An absent spec is an empty one. An absent status gets its fields' defaults, so that Flux
        // does not take a profile that berth has never seen for healthy.
        let mut spec = generator.subschema_for::<SchedulerProfileSpec>();
        spec.insert("default".to_owned(), json!({}));
        let mut status = generator.subschema_for::<SchedulerProfileStatus>();
        status.insert("default".to_owned(), json!({}));

        // Only the root sees the object's name, which an unset schedulerName stands for.
        let name = |it: &str| {
            format!("(has({it}.spec.schedulerName) ? {it}.spec.schedulerName : {it}.metadata.name)")
        };
        let immutable = format!("{} == {}", name("self"), name("oldSelf"));
        let message = "is immutable, also when it was left to default to the object's name; \
                       create another profile";
        json_schema!({
            "type": "object",
            "description":
                "A scheduler that berth runs, for the pods that name it in `spec.schedulerName`.",
            "properties": {"spec": spec, "status": status},
            "x-kubernetes-validations": [rule_at(".spec.schedulerName", &immutable, message)],
        })
    }
}
