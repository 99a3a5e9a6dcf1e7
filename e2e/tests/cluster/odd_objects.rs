//! Objects that the API server accepts and that a strict JSON reader does not.

use berth_e2e::objects::{SCHEDULER, node, plugin_args, pod, profile};
use berth_e2e::{Object, World, programs::run, runtime};
use http::{Request, header::CONTENT_TYPE};
use serde_json::{Value, json};

use crate::devices::{DRIVER, claim, claiming, class, slice};
use crate::{berth, serve};

/// The string that [`add_raw`] replaces.
const HOLE: &str = "hole";

/// Creates an object with `json` in place of its [`HOLE`]. The answer is not decoded, because the
/// tests' own client could not.
pub(crate) fn add_raw(world: &World, object: Object, json: &[u8]) {
    let text = serde_json::to_string(&*object).unwrap();
    let (before, after) = text.split_once(&format!("{HOLE:?}")).unwrap();
    let request = Request::post(object.collection())
        .header(CONTENT_TYPE, "application/json")
        .body([before.as_bytes(), json, after.as_bytes()].concat());
    let client = world.api().client();
    drop(runtime().block_on(client.request_stream(request.unwrap())).unwrap());
    world.adopt([object]);
}

fn nested(levels: usize) -> Vec<u8> {
    format!("{}1{}", r#"{"a":"#.repeat(levels), "}".repeat(levels)).into()
}

pub(crate) fn configured_claim(name: &str) -> Object {
    let requests = json!([{"name": "gpu", "exactly": {"deviceClassName": "gpu"}}]);
    let config = json!([{"opaque": {"driver": DRIVER, "parameters": {"owner": HOLE}}}]);
    claim(name, json!({"requests": requests, "config": config}))
}

fn command(world: &World, args: &[&str]) -> String {
    run(world.configure(berth().command().args(args))).unwrap()
}

#[test]
fn odd_parameters_stay_with_their_claim_in_lists_watches_and_commands() {
    let world = World::reference();
    let gpus = (0..4).map(|at| json!({"name": format!("g{at}")})).collect();
    world.add_all([node("a"), class("gpu", DRIVER), slice("a", gpus)]);
    let add_claims = |round: &str| {
        for (name, json) in
            [("latin", &b"\"Ren\xe9\""[..]), ("half", br#""\ud83d""#), ("deep", &nested(1000))]
        {
            add_raw(&world, configured_claim(&format!("{round}-{name}")), json);
        }
    };
    add_claims("listed");
    let (operator, _profile) = serve(&world, json!({}));
    add_claims("watched");

    for round in ["listed", "watched"] {
        let using = |name: &str| {
            let name = format!("{round}-{name}");
            world.add(claiming(&name, &name))
        };
        assert_eq!([world.placed(&using("latin")), world.placed(&using("half"))], ["a", "a"]);
        world.pending(&using("deep"), "config[0].opaque.parameters nested deeper than 100 levels");
    }
    let lists =
        operator.metrics().unwrap().sum("berth_lists_total", &[("resource", "resourceclaims")]);
    assert_eq!(lists, Some(1.0));

    assert!(command(&world, &["explain", "listed-deep"]).contains("nested deeper than 100"));
    let saved: Value = serde_json::from_str(&command(&world, &["snapshot"])).unwrap();
    let claims =
        saved["items"].as_array().unwrap().iter().filter(|it| it["kind"] == "ResourceClaim");
    assert_eq!(claims.count(), 6);
}

#[test]
fn a_deeply_nested_profile_is_told_so_and_stops_no_other() {
    let world = World::new();
    world.add(node("a"));
    let add_deep = |name: &str| {
        let spec = plugin_args("Mine", json!({"custom": HOLE}));
        add_raw(&world, profile(name, spec), &nested(130));
    };
    add_deep("listed");
    let (_operator, _profile) = serve(&world, json!({}));
    add_deep("watched");

    for name in ["listed", "watched"] {
        let path = profile(name, json!({})).path();
        world.eventually("the profile names its field", || {
            let stored = world.api().text(&path).unwrap();
            stored.contains("spec.pluginConfig[0].args.custom: is nested deeper than the limit")
        });
    }
    assert_eq!(world.placed(&world.add(pod("p"))), "a");
    assert!(command(&world, &["explain", "p"]).contains(SCHEDULER));
}

#[test]
fn bound_pods_with_extreme_quantities_and_times_take_their_room() {
    let world = World::new();
    world.add_all([node("a"), pod("vast").cpu("1").requesting("memory", "1e4294967296").on("a")]);
    for (name, time) in [("late", "9999-12-31T23:59:59Z"), ("later", "9999-12-31T23:59:59-12:00")] {
        world.add(pod(name).cpu("1").on("a").status(json!({"startTime": time})));
    }
    let (_operator, _profile) = serve(&world, json!({}));
    assert_eq!(world.placed(&world.add(pod("fits").cpu("1").requesting("memory", "1Gi"))), "a");
    world.pending(&world.add(pod("p").cpu("1")), "Insufficient cpu");

    let file = world.sandbox().write("snapshot.json", command(&world, &["snapshot"])).unwrap();
    let report = run(berth().command().args(["simulate", "-o", "json"]).arg(file)).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&report).unwrap()["runs"][0]["pending"], 1);
}
