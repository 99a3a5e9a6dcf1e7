//! The PodGroup's status.

use berth_scheduler::Outcome;

use super::*;

fn in_phases(phases: &[&str]) -> Vec<Manifest> {
    let members = phases.iter().enumerate();
    members
        .map(|(index, phase)| member("g", index).on("n0").status(json!({"phase": phase})))
        .collect()
}

#[test]
fn the_phase_follows_the_members() {
    for (members, phase) in [
        (&[][..], "Pending"),
        (&["Pending"], "Pending"),
        (&["Pending", "Running"], "Scheduling"),
        (&["Running", "Succeeded"], "Running"),
        (&["Running", "Running", "Failed"], "Running"),
        (&["Succeeded", "Succeeded", "Running"], "Running"),
        (&["Running", "Failed"], "Failed"),
        (&["Succeeded", "Succeeded"], "Finished"),
    ] {
        let status = given(gangs(), nodes(1).chain([group("g", 2)]).chain(in_phases(members)))
            .group_status("g");
        assert_eq!(status["phase"], phase, "{members:?}");
        for (field, phase) in
            [("running", "Running"), ("succeeded", "Succeeded"), ("failed", "Failed")]
        {
            assert_eq!(status[field], members.iter().filter(|it| **it == phase).count());
        }
    }
}

#[test]
fn a_finished_gang_stays_finished_when_its_pods_are_deleted() {
    let mut cluster = given(gangs(), [group("g", 1)].into_iter().chain(in_phases(&["Succeeded"])));
    assert_eq!(cluster.delete(pod("g0")).group_status("g")["phase"], "Finished");
}

#[test]
fn the_message_says_what_is_missing_until_nothing_is() {
    let mut cluster = given(gangs(), nodes(2).chain([group("g", 2), member("g", 0)]));
    assert_eq!(
        cluster.group_status("g")["message"],
        "0 of 2 members are bound. It lacks 1 member."
    );
    assert!(cluster.when(member("g", 1)).group_status("g")["message"].is_null());
}

#[test]
fn a_status_is_written_only_when_it_changes_and_again_if_that_fails() {
    let mut cluster = given(gangs(), nodes(2));
    cluster.refuse_next(Verb::Write, Outcome::Failed("timeout".into())).apply(gang("g", 2));
    assert_eq!(cluster.wait_secs(600).group_status("g")["phase"], "Scheduling");
    cluster.engine.stand_by(cluster.now);
    assert_eq!(cluster.wait_secs(600).server.writes.len(), 1);
}

#[test]
fn another_schedulers_pod_group_is_left_alone() {
    let mut cluster = given(gangs(), gang_with("g", 2, |it| it.scheduled_by("another")));
    assert!(cluster.group_status("g").is_null());
}

#[test]
fn a_failed_gang_stays_failed_until_it_has_its_members_again() {
    let members = in_phases(&["Running", "Failed"]);
    let mut cluster = given(gangs(), nodes(2).chain([group("g", 2)]).chain(members));
    assert_eq!(cluster.delete(pod("g1")).delete(pod("g0")).group_status("g")["phase"], "Failed");
    assert_eq!(
        cluster.apply([member("g", 2), member("g", 3)]).group_status("g")["phase"],
        "Scheduling"
    );
}

#[test]
fn a_split_gang_says_so_until_its_members_are_together_again() {
    const SPLIT: &str = "The gang is split: 1 member went to \"default-scheduler\".";
    let stray = member("g", 0).scheduled_by("default-scheduler");
    let mut cluster =
        given(gangs(), nodes(2).chain([group("g", 2), stray.clone(), member("g", 1)]));
    let message = cluster.group_status("g")["message"].take();
    assert!(message.as_str().unwrap().starts_with(&format!("{SPLIT} 0 of 2 members")), "{message}");

    cluster.when(stray.clone().on("n0")).expect_bound("g", 2).wait_secs(1);
    assert_eq!(cluster.group_status("g")["message"], SPLIT);
    cluster.delete(stray).when(member("g", 2)).expect_bound("g", 2).wait_secs(1);
    assert!(cluster.group_status("g")["message"].is_null());
}

#[test]
fn a_gang_that_the_default_scheduler_got_whole_is_split_while_it_is_partly_bound() {
    const WENT: &str = "2 members went to \"default-scheduler\".";
    let stray = |index| member("g", index).scheduled_by("default-scheduler");
    for is_group_seen_first in [false, true] {
        let mut cluster =
            given(gangs(), nodes(2).chain(is_group_seen_first.then(|| group("g", 2))));
        cluster.apply([stray(0), stray(1)]).apply((!is_group_seen_first).then(|| group("g", 2)));
        for (change, expected) in [
            (stray(0), format!("{WENT} 0 of 2 members are bound.")),
            (stray(0).on("n0"), format!("The gang is split: {WENT} 1 of 2 members are bound.")),
            (stray(1).on("n1"), WENT.to_owned()),
        ] {
            assert_eq!(cluster.apply([change]).wait_secs(1).group_status("g")["message"], expected);
        }
    }
}

#[test]
fn a_status_that_another_controller_keeps_for_the_default_scheduler_is_left_alone() {
    let kept = json!({"phase": "Scheduling"});
    let stray = member("g", 0).scheduled_by("default-scheduler").on("n0");
    let mut cluster = given(gangs(), nodes(1).chain([group("g", 2).status(kept.clone()), stray]));
    assert_eq!(cluster.group_status("g"), kept);
}
