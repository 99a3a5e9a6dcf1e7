use berth_crds::{ConditionType::*, SchedulerProfileSpec, SchedulerProfileStatus};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde_json::json;

use crate::profile;

fn at(second: i64) -> Time {
    Time(Timestamp::from_second(second).unwrap())
}

#[test]
fn an_empty_status_is_unseen_and_has_no_pending_pods() {
    let expected = json!({"observedGeneration": -1, "pendingPods": 0});
    assert_eq!(json!(SchedulerProfileStatus::default()), expected);
}

#[test]
fn a_transition_time_moves_only_when_the_status_flips() {
    let mut status = SchedulerProfileStatus::default();
    for (now, holds, message, since) in [(1, false, "a", 1), (2, false, "b", 1), (3, true, "b", 3)]
    {
        status.observed_generation = now;
        status.set_condition(Ready, holds, "Reason", message, &at(now));
        let [ready] = &status.conditions[..] else { panic!("{status:?}") };
        assert_eq!((&*ready.message, &ready.last_transition_time), (message, &at(since)));
        assert_eq!((status.is(Ready), ready.observed_generation), (holds, Some(now)));
    }
}

#[test]
fn stalled_is_present_only_while_true() {
    let mut status = SchedulerProfileStatus::default();
    status.set_condition(Stalled, true, "Reason", "", &at(1));
    assert!(status.is(Stalled));
    status.set_condition(Stalled, false, "Reason", "", &at(2));
    assert_eq!(status.conditions, []);
}

#[test]
fn the_serving_spec_and_its_plugins_survive_a_trip_through_json() {
    let yaml = "plugins: {score: {disabled: [{name: '*'}], enabled: [{name: Rack, weight: 4}]}}";
    let spec: SchedulerProfileSpec = serde_saphyr::from_str(yaml).unwrap();
    let mut status = SchedulerProfileStatus::default();
    status.set_serving(7, &spec, &profile(yaml));

    let json = json!(status);
    assert_eq!(json["plugins"]["score"], json!(["Rack"]));
    assert_eq!(json["scoreWeights"], json!({"Rack": 4}));
    let read: SchedulerProfileStatus = serde_json::from_value(json).unwrap();
    assert_eq!(read.last_good(), Some((7, spec)));
}

#[test]
fn a_garbled_last_good_spec_is_no_spec() {
    let json = json!({"servingGeneration": 1, "lastGoodSpec": {"plugins": 7}});
    assert_eq!(serde_json::from_value::<SchedulerProfileStatus>(json).unwrap().last_good(), None);
}
