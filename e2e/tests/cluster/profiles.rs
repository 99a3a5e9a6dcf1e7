//! A profile's life: applied, refused, edited, contested and deleted.

use std::thread::sleep;
use std::time::Duration;

use berth_e2e::objects::{SCHEDULER, node, plugin_args, pod, profile};
use berth_e2e::programs::run;
use berth_e2e::{Object, World, status_code};
use serde_json::{Value, json};

use crate::{berth, serve};

fn ignoring_cards() -> Value {
    plugin_args("NodeResourcesFit", json!({"ignoredResourceGroups": ["vendor.example"]}))
}

/// A pod that fits only under [`ignoring_cards`].
fn needing_a_card(name: &str) -> Object {
    pod(name).requesting("vendor.example/card", "1")
}

fn ready_message(profile: &Object) -> &str {
    profile.condition("Ready").and_then(|ready| ready["message"].as_str()).unwrap()
}

#[test]
fn a_profile_looks_healthy_only_once_it_is_served() {
    let world = World::new();
    let profile = world.add(profile("bare", Value::Null));
    assert_eq!(world.read(&profile)["status"]["observedGeneration"], -1);

    let _operator = berth().start(&world).unwrap();
    run(world.kubectl().unwrap().args([
        "wait",
        "--for=condition=Ready",
        "--timeout=45s",
        "schedulerprofile/bare",
    ]))
    .unwrap();
    let served = world.reports(&profile, "Serving", "True");
    assert_eq!((served.condition("Stalled"), served.condition("Reconciling")), (None, None));
    assert_eq!(served["status"]["pendingPods"], 0);
    // Nothing that GitOps would see as drift, or that would hold up a deletion.
    assert_eq!(
        (&served["spec"], &served["metadata"]["finalizers"]),
        (&profile["spec"], &Value::Null)
    );
}

#[test]
fn the_status_shows_the_plugins_and_weights_in_effect_and_warns_of_settings_without_effect() {
    let world = World::new();
    let (_operator, profile) = serve(
        &world,
        json!({"plugins": {
            "filter": {"enabled": [{"name": "NodePorts"}]},
            "score": {"enabled": [{"name": "NodeAffinity", "weight": 9}], "disabled": [{"name": "ImageLocality"}, {"name": "Nonesuch"}]},
        }}),
    );
    let status = &profile["status"];
    assert_eq!(status["plugins"]["filter"][0], "NodePorts");
    assert_eq!(
        [&status["scoreWeights"]["NodeAffinity"], &status["scoreWeights"]["TaintToleration"]],
        [9, 3]
    );
    assert_eq!(status["scoreWeights"]["ImageLocality"], Value::Null);
    assert!(status["warnings"].to_string().contains("Nonesuch"), "{status:#}");
}

#[test]
fn a_bad_spec_is_refused_at_apply_with_the_name_of_the_field() {
    let world = World::new();
    let fit = |args| plugin_args("NodeResourcesFit", args);
    for (spec, field) in [
        (fit(json!({"ignoredResourceGroups": ["vendor.example/card"]})), "ignoredResourceGroups"),
        (fit(json!({"ignoredResourceGroups": ["two words"]})), "ignoredResourceGroups"),
        (fit(json!({"ignoredResources": ["a/b/c"]})), "ignoredResources"),
        (fit(json!({"ignoredResource": []})), "ignoredResource"),
        (fit(json!({"scoringStrategy": {"type": "Fullest"}})), "scoringStrategy.type"),
        (fit(json!({"hardPodAffinityWeight": 1})), "hardPodAffinityWeight"),
        (
            plugin_args("InterPodAffinity", json!({"hardPodAffinityWeight": 101})),
            "hardPodAffinityWeight",
        ),
        (json!({"percentageOfNodesToScore": 101}), "percentageOfNodesToScore"),
        (
            json!({"pluginConfig": [{"name": "NodeAffinity"}, {"name": "NodeAffinity"}]}),
            "pluginConfig",
        ),
    ] {
        let refusal =
            world.api().create(&profile("bad", spec.clone())).expect_err(&spec.to_string());
        assert!(matches!(status_code(&refusal), Some(400 | 422)), "{refusal:#}");
        assert!(format!("{refusal:#}").contains(field), "{spec}: {refusal:#}");
    }
}

#[test]
fn the_scheduler_name_cannot_be_changed_added_or_removed() {
    let world = World::new();
    let (named, unnamed) =
        (profile("named", json!({"schedulerName": "first"})), profile("unnamed", json!({})));
    world.add_all([named.clone(), unnamed.clone()]);
    for (profile, name) in [(&named, Some("second")), (&named, None), (&unnamed, Some("second"))] {
        let refusal =
            world.api().patch(profile, json!({"spec": {"schedulerName": name}})).unwrap_err();
        assert_eq!(status_code(&refusal), Some(422), "{refusal:#}");
    }
}

