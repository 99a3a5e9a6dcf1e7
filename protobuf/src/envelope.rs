//! Takes an object out of what the API server wraps it in: a mark, and a message with its kind's name.

use serde::de::Error as _;

use crate::{Error, Message, Schema, kinds::STATUS, wire::Fields};

pub(crate) const MARK: &[u8] = b"k8s\0";
/// The number of the envelope's field that holds the object.
pub(crate) const CONTENT: u64 = 2;

pub(crate) fn after_mark(body: &[u8]) -> Result<Fields<'_>, Error> {
    let fields = body.strip_prefix(MARK).map(Fields);
    fields.ok_or_else(|| Error::custom("the protobuf is not Kubernetes'"))
}

/// The `Status` in the body of a refusal. It has `code` and `message`.
pub fn status(body: &[u8]) -> Result<Message<'_>, Error> {
    STATUS.object(body)
}

impl Schema {
    /// The object in the body of an answer.
    pub fn object<'a>(&'static self, body: &'a [u8]) -> Result<Message<'a>, Error> {
        Ok(Message { schema: self, bytes: after_mark(body)?.bytes(CONTENT)? })
    }
}
