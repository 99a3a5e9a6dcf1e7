//! The gangs of `scheduling.k8s.io`, which need no plugin.

use berth_scheduler::{Input, Release};
use serde_json::Value;

use super::*;
use crate::support::manifest::SCHEDULER;

fn basic(name: &str) -> Manifest {
    native_group(name, 1).spec(json!({"schedulingPolicy": {"gang": null, "basic": {}}}))
}

fn in_one_rack(group: Manifest) -> Manifest {
    group.spec(json!({"schedulingConstraints": {"topology": [{"key": "rack"}]}}))
}

fn racks(sizes: &[usize]) -> Vec<Manifest> {
    let rack = |(rack, size): (usize, &usize)| {
        (0..*size).map(move |it| node(&format!("r{rack}n{it}")).labelled(&format!("rack={rack}")))
    };
    sizes.iter().enumerate().flat_map(rack).collect()
}

impl Cluster {
    fn condition_of_group(&mut self, name: &str) -> Value {
        let group = self.wait_secs(2).find(Kind::NativePodGroup, &format!("default/{name}"));
        group.expect("the PodGroup exists").0["status"]["conditions"][0].clone()
    }
}

#[test]
fn a_gang_starts_whole_or_not_at_all_under_any_profile() {
    for profile in [profile(), gangs(), profile().disabling("multiPoint", "GangScheduling")] {
        let mut cluster = given(profile, nodes(2).chain(native_members("g", 2)));
        cluster.expect("g0", Pending("PodGroup not found"));
        cluster.when(native_group("g", 3)).expect("g1", Pending("until it has 3 members"));
        cluster.when(native_member("g", 2)).then(Pending("2 of 3 fit")).expect_bound("g", 0);
        cluster.when(node("n2")).expect_bound("g", 3);
        let attempts = |result| {
            let series = format!("{{profile=\"{SCHEDULER}\",result=\"{result}\"}}");
            cluster.metric(&format!("scheduler_podgroup_schedule_attempts_total{series}"))
        };
        assert_eq!((attempts("unschedulable"), attempts("scheduled")), (1.0, 1.0));
    }
}

#[test]
fn a_lowered_min_count_starts_the_gang() {
    given(profile(), nodes(2).chain([native_group("g", 3)]).chain(native_members("g", 3)))
        .expect_bound("g", 0)
        .when(native_group("g", 2))
        .expect_bound("g", 2);
}

#[test]
fn a_member_that_has_finished_does_not_count() {
    let done = native_member("g", 0).on("n0").status(json!({"phase": "Succeeded"}));
    given(gangs(), nodes(2).chain([native_group("g", 2), done]))
        .when(native_member("g", 1))
        .then(Pending("until it has 2 members"));
}

#[test]
fn the_two_apis_may_use_one_name_and_a_pods_field_outranks_its_label() {
    let both = native_member("g", 7).labelled(&format!("{MEMBER_LABEL}=g"));
    let mut cluster = given(gangs(), nodes(3).chain([group("g", 2), native_group("g", 1)]));
    cluster.when(member("g", 0)).when(both).then(Bound);
    cluster.expect("g0", Pending("until it has 2 members"));
    assert_eq!(cluster.condition_of_group("g")["status"], "True");
    assert_eq!(cluster.group_status("g")["phase"], "Pending");
}

#[test]
fn the_pods_of_a_basic_group_wait_for_it_and_are_then_placed_one_by_one() {
    let mut cluster = given(profile(), nodes(2).chain(native_members("g", 3)));
    cluster.expect_bound("g", 0).when(basic("g")).expect_bound("g", 2);
    let waiting = (0..3).find_map(|index| cluster.message(&format!("g{index}")));
    assert!(waiting.unwrap().starts_with("0/2 nodes are available: 2 Insufficient cpu."));
}

