//! Cuts lists and watches into objects as their bytes arrive, so that no answer is held whole.

use serde::de::Error as _;

use crate::{
    Error, Message, Schema,
    envelope::{CONTENT, MARK, after_mark, status},
    kinds::LIST_META,
    wire::Fields,
};

/// The bytes that have arrived, of which those before `start` have been read.
#[derive(Debug, Default)]
struct Buffer {
    bytes: Vec<u8>,
    start: usize,
}

impl Buffer {
    fn push(&mut self, chunk: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.start));
        self.bytes.extend_from_slice(chunk);
    }

    fn unread(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    /// What follows a header, once both have arrived.
    fn take(&mut self, header: usize, length: usize) -> Option<&[u8]> {
        let taken = self.bytes[self.start..].get(header..)?.get(..length)?;
        self.start += header + length;
        Some(taken)
    }
}

/// Reads the body of a watch.
#[derive(Debug)]
pub struct WatchReader {
    schema: &'static Schema,
    buffer: Buffer,
}

/// An event of a watch.
#[derive(Debug)]
pub struct Event<'a> {
    /// Such as `ADDED`.
    pub r#type: &'a str,
    /// The object, or for `ERROR` a [`status`].
    pub object: Message<'a>,
}

impl WatchReader {
    /// For a watch on objects of this schema.
    pub fn new(schema: &'static Schema) -> Self {
        Self { schema, buffer: Buffer::default() }
    }

    /// Takes the next bytes.
    pub fn push(&mut self, chunk: &[u8]) {
        self.buffer.push(chunk);
    }

    /// The next event that has arrived whole.
    pub fn next_event(&mut self) -> Result<Option<Event<'_>>, Error> {
        let Some(&length) = self.buffer.unread().first_chunk() else { return Ok(None) };
        let frame = self.buffer.take(length.len(), u32::from_be_bytes(length) as usize);
        let Some(event) = frame.map(Fields) else { return Ok(None) };
        let r#type = str::from_utf8(event.bytes(1)?).map_err(Error::custom)?;
        let body = Fields(event.bytes(2)?).bytes(1)?;
        let object = if r#type == "ERROR" { status(body) } else { self.schema.object(body) }?;
        Ok(Some(Event { r#type, object }))
    }
}

/// Reads the body of a list.
#[derive(Debug)]
pub struct ListReader {
    schema: &'static Schema,
    buffer: Buffer,
    /// How many bytes of the list are unread, once its envelope has told.
    left: Option<usize>,
}

/// A part of a list.
#[derive(Debug)]
pub enum Part<'a> {
    /// It has `resourceVersion` and `continue`.
    Metadata(Message<'a>),
    /// One of the objects.
    Item(Message<'a>),
}

impl ListReader {
    /// For a list of objects of this schema.
    pub fn new(schema: &'static Schema) -> Self {
        Self { schema, buffer: Buffer::default(), left: None }
    }

    /// Takes the next bytes.
    pub fn push(&mut self, chunk: &[u8]) {
        self.buffer.push(chunk);
    }

    /// The next part that has arrived whole.
    pub fn next_part(&mut self) -> Result<Option<Part<'_>>, Error> {
        if self.left.is_none() {
            self.left = self.read_envelope()?;
        }
        let Some(left) = self.left.as_mut().filter(|left| **left > 0) else { return Ok(None) };
        let Some(header) = Fields(self.buffer.unread()).header()? else { return Ok(None) };
        let Some(bytes) = self.buffer.take(header.size, header.length) else { return Ok(None) };
        *left = (left.checked_sub(header.size + header.length))
            .ok_or_else(|| Error::custom("an item is longer than its list"))?;
        match header.number {
            1 => Ok(Some(Part::Metadata(Message { schema: &LIST_META, bytes }))),
            2 => Ok(Some(Part::Item(Message { schema: self.schema, bytes }))),
            number => Err(Error::custom(format_args!("a list has no field {number}"))),
        }
    }

    /// Checks that the list was whole, once the body has ended and every part has been taken.
    pub fn finish(self) -> Result<(), Error> {
        if self.left == Some(0) { Ok(()) } else { Err(Error::custom("the list is cut short")) }
    }

    /// Skips to the list's first field and returns the list's length, once that much has arrived.
    fn read_envelope(&mut self) -> Result<Option<usize>, Error> {
        let unread = self.buffer.unread();
        if unread.len() < MARK.len() {
            return Ok(None);
        }
        let mut fields = after_mark(unread)?;
        while let Some(header) = fields.header()? {
            if header.number == CONTENT {
                self.buffer.start += unread.len() - fields.0.len() + header.size;
                return Ok(Some(header.length));
            }
            if fields.next_of(header.number).is_none() {
                break;
            }
        }
        Ok(None)
    }
}
