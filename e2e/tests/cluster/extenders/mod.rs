//! Extenders: what they are sent, and what comes of their answers.

mod server;
mod tls;

use std::sync::Mutex;

use berth_e2e::objects::{SCHEDULER, node, pod, profile};
use berth_e2e::{Api, Object, Port, Scheduler, World, wait};
use http::{Method, Response};
use serde_json::{Value, json};

use self::server::{Answer, Extender};
use crate::{berth, owners::record_of};

const DONGLE: &str = "example.com/dongle";

/// A profile with one extender at `origin`.
fn calling(name: &str, origin: &str, mut fields: Value) -> Object {
    fields["urlPrefix"] = format!("{origin}/scheduler/").into();
    if fields["httpTimeout"].is_null() {
        // On a busy machine the default may run out, and the call would be repeated.
        fields["httpTimeout"] = format!("{}s", wait::TIMEOUT.as_secs()).into();
    }
    profile(name, json!({"extenders": [fields]}))
}

fn operator(world: &World, origins: &[&str]) -> Scheduler {
    let allow = |berth: berth_e2e::Berth, origin| berth.flag(format!("--allow-extender={origin}"));
    origins.iter().fold(berth(), allow).start(world).unwrap()
}

fn serve(world: &World, extender: &Extender, fields: Value) -> Scheduler {
    world.add(calling(SCHEDULER, &extender.origin, fields));
    operator(world, &[&extender.origin])
}

/// Waits until the pod shows an error whose message holds `fragment`.
#[track_caller]
fn fails(world: &World, pod: &Object, fragment: &str) {
    world.wait_for(pod, &format!("it shows an error with {fragment:?}"), |pod| {
        pod.condition("PodScheduled").is_some_and(|it| {
            it["reason"] == "SchedulerError" && it["message"].as_str().unwrap().contains(fragment)
        })
    });
}

fn keep_all(_: &str, asked: &Value) -> Answer {
    Answer::Json(json!({"NodeNames": asked["NodeNames"]}))
}

fn bind(api: &Api, asked: &Value) {
    let [namespace, name] = ["PodNamespace", "PodName"].map(|key| asked[key].as_str().unwrap());
    let binding = json!({"metadata": {"name": name, "uid": asked["PodUID"]}, "target": {"name": asked["Node"]}});
    let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/binding");
    api.request(Method::POST, &path, Some(&binding)).unwrap();
}

#[test]
fn without_a_node_cache_it_is_sent_whole_objects_as_they_are_now() {
    let world = World::new();
    // With this many nodes, berth lists them instead of reading them one by one.
    let nodes = world.add_all((0..40).map(|number| node(&format!("n{number}"))));
    let extender = Extender::start(None, |_, asked| {
        let rack = &asked["Pod"]["metadata"]["annotations"]["rack"];
        let nodes = asked["Nodes"]["items"].as_array().unwrap().iter();
        let kept: Vec<_> =
            nodes.filter(|it| it["metadata"]["annotations"]["rack"] == *rack).collect();
        Answer::Json(json!({"Nodes": {"items": kept}}))
    });
    let _operator = serve(&world, &extender, json!({"filterVerb": "filter"}));

    let in_rack = json!({"metadata": {"annotations": {"rack": "r7"}}});
    let job = world.add(pod("job").with(in_rack.clone()));
    world.pending(&job, "40 node(s) were rejected by extender");
    world.patch(&nodes[7], in_rack);
    assert_eq!(world.placed(&job), "n7");

    let first = &extender.calls("filter")[0];
    assert_eq!(first["Pod"]["spec"], job["spec"]);
    assert_eq!(first["Nodes"]["items"].as_array().unwrap().len(), 40);
    assert_eq!(first.get("NodeNames"), Some(&Value::Null));
}

