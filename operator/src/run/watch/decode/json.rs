//! From the JSON of lists and watches to objects.
//!
//! Objects are decoded in the same pass that finds them. If that fails, the text is read again and
//! each object is decoded on its own, so that one bad object does not lose the others.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use super::{Event, EventType, Page};
use crate::stored::{self, RawPage, object};

pub(in crate::run::watch) fn page<'a, S: DeserializeSeed<'a> + Copy>(
    seed: S,
    text: &'a str,
) -> serde_json::Result<Page<S::Value>> {
    serde_json::Deserializer::from_str(text).deserialize_map(PageOf(seed)).or_else(|_| {
        let RawPage { metadata, items } = serde_json::from_str(text)?;
        let mut page = Page { metadata, items: Vec::new(), undecodable: Vec::new() };
        for item in items.unwrap_or_default() {
            match object(seed, item) {
                Ok(item) => page.items.push(item),
                Err(item) => page.undecodable.push(item),
            }
        }
        Ok(page)
    })
}

pub(in crate::run::watch) fn event<'a, S: DeserializeSeed<'a> + Copy>(
    seed: S,
    line: &'a str,
) -> serde_json::Result<Event<S::Value>> {
    #[derive(Deserialize)]
    struct RawEvent<'a> {
        r#type: EventType,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    serde_json::Deserializer::from_str(line).deserialize_map(ChangeOf(seed)).or_else(|_| {
        let raw: RawEvent = serde_json::from_str(line)?;
        Event::decode(raw.r#type, raw.object, |raw| object(seed, raw))
    })
}

struct PageOf<S>(S);

impl<'a, S: DeserializeSeed<'a> + Copy> Visitor<'a> for PageOf<S> {
    type Value = Page<S::Value>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut metadata, mut items) = (None, Vec::new());
        while let Some(key) = map.next_key()? {
            match key {
                "metadata" => metadata = Some(map.next_value()?),
                "items" => items = map.next_value_seed(ItemsOf(self.0))?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(Page {
            metadata: metadata.ok_or_else(|| Error::missing_field("metadata"))?,
            items,
            undecodable: Vec::new(),
        })
    }
}

struct ItemsOf<S>(S);

impl<'a, S: DeserializeSeed<'a> + Copy> DeserializeSeed<'a> for ItemsOf<S> {
    type Value = Vec<S::Value>;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'a, S: DeserializeSeed<'a> + Copy> Visitor<'a> for ItemsOf<S> {
    type Value = Vec<S::Value>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list's items")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self.0).transpose()).collect()
    }
}

/// Reads the usual event: a change, with `type` ahead of `object`.
struct ChangeOf<S>(S);

impl<'a, S: DeserializeSeed<'a>> Visitor<'a> for ChangeOf<S> {
    type Value = Event<S::Value>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a change to an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        match (map.next_entry()?, map.next_key()?) {
            (Some(("type", EventType::Added | EventType::Modified)), Some("object")) => {
                map.next_value_seed(self.0).map(Event::Applied)
            }
            (Some(("type", EventType::Deleted)), Some("object")) => {
                map.next_value_seed(self.0).map(Event::Deleted)
            }
            _ => Err(Error::custom("another kind of event")),
        }
    }
}

/// Cuts a stream of chunks at line ends.
#[derive(Default)]
pub(in crate::run::watch) struct Lines {
    buffer: Vec<u8>,
    /// The lines that were last handed out.
    text: String,
}

