//! Shows a message to serde as its JSON would look.

use std::borrow::Cow;

use serde::{
    Deserializer,
    de::{
        DeserializeSeed, Error as _, IntoDeserializer, MapAccess, SeqAccess, Visitor,
        value::BorrowedStrDeserializer,
    },
    forward_to_deserialize_any,
};

use crate::{
    Error,
    schema::{Field, Schema, Type},
    wire::{Content, Fields},
};

/// A message that is still to be decoded.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    pub(crate) schema: &'static Schema,
    pub(crate) bytes: &'a [u8],
}

impl<'de> Deserializer<'de> for Message<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(Members::of(self))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

/// A field as JSON has it. Working this out is not generic, so each type that is read adds little
/// code.
enum Value<'a, 'de> {
    Null,
    Flag(bool),
    Integer(i64),
    Text(Cow<'de, str>),
    Members(Members<'de>),
    Items(Run<'a, 'de>),
    Entries(Run<'a, 'de>),
}

impl<'de> Value<'_, 'de> {
    fn single(r#type: Type, content: Content<'de>) -> Result<Self, Error> {
        Ok(match r#type {
            Type::Text | Type::KeptText => Self::Text(text(content.bytes()?)),
            Type::Integer => Self::Integer(content.varint()?.cast_signed()),
            Type::Flag => Self::Flag(content.varint()? != 0),
            // A time that is not set has no fields. JSON has no fractions of seconds either.
            Type::Time => match Fields(content.bytes()?).find(1)? {
                Some(seconds) => Self::Integer(seconds.varint()?.cast_signed()),
                None => Self::Null,
            },
            Type::Quantity => Self::Text(text(Fields(content.bytes()?).bytes(1)?)),
            Type::Nested(schema) | Type::Inlined(schema) => {
                Self::Members(Members::of(Message { schema, bytes: content.bytes()? }))
            }
            Type::List(_) | Type::Map(_) => unreachable!("no schema has a list or map of those"),
        })
    }
}

/// Bytes that are not UTF-8 become U+FFFD. The API server's JSON has no such bytes either.
fn text(bytes: &[u8]) -> Cow<'_, str> {
    // The strict conversion checks ASCII a word at a time, and the lossy one does not.
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

impl<'de> Deserializer<'de> for Value<'_, 'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self {
            Self::Null => visitor.visit_unit(),
            Self::Flag(flag) => visitor.visit_bool(flag),
            Self::Integer(number) => visitor.visit_i64(number),
            Self::Text(Cow::Borrowed(text)) => visitor.visit_borrowed_str(text),
            Self::Text(Cow::Owned(text)) => visitor.visit_string(text),
            Self::Members(members) => visitor.visit_map(members),
            Self::Entries(run) => visitor.visit_map(Entries { run, entry: Fields::default() }),
            Self::Items(run) => visitor.visit_seq(run),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if matches!(self, Self::Null) { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self {
            Self::Text(name) => visitor.visit_enum(name.into_deserializer()),
            other => other.deserialize_any(visitor),
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map struct identifier
    }
}

/// The fields of a message that its schema lists.
struct Members<'de> {
    schema: &'static Schema,
    fields: Fields<'de>,
    /// Where to go on after an inlined message.
    parent: Option<(&'static Schema, Fields<'de>)>,
    /// The field whose name was given last.
    current: Option<(&'static Field, Content<'de>)>,
}

impl<'de> Members<'de> {
    fn of(Message { schema, bytes }: Message<'de>) -> Self {
        Self { schema, fields: Fields(bytes), parent: None, current: None }
    }

    fn next_name(&mut self) -> Result<Option<&'static str>, Error> {
        // A list that was ignored has not been read to its end.
        if let Some((&(number, _, Type::List(_) | Type::Map(_)), _)) = self.current.take() {
            while self.fields.next_of(number.into()).is_some() {}
        }
        let (mut schema, mut fields) = (self.schema, self.fields);
        loop {
            let Some((number, content)) = fields.next()? else {
                let Some(parent) = self.parent.take() else {
                    self.fields = fields;
                    return Ok(None);
                };
                (schema, fields) = parent;
                continue;
            };
            match (schema.field(number), content) {
                (None, _) | (Some((_, _, Type::Text)), Content::Bytes([])) => {}
                (Some((_, _, Type::Inlined(inlined))), _) => {
                    self.parent = Some((schema, fields));
                    (schema, fields) = (inlined, Fields(content.bytes()?));
                }
                (Some(field @ &(_, name, _)), _) => {
                    (self.schema, self.fields) = (schema, fields);
                    self.current = Some((field, content));
                    return Ok(Some(name));
                }
            }
        }
    }

    fn value(&mut self) -> Result<Value<'_, 'de>, Error> {
        let (&(number, _, r#type), content) =
            self.current.ok_or_else(|| Error::custom("a value is read before its name"))?;
        let (number, first, rest) = (number.into(), Some(content), &mut self.fields);
        match r#type {
            Type::List(&r#type) => Ok(Value::Items(Run { number, r#type, first, rest, taken: 0 })),
            Type::Map(&r#type) => Ok(Value::Entries(Run { number, r#type, first, rest, taken: 0 })),
            single => Value::single(single, content),
        }
    }
}

impl<'de> MapAccess<'de> for Members<'de> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let name = self.next_name()?.map(BorrowedStrDeserializer::new);
        name.map(|name| seed.deserialize(name)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let name = self.current.map_or("", |(&(_, name, _), _)| name);
        self.value().and_then(|it| seed.deserialize(it)).map_err(|error| error.in_field(name))
    }
}

/// The occurrences of a repeated field, which the API server writes one after another. Were they
/// apart, serde would refuse the second run as a duplicate field.
struct Run<'a, 'de> {
    number: u64,
    r#type: Type,
    first: Option<Content<'de>>,
    rest: &'a mut Fields<'de>,
    taken: usize,
}

impl<'de> Run<'_, 'de> {
    fn next(&mut self) -> Option<Content<'de>> {
        self.first.take().or_else(|| self.rest.next_of(self.number)).inspect(|_| self.taken += 1)
    }

    fn len(&self) -> usize {
        let mut ahead = *self.rest;
        self.first.into_iter().chain(std::iter::from_fn(|| ahead.next_of(self.number))).count()
    }
}

impl<'de> SeqAccess<'de> for Run<'_, 'de> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some(item) = self.next() else { return Ok(None) };
        let read = Value::single(self.r#type, item).and_then(|it| seed.deserialize(it));
        read.map(Some).map_err(|error| error.in_item(self.taken - 1))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.len())
    }
}

/// A map is a repeated message of a key and a value.
struct Entries<'a, 'de> {
    run: Run<'a, 'de>,
    entry: Fields<'de>,
}

impl<'de> MapAccess<'de> for Entries<'_, 'de> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some(entry) = self.run.next() else { return Ok(None) };
        self.entry = Fields(entry.bytes()?);
        seed.deserialize(Value::Text(text(self.entry.bytes(1)?))).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let value = Value::single(self.run.r#type, Content::Bytes(self.entry.bytes(2)?));
        let key = || text(self.entry.bytes(1).unwrap_or_default());
        value.and_then(|it| seed.deserialize(it)).map_err(|error| error.in_field(&key()))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.run.len())
    }
}
