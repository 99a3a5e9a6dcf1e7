//! From the bytes of lists and watches to objects, in whichever encoding the server has chosen.

pub(super) mod json;

use berth_protobuf::{ListReader, Message, Part, Schema, WatchReader};
use berth_scheduler::{KindVersion, Object};
use http::HeaderMap;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, value::StrDeserializer},
};

use self::json::Lines;
use crate::{
    run::api::{ApiError, is_protobuf},
    stored::{self, Metadata, Undecodable, WithMetadata},
};

/// Objects of a list, with its metadata.
pub(super) struct Page<T> {
    pub(super) metadata: Metadata,
    pub(super) items: Vec<T>,
    pub(super) undecodable: Vec<Undecodable>,
}

impl<T> Default for Page<T> {
    fn default() -> Self {
        Self { metadata: Metadata::default(), items: Vec::new(), undecodable: Vec::new() }
    }
}

#[derive(Debug)]
pub(super) enum Event<T> {
    Applied(T),
    Deleted(T),
    Undecodable { object: Undecodable, deleted: bool },
    Bookmark(Metadata),
    Error(Status),
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Status {
    pub(super) code: u16,
    pub(super) message: String,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

impl<T> Event<T> {
    fn decode<'a, D: Deserializer<'a>>(
        r#type: EventType,
        raw: D,
        object: impl FnOnce(D) -> Result<T, Undecodable>,
    ) -> Result<Self, D::Error> {
        let deleted = r#type == EventType::Deleted;
        Ok(match r#type {
            EventType::Bookmark => Self::Bookmark(WithMetadata::deserialize(raw)?.metadata),
            EventType::Error => Self::Error(Status::deserialize(raw)?),
            _ => match object(raw) {
                Ok(object) if deleted => Self::Deleted(object),
                Ok(object) => Self::Applied(object),
                Err(object) => Self::Undecodable { object, deleted },
            },
        })
    }
}

/// How the kind's protobuf is read, unless it is asked for in JSON.
pub(super) fn schema(kind: KindVersion) -> Option<&'static Schema> {
    Schema::of(kind.api_version(), kind.kind().name())
}

fn object(kind: KindVersion, raw: Message) -> Result<Object, Undecodable> {
    kind.deserialize(raw).map_err(|error| Undecodable::new(raw, error.to_string()))
}

/// Decodes the body of a watch.
pub(super) enum WatchDecoder {
    Json(KindVersion, Lines),
    Protobuf(KindVersion, WatchReader),
}

impl WatchDecoder {
    pub(super) fn new(kind: KindVersion, headers: &HeaderMap) -> Self {
        match schema(kind).filter(|_| is_protobuf(headers)) {
            Some(schema) => Self::Protobuf(kind, WatchReader::new(schema)),
            None => Self::Json(kind, Lines::default()),
        }
    }

    /// The events that `chunk` completes.
    pub(super) fn decode(&mut self, chunk: &[u8]) -> Result<Vec<Event<Object>>, ApiError> {
        match self {
            Self::Json(kind, lines) => {
                lines.complete(chunk).map(|line| Ok(json::event(*kind, line)?)).collect()
            }
            Self::Protobuf(kind, reader) => {
                let mut events = Vec::new();
                reader.push(chunk);
                while let Some(event) = reader.next_event()? {
                    let name = StrDeserializer::<berth_protobuf::Error>::new(event.r#type);
                    let r#type = EventType::deserialize(name)?;
                    events.push(Event::decode(r#type, event.object, |raw| object(*kind, raw))?);
                }
                Ok(events)
            }
        }
    }
}

/// Decodes the body of a list. Protobuf is decoded as it arrives, and JSON once it is whole.
pub(super) enum ListDecoder {
    Json(KindVersion, Vec<u8>),
    Protobuf(KindVersion, ListReader),
}

impl ListDecoder {
    pub(super) fn new(kind: KindVersion, headers: &HeaderMap) -> Self {
        match schema(kind).filter(|_| is_protobuf(headers)) {
            Some(schema) => Self::Protobuf(kind, ListReader::new(schema)),
            None => Self::Json(kind, Vec::new()),
        }
    }

    /// Adds to `page` what `chunk` completes.
    pub(super) fn decode(&mut self, chunk: &[u8], page: &mut Page<Object>) -> Result<(), ApiError> {
        match self {
            Self::Json(_, bytes) => bytes.extend_from_slice(chunk),
            Self::Protobuf(kind, reader) => {
                reader.push(chunk);
                while let Some(part) = reader.next_part()? {
                    match part {
                        Part::Metadata(raw) => page.metadata = Metadata::deserialize(raw)?,
                        Part::Item(raw) => match object(*kind, raw) {
                            Ok(object) => page.items.push(object),
                            Err(object) => page.undecodable.push(object),
                        },
                    }
                }
            }
        }
        Ok(())
    }

    /// Adds the rest to `page`, once the body has ended.
    pub(super) fn finish(self, page: &mut Page<Object>) -> Result<(), ApiError> {
        match self {
            Self::Json(kind, bytes) => *page = json::page(kind, &stored::text(&bytes))?,
            Self::Protobuf(_, reader) => reader.finish()?,
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use berth_scheduler::Kind;

    use super::*;

    #[test]
    fn a_pod_whose_protobuf_cannot_be_decoded_has_a_stand_in_on_its_node() {
        let mut body = include_bytes!("../../../../../protobuf/samples/pod.pb").to_vec();
        let at = body.windows(5).position(|it| it == b"128Mi").unwrap();
        body[at..at + 5].copy_from_slice(b"a lot");
        let pods = KindVersion::from(Kind::Pod);
        let odd = object(pods, schema(pods).unwrap().object(&body).unwrap()).unwrap_err();
        assert!(odd.cause.starts_with("spec.containers[0].resources.requests.memory: "), "{odd:?}");
        let stand_in = odd.stand_in(Kind::Pod).unwrap();
        assert_eq!(stand_in.as_pod().unwrap().node_name(), Some("node-nnnn"));
        assert_eq!(stand_in.resource_version(), odd.metadata.resource_version);
    }
}
