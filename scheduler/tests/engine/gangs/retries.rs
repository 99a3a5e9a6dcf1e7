//! Members that replace others, and jobs that are started again.

use super::*;

impl Manifest {
    fn in_phase(self, phase: &str) -> Self {
        self.status(json!({"phase": phase}))
    }

    pub(super) fn owned_by(self, kind: &str, uid: &str) -> Self {
        let owner = json!({"kind": kind, "name": "it", "uid": uid, "controller": true});
        self.pushing("metadata.ownerReferences", owner)
    }
}

/// A gang of three, of which `g0` has succeeded and been deleted.
fn after_a_success(edit: impl Fn(Manifest) -> Manifest) -> Cluster {
    let mut cluster = given(gangs(), nodes(3).chain([group("g", 3)]));
    cluster.apply((0..3).map(|index| edit(member("g", index))));
    cluster.edit(pod("g0"), |it| it.in_phase("Succeeded")).wait_secs(2).delete(pod("g0"));
    cluster
}

#[test]
fn members_that_have_succeeded_count_after_they_are_deleted() {
    let mut cluster = after_a_success(|member| member);
    cluster.edit(pod("g1"), |it| it.in_phase("Succeeded")).delete(pod("g1"));
    cluster.edit(pod("g2"), |it| it.in_phase("Failed")).when(member("g", 3)).then(Bound);
    let status = cluster.edit(pod("g3"), |it| it.in_phase("Succeeded")).group_status("g");
    assert_eq!((&status["phase"], &status["succeeded"]), (&json!("Finished"), &json!(3)));
}

#[test]
fn a_restart_finds_their_number_in_the_status() {
    let mut before = after_a_success(|member| member);
    before.delete(pod("g1")).wait_secs(2);
    for kinds in [[Kind::PodGroup, Kind::Pod], [Kind::Pod, Kind::PodGroup]] {
        let objects = kinds.into_iter().flat_map(|kind| before.server.list(kind).cloned());
        given(gangs(), nodes(3).chain(objects)).when(member("g", 3)).then(Bound);
    }
}

#[test]
fn once_no_member_is_left_they_count_only_for_the_same_job() {
    for (kind, uid, lacking) in [("Job", "first", 0), ("Job", "second", 1), ("MPIJob", "first", 1)]
    {
        let mut cluster = after_a_success(|member| member.owned_by(kind, "first"));
        let again = |index| member("g", index).owned_by(kind, uid);
        cluster.delete(pod("g1")).delete(pod("g2")).apply([again(3), again(4)]);
        cluster.expect_bound("g", if lacking == 0 { 2 } else { 0 });
        // Nor do they count again once the new run has members on nodes.
        let status = cluster.when(again(5)).expect_bound("g", 3).group_status("g");
        assert_eq!(status["succeeded"], 1 - lacking);
    }
}

#[test]
fn a_member_that_exits_well_because_it_is_deleted_has_not_succeeded() {
    given(gangs(), nodes(3).chain(gang("g", 3)))
        .edit(pod("g0"), Manifest::terminating)
        .edit(pod("g0"), |it| it.in_phase("Succeeded"))
        .delete(pod("g0"))
        .delete(pod("g1"))
        .when(member("g", 3))
        .then(Pending("waiting until it has 3 members"));
}

#[test]
fn a_restart_keeps_the_run_of_a_job_whose_only_member_waits() {
    let of_job = |member: Manifest| member.owned_by("Job", "first");
    let mut cluster = after_a_success(of_job);
    cluster.edit(pod("g1"), |it| it.in_phase("Succeeded")).delete(pod("g1")).delete(pod("g2"));
    cluster.when(of_job(member("g", 3)).selecting("spare=yes")).wait_secs(2);
    cluster.replace_engine(&gangs());
    cluster
        .wait_secs(2)
        .when(node("spare").labelled("spare=yes"))
        .wait_secs(11)
        .expect("g3", Bound);
}
