//! Splits a message into its fields.

use serde::de::Error as _;

use crate::Error;

/// A field's content, whose meaning only a schema can tell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Content<'a> {
    Varint(u64),
    Bytes(&'a [u8]),
    /// A number of fixed width. No field that is read has one.
    Fixed,
}

impl<'a> Content<'a> {
    #[inline]
    pub(crate) fn varint(self) -> Result<u64, Error> {
        match self {
            Self::Varint(number) => Ok(number),
            _ => Err(Error::custom("the field is not a number")),
        }
    }

    #[inline]
    pub(crate) fn bytes(self) -> Result<&'a [u8], Error> {
        match self {
            Self::Bytes(bytes) => Ok(bytes),
            _ => Err(Error::custom("the field is a number")),
        }
    }
}

/// What precedes the bytes of a string or a message.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub(crate) number: u64,
    /// How many bytes it takes itself.
    pub(crate) size: usize,
    /// How many follow it.
    pub(crate) length: usize,
}

/// The fields of a message that have not been read yet.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Fields<'a>(pub(crate) &'a [u8]);

impl<'a> Fields<'a> {
    /// The next field's number and content.
    #[inline(always)]
    pub(crate) fn next(&mut self) -> Result<Option<(u64, Content<'a>)>, Error> {
        if self.0.is_empty() {
            return Ok(None);
        }
        self.field().map(Some).ok_or_else(malformed)
    }

    /// The next field's content if it has this number. Otherwise nothing is consumed.
    #[inline]
    pub(crate) fn next_of(&mut self, number: u64) -> Option<Content<'a>> {
        let mut ahead = *self;
        let (_, content) = ahead.field().filter(|(found, _)| *found == number)?;
        *self = ahead;
        Some(content)
    }

    /// The content of the next field with this number. Those before it are skipped.
    #[inline]
    pub(crate) fn find(&mut self, number: u64) -> Result<Option<Content<'a>>, Error> {
        while let Some((found, content)) = self.next()? {
            if found == number {
                return Ok(Some(content));
            }
        }
        Ok(None)
    }

    /// The same for a string or a message, which is empty if it is absent.
    #[inline]
    pub(crate) fn bytes(mut self, number: u64) -> Result<&'a [u8], Error> {
        self.find(number)?.map_or(Ok(&[]), Content::bytes)
    }

    /// The header of the next field, which must be a string or a message, unless it is cut short.
    pub(crate) fn header(self) -> Result<Option<Header>, Error> {
        const LONGEST: usize = 20;
        let mut rest = self;
        match (rest.varint(), rest.varint().and_then(|length| length.try_into().ok())) {
            (Some(key), Some(length)) if key & 0b111 == 2 => {
                Ok(Some(Header { number: key >> 3, size: self.0.len() - rest.0.len(), length }))
            }
            (_, None) if self.0.len() < LONGEST => Ok(None),
            _ => Err(malformed()),
        }
    }

    #[inline(always)]
    fn field(&mut self) -> Option<(u64, Content<'a>)> {
        let key = self.varint()?;
        let content = if key & 0b111 == 2 {
            let length = self.varint()?.try_into().ok()?;
            Content::Bytes(self.0.split_off(..length)?)
        } else {
            match key & 0b111 {
                0 => Content::Varint(self.varint()?),
                1 => self.0.split_off(..8).map(|_| Content::Fixed)?,
                5 => self.0.split_off(..4).map(|_| Content::Fixed)?,
                _ => return None,
            }
        };
        Some((key >> 3, content))
    }

    /// Nearly every key and length has one byte or two.
    #[inline(always)]
    fn varint(&mut self) -> Option<u64> {
        let number;
        (number, self.0) = match *self.0 {
            [only @ ..0x80, ref rest @ ..] => (only.into(), rest),
            [low, high @ ..0x80, ref rest @ ..] => {
                (u64::from(low & 0x7f) | u64::from(high) << 7, rest)
            }
            _ => long_varint(self.0)?,
        };
        Some(number)
    }
}

#[inline(never)]
fn long_varint(mut bytes: &[u8]) -> Option<(u64, &[u8])> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((number, bytes));
        }
    }
    None
}

#[cold]
fn malformed() -> Error {
    Error::custom("the protobuf is malformed")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all(bytes: &[u8]) -> Result<Vec<(u64, Content<'_>)>, Error> {
        let mut fields = Fields(bytes);
        std::iter::from_fn(|| fields.next().transpose()).collect()
    }

    #[test]
    fn every_wire_type_is_read_or_skipped() {
        let bytes = b"\x08\x96\x01\x1112345678\xa2\x02\x02hi\x1d1234\x20\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";
        let expected = [
            (1, Content::Varint(150)),
            (2, Content::Fixed),
            (36, Content::Bytes(b"hi")),
            (3, Content::Fixed),
            (4, Content::Varint(u64::MAX)),
        ];
        assert_eq!(all(bytes).unwrap(), expected);
    }

    #[test]
    fn what_is_cut_short_or_has_no_known_type_is_refused() {
        let endless = [0xff; 12];
        for bytes in [&b"\x08"[..], b"\x08\x96", b"\x0a\x03hi", b"\x091234", b"\x0b", &endless] {
            assert!(all(bytes).is_err(), "{bytes:?}");
        }
    }
}
