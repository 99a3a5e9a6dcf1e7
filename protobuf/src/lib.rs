//! Reads the API server's protobuf into types that derive `Deserialize` for its JSON.
//!
//! A [`Message`] is a serde `Deserializer`. It shows the fields that its [`Schema`] lists, with the
//! names and in the forms that they have in JSON, and skips the others by their length. So a record
//! is defined once for both encodings. Only a time differs: it is a number of seconds since 1970.
//!
//! This crate is a part of berth and has no stable interface.

mod de;
mod envelope;
mod error;
mod kinds;
mod schema;
mod stream;
mod wire;

pub use self::{
    de::Message,
    envelope::status,
    error::Error,
    schema::Schema,
    stream::{Event, ListReader, Part, WatchReader},
};

/// The media type to ask for. A watch's answer has it with a parameter.
pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
