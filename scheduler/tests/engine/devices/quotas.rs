//! Queues count devices whether they come from a device plugin or from claims.

use super::*;
use crate::quotas::queue;

fn with_devices(class: Manifest, queue: Manifest) -> Cluster {
    given(profile(), [node("n"), slice("n", &[0; 8]), class, queue])
}

#[test]
fn a_limit_may_name_a_classs_devices_in_any_of_four_ways() {
    let annotated =
        class().metadata(json!({"annotations": {"scheduling.berth.dev/counts-as": GPU}}));
    for (class, resource) in [
        (backing(), GPU),
        (annotated, GPU),
        (class(), "deviceclass.resource.kubernetes.io/gpu"),
        (class(), "gpu.deviceclass.resource.k8s.io/devices"),
    ] {
        let mut cluster = with_devices(class, queue("default").limited(format!("{resource}=3")));
        cluster
            .apply([claim("first", json!([{"count": 2}])), claim("second", json!([{"count": 2}]))]);
        cluster.when(pod("p").claiming("first")).then(Bound);
        cluster.when(pod("q").claiming("second")).then(Pending("over its limit"));
        let status = cluster.queue_status("default");
        assert_eq!([&status["used"][resource], &status["share"]], ["2", "0.250"]);
    }
}

#[test]
fn plugins_backed_resources_and_claims_add_up_and_a_shared_claim_counts_once() {
    let mut cluster = with_devices(backing(), queue("default").limited(4));
    cluster.apply([node("plugin").with(&format!("{GPU}=2")), one_gpu("shared"), one_gpu("more")]);
    cluster.when(gpus("from-plugin", 2).selecting("kubernetes.io/hostname=plugin")).then(Bound);
    cluster.when(gpus("backed", 1)).then(BoundTo("n"));
    cluster
        .when(pod("first").claiming("shared"))
        .then(Bound)
        .when(pod("second").claiming("shared"))
        .then(Bound);
    cluster.when(pod("over").claiming("more")).then(Pending("over its limit"));
    assert_eq!(cluster.queue_status("default")["share"], "0.400");
    cluster.delete(pod("first")).then(Pending("over its limit")).delete(pod("second")).then(Bound);
}

#[test]
fn a_claim_counts_with_the_most_that_it_may_get_until_it_is_allocated() {
    let ways = json!([[{"name": "few", "count": 1}, {"name": "many", "count": 3}]]);
    let mut cluster = with_devices(backing(), queue("default").limited(4));
    cluster.apply(["a", "b", "c"].map(|name| claim(name, ways.clone())));
    cluster.apply(["a", "b", "c"].map(|name| pod(name).claiming(name))).wait_secs(3);
    cluster.expect("a", Bound).expect("b", Bound).expect("c", Pending("The pod asks for 3"));
    assert_eq!(cluster.queue_status("default")["used"][GPU], "2");
}
