//! Which queue a pod is in.

use super::*;

fn selecting(name: &str, labels: &str) -> Manifest {
    let selector = json!({"namespaceSelector": {"matchLabels": pairs(labels)}});
    object(Kind::SchedulerQueue, name).spec(selector).limited(0)
}

fn namespace(name: &str, labels: &str) -> Manifest {
    object(Kind::Namespace, name).labelled(labels)
}

#[test]
fn the_label_chooses_among_the_queues_that_select_a_namespace() {
    let queues = [("all", ""), ("m", "team=x"), ("z", "team=x"), ("other", "team=y")];
    let mut cluster = given(profile(), queues.map(|(name, labels)| selecting(name, labels)));
    cluster.apply([gpu_node("n", 8), namespace("x", "team=x"), namespace("plain", "")]);
    for (name, label, chosen) in [
        ("x/unlabelled", "", "m"),
        ("x/second", "z", "z"),
        ("x/catch-all", "all", "all"),
        ("x/trespasser", "other", "m"),
        ("plain/trespasser", "z", "all"),
    ] {
        let pod = job(name, 1).labelled(&format!("scheduling.berth.dev/queue={label}"));
        cluster.when(pod).then(Pending(&format!("take queue {chosen} over")));
    }
    cluster.when(job("kube-system/plugin", 1)).then(Bound);
}

#[test]
fn pods_follow_their_namespace_and_their_label_into_another_queue() {
    let queues = [
        selecting("m", "team=x"),
        selecting("z", "team=x").limited(1),
        selecting("y", "team=y").limited(2),
    ];
    let mut cluster =
        given(profile(), queues.into_iter().chain([gpu_node("n", 8), namespace("ns", "team=x")]));
    cluster.apply([job("ns/one", 1), job("ns/two", 1)]);
    cluster
        .edit(pod("ns/one"), |it| it.labelled("scheduling.berth.dev/queue=z"))
        .expect("ns/one", Bound);
    cluster
        .expect("ns/two", Pending("queue m"))
        .when(namespace("ns", "team=y"))
        .expect("ns/two", Bound);
    assert_eq!(["y", "z"].map(|it| cluster.queue_status(it)["used"][GPU].take()), ["2", "0"]);
}

#[test]
fn a_namespace_whose_deletion_is_seen_before_its_pods_leaves_nothing_behind() {
    let objects =
        [selecting("q", "team=x").limited(1), gpu_node("n", 8), namespace("old", "team=x")];
    let mut cluster = given(profile(), objects);
    cluster.when(job("old/p", 1).on("n").terminating());
    cluster.server.delete(Kind::Namespace, &namespace("old", "").key());
    cluster.delete(pod("old/p")).when(namespace("new", "team=x")).when(job("new/p", 1)).then(Bound);
}
