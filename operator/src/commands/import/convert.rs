//! The edits that turn an entry of kube-scheduler's `profiles` into a spec.

use berth_crds::Catalog;
use serde_json::{Value, json};

use super::{draft::Draft, retired};
use crate::files::Manifest;

/// Converts the entry at `index`, noting whatever is changed or left out.
pub(super) fn profile<'a>(config: &'a Manifest, index: usize, catalog: &Catalog) -> Draft<'a> {
    let mut draft = Draft::new(config, index);
    let strategy = retired::replace_plugins(&mut draft);
    carry_arguments(&mut draft, catalog);
    retired::set_strategy(&mut draft, strategy);
    carry_extenders(&mut draft);
    draft
}

fn carry_arguments(draft: &mut Draft, catalog: &Catalog) {
    let built_in = Catalog::default();
    draft.edit_list("pluginConfig", |entry, remarks| {
        let Some(name) = entry.get("name").and_then(Value::as_str).map(str::to_owned) else {
            return true;
        };
        if catalog.points(&name).is_none() {
            if !retired::is_strategy(&name) {
                let nearest = berth_crds::Suggestion::nearest(&name, catalog.names());
                let text = format!("not carried over: no plugin is named {name:?}{nearest}");
                remarks.push(("name", text));
            }
            return false;
        }
        let Some(Value::Object(args)) = entry.get_mut("args") else { return true };
        args.remove("apiVersion");
        args.remove("kind");
        if built_in.points(&name).is_none() {
            let custom = std::mem::take(args);
            args.insert("custom".to_owned(), custom.into());
        }
        true
    });
}

fn carry_extenders(draft: &mut Draft) {
    const KEYS: [(&str, &str); 5] = [
        ("certFile", "tlsConfig.certFile"),
        ("keyFile", "tlsConfig.keyFile"),
        ("caFile", "tlsConfig.caFile"),
        ("certData", "tlsConfig.certData"),
        ("keyData", "tlsConfig.keyData"),
    ];
    let is_set = |value: &Value| !value.is_null() && value != "" && *value != json!(false);
    draft.edit_list("extenders", |extender, remarks| {
        let tls = extender.get("tlsConfig").unwrap_or(&Value::Null);
        let is_https = extender.get("urlPrefix").and_then(Value::as_str);
        if is_https.is_some_and(|url| url.starts_with("https:"))
            && extender.get("enableHTTPS").is_some_and(is_set)
            && !["insecure", "caFile", "caData"].iter().any(|key| is_set(&tls[key]))
        {
            let text = "kube-scheduler did not verify this extender's certificate, and berth \
                        will; set tlsConfig.caData, or tlsConfig.insecure";
            remarks.push(("enableHTTPS", text.to_owned()));
        }
        let Some(Value::Object(tls)) = extender.get_mut("tlsConfig") else { return true };
        for (key, path) in KEYS {
            if tls.remove(key).is_some_and(|value| is_set(&value)) {
                let text = "not carried over: put tls.crt, tls.key and ca.crt in a Secret in \
                            berth's namespace, and name it in tlsConfig.secretName";
                remarks.push((path, text.to_owned()));
            }
        }
        true
    });
}
