//! Times that the API server stores, and that k8s-openapi's types refuse.

use berth_scheduler::Time;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

/// Replaces each time that is out of range, such as the end of 9999, with what the engine would
/// take it for. Kubernetes ends the names of times in `Time` or `Timestamp`, or begins them with
/// `time`.
pub(super) fn clamp(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(clamp),
        Value::Object(fields) => {
            for (name, value) in fields {
                let is_time = name.ends_with("Time")
                    || name.ends_with("Timestamp")
                    || name.starts_with("time");
                match name.as_str() {
                    "annotations" | "attributes" | "parameters" => {}
                    _ if is_time && value.is_string() => clamp_time(value),
                    _ => clamp(value),
                }
            }
        }
        _ => {}
    }
}

fn clamp_time(value: &mut Value) {
    if Timestamp::deserialize(&*value).is_err()
        && let Ok(time) = Time::deserialize(&*value)
    {
        *value = time.to_timestamp().to_string().into();
    }
}