#[test]
fn one_that_counts_its_own_bindings_never_hands_out_a_device_twice() {
    let world = World::new();
    world.add_all(["a", "b", "c"].map(node));
    let (api, taken) = (world.api().clone(), Mutex::new(Vec::new()));
    let extender = Extender::start(None, move |verb, asked| {
        let nodes = || asked["NodeNames"].as_array().unwrap().iter();
        let is_free = |node: &&Value| !taken.lock().unwrap().contains(*node);
        Answer::Json(match verb {
            "filter" => json!({
                "NodeNames": nodes().filter(is_free).collect::<Vec<_>>(),
                "FailedAndUnresolvableNodes": nodes()
                    .map(|node| (node.as_str().unwrap(), "no free dongle"))
                    .collect::<Value>(),
            }),
            "rank" => json!([{"Host": "c", "Score": 10}, {"Host": "b", "Score": 5}]),
            _ => {
                bind(&api, asked);
                taken.lock().unwrap().push(asked["Node"].clone());
                json!({})
            }
        })
    });
    // Kubernetes takes the limit for the request.
    let limited = json!({"containers": [{"name": "main", "image": "app", "resources": {"limits": {DONGLE: 1}}}]});
    let pods = ["p1", "p2", "p3", "p4"].map(|name| world.add(pod(name).spec(limited.clone())));
    let plain = world.add(pod("plain"));
    let operator = serve(
        &world,
        &extender,
        json!({
            "filterVerb": "filter", "prioritizeVerb": "rank", "bindVerb": "bind", "weight": 5,
            "nodeCacheCapable": true, "managedResources": [{"name": DONGLE, "ignoredByScheduler": true}],
        }),
    );

    assert_eq!([0, 1, 2].map(|at| world.placed(&pods[at])), ["c", "b", "a"]);
    world.pending(&pods[3], "0/3 nodes are available: 3 no free dongle.");
    world.placed(&plain);
    world.event(&pods[0], "Scheduled");
    let labels = [("origin", &*extender.origin), ("verb", "bind"), ("result", "success")];
    // The extender binds a pod before it answers, and the call is counted after that.
    world.eventually("three bindings are counted", || {
        operator.metrics().unwrap().sum("berth_extender_calls_total", &labels) == Some(3.0)
    });
}

#[test]
fn a_pod_that_it_binds_gets_the_record_of_its_decision_all_the_same() {
    let world = World::new();
    world.add(node("a"));
    let api = world.api().clone();
    let extender = Extender::start(None, move |_, asked| {
        bind(&api, asked);
        Answer::Json(json!({}))
    });
    let binding = calling(SCHEDULER, &extender.origin, json!({"bindVerb": "bind"}));
    world.add(binding.spec(json!({"explain": {"placements": true}})));
    let _operator = operator(&world, &[&extender.origin]);

    let job = world.add(pod("job"));
    world.wait_for(&job, "it has its record", |pod| record_of(pod)["ranking"][0]["node"] == "a");
    assert_eq!(extender.calls("bind").len(), 1);
}

#[test]
fn it_is_shown_whole_victims_and_chooses_among_them() {
    let world = World::new();
    world.add_all(["a", "b"].map(node));
    let cheap = world.add(pod("cheap").cpu("4").on("a"));
    let dearer = world.add(pod("dearer").cpu("4").on("b").priority(10));
    let extender = Extender::start(None, |_, asked| {
        let uid = &asked["NodeNameToVictims"]["b"]["Pods"][0]["metadata"]["uid"];
        Answer::Json(json!({"NodeNameToMetaVictims": {"b": {"Pods": [{"UID": uid}]}}}))
    });
    let _operator = serve(&world, &extender, json!({"preemptVerb": "preempt"}));

    assert_eq!(world.placed(&world.add(pod("job").cpu("4").priority(100))), "b");
    assert!(world.is_deleted(&dearer) && !world.is_deleted(&cheap));
    let on_a = &extender.calls("preempt")[0]["NodeNameToVictims"]["a"];
    assert_eq!((&on_a["Pods"][0]["spec"], &on_a["NumPDBViolations"]), (&cheap["spec"], &json!(0)));
}

