//! The Events that tell the owner of a pod more than kube-scheduler does.

use berth_scheduler::{
    Advice, ExtensionPoint, Note, Plugin, PluginError, Pod, Registry, Severity, Sieve, View,
};

use crate::support::{manifest::HOSTNAME, *};

const ADVICE: &str = "SchedulingAdvice";

fn tainted(name: &str) -> Manifest {
    node(name).tainted("batch:NoSchedule")
}

#[test]
fn advice_is_sent_only_if_the_profile_asks_and_once_for_each_change() {
    let mut cluster = given(profile(), [tainted("a"), pod("p")]);
    assert_eq!(cluster.report_for(10).events("p", ADVICE), [""; 0]);

    let one = "Tolerating batch:NoSchedule would open 1 node.";
    assert_eq!(
        cluster.set_profile(&profile().explaining()).report_for(1).events("p", ADVICE),
        [one]
    );
    // The pod is tried again meanwhile, and the cluster changes in a way that does not concern it.
    cluster.apply([pod("other").on("a")]).report_for(600);
    assert_eq!(cluster.events("p", ADVICE), [one]);
    let two = "Tolerating batch:NoSchedule would open 2 nodes.";
    assert_eq!(cluster.apply([tainted("b")]).report_for(1).events("p", ADVICE), [one, two]);

    cluster.wait_secs(30 * 60).report_for(5);
    assert_eq!(cluster.events("p", ADVICE), [one, two, two], "it is renewed before it expires");
    cluster.engine.stand_by(cluster.now);
    assert_eq!(cluster.report_for(5).events("p", ADVICE).len(), 4, "a new leader cannot know");
    assert!(cluster.server.notes.iter().all(|note| note.is_standing == (note.reason == ADVICE)));
}

#[test]
fn advice_that_keeps_changing_is_sent_ever_less_often_and_ends_on_the_latest() {
    let mut cluster = given(profile().explaining(), [tainted("a"), pod("p")]);
    for at in 0..100 {
        cluster.apply([tainted(&format!("n{at}"))]).report_for(1);
    }
    // After 0, 5, 15, 35 and 75 seconds.
    assert_eq!(cluster.events("p", ADVICE).len(), 5);
    let sent = cluster.report_for(60).events("p", ADVICE);
    assert_eq!(sent[5..], ["Tolerating batch:NoSchedule would open 101 nodes."]);
}

#[test]
fn a_namespace_with_many_pods_neither_floods_the_server_nor_keeps_another_waiting() {
    let crowd = (0..200).map(|at| pod(&format!("crowd/c{at}")));
    let mut cluster = given(profile().explaining(), crowd.chain([tainted("a")]));
    let sent = |it: &Cluster| it.server.notes.iter().filter(|note| note.reason == ADVICE).count();
    assert_eq!(sent(cluster.report_for(1)), 50);
    assert_eq!(cluster.when(pod("quiet/p")).report_for(1).events("p", ADVICE).len(), 1);
    assert_eq!(sent(&cluster), 100);
    assert_eq!(sent(cluster.report_for(10)), 201);
}

#[test]
fn an_event_names_a_pod_in_the_way_only_within_its_namespace() {
    let disk = json!({"name": "data", "gcePersistentDisk": {"pdName": "shared"}});
    let conflicts: [&dyn Fn(Manifest) -> Manifest; 3] = [
        &|pod| pod.labelled("app=web").shunning("app=web", HOSTNAME),
        &|pod| pod.with_host_port(80),
        &|pod| pod.pushing("spec.volumes", disk.clone()),
    ];
    for conflicting in conflicts {
        for (namespace, is_named) in [("default", true), ("foreign", false)] {
            let holder = pod(&format!("{namespace}/secret")).labelled("holder").on("a");
            let objects = [node("a"), conflicting(holder), conflicting(pod("p"))];
            let mut cluster = given(profile().explaining(), objects);
            assert!(cluster.advice().concat().contains("secret"));
            let [sent] = cluster.report_for(1).events("p", ADVICE)[..] else {
                panic!("not one Event")
            };
            assert_eq!(sent.contains("secret") || sent.contains("foreign"), is_named, "{sent}");
            assert_eq!(sent.contains("A pod of another namespace"), !is_named, "{sent}");
            assert_eq!(sent.contains("Removing"), is_named, "{sent}");
        }
    }
}

struct Closed {
    shares: bool,
}

impl Plugin for Closed {
    fn filter(&self, _: &Pod, _: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        sieve.reject_if(Severity::Unresolvable, "closed", |_| true);
        Ok(())
    }

    fn advise(&self, _: &Pod, _: View<'_>, advice: &mut Advice<'_>) {
        if self.shares {
            advice.share_with_owner();
        }
        advice.note("Ask the other team.");
    }
}

#[test]
fn a_custom_plugins_advice_reaches_the_pod_only_if_it_is_shared() {
    for (shares, sent) in [(false, &[][..]), (true, &["Ask the other team."])] {
        let mut registry = Registry::default();
        registry.add("Closed", &[ExtensionPoint::Filter], move |_| Ok(Closed { shares }));
        let profile = profile().explaining().enabling("Closed");
        let mut cluster = Cluster::new(registry, 0).given(profile, [node("a"), pod("p")]);
        assert_eq!(cluster.advice(), ["Ask the other team."]);
        assert_eq!(cluster.report_for(1).events("p", ADVICE), sent);
    }
}

#[test]
fn a_pod_that_misspells_its_scheduler_is_told_by_the_nearest_profile() {
    let pods = [pod("typo").scheduled_by("betrh"), pod("foreign").scheduled_by("volcano")];
    let mut cluster = given(profile().explaining(), pods);
    cluster.set_profile(&profile().explaining().merged(json!({"schedulerName": "betrha2"})));
    cluster.engine.report(cluster.now, "betrha2");
    assert_eq!(
        cluster.report_for(10).events("typo", ADVICE),
        [
            r#"Nobody serves the scheduler "betrh". If "berth" was meant, recreate the pod with that schedulerName."#
        ]
    );
    assert_eq!(cluster.events("foreign", ADVICE), [""; 0]);
}

#[test]
fn a_preemptor_is_told_of_the_node_that_is_held_for_it() {
    let victim = pod("foreign/secret").requesting("cpu=4").lingering().on("a");
    let mut cluster = given(profile().explaining(), [node("a"), victim]);
    cluster.when(pod("p").requesting("cpu=4").priority(1)).then(NominatedTo("a"));
    assert_eq!(
        cluster.report_for(1).events("p", ADVICE),
        ["Node a is held for the pod, which waits for room to be freed there."]
    );
}

#[test]
fn a_victim_learns_who_needed_its_room_as_far_as_its_namespace_may() {
    let decoded = |pod: Manifest| pod.decode().as_pod().unwrap().clone();
    let victim = decoded(pod("victim").priority(5));
    for (preemptor, is_explained, more) in [
        ("default/train", false, ""),
        (
            "default/train",
            true,
            ". Pod train of Job nightly needed its room, with priority 9 against 5.",
        ),
        (
            "ml/train",
            true,
            ". A pod of another namespace, with a priority above 5, needed its room.",
        ),
    ] {
        let preemptor = pod(preemptor).priority(9).controlled_by("Job", "nightly");
        let preemptor = decoded(preemptor.metadata(json!({"uid": "1f"})));
        let note = Note::preempted(&victim, &preemptor, "a", is_explained);
        assert_eq!(*note.message, format!("Preempted by pod 1f on node a{more}"));
    }
}
