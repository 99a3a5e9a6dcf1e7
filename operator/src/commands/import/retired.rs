//! Plugins that kube-scheduler once had, and what does their work now.

use berth_crds::{Catalog, resolved::ExtensionPoint};
use serde_json::{Value, json};

use super::draft::Draft;

const FIT: &str = "NodeResourcesFit";

/// The scoring strategy of NodeResourcesFit that a retired plugin became.
fn strategy_type(plugin: &str) -> Option<&'static str> {
    match plugin {
        "NodeResourcesLeastAllocated" => Some("LeastAllocated"),
        "NodeResourcesMostAllocated" => Some("MostAllocated"),
        "RequestedToCapacityRatio" => Some("RequestedToCapacityRatio"),
        _ => None,
    }
}

pub(super) fn is_strategy(plugin: &str) -> bool {
    strategy_type(plugin).is_some()
}

/// Replaces retired plugins in every list, and gives the scoring strategy that one of them means.
pub(super) fn replace_plugins(draft: &mut Draft) -> Option<Value> {
    let original = draft.spec.clone();
    let lists = |point: &str, list: &str, name: &str| {
        let mut entries = original["plugins"][point][list].as_array().into_iter().flatten();
        entries.any(|entry| entry["name"] == name || entry["name"] == "*")
    };
    let mut strategy = None;
    for point in
        ["multiPoint"].into_iter().chain(ExtensionPoint::ALL.iter().map(|point| point.as_str()))
    {
        // A disabled plugin is dropped and not replaced, because its successor does more, and
        // disabling that would turn off more than was asked for.
        draft.edit_list(&format!("plugins.{point}.disabled"), |entry, remarks| {
            let name = entry.get("name").and_then(Value::as_str).unwrap_or_default();
            let Some(successor) = Catalog::successor(name) else { return true };
            remarks
                .push(("name", format!("left out: {name} is retired; {successor} is unchanged")));
            false
        });

        let mut added = Vec::new();
        draft.edit_list(&format!("plugins.{point}.enabled"), |entry, remarks| {
            let name = entry.get("name").and_then(Value::as_str).unwrap_or_default();
            let Some(successor) = Catalog::successor(name) else { return true };
            let mut text = format!("{name} is retired; {successor} takes its place");
            if let Some(r#type) = strategy_type(name) {
                let chosen = strategy.get_or_insert_with(|| strategy_of(name, r#type, &original));
                text += &format!(", with the strategy {}", chosen["type"]);
            }
            remarks.push(("name", text));

            // Naming a default again would move it to the front and reset its weight.
            let has_weight = entry.get("weight").and_then(Value::as_i64).is_some_and(|it| it != 0);
            let is_off = [point, "multiPoint"].iter().any(|at| lists(at, "disabled", successor));
            let is_named = lists(point, "enabled", successor) || added.contains(&successor);
            let stays = (has_weight || is_off) && !is_named;
            added.extend(stays.then_some(successor));
            entry.insert("name".to_owned(), successor.into());
            stays
        });
    }
    strategy
}

fn strategy_of(plugin: &str, r#type: &str, spec: &Value) -> Value {
    let mut entries = spec["pluginConfig"].as_array().into_iter().flatten();
    let args = entries.find(|entry| entry["name"] == plugin).map_or(&Value::Null, |it| &it["args"]);
    let curve = args.get("shape").map(|shape| json!({"shape": shape}));
    json!({"type": r#type, "resources": args["resources"], "requestedToCapacityRatio": curve})
}

pub(super) fn set_strategy(draft: &mut Draft, strategy: Option<Value>) {
    let Some(strategy) = strategy else { return };
    let config = &mut draft.spec["pluginConfig"];
    if config.is_null() {
        *config = json!([]);
    }
    let Some(entries) = config.as_array_mut() else { return };
    match entries.iter_mut().find(|entry| entry["name"] == FIT).map(|entry| &mut entry["args"]) {
        Some(args @ (Value::Null | Value::Object(_))) => args["scoringStrategy"] = strategy,
        Some(_) => {}
        None => entries.push(json!({"name": FIT, "args": {"scoringStrategy": strategy}})),
    }
}
