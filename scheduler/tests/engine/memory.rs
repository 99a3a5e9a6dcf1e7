//! Nothing is kept of what has come and gone. The benchmark shows the same for a million pods.

use berth_scheduler::Outcome;

use crate::support::{manifest::HOSTNAME, *};

/// A node and four pods, each with names, labels and sizes that have never been seen, end in every
/// way: bound after a failure, evicted, bound after preempting, and deleted while pending.
fn lifetimes(cluster: &mut Cluster, round: usize) {
    let (host, labels) = (format!("host-{round}"), format!("round-{round}=yes"));
    let pod = |role: &str, cpu: usize| {
        let requests = format!("cpu={cpu},memory={}", round + 1);
        let pod =
            pod(&format!("space-{round}/{role}-{round}")).labelled(&labels).requesting(&requests);
        pod.container(json!({"image": format!("image:{round}")}))
            .selecting(&labels)
            .tolerating(&host)
    };
    let node = node(&host).labelled(&labels).tainted(&format!("{host}:NoSchedule"));
    let port = json!({"ports": [{"hostPort": 1 + round % 60_000}]});
    // The counts for distinct selectors are cached, up to more than there are rounds.
    let term = json!({"topologyKey": HOSTNAME, "labelSelector": {}, "namespaces": ["elsewhere"]});
    let pods = [
        rules::requiring(pod("loner", 1), "podAntiAffinity", term).container(port).priority(9),
        pod("victim", 3),
        pod("urgent", 3).priority(5),
        pod("stuck", 9),
    ];
    cluster.refuse_next(Verb::Bind, Outcome::Failed("denied".into())).when(node.clone());
    pods.iter().for_each(|pod| _ = cluster.when(pod.clone()).wait_secs(1));
    assert_eq!((cluster.server.bound.len(), cluster.server.evicted.len()), (3, 1));
    cluster.report();
    pods.into_iter().chain([node]).for_each(|object| _ = cluster.delete(object));
    cluster.server = server::Server::default();
}

#[test]
fn memory_stays_flat_as_pods_and_nodes_come_and_go() {
    /// Enough to fill the cache of shapes.
    const WARM_UP: usize = 100;
    const ROUNDS: usize = 300;
    let mut cluster = given(profile(), []);
    (0..WARM_UP).for_each(|round| lifetimes(&mut cluster, round));
    let growth = allocation_counter::measure(|| {
        (WARM_UP..WARM_UP + ROUNDS).for_each(|round| lifetimes(&mut cluster, round));
    });
    // Strings that other tests share can be freed on their threads, but a leak costs each round.
    assert!(growth.count_current < ROUNDS as i64 / 10, "{growth:?}");
}