#[test]
fn a_profile_takes_up_waiting_pods_and_stops_when_it_is_deleted() {
    let world = World::new();
    world.add(node("a"));
    let early = world.add(pod("early").scheduled_by("guest"));
    let (_operator, _) = serve(&world, json!({}));
    world.placed(&world.add(pod("first")));
    assert_eq!(world.read(&early).node_name(), None);

    let guest = world.add(profile("visitor", json!({"schedulerName": "guest"})));
    world.placed(&early);

    world.delete(&guest);
    // Profiles arrive in order, so once a later one is served, the deletion has been seen.
    world.reports(&world.add(profile("later", json!({}))), "Ready", "True");
    let late = world.add(pod("late").scheduled_by("guest"));
    world.placed(&world.add(pod("second")));
    world.stays_unbound(&late);
}

#[test]
fn an_edit_retries_the_pods_of_that_profile_alone() {
    let world = World::new();
    world.add_all([node("a"), profile("strict", json!({}))]);
    let (_operator, edited) = serve(&world, json!({}));
    let (own, other) = (
        world.add(needing_a_card("own")),
        world.add(needing_a_card("other").scheduled_by("strict")),
    );
    world.pending(&own, "Insufficient vendor.example/card");

    world.patch(&edited, json!({"spec": ignoring_cards()}));
    world.placed(&own);
    assert_eq!(world.reports(&edited, "Ready", "True")["status"]["servingGeneration"], 2);
    world.pending(&other, "Insufficient vendor.example/card");
}

#[test]
fn the_last_good_spec_serves_through_a_bad_edit_and_a_restart() {
    let world = World::new();
    world.add(node("a"));
    let (mut operator, profile) = serve(&world, ignoring_cards());

    world.patch(&profile, json!({"spec": {"pluginConfig": null, "plugins": {"score": {"enabled": [{"name": "NodeAfinity"}]}}}}));
    let stalled = world.reports(&profile, "Ready", "False");
    for fragment in ["spec.plugins.score.enabled[0].name", "NodeAfinity", "NodeAffinity"] {
        assert!(ready_message(&stalled).contains(fragment), "{}", ready_message(&stalled));
    }
    assert_eq!(
        ["Stalled", "Serving"].map(|kind| stalled.condition(kind).unwrap()["status"].clone()),
        ["True"; 2]
    );
    assert_eq!(stalled["status"]["servingGeneration"], 1);
    let event =
        world.event(&profile, stalled.condition("Ready").unwrap()["reason"].as_str().unwrap());
    assert!(
        event["type"] == "Warning" && event["note"].to_string().contains("NodeAfinity"),
        "{event}"
    );
    world.placed(&world.add(needing_a_card("before")));

    operator.kill();
    let _operator = berth().start(&world).unwrap();
    world.placed(&world.add(needing_a_card("after")));

    world.patch(&profile, json!({"spec": {"plugins": null}}));
    assert_eq!(world.reports(&profile, "Ready", "True").condition("Stalled"), None);
    world.pending(&world.add(needing_a_card("mended")), "Insufficient vendor.example/card");
}

#[test]
fn a_profile_that_never_had_a_good_spec_schedules_nothing() {
    let world = World::new();
    world.add(node("a"));
    let profile =
        world.add(profile(SCHEDULER, json!({"plugins": {"bind": {"disabled": [{"name": "*"}]}}})));
    let _operator = berth().start(&world).unwrap();
    assert!(ready_message(&world.reports(&profile, "Serving", "False")).contains("bind"));
    world.stays_unbound(&world.add(pod("p")));
}

#[test]
fn of_two_profiles_with_one_scheduler_name_the_older_serves() {
    let world = World::new();
    world.add(node("a"));
    let (_operator, older) = serve(&world, json!({}));
    // Creation times count in seconds, and a tie would go to the name that sorts first.
    sleep(Duration::from_millis(1100));
    let newer =
        world.add(profile("a-newer", ignoring_cards()).spec(json!({"schedulerName": SCHEDULER})));
    assert!(ready_message(&world.reports(&newer, "Ready", "False")).contains(older.name()));
    let pod = world.add(needing_a_card("p"));
    world.pending(&pod, "Insufficient");

    world.delete(&older);
    world.placed(&pod);
    world.reports(&newer, "Ready", "True");
}

#[test]
fn the_default_schedulers_name_is_served_only_with_a_flag() {
    const FLAG: &str = "--allow-default-scheduler";
    let world = World::new();
    world.add(node("a"));
    let pod = world.add(pod("p").scheduled_by("default-scheduler"));
    let profile = world.add(profile("usurper", json!({"schedulerName": "default-scheduler"})));

    let mut operator = berth().start(&world).unwrap();
    assert!(ready_message(&world.reports(&profile, "Ready", "False")).contains(FLAG));
    world.stays_unbound(&pod);

    operator.kill();
    let _operator = berth().flag(FLAG).start(&world).unwrap();
    world.placed(&pod);
}
