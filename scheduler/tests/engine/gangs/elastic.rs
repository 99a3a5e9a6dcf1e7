//! Gangs with more members than their minimum.

use super::*;

fn head(second: usize) -> Manifest {
    member("g", 9).requesting("cpu=1").created_at(second)
}

fn workers(second: usize) -> impl Iterator<Item = Manifest> {
    (0..5).map(move |index| member("g", index).created_at(second))
}

#[test]
fn a_gang_starts_with_its_oldest_members_and_of_those_with_the_rarest() {
    for (created, expected) in [(0, Bound), (1, Bound), (2, Pending("Insufficient cpu"))] {
        let closed = nodes(3).map(Manifest::cordoned);
        given(gangs(), closed.chain([group("g", 3)]).chain(workers(1)))
            .when(head(created))
            .apply(nodes(3))
            .expect_bound("g", 3)
            .then(expected);
    }
}

#[test]
fn younger_members_stand_in_only_for_one_that_cannot_be_placed() {
    // The workers like the head's only node best.
    let special = node("special").with("cpu=4,memory=64Gi").labelled("disk=ssd");
    for (selector, expected) in
        [("disk=ssd", BoundTo("special")), ("disk=tape", Pending("selector"))]
    {
        let objects = nodes(2).chain([special.clone(), group("g", 3), head(0).selecting(selector)]);
        given(gangs(), objects.chain(workers(1))).expect_bound("g", 3).expect("g9", expected);
    }
}
