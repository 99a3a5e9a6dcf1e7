//! From a document to its objects.
//!
//! A document is an object, a list of objects, or, as for kubectl, anything with a list called
//! `items`. Items are handed over as they are parsed, so no List is ever built. A snapshot's List,
//! which records a version, follows its items, without them.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::{
    VERSION_FIELD,
    manifest::{Manifest, Visit},
    message::Message,
    place::Place,
};
use crate::error::remark;

/// The reading of one document.
pub(super) struct Objects<'a> {
    place: Place,
    visit: Visit<'a>,
    /// The document's fields other than `items`.
    fields: Map<String, Value>,
    /// Items that wait for their kind. The API server gives it only once, on the `PodList`, and `jq
    /// -S` sorts that field after the items.
    kindless: Vec<(Value, Place)>,
    /// Why the visitor stopped the parser, whose error type cannot carry it.
    stopped: Option<Message>,
}

impl<'a> Objects<'a> {
    pub(super) fn new(place: Place, visit: Visit<'a>) -> Self {
        Self { place, visit, fields: Map::new(), kindless: Vec::new(), stopped: None }
    }

    pub(super) fn root(&mut self) -> Level<'_, 'a> {
        Level { place: self.place.clone(), objects: self, is_root: true }
    }

    pub(super) fn finish(self) -> Result<(), Message> {
        self.stopped.map_or(Ok(()), Err)
    }

    fn item_kind(&self) -> Option<&str> {
        self.fields.get("kind")?.as_str()?.strip_suffix("List").filter(|kind| !kind.is_empty())
    }

    fn item(&mut self, mut json: Value, place: Place, is_last_chance: bool) -> Result<(), Message> {
        if let Some(item) = json.as_object_mut().filter(|item| !item.contains_key("kind")) {
            match (self.item_kind(), self.fields.get("apiVersion")) {
                (Some(kind), Some(api_version)) => {
                    item.insert("kind".to_owned(), kind.into());
                    item.insert("apiVersion".to_owned(), api_version.clone());
                }
                _ if is_last_chance => {}
                _ => {
                    self.kindless.push((json, place));
                    return Ok(());
                }
            }
        }
        self.object(json, place)
    }

    fn object(&mut self, mut json: Value, place: Place) -> Result<(), Message> {
        if let Some(Value::Array(items)) = json.get_mut("items") {
            let list = place.field("items");
            let mut items = std::mem::take(items).into_iter().enumerate();
            return items.try_for_each(|(index, item)| self.object(item, list.index(index)));
        }
        let missing = ["kind", "apiVersion"].into_iter().find(|field| !json[field].is_string());
        match missing {
            None => (self.visit)(Manifest { json, place }),
            Some(_) if json.is_null() => Ok(()),
            Some(field) => {
                let message = place.message(format_args!("not a Kubernetes object: no {field}"));
                // A folder may hold other YAML, such as a Helm chart's values, which is skipped. A
                // document with `metadata` was meant as an object, so it is still an error.
                if place.is_from_folder() && json.get("metadata").is_none() {
                    remark!("{}", message.labelled("skipped"));
                    return Ok(());
                }
                Err(message)
            }
        }
    }

    fn end(&mut self, is_list: bool) -> Result<(), Message> {
        let mut kindless = std::mem::take(&mut self.kindless).into_iter();
        kindless.try_for_each(|(json, place)| self.item(json, place, true))?;
        if is_list && !self.fields.contains_key(VERSION_FIELD) {
            return Ok(());
        }
        let object = Value::Object(std::mem::take(&mut self.fields));
        self.object(object, self.place.clone())
    }

    fn stop_on<E: de::Error>(&mut self, result: Result<(), Message>) -> Result<(), E> {
        result.map_err(|message| {
            self.stopped = Some(message);
            E::custom("stopped")
        })
    }
}

/// A document's root, or its `items`.
pub(super) struct Level<'o, 'a> {
    objects: &'o mut Objects<'a>,
    place: Place,
    is_root: bool,
}

impl<'de> DeserializeSeed<'de> for Level<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Level<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_root { "a Kubernetes object" } else { "a list of objects" })
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_none<E>(self) -> Result<(), E> {
        Ok(())
    }

    /// serde's own message would quote the text, which can be the whole file.
    fn visit_str<E: de::Error>(self, _: &str) -> Result<(), E> {
        Err(E::custom("plain text, not Kubernetes objects in YAML or JSON"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let mut index = 0;
        while let Some(item) = items.next_element()? {
            let visited = self.objects.item(item, self.place.index(index), self.is_root);
            self.objects.stop_on(visited)?;
            index += 1;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        if !self.is_root {
            return Err(de::Error::invalid_type(de::Unexpected::Map, &self));
        }
        let mut is_list = false;
        while let Some(key) = map.next_key::<String>()? {
            if key == "items" {
                is_list = true;
                let place = self.place.field("items");
                map.next_value_seed(Level { objects: self.objects, place, is_root: false })?;
            } else {
                self.objects.fields.insert(key, map.next_value()?);
            }
        }
        let ended = self.objects.end(is_list);
        self.objects.stop_on(ended)
    }
}