#[test]
fn a_group_takes_the_domain_that_holds_most_members_and_then_the_one_that_it_leaves_fullest() {
    for (group, members, sizes, rack, bound) in [
        (native_group("g", 3), 3, [5, 2, 3, 4], "r2", 3),
        (native_group("g", 2), 2, [5, 2, 3, 4], "r1", 2),
        (native_group("g", 2), 6, [2, 5, 3, 4], "r1", 5),
        (basic("g"), 4, [1, 5, 4, 2], "r2", 4),
    ] {
        let untagged = node("outside").with("cpu=64");
        let objects = racks(&sizes).into_iter().chain([untagged, in_one_rack(group)]);
        let mut cluster = given(profile(), objects.chain(native_members("g", members)));
        let nodes = cluster.expect_bound("g", bound).member_nodes("g");
        assert!(nodes.iter().all(|node| node.starts_with(rack)), "{nodes:?}");
    }
}

#[test]
fn a_later_member_stays_in_the_groups_domain() {
    let started = [in_one_rack(native_group("g", 1)), native_member("g", 0).on("r0n0")];
    given(profile(), racks(&[1, 3]).into_iter().chain(started))
        .when(native_member("g", 1))
        .then(Pending("3 node(s) didn't satisfy plugin(s) [GangScheduling]"))
        .when(node("added").labelled("rack=0"))
        .expect("g1", BoundTo("added"));
}

#[test]
fn members_must_agree_as_their_release_demands() {
    let never = || json!({"preemptionPolicy": "Never"});
    for (of_group, of_member, since, difference) in [
        (
            json!({"priority": 5}),
            json!({}),
            Release::V1_37,
            "the pod group's priority, got 0 and 5",
        ),
        (
            json!({}),
            json!({"priority": 5}),
            Release::V1_37,
            "the pod group's priority, got 5 and 0",
        ),
        (json!({}), never(), Release::V1_37, "policy, got Never and PreemptLowerPriority"),
        (never(), never(), Release::V1_37, "preemption policy, got PreemptLowerPriority and Never"),
        (json!({}), json!({"schedulerName": "second"}), Release::V1_36, ".spec.schedulerName"),
    ] {
        for release in [Release::V1_36, Release::V1_37] {
            let mut cluster = given(profile(), nodes(2));
            cluster.set_profile(&profile().merged(json!({"schedulerName": "second"})));
            let members = [native_member("g", 0), native_member("g", 1).spec(of_member.clone())];
            cluster.upgrade_to(release).when(native_group("g", 2).spec(of_group.clone()));
            cluster.apply(members).expect_bound("g", if release < since { 2 } else { 0 });
            if release >= since {
                let condition = cluster.condition_of_group("g");
                assert_eq!(condition["reason"], "SchedulerError");
                assert!(condition["message"].as_str().unwrap().contains(difference), "{condition}");
            }
        }
    }
}

#[test]
fn a_later_member_must_have_the_groups_priority_too() {
    given(profile(), nodes(2).chain([native_group("g", 1), native_member("g", 0)]))
        .upgrade_to(Release::V1_37)
        .when(native_member("g", 1).priority(1))
        .then(Pending("got 1 and 0"));
}

#[test]
fn members_wait_and_are_told_if_their_group_cannot_be_honoured() {
    let two_keys = json!({"topology": [{"key": "a"}, {"key": "b"}]});
    for (spec, told) in [
        (
            json!({"parentCompositePodGroupName": "p"}),
            "not support spec.parentCompositePodGroupName",
        ),
        (json!({"resourceClaims": [{"name": "c"}]}), "not support spec.resourceClaims"),
        (json!({"schedulingConstraints": two_keys}), "not support a second key"),
        (json!({"schedulingPolicy": {"gang": {"minCount": -1}}}), "minCount must be at least 1"),
        (json!({"schedulingPolicy": {"gang": null, "newer": {}}}), "either basic or gang"),
    ] {
        let mut cluster = given(profile(), [node("n"), native_group("g", 1).spec(spec)]);
        cluster.when(native_member("g", 0)).then(Pending(told));
        assert!(cluster.condition_of_group("g")["message"].as_str().unwrap().contains(told));
    }
}

