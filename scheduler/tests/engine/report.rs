//! What a profile's status says of its pending pods.

use berth_scheduler::{Input, Report};

use crate::support::*;

fn many(
    prefix: &str,
    count: usize,
    like: fn(Manifest) -> Manifest,
) -> impl Iterator<Item = Manifest> {
    (0..count).map(move |at| like(pod(&format!("{prefix}-{at}"))))
}

fn stuck() -> Cluster {
    let large = many("large", 7, |pod| pod.requesting("cpu=8"));
    let picky = many("picky", 2, |pod| pod.selecting("disk=ssd"));
    given(profile(), [node("a"), node("b"), pod("fine")].into_iter().chain(picky).chain(large))
}

#[test]
fn pods_are_grouped_by_cause_with_the_largest_group_first() {
    let Report { pending_pods, diagnostics, .. } = stuck().report();
    let [large, picky] = &diagnostics[..] else { panic!("{diagnostics:?}") };
    assert_eq!((pending_pods, large.count, picky.count), (9, 7, 2));
    let cause = &large.causes[0];
    assert_eq!(
        (&*cause.plugin, &*cause.reason, cause.nodes),
        ("NodeResourcesFit", "Insufficient cpu", 2)
    );
    assert!(large.message.starts_with("0/2 nodes are available: 2 Insufficient cpu."));
    assert_eq!(picky.example_pods, ["default/picky-0", "default/picky-1"]);
}

#[test]
fn the_report_stays_the_same_through_retries_and_a_change_of_leader() {
    let mut cluster = stuck();
    let first = cluster.report();
    assert_eq!(cluster.wait_secs(1000).report(), first);
    cluster.engine.stand_by(cluster.now);
    assert_eq!(cluster.settle().report(), first);
}

#[test]
fn the_report_empties_as_pods_are_placed_or_deleted() {
    let mut cluster = stuck();
    let rejected = r#"scheduler_unschedulable_pods{plugin="NodeResourcesFit",profile="berth"}"#;
    assert_eq!(cluster.metric(rejected), 7.0);
    assert_eq!(cluster.when(node("huge").with("cpu=64")).report().pending_pods, 2);
    assert_eq!(cluster.delete(pod("picky-0")).delete(pod("picky-1")).report(), Report::default());
    assert_eq!(cluster.metric(rejected), 0.0);
}

#[test]
fn the_report_of_ten_thousand_pods_with_long_names_and_many_causes_is_under_32_kib() {
    let mut cluster = given(profile(), [node("n")]);
    let long = "x".repeat(240);
    for at in 0..10_000 {
        let causes = if at % 100 == 0 { 12 } else { 1 };
        let requests: Vec<_> =
            (0..causes).map(|part| format!("{long}.com/r{}-{part}=1", at % 500)).collect();
        let pod = pod(&format!("{}/{long}-{at}", &long[..63])).requesting(&requests.join(","));
        cluster.engine.handle(cluster.now, Input::Applied(pod.decode()));
        assert!(cluster.step());
        cluster.outbox.clear();
    }
    let report = cluster.report();
    assert!(report.pending_pods == 10_000 && !report.diagnostics.is_empty());
    assert!(serde_json::to_vec(&report.diagnostics).unwrap().len() < 32 * 1024);
}