impl Lines {
    /// The lines that `chunk` completes.
    pub(in crate::run::watch) fn complete(&mut self, chunk: &[u8]) -> impl Iterator<Item = &str> {
        let last_end = chunk.iter().rposition(|&byte| byte == b'\n');
        let complete = last_end.map_or(0, |end| self.buffer.len() + end + 1);
        self.buffer.extend_from_slice(chunk);
        self.text.clear();
        self.text.push_str(&stored::text(&self.buffer[..complete]));
        self.buffer.drain(..complete);
        self.text.lines().filter(|line| !line.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use std::marker::PhantomData;

    use berth_scheduler::Kind;

    use super::{super::Status, *};
    use crate::stored::Metadata;

    #[derive(Debug, PartialEq, Deserialize)]
    struct Thing {
        size: u8,
    }

    const THING: PhantomData<Thing> = PhantomData;

    #[test]
    fn an_undecodable_item_costs_no_other() {
        let text = r#"{"metadata": {"resourceVersion": "7", "continue": "more"},
            "items": [{"size": 1}, {"metadata": {"name": "odd"}, "size": "large"}, {"size": 3}]}"#;
        let page = page(THING, text).unwrap();
        assert_eq!(page.items, [Thing { size: 1 }, Thing { size: 3 }]);
        assert_eq!(page.undecodable[0].metadata.name, "odd");
        assert_eq!((&*page.metadata.resource_version, &*page.metadata.next_page), ("7", "more"));
    }

    #[test]
    fn what_is_no_list_is_not_taken_for_an_empty_one() {
        assert!(page(THING, r#"{"metadata": {}, "items": null}"#).unwrap().items.is_empty());
        for text in ["{}", "<html>", r#"{"metadata": {}, "items": [{"size": 1}"#] {
            assert!(page(THING, text).is_err(), "{text}");
        }
    }

    #[test]
    fn every_type_of_event_is_read_in_either_order() {
        let at =
            |version: &str| Metadata { resource_version: version.into(), ..Metadata::default() };
        for (name, object, expected) in [
            ("ADDED", r#"{"size":1}"#, Event::Applied(Thing { size: 1 })),
            ("MODIFIED", r#"{"size":2}"#, Event::Applied(Thing { size: 2 })),
            ("DELETED", r#"{"size":3}"#, Event::Deleted(Thing { size: 3 })),
            ("BOOKMARK", r#"{"metadata":{"resourceVersion":"9"}}"#, Event::Bookmark(at("9"))),
            (
                "ERROR",
                r#"{"code":410,"message":"old"}"#,
                Event::Error(Status { code: 410, message: "old".into() }),
            ),
        ] {
            for line in [
                format!(r#"{{"type":"{name}","object":{object}}}"#),
                format!(r#"{{"object":{object},"type":"{name}"}}"#),
            ] {
                let read = event(THING, &line).unwrap();
                assert_eq!(format!("{read:?}"), format!("{expected:?}"), "{line}");
            }
        }
    }

    #[test]
    fn an_undecodable_event_still_tells_its_version() {
        let line = r#"{"type":"DELETED","object":{"metadata":{"resourceVersion":"9"},"size":-1}}"#;
        let Ok(Event::Undecodable { object, deleted: true }) = event(THING, line) else {
            panic!("it was decoded")
        };
        assert_eq!(object.metadata.resource_version, "9");
    }

    #[test]
    fn lines_come_out_whole_wherever_the_chunks_end() {
        let text = b"premi\xc3\xa8re\nsecond\xe9\n\nthird\nunfinished";
        for size in 1..text.len() {
            let (mut lines, mut seen) = (Lines::default(), Vec::new());
            for chunk in text.chunks(size) {
                seen.extend(lines.complete(chunk).map(str::to_owned));
            }
            assert_eq!(seen, ["première", "second\u{fffd}", "third"], "in chunks of {size}");
        }
    }

    #[test]
    fn a_fuzzed_object_costs_no_other_in_a_list_or_a_watch() {
        const GOOD: &str = r#"{"metadata":{"name":"good"}}"#;
        let corpus = berth_fuzz::Corpus {
            samples: &[
                r#"{"metadata":{"name":"p","labels":{"a":"b"},"creationTimestamp":"2026-01-05T09:12:00Z"},"spec":{"nodeName":"a","priority":1,"containers":[{"ports":[{"hostPort":80}],"resources":{"requests":{"cpu":"1","memory":"2Gi"}}}]}}"#,
                r#"{"metadata":{"name":"c"},"spec":{"devices":{"requests":[{"name":"r","exactly":{"count":1}}],"config":[{"opaque":{"parameters":{"a":[1,"b",{"c":null}]}}}]}}}"#,
                r#"{"metadata":{"name":"g"},"spec":{"minMember":2,"minResources":{"cpu":1}},"status":{"running":1}}"#,
            ],
            tokens: &[r"\ud83d", r"\ude00", r#"\""#, "null", "[]", "{}", "[", "\"", "é", "1e999"],
        };
        corpus.fuzz(3_000, |input| {
            let text = stored::text(input);
            let is_json = serde_json::from_str::<IgnoredAny>(&text).is_ok() && !text.contains('\n');
            let list = format!(r#"{{"metadata":{{}},"items":[{GOOD},{text},{GOOD}]}}"#);
            let frames = [GOOD.as_bytes(), input, GOOD.as_bytes()]
                .map(|object| [br#"{"type":"ADDED","object":"#, object, b"}\n"].concat());
            for kind in [Kind::Pod, Kind::ResourceClaim, Kind::PodGroup] {
                let listed =
                    page(kind, &list).map(|page| (page.items.len(), page.undecodable.len()));
                let (mut lines, mut watched) = (Lines::default(), Vec::new());
                for chunk in frames.concat().chunks(1 + input.len() % 64) {
                    let is_applied =
                        |line| event(kind, line).map(|it| matches!(it, Event::Applied(_)));
                    watched.extend(lines.complete(chunk).map(|line| is_applied(line).ok()));
                }
                if is_json {
                    let [Some(true), Some(is_read), Some(true)] = watched[..] else {
                        panic!("{kind}: {watched:?}")
                    };
                    assert_eq!(listed.unwrap(), if is_read { (3, 0) } else { (2, 1) }, "{kind}");
                }
            }
            is_json
        });
    }
}
