//! VolumeBinding's score. Each claim asks for 5 GiB, and the default score is 100 less the utilization.

use berth_scheduler::Release;

use super::*;

fn scores(
    profile: Manifest,
    release: Release,
    storage: Vec<Manifest>,
    claims: &[Manifest],
) -> Vec<i32> {
    let basics = [node("a"), node("b"), class(), tracking_driver()];
    let pod = claims.iter().fold(pod("p"), |pod, claim| pod.mounting(claim.name()));
    let mut cluster = given(profile, basics.into_iter().chain(storage).chain(claims.to_vec()));
    cluster.upgrade_to(release).scores("VolumeBinding", &pod)
}

fn published() -> Vec<Manifest> {
    vec![capacity("a", "10Gi"), capacity("b", "100Gi")]
}

#[test]
fn storage_is_scored_from_1_37_or_where_the_profile_gives_a_shape() {
    let rising = json!([{"utilization": 0, "score": 0}, {"utilization": 100, "score": 10}]);
    let packing = || profile().configuring("VolumeBinding", json!({"shape": rising}));
    for (profile, release, expected) in [
        (profile(), Release::V1_36, [0, 0]),
        (profile(), Release::V1_37, [50, 95]),
        (packing(), Release::V1_34, [50, 5]),
        (packing(), Release::V1_37, [50, 5]),
    ] {
        assert_eq!(scores(profile, release, published(), &[claim("c")]), expected, "{release}");
    }
}

#[test]
fn a_class_is_judged_by_its_matched_volumes_or_else_by_its_published_capacity() {
    let with = |more: Vec<Manifest>| [published(), more].concat();
    let local = |name, size| volume(name).sized(size).local_to("a");
    let fast = |object: Manifest| object.spec(json!({"storageClassName": "fast"}));
    let (two, three) = ([claim("c"), claim("d")], [claim("c"), claim("d"), claim("e")]);
    let fast_storage = vec![
        class().metadata(json!({"name": "fast"})),
        capacity("a", "20Gi")
            .merged(json!({"storageClassName": "fast", "metadata": {"name": "fa"}})),
        capacity("b", "50Gi")
            .merged(json!({"storageClassName": "fast", "metadata": {"name": "fb"}})),
    ];
    for (case, storage, claims, expected) in [
        ("claims are summed", published(), &two[..], [0, 90]),
        ("an exceeded capacity is full", published(), &three, [0, 85]),
        ("a matched volume counts alone", with(vec![local("v", "20Gi")]), &two, [75, 90]),
        (
            "matched volumes are summed",
            with(vec![local("v", "20Gi"), local("w", "30Gi")]),
            &two,
            [80, 90],
        ),
        ("classes are averaged", with(fast_storage), &[claim("c"), fast(claim("d"))], [63, 93]),
        (
            "a bound claim does not count",
            with(vec![bound_volume("x")]),
            &[bound_claim("x")],
            [0, 0],
        ),
    ] {
        assert_eq!(scores(profile(), Release::V1_37, storage, claims), expected, "{case}");
    }
}
