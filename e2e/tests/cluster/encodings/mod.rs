//! What the API server writes in protobuf reads the same as what it writes in JSON.

use std::collections::BTreeSet;
use std::{env, fs};

use berth_e2e::{Object, World, realistic};
use berth_protobuf::{ListReader, MEDIA_TYPE, Part, Schema};
use berth_scheduler::Kind;
use http::Method;
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, de::DeserializeSeed};
use serde_json::{Value, json};

/// The fields that came after 1.34, each with the first release of the API server that keeps it.
const NEWER: [(&str, &str); 10] = [
    ("status.declaredFeatures", "1.35"),
    ("status.allocatedResources", "1.35"),
    ("status.resources", "1.35"),
    ("spec.schedulingGroup", "1.36"),
    ("spec.preventPodSchedulingIfMissing", "1.36"),
    ("status.nodeAllocatableResourceClaimStatuses", "1.36"),
    ("volumeMounts.bindMountOptions", "1.37"),
    ("Statuses.mapping", "1.37"),
    ("Statuses.overhead", "1.37"),
    // This one is in 1.35 alone.
    ("spec.workloadRef", "9"),
];

fn schemas() -> impl Iterator<Item = (Kind, &'static Schema)> {
    Kind::ALL.iter().filter_map(|&kind| Some((kind, Schema::of(kind.api_version(), kind.name())?)))
}

/// What stands at a path, but for the values that JSON may leave out. A time becomes its seconds.
fn values_at(value: &Value, path: &[&str]) -> Vec<Value> {
    match (value, path) {
        (Value::Array(items), _) => items.iter().flat_map(|item| values_at(item, path)).collect(),
        (_, [name, rest @ ..]) => values_at(&value[name], rest),
        (Value::Null | Value::Bool(false), []) => Vec::new(),
        (Value::Number(number), []) if number.as_i64() == Some(0) => Vec::new(),
        // The fields of a message have paths of their own, and the records show those of a map.
        (Value::Object(_), []) => vec![json!({})],
        (Value::String(text), []) => {
            vec![
                text.parse::<Timestamp>()
                    .map_or_else(|_| value.clone(), |it| it.as_second().into()),
            ]
        }
        _ => vec![value.clone()],
    }
}

/// Checks each field and the record of every object, and returns the paths that had a value.
pub(crate) fn compare_encodings(world: &World) -> BTreeSet<String> {
    let mut filled = BTreeSet::new();
    for (kind, schema) in schemas() {
        let root = if kind.group().is_empty() { "api" } else { "apis" };
        let url = format!("/{root}/{}/{}", kind.api_version(), kind.plural());
        let (mut reader, paths) = (ListReader::new(schema), schema.paths());
        reader.push(&world.api().bytes(&url, MEDIA_TYPE).unwrap());
        let mut objects = world.api().list(&url).unwrap().into_iter();
        while let Some(part) = reader.next_part().unwrap() {
            let Part::Item(message) = part else { continue };
            let (json, shown) = (objects.next().unwrap(), Value::deserialize(message).unwrap());
            for path in &paths {
                let (name, expected) =
                    (format!("{kind}.{}", path.join(".")), values_at(&json, path));
                assert_eq!(values_at(&shown, path), expected, "{name} of {json}");
                filled.extend((!expected.is_empty()).then_some(name));
            }
            let (ours, theirs) = (kind.deserialize(message), kind.deserialize(&*json));
            assert_eq!(format!("{:?}", ours.unwrap()), format!("{:?}", theirs.unwrap()), "{json}");
        }
        assert_eq!((reader.finish(), objects.next()), (Ok(()), None));
    }
    filled
}

#[test]
fn every_field_of_every_schema_is_the_one_that_json_has_under_its_name() {
    let mut world = World::disposable_reference();
    let flags = ["--feature-gates=AllAlpha=true,AllBeta=true", "--runtime-config=api/all=true"];
    world.restart_apiserver_with(&flags).unwrap();
    let api = world.api();
    for object in serde_saphyr::from_str::<Vec<Object>>(include_str!("every_field.yaml")).unwrap() {
        // Without strict validation, the API server drops the fields that it does not know yet.
        api.request(Method::POST, &object.collection(), Some(&object)).unwrap();
        if !object["status"].is_null() {
            api.patch_status(&object, object["status"].clone()).unwrap();
        }
    }
    api.terminate(&berth_e2e::objects::pod("bound")).unwrap();

    // One message may be used in many places, so a field is known by the last two names of its path.
    let tail = |path: &str| path.rsplit('.').take(2).collect::<Vec<_>>().join(" of ");
    let filled: BTreeSet<_> = compare_encodings(&world).iter().map(|path| tail(path)).collect();
    let is_newer = |path: &String| {
        NEWER.iter().any(|(field, since)| path.contains(field) && world.version() < *since)
    };
    let unchecked: Vec<_> = schemas()
        .flat_map(|(kind, it)| {
            it.paths().into_iter().map(move |it| format!("{kind}.{}", it.join(".")))
        })
        .filter(|path| !filled.contains(&tail(path)) && !is_newer(path))
        .collect();
    assert_eq!(unchecked, Vec::<String>::new(), "every_field.yaml must set these");
}

/// The reader's own tests and the benchmark of decoding use these bytes. The benchmark replaces the
/// names.
#[test]
fn the_samples_are_realistic_objects_as_the_api_server_writes_them() {
    let world = World::reference();
    let objects = [
        ("node", realistic::node("node-nnnn")),
        ("pod", realistic::pod("pod-pppppp", "app-aaaa", "node-nnnn")),
    ];
    for (name, object) in objects {
        let stored = world.add(object);
        let file = format!("{}/../protobuf/samples/{name}.pb", env!("CARGO_MANIFEST_DIR"));
        let served = world.api().bytes(&stored.path(), MEDIA_TYPE).unwrap();
        if env::var_os("BERTH_UPDATE_SAMPLES").is_some() {
            fs::write(&file, &served).unwrap();
        }
        let schema = Schema::of("v1", stored["kind"].as_str().unwrap()).unwrap();
        let [kept, served] = [fs::read(&file).unwrap(), served].map(|body| {
            let shown = Value::deserialize(schema.object(&body).unwrap()).unwrap();
            json!([shown["metadata"]["labels"], shown["spec"], shown["status"]])
        });
        assert_eq!(kept, served, "run this test with BERTH_UPDATE_SAMPLES=1");
    }
}
