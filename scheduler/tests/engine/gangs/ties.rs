//! Members whose nodes depend on each other's.

use berth_scheduler::Registry;

use super::*;
use crate::{
    budget::with_turns_of,
    support::{
        generator::for_seeds,
        manifest::{HOSTNAME, ZONE, pairs},
    },
};

impl Manifest {
    pub(super) fn following(self, labels: &str, key: &str) -> Self {
        let term = json!({"topologyKey": key, "labelSelector": {"matchLabels": pairs(labels)}});
        self.pushing(
            "spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution",
            term,
        )
    }
}

/// The zones `z0`, `z1` and so on, with so many nodes each.
fn zones(sizes: &[usize]) -> Vec<Manifest> {
    let zone = |(zone, size): (usize, &usize)| {
        (0..*size).map(move |it| node(&format!("z{zone}n{it}")).in_zone(&format!("z{zone}")))
    };
    sizes.iter().enumerate().flat_map(zone).collect()
}

fn together(member: Manifest) -> Manifest {
    member.following(&format!("{MEMBER_LABEL}=g"), ZONE)
}

#[test]
fn replicas_with_an_affinity_to_each_other_get_the_one_zone_that_holds_them() {
    for (sizes, size) in [(&[2, 2, 3][..], 3), (&[69, 69, 69, 70], 70)] {
        for_seeds(6, |seed| {
            let objects = zones(sizes).into_iter().chain(gang_with("g", size, together));
            Cluster::new(Registry::default(), seed).given(gangs(), objects).expect_bound("g", size);
        });
    }
}

#[test]
fn a_gang_that_no_zone_holds_is_told_of_the_best_and_starts_when_one_does() {
    for_seeds(6, |seed| {
        let objects = zones(&[1, 3, 2]).into_iter().chain(gang_with("g", 4, together));
        Cluster::new(Registry::default(), seed)
            .given(gangs(), objects)
            .expect(
                "g0",
                Pending(&format!(
                    "3 of 4 fit; 1 more node with 4 cpu free is needed in {ZONE}=z1."
                )),
            )
            .expect("g0", Pending("preemption: "))
            .apply(zones(&[4]))
            .expect_bound("g", 4);
    });
}

#[test]
fn a_leader_goes_where_its_workers_can_follow_and_leaves_them_their_room() {
    // The leader likes the large nodes best, and the many small ones of the wrong zone next.
    let small = |name: String, zone, cpu| node(&name).in_zone(zone).with(cpu);
    let wrong = (0..100).map(|it| small(format!("wrong{it}"), "z0", "cpu=3"));
    let objects: Vec<_> = (zones(&[69, 70]).into_iter().chain(wrong))
        .chain([small("right".into(), "z1", "cpu=1"), group("g", 71)])
        .chain([member("g", 70).requesting("cpu=1").labelled("role=leader")])
        .chain((0..70).map(|index| member("g", index).following("role=leader", ZONE)))
        .collect();
    for steps in [u64::MAX, 50_000] {
        with_turns_of(steps, Registry::default(), 0)
            .given(gangs(), objects.clone())
            .expect_bound("g", 71)
            .expect("g70", BoundTo("right"));
    }
}

#[test]
fn a_leader_may_differ_from_its_workers_only_in_a_label() {
    let mut members = gang_with("g", 70, |member| member.following("role=leader", ZONE));
    members[70] = members[70].clone().labelled("role=leader");
    given(gangs(), zones(&[70]).into_iter().chain(members)).expect_bound("g", 70);
}

#[test]
fn each_part_of_a_gang_gets_a_domain_of_its_own() {
    let part = |index: usize| format!("part={}", index / 2);
    let members =
        (0..80).map(|it| member("g", it).labelled(&part(it)).following(&part(it), HOSTNAME));
    let large = nodes(40).map(|node| node.with("cpu=8,memory=1Gi"));
    // These score best, and hold only half a part.
    let small = (0..3).map(|it| node(&format!("small{it}")).with("cpu=7,memory=64Gi"));
    let objects = large.chain(small).chain([group("g", 80)]).chain(members);
    given(gangs(), objects).expect_bound("g", 80);
}

#[test]
fn tied_members_evict_only_if_no_zone_has_free_room_and_then_where_it_helps() {
    for (free, victims) in [(3, 0), (2, 3)] {
        for_seeds(6, |seed| {
            let low = (0..3)
                .map(|it| pod(&format!("low{it}")).requesting("cpu=4").on(&format!("z2n{it}")));
            let members = gang_with("g", 3, |member| together(member).priority(9));
            let objects = zones(&[2, free, 3]).into_iter().chain(low).chain(members);
            let mut cluster = Cluster::new(Registry::default(), seed).given(gangs(), objects);
            assert_eq!(cluster.expect_bound("g", 3).server.evicted.len(), victims);
        });
    }
}
