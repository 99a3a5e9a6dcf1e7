//! Bodies as the API server sends them, whole, in pieces and damaged.

use berth_protobuf::{Error, ListReader, Part, Schema, WatchReader, status};
use berth_scheduler::Kind;
use serde::{Deserialize, de::DeserializeSeed};
use serde_json::{Value, json};

const POD: &[u8] = include_bytes!("../../samples/pod.pb");

fn pods() -> &'static Schema {
    Schema::of("v1", "Pod").unwrap()
}

/// A string or a message.
fn field(number: usize, content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for mut number in [number << 3 | 2, content.as_ref().len()] {
        while number > 0x7f {
            bytes.push(number as u8 | 0x80);
            number >>= 7;
        }
        bytes.push(number as u8);
    }
    [&bytes, content.as_ref()].concat()
}

fn enveloped(content: &[u8]) -> Vec<u8> {
    [b"k8s\0".into(), field(1, field(2, "Kind")), field(2, content), field(3, ""), field(4, "")]
        .concat()
}

fn named(name: &str) -> Vec<u8> {
    field(1, field(1, name))
}

fn shown(pod: &[u8]) -> Result<Value, Error> {
    Value::deserialize(pods().object(&enveloped(pod))?)
}

fn list(body: &[u8], chunk_size: usize) -> Result<Vec<Value>, Error> {
    let (mut reader, mut parts) = (ListReader::new(pods()), Vec::new());
    for chunk in body.chunks(chunk_size) {
        reader.push(chunk);
        while let Some(Part::Metadata(part) | Part::Item(part)) = reader.next_part()? {
            parts.push(Value::deserialize(part)?);
        }
    }
    reader.finish().map(|()| parts)
}

#[test]
fn fields_are_shown_as_json_has_them() {
    let entry = |key: &str, value: &[u8]| [field(1, key), field(2, value)].concat();
    let metadata = |fields: &[Vec<u8>]| field(1, fields.concat());
    let spec = |fields: &[Vec<u8>]| field(2, fields.concat());
    for (pod, expected) in [
        (
            metadata(&[field(1, b"Ren\xe9"), field(3, "")]),
            json!({"metadata": {"name": "Ren\u{fffd}"}}),
        ),
        (
            metadata(&[field(8, b"\x08\x3c\x10\x00"), field(9, "")]),
            json!({"metadata": {"creationTimestamp": 60, "deletionTimestamp": null}}),
        ),
        (
            metadata(&[field(11, entry("a", b"1")), field(11, entry("b", b"")), field(14, "x")]),
            json!({"metadata": {"labels": {"a": "1", "b": ""}, "finalizers": ["x"]}}),
        ),
        (
            spec(&[field(1, [field(2, field(1, field(1, "/"))), field(1, "v")].concat())]),
            json!({"spec": {"volumes": [{"hostPath": {}, "name": "v"}]}}),
        ),
        (
            spec(&[
                b"\x58\x01\xc8\x01\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01".into(),
                field(31, ""),
            ]),
            json!({"spec": {"hostNetwork": true, "priority": -1, "preemptionPolicy": ""}}),
        ),
        (
            spec(&[
                field(32, entry("cpu", &field(1, "5m"))),
                field(63, "new"),
                field(900, "newer"),
            ]),
            json!({"spec": {"overhead": {"cpu": "5m"}}}),
        ),
    ] {
        assert_eq!(shown(&pod).unwrap(), expected);
    }
}

#[test]
fn an_error_names_its_field() {
    let requests = field(8, field(2, [field(1, "cpu"), field(2, field(1, "lots"))].concat()));
    let body =
        enveloped(&[named("p"), field(2, [field(2, ""), field(2, requests)].concat())].concat());
    assert_eq!(
        Kind::Pod.deserialize(pods().object(&body).unwrap()).unwrap_err().to_string(),
        r#"spec.containers[1].resources.requests.cpu: "lots" is not a quantity, such as 250m, 1.5 or 2Gi"#
    );
}

#[test]
fn a_list_that_is_ignored_is_skipped_whole() {
    #[derive(Deserialize)]
    struct Pod {
        spec: Spec,
    }
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, rename_all = "camelCase")]
    struct Spec {
        #[serde(rename = "containers")]
        _containers: serde::de::IgnoredAny,
        node_name: String,
    }
    let body = enveloped(&field(2, [field(2, ""), field(2, ""), field(10, "a")].concat()));
    assert_eq!(Pod::deserialize(pods().object(&body).unwrap()).unwrap().spec.node_name, "a");
}

#[test]
fn a_list_is_read_wherever_its_chunks_end_and_refused_if_it_is_cut_short() {
    let long = "x".repeat(200);
    let metadata = field(1, [field(2, "7"), field(3, "more")].concat());
    let body = enveloped(&[metadata, field(2, named("a")), field(2, named(&long))].concat());
    let expected = [
        json!({"resourceVersion": "7", "continue": "more"}),
        json!({"metadata": {"name": "a"}}),
        json!({"metadata": {"name": long}}),
    ];
    for size in 1..=body.len() {
        assert_eq!(list(&body, size).unwrap(), expected, "in chunks of {size}");
    }
    let after_the_list = 4;
    for length in 0..body.len() - after_the_list {
        assert!(list(&body[..length], 7).is_err(), "{length} bytes");
    }
    assert!(list(br#"{"kind": "PodList", "items": []}"#, 7).is_err());
}

#[test]
fn events_are_read_wherever_the_chunks_end() {
    let expired = enveloped(&[&field(3, "too old")[..], b"\x30\x9a\x03"].concat());
    let expired_shown = json!({"message": "too old", "code": 410});
    assert_eq!(Value::deserialize(status(&expired).unwrap()).unwrap(), expired_shown);
    let frame = |(r#type, object): (&str, Vec<u8>)| {
        let event = [field(1, r#type), field(2, field(1, object))].concat();
        [&(event.len() as u32).to_be_bytes()[..], &event].concat()
    };
    let body = [("ADDED", enveloped(&named("a"))), ("ERROR", expired)].map(frame).concat();
    for size in 1..=body.len() {
        let (mut reader, mut events) = (WatchReader::new(pods()), Vec::new());
        for chunk in body.chunks(size) {
            reader.push(chunk);
            while let Some(event) = reader.next_event().unwrap() {
                events.push(json!([event.r#type, Value::deserialize(event.object).unwrap()]));
            }
        }
        let expected = json!([["ADDED", {"metadata": {"name": "a"}}], ["ERROR", expired_shown]]);
        assert_eq!(json!(events), expected, "in chunks of {size}");
    }
}

#[test]
fn no_damaged_byte_of_a_real_pod_causes_a_panic() {
    let is_read =
        |body: &[u8]| pods().object(body).and_then(|it| Kind::Pod.deserialize(it)).is_ok();
    assert!(is_read(POD));
    let mut outcomes = [0; 2];
    for at in 0..POD.len() {
        for flipped in [0x02, 0x80, 0xff] {
            let mut body = POD.to_vec();
            body[at] ^= flipped;
            outcomes[usize::from(is_read(&body))] += 1;
        }
    }
    assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");
}
