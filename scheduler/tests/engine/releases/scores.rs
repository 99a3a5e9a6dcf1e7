//! The scores that changed after 1.34.

use berth_scheduler::Release;

use crate::support::*;

#[test]
fn balanced_allocation_scores_the_change_of_balance_from_1_36() {
    // Without the pod, "idle" has a balance of 100, and "skewed" one of 75.
    for (requests, before, after) in [
        ("memory=4Gi", [75, 100], [62, 87]),
        ("cpu=1,memory=2Gi", [100, 75], [75, 75]),
        ("cpu=2", [75, 50], [62, 62]),
        ("cpu=1", [87, 62], [68, 68]),
    ] {
        let load = pod("load").requesting("cpu=2").on("skewed");
        let mut cluster = given(profile(), [node("idle"), node("skewed"), load]);
        for (release, scores) in [(Release::V1_35, before), (Release::V1_36, after)] {
            let (plugin, pod) = ("NodeResourcesBalancedAllocation", pod("p").requesting(requests));
            assert_eq!(cluster.upgrade_to(release).scores(plugin, &pod), scores, "{requests}");
        }
    }
}

#[test]
fn an_image_volume_counts_from_1_36_up_to_the_containers_threshold() {
    // The image is on one node of two, so half of its size counts: 100 · (512 − 23) / (1000 − 23).
    for (release, mebibytes, score) in
        [(Release::V1_35, 1024_i64, 0), (Release::V1_36, 1024, 50), (Release::V1_36, 2000, 100)]
    {
        let image = json!({"names": ["model:latest"], "sizeBytes": mebibytes << 20});
        let mut cluster = given(profile(), [node("a").pushing("status.images", image), node("b")]);
        let pod = pod("p").pushing("spec.volumes", json!({"image": {"reference": "model"}}));
        assert_eq!(cluster.upgrade_to(release).scores("ImageLocality", &pod), [score, 0]);
    }
}
