use std::time::Duration;

use berth_crds::resolved::ExtensionPoint::QueueSort;

use crate::{args, assert_only, errors, profile, resolve};

const ON: &str = "enabled: [{name: Coscheduling}]";

#[test]
fn every_way_in_which_scheduler_plugins_enables_coscheduling_turns_gangs_on() {
    let only_sorter = format!("queueSort: {{{ON}, disabled: [{{name: '*'}}]}}");
    let points = ["preFilter", "postFilter", "reserve", "permit", "postBind"];
    let one_by_one = points.map(|point| format!("{point}: {{{ON}}}")).join(", ");
    for (plugins, sorter) in [
        (format!("multiPoint: {{{ON}}}"), "PrioritySort"),
        (format!("multiPoint: {{{ON}, disabled: [{{name: PrioritySort}}]}}"), "Coscheduling"),
        (format!("multiPoint: {{{ON}}}, {only_sorter}"), "Coscheduling"),
        (format!("{only_sorter}, {one_by_one}"), "Coscheduling"),
    ] {
        let profile = profile(&format!("plugins: {{{plugins}}}"));
        assert!(profile.gangs().is_some(), "{plugins}");
        assert!(
            matches!(profile.plugins_at(QueueSort), [only] if only.name == sorter),
            "{plugins}"
        );
    }
    assert_eq!(profile("{}").gangs(), None);
}

#[test]
fn coscheduling_at_permit_alone_is_refused_rather_than_ignored() {
    let spec = format!("plugins: {{permit: {{{ON}}}}}");
    assert_only(&errors(&spec), "spec.plugins.preFilter", &spec);
}

#[test]
fn its_arguments_are_taken_and_those_without_an_effect_are_pointed_out() {
    let with =
        |given| format!("plugins: {{multiPoint: {{{ON}}}}}\n{}", args("Coscheduling", given));
    for (given, timeout, backoff, warnings) in [
        ("", 60, 0, 0),
        ("permitWaitingTimeSeconds: 10, podGroupBackoffSeconds: 5", 10, 5, 0),
        ("podGroupRejectPercentage: 10, deniedPGExpirationTimeSeconds: 3", 60, 0, 2),
    ] {
        let gangs = profile(&with(given)).gangs().unwrap();
        assert_eq!([gangs.timeout, gangs.backoff], [timeout, backoff].map(Duration::from_secs));
        assert_eq!(resolve(&with(given)).warnings.len(), warnings, "{given}");
    }
    let spec = with("permitWaitingTimeSeconds: -1");
    assert_only(&errors(&spec), "spec.pluginConfig[0].args.permitWaitingTimeSeconds", &spec);
}

#[test]
fn by_default_no_room_is_held_for_a_gang_and_its_members_are_evicted_singly() {
    let with =
        |given| format!("plugins: {{multiPoint: {{{ON}}}}}\n{}", args("Coscheduling", given));
    for (given, timeout, is_evicted_whole) in [
        ("", None, false),
        ("disruptionMode: Single", None, false),
        ("starvationTimeoutSeconds: 600, disruptionMode: All", Some(600), true),
    ] {
        let gangs = profile(&with(given)).gangs().unwrap();
        assert_eq!(gangs.starvation_timeout, timeout.map(Duration::from_secs));
        assert_eq!(gangs.is_evicted_whole, is_evicted_whole);
    }
    for (given, field) in [
        ("starvationTimeoutSeconds: 0", "starvationTimeoutSeconds"),
        ("disruptionMode: all", "disruptionMode"),
    ] {
        assert_only(&errors(&with(given)), &format!("spec.pluginConfig[0].args.{field}"), given);
    }
}