#[test]
fn a_bad_answer_is_named_on_its_pod_and_stops_nothing_else() {
    let world = World::new();
    world.add(node("a"));
    let elsewhere = Extender::start(None, keep_all);
    let location = format!("{}/scheduler/filter", elsewhere.origin);
    let extender = Extender::start(None, move |verb, asked| {
        let response = Response::builder();
        match asked["Pod"]["metadata"]["name"].as_str().unwrap() {
            "refused" => Answer::Json(json!({"Error": "the licence has run out"})),
            "stranger" => Answer::Json(json!({"NodeNames": ["z"]})),
            "mistyped" => Answer::Json(json!({"NodeNames": 7})),
            "html" => Answer::Raw(Response::new("<html>".into())),
            "flood" => Answer::Raw(Response::new(" ".repeat(5 << 20))),
            "broken" => Answer::Raw(response.status(500).body(String::new()).unwrap()),
            "moved" => Answer::Raw(
                response.status(307).header("location", &location).body(String::new()).unwrap(),
            ),
            "stalled" => Answer::Silence,
            _ => keep_all(verb, asked),
        }
    });
    let fields = json!({"filterVerb": "filter", "nodeCacheCapable": true});
    let mut short_timeout = fields.clone();
    short_timeout["httpTimeout"] = "1s".into();
    let unserved = Port::reserve().unwrap();
    let down = unserved.url("http");
    world.add(calling("short-timeout", &extender.origin, short_timeout));
    world.add(calling(SCHEDULER, &extender.origin, fields.clone()));
    world.add(calling("down", &down, fields));
    world.add(calling("lenient", &down, json!({"filterVerb": "filter", "ignorable": true})));
    let _operator = operator(&world, &[&extender.origin, &elsewhere.origin, &down]);

    let url = format!("failed filter with extender at URL {}/scheduler/filter", extender.origin);
    let cases = [
        (pod("refused"), "the licence has run out"),
        (pod("stranger"), "claims a filtered node \"z\""),
        (pod("mistyped"), "the answer is invalid: NodeNames: invalid type: integer"),
        (pod("html"), "the answer is invalid: expected value"),
        (pod("flood"), "the answer is too large"),
        (pod("broken"), &format!("{url}, code 500")),
        (pod("moved"), "code 307"),
        (pod("stalled").scheduled_by("short-timeout"), "timeout: no answer within 1s"),
        (pod("unheard").scheduled_by("down"), "Connection refused"),
    ];
    for (pod, cause) in cases.map(|(pod, cause)| (world.add(pod), cause)) {
        fails(&world, &pod, cause);
    }
    world.placed(&world.add(pod("fine")));
    world.placed(&world.add(pod("spared").scheduled_by("lenient")));
    assert!(elsewhere.calls("filter").is_empty());
}

#[test]
fn the_pod_itself_tells_whether_an_extender_has_bound_it() {
    let world = World::new();
    world.add(node("a"));
    let api = world.api().clone();
    let extender =
        Extender::start(None, move |_, asked| match asked["PodName"].as_str().unwrap() {
            "forgotten" => Answer::Json(json!({})),
            "unconfirmed" => {
                bind(&api, asked);
                Answer::Raw(Response::builder().status(504).body(String::new()).unwrap())
            }
            _ => Answer::Json(json!({"Error": "the node is locked"})),
        });
    world.add(calling("lenient", &extender.origin, json!({"bindVerb": "bind", "ignorable": true})));
    let _operator = serve(&world, &extender, json!({"bindVerb": "bind"}));

    let [forgotten, unconfirmed, refused] =
        ["forgotten", "unconfirmed", "refused"].map(|name| world.add(pod(name)));
    world.placed(&world.add(pod("spared").scheduled_by("lenient")));
    world.event(&unconfirmed, "Scheduled");
    fails(&world, &refused, "the node is locked");
    fails(&world, &forgotten, "reported success, but did not bind the pod");
}
