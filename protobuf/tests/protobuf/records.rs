//! A field that a record reads and that its schema lacks would silently be absent.

use std::{cell::Cell, collections::BTreeSet, iter::once};

use berth_protobuf::Schema;
use berth_scheduler::Kind;
use serde::{
    Deserializer,
    de::{
        DeserializeSeed, Error as _, IntoDeserializer, Visitor,
        value::{Error, MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};

/// Leads a record along a path, and notes the fields of the struct that it reads there.
#[derive(Clone, Copy)]
struct Probe<'a>(&'a [&'static str], &'a Cell<&'static [&'static str]>);

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Some((name, rest)) = self.0.split_first() else {
            self.1.set(fields);
            return Err(Error::custom("the path ends here"));
        };
        visitor.visit_map(MapDeserializer::new(once((*name, Probe(rest, self.1)))))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(SeqDeserializer::new(once(self)))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct newtype_struct seq tuple tuple_struct map enum identifier
    }
}

impl IntoDeserializer<'_> for Probe<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// Some structs read several messages, none of which has all their fields.
fn is_of_another_message(parent: &[&str], field: &str) -> bool {
    match parent.last().copied().unwrap_or_default() {
        "claimRef" => !["namespace", "name", "uid"].contains(&field),
        "mapping" => ["perPod", "perContainer"].contains(&field),
        "overhead" => field == "quantity",
        "gcePersistentDisk" => ["volumeID", "diskURI", "iqn"].contains(&field),
        "azureDisk" => ["volumeID", "pdName", "iqn"].contains(&field),
        "iscsi" => ["volumeID", "pdName", "diskURI"].contains(&field),
        "awsElasticBlockStore" | "cinder" | "portworxVolume" => {
            ["pdName", "diskURI", "iqn"].contains(&field)
        }
        // These are maps in the API, which protobuf shows whole.
        "capacity" | "requests" => field == "storage",
        _ => false,
    }
}

#[test]
fn every_field_that_a_record_reads_is_in_its_schema() {
    let (mut read, mut missing) = (BTreeSet::new(), Vec::new());
    for &kind in Kind::ALL {
        let Some(schema) = Schema::of(kind.api_version(), kind.name()) else { continue };
        let paths = schema.paths();
        for parent in paths.iter().chain([&Vec::new()]) {
            let fields = Cell::default();
            let _ = kind.deserialize(Probe(parent, &fields));
            for &field in fields.get().iter().filter(|it| !is_of_another_message(parent, it)) {
                let path = [&parent[..], &[field]].concat();
                let name = format!("{kind}.{}", path.join("."));
                missing.extend((!paths.contains(&path)).then(|| name.clone()));
                read.insert(name);
            }
        }
    }
    assert!(read.contains("Pod.spec.initContainers.volumeMounts.bindMountOptions"), "{read:#?}");
    assert_eq!(missing, Vec::<String>::new());
}
