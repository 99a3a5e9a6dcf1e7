//! Says what the numbered fields of a message are.

/// The fields of a message that are read.
#[derive(Debug)]
pub struct Schema {
    fields: &'static [Field],
    /// A bit for each field's number.
    numbers: u64,
}

/// A field's number, its name in JSON, and its type.
pub(crate) type Field = (u8, &'static str, Type);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Type {
    /// A string that JSON leaves out if it is empty. Protobuf has it all the same.
    Text,
    /// A string that JSON has whenever protobuf has it, because it is required or can be unset.
    KeptText,
    Integer,
    Flag,
    Time,
    Quantity,
    Nested(&'static Schema),
    /// A message whose fields stand among its parent's in JSON. It has no such field itself.
    Inlined(&'static Schema),
    List(&'static Type),
    /// The keys are strings.
    Map(&'static Type),
}

impl Schema {
    pub(crate) const fn new(fields: &'static [Field]) -> Self {
        let (mut numbers, mut at) = (0, 0);
        while at < fields.len() {
            let bit = 1 << fields[at].0;
            assert!(bit > numbers, "fields are listed in the order of their numbers");
            (numbers, at) = (numbers | bit, at + 1);
        }
        Self { fields, numbers }
    }

    /// The path to each field in JSON, such as `["spec", "containers", "image"]`. One that leads into
    /// a list goes on in each item.
    pub fn paths(&self) -> Vec<Vec<&'static str>> {
        let mut paths = Vec::new();
        for &(_, name, r#type) in self.fields {
            match r#type {
                Type::Inlined(schema) => paths.extend(schema.paths()),
                Type::Nested(schema) | Type::List(&Type::Nested(schema)) => {
                    paths.push(vec![name]);
                    paths.extend(schema.paths().iter().map(|rest| [&[name], &rest[..]].concat()));
                }
                _ => paths.push(vec![name]),
            }
        }
        paths
    }

    #[inline]
    pub(crate) fn field(&self, number: u64) -> Option<&'static Field> {
        let bit = 1u64.checked_shl(number.try_into().ok()?)?;
        let earlier = self.numbers & (bit - 1);
        (self.numbers & bit != 0).then(|| &self.fields[earlier.count_ones() as usize])
    }
}
