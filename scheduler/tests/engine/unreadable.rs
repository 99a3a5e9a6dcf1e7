//! A pod that cannot be decoded has a stand-in, which closes its node.

use berth_scheduler::{Input, Kind, Object};

use crate::support::*;

const CLOSED: &str = "1 node(s) had a pod that cannot be read";

impl Cluster {
    /// Shows the engine a version of a stored pod that cannot be decoded.
    fn spoil(&mut self, name: &str) -> &mut Self {
        let spoilt = self.pod(name).clone().requesting("cpu=lots");
        let stand_in = Object::unreadable_pod(&spoilt.0, "cpu: lots").unwrap();
        self.inbox.push_back((Lane::Watch(Kind::Pod), Input::Applied(stand_in)));
        self.settle()
    }
}

fn closed_node(profile: Manifest) -> Cluster {
    let mut cluster = given(profile, [node("a"), pod("odd").on("a"), pod("low").on("a")]);
    cluster.spoil("odd");
    cluster
}

#[test]
fn its_node_takes_no_pod_under_any_profile_and_nobody_is_evicted_there() {
    for profile in [profile(), profile().disabling("filter", "*")] {
        let mut cluster = closed_node(profile);
        cluster.when(pod("p").priority(100)).then(Pending(CLOSED));
        cluster.expect("odd", BoundTo("a")).expect("low", BoundTo("a"));
        cluster.when(node("b")).wait_secs(10).expect("p", BoundTo("b"));
    }
}

#[test]
fn the_node_opens_once_it_is_deleted_or_can_be_read() {
    let cures: [fn(&mut Cluster) -> &mut Cluster; 2] =
        [|it| it.delete(pod("odd")), |it| it.relist(Kind::Pod)];
    for cure in cures {
        let mut cluster = closed_node(profile());
        cluster.when(pod("p")).then(Pending(CLOSED));
        cure(&mut cluster).wait_secs(10).expect("p", BoundTo("a"));
    }
}

#[test]
fn the_node_is_still_closed_after_it_is_recreated() {
    let mut cluster = closed_node(profile());
    cluster.delete(node("a")).when(node("a")).when(pod("p")).then(Pending(CLOSED));
}

#[test]
fn advice_names_it() {
    let mut cluster = closed_node(profile());
    cluster.when(pod("p"));
    let waiting = cluster.pod("p").decode();
    let explained =
        cluster.engine.explain(cluster.now, manifest::SCHEDULER, waiting.as_pod().unwrap());
    let explained = serde_json::to_string(&explained).unwrap();
    assert!(explained.contains("Pod default/odd on a cannot be read: cpu: lots."), "{explained}");
}

#[test]
fn one_that_waits_is_told_why_until_it_can_be_read() {
    let mut cluster = given(profile(), [pod("odd")]);
    // The server would echo the status in a version that can be read.
    cluster.spoil("odd").hold(Lane::Watch(Kind::Pod)).when(node("a")).wait_secs(10);
    cluster.expect("odd", Pending("cannot be read (cpu: lots)"));
    cluster.release(Lane::Watch(Kind::Pod)).wait_secs(10).expect("odd", BoundTo("a"));
}
