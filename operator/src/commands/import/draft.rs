//! One entry of kube-scheduler's `profiles`, while it is being edited into a spec.

use std::{collections::BTreeMap, fmt::Display};

use berth_crds::{FieldPath, Segment, shared::DEFAULT_SCHEDULER};
use serde_json::{Map, Value};

use crate::files::{Manifest, Message, field};

pub(super) struct Draft<'a> {
    pub(super) config: &'a Manifest,
    /// The entry's position in `profiles`.
    index: usize,
    /// The spec so far. It is always a JSON object.
    pub(super) spec: Value,
    /// What was changed or left out, by its path in the configuration.
    pub(super) notes: Vec<(FieldPath, String)>,
    /// For each list that lost items, the original index of each remaining item. Messages need it
    /// to point at the right place in the user's file.
    kept: BTreeMap<FieldPath, Vec<usize>>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(config: &'a Manifest, index: usize) -> Self {
        let mut spec = config.json["profiles"][index].as_object().cloned().unwrap_or_default();
        spec.retain(|_, value| !value.is_null() && value != "");
        for shared in ["percentageOfNodesToScore", "extenders"] {
            spec.entry(shared).or_insert_with(|| config.json[shared].clone());
        }
        Self { config, index, spec: spec.into(), notes: Vec::new(), kept: BTreeMap::new() }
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

    /// Calls `edit` on each map in the list at `dotted`. It may change the item and add remarks
    /// about its fields, and returns whether to keep the item. A list must be edited only once,
    /// since a second pass would overwrite the original indices.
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
}
