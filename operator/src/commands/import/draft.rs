//! One entry of `profiles` on its way to being a spec.

use std::{collections::BTreeMap, fmt::Display};

use berth_crds::{Catalog, FieldPath, Segment};
use serde_json::{Map, Value, json};

use super::{DEFAULT_SCHEDULER, retired};
use crate::files::{Manifest, Message, field};

pub(super) struct Draft<'a> {
    pub(super) config: &'a Manifest,
    /// The entry's position in `profiles`.
    index: usize,
    /// A map.
    pub(super) spec: Value,
    /// What was changed or left out, by its path in the configuration.
    pub(super) notes: Vec<(FieldPath, String)>,
    /// For each list of the spec that lost items, where the others were before.
    kept: BTreeMap<FieldPath, Vec<usize>>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(config: &'a Manifest, index: usize, catalog: &Catalog) -> Self {
        let mut spec = config.json["profiles"][index].as_object().cloned().unwrap_or_default();
        spec.retain(|_, value| !value.is_null() && value != "");
        for shared in ["percentageOfNodesToScore", "extenders"] {
            spec.entry(shared).or_insert_with(|| config.json[shared].clone());
        }
        let mut draft =
            Self { config, index, spec: spec.into(), notes: Vec::new(), kept: BTreeMap::new() };
        let strategy = retired::replace_plugins(&mut draft);
        draft.carry_arguments(catalog);
        retired::set_strategy(&mut draft, strategy);
        draft.carry_extenders();
        draft
    }

    pub(super) fn scheduler_name(&self) -> &str {
        self.spec["schedulerName"].as_str().unwrap_or(DEFAULT_SCHEDULER)
    }

    /// Messages about fields of the spec, at the fields of the configuration that they came from.
    pub(super) fn locate<T: Display>(
        &self,
        about: impl IntoIterator<Item = (FieldPath, T)>,
    ) -> Vec<Message> {
        self.config.place.messages(about.into_iter().map(|(path, text)| (self.origin(&path), text)))
    }

    fn origin(&self, path: &FieldPath) -> FieldPath {
        let segments = path.segments();
        let is_shared = matches!(&segments[1..], [Segment::Field(name), ..]
            if self.config.json["profiles"][self.index][name].is_null()
                && !self.config.json[name].is_null());
        let root =
            if is_shared { FieldPath::default() } else { field("profiles").index(self.index) };
        let original = segments.iter().enumerate().skip(1).map(|(depth, segment)| {
            let list: FieldPath = segments[..depth].iter().cloned().collect();
            match (segment, self.kept.get(&list)) {
                (&Segment::Index(index), Some(kept)) => {
                    Segment::Index(kept.get(index).copied().unwrap_or(index))
                }
                _ => segment.clone(),
            }
        });
        root.segments().iter().cloned().chain(original).collect()
    }

    /// Calls `edit` on each map in the list at `dotted`, once for any list. It may change the
    /// item, may add remarks about its fields, and answers whether the item stays.
    pub(super) fn edit_list(
        &mut self,
        dotted: &str,
        mut edit: impl FnMut(&mut Map<String, Value>, &mut Vec<(&'static str, String)>) -> bool,
    ) {
        let pointer = format!("/{}", dotted.replace('.', "/"));
        let Some(Value::Array(items)) = self.spec.pointer_mut(&pointer) else { return };
        let (mut index, mut kept, mut notes) = (0, Vec::new(), Vec::new());
        items.retain_mut(|item| {
            let mut remarks = Vec::new();
            let stays = item.as_object_mut().is_none_or(|item| edit(item, &mut remarks));
            notes.extend(remarks.into_iter().map(|(field, text)| (index, field, text)));
            kept.extend(stays.then_some(index));
            index += 1;
            stays
        });
        let list = field(&format!("spec.{dotted}"));
        for (index, fields, text) in notes {
            let path = fields.split('.').fold(list.index(index), |path, name| path.field(name));
            self.notes.push((self.origin(&path), text));
        }
        self.kept.insert(list, kept);
    }

    fn carry_arguments(&mut self, catalog: &Catalog) {
        let built_in = Catalog::default();
        self.edit_list("pluginConfig", |entry, remarks| {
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
            } else if name == "VolumeBinding"
                && args.remove("shape").is_some_and(|it| !it.is_null())
            {
                let text = "not carried over: berth does not score nodes by storage capacity";
                remarks.push(("args.shape", text.to_owned()));
            }
            true
        });
    }

    fn carry_extenders(&mut self) {
        const KEYS: [(&str, &str); 5] = [
            ("certFile", "tlsConfig.certFile"),
            ("keyFile", "tlsConfig.keyFile"),
            ("caFile", "tlsConfig.caFile"),
            ("certData", "tlsConfig.certData"),
            ("keyData", "tlsConfig.keyData"),
        ];
        let is_set = |value: &Value| !value.is_null() && value != "" && *value != json!(false);
        self.edit_list("extenders", |extender, remarks| {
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
}