#[test]
fn the_condition_says_why_a_gang_waits_and_stays_true_once_it_has_started() {
    for (version, name) in [
        ("v1alpha2", "PodGroupScheduled"),
        ("v1alpha3", "PodGroupInitiallyScheduled"),
        ("v1beta1", "PodGroupInitiallyScheduled"),
    ] {
        let group = native_group("g", 2).metadata(json!({"generation": 4}));
        let group = group.merged(json!({"apiVersion": format!("scheduling.k8s.io/{version}")}));
        let mut cluster = given(profile(), [node("n0"), group]);
        assert_eq!(cluster.condition_of_group("g"), Value::Null);

        let waiting = cluster.apply(native_members("g", 2)).condition_of_group("g");
        let said =
            |it: &Value| json!([it["type"], it["status"], it["reason"], it["observedGeneration"]]);
        assert_eq!(said(&waiting), json!([name, "False", "Unschedulable", 4]));
        assert!(waiting["message"].as_str().unwrap().starts_with("1 of 2 fit"), "{waiting}");

        let started = cluster.when(node("n1")).condition_of_group("g");
        assert_eq!(said(&started), json!([name, "True", "Scheduled", 4]));
        assert_ne!(started["lastTransitionTime"], waiting["lastTransitionTime"]);

        let writes = cluster.server.writes.len();
        cluster.engine.stand_by(cluster.now);
        cluster.delete(pod("g0")).delete(node("n0")).delete(node("n1")).when(native_member("g", 2));
        assert_eq!(cluster.condition_of_group("g"), started);
        assert_eq!(cluster.server.writes.len(), writes);
    }
}

#[test]
fn the_condition_says_that_a_gang_is_split() {
    const SPLIT: &str = "The gang is split: 1 member went to \"default-scheduler\".";
    for (min_count, status) in [(3, "False"), (1, "True")] {
        let stray = native_member("g", 0).scheduled_by("default-scheduler").on("n0");
        let objects = [native_group("g", min_count), stray, native_member("g", 1)];
        let condition = given(profile(), nodes(2).chain(objects)).condition_of_group("g");
        assert_eq!(condition["status"], status);
        assert!(condition["message"].as_str().unwrap().starts_with(SPLIT), "{condition}");
    }
}

#[test]
fn the_condition_of_a_gang_that_has_started_still_follows_a_split() {
    let mut cluster =
        given(profile(), nodes(2).chain([native_group("g", 1), native_member("g", 0)]));
    assert_eq!(cluster.condition_of_group("g")["message"], "");
    let stray = native_member("g", 1).scheduled_by("default-scheduler");
    assert_eq!(
        cluster.apply([stray.clone()]).condition_of_group("g")["message"],
        "The gang is split: 1 member went to \"default-scheduler\"."
    );
    assert_eq!(cluster.delete(stray).condition_of_group("g")["message"], "");
}

#[test]
fn another_schedulers_group_gets_no_condition() {
    let member = native_member("g", 0).scheduled_by("another").on("n0");
    let mut cluster = given(profile(), nodes(1).chain([native_group("g", 1), member]));
    assert_eq!(cluster.condition_of_group("g"), Value::Null);
}

#[test]
fn the_kind_is_needed_from_the_first_member_on_and_its_outage_holds_up_only_members() {
    let mut cluster = given(profile(), nodes(2).chain([native_group("g", 1)]));
    assert!(!cluster.engine.needs(Kind::NativePodGroup));
    cluster.engine.handle(cluster.now, Input::Unavailable(Kind::NativePodGroup, "403".into()));
    cluster.when(native_member("g", 0)).then(Pending("403")).when(pod("plain")).then(Bound);
    assert!(cluster.engine.needs(Kind::NativePodGroup));
    cluster.engine.handle(cluster.now, Input::Available(Kind::NativePodGroup));
    cluster.wait_secs(2).expect("g0", Bound);
}
