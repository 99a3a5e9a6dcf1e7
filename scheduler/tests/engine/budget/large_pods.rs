//! Pods with thousands of entries in one list.

use super::*;
use crate::support::{
    generator::{Dice, for_seeds},
    manifest::SCHEDULER,
};

#[test]
fn the_work_for_each_kind_of_list_is_charged() {
    let comparison =
        json!({"matchExpressions": [{"key": "gpus", "operator": "Gt", "values": ["0"]}]});
    let spread = |at| json!({"maxSkew": 1, "topologyKey": format!("k{at}"), "whenUnsatisfiable": "ScheduleAnyway"});
    let ports = many(3000, |at| json!({"hostPort": at + 1}));
    let resources = Value::from_iter((0..1000).map(|at| (format!("example.com/r{at}"), "1")));
    let terms = json!({"nodeSelectorTerms": many(200, |_| comparison.clone())});
    let nodes = (0..30).map(|at| {
        node(&format!("n{at}")).labelled("gpus=8").tainted(&format!("t{at}:PreferNoSchedule"))
    });
    let mut cluster = with_turns_of(30_000, Registry::default(), 0).given(profile(), nodes);
    for large in [
        pod("terms").spec(json!({"affinity": {"nodeAffinity": {REQUIRED: terms}}})),
        pod("tolerations")
            .spec(json!({"tolerations": many(1500, |at| json!({"key": at.to_string()}))})),
        pod("spread").spec(json!({"topologySpreadConstraints": many(1500, spread)})),
        pod("ports").container(json!({"ports": ports})),
        pod("resources").container(json!({"resources": {"requests": resources}})),
        pod("volumes")
            .spec(json!({"volumes": many(500, |at| json!({"rbd": {"image": at.to_string()}}))})),
    ] {
        cluster.when(large).then(Pending(GIVEN_UP));
    }
    cluster.when(pod("ordinary")).then(Bound);
}

#[test]
fn a_pod_whose_terms_take_several_turns_to_count_is_decided() {
    let others =
        (0..60).map(|at| pod(&format!("other{at}")).labelled(&format!("app={at}")).on("a"));
    let objects = others.chain([node("a"), node("b")]);
    let mut cluster = with_turns_of(30_000, Registry::default(), 0).given(profile(), objects);
    cluster.when(repelling_all(pod("p"), 0..300)).then(BoundTo("b"));
    assert!(cluster.attempts > 3);
}

#[test]
fn the_terms_of_bound_pods_are_matched_once_for_all_pods_that_they_cannot_tell_apart() {
    let bound =
        (0..10).map(|at| repelling_all(pod(&format!("tenant/t{at}")), 0..1000 + at).on("a"));
    let mut cluster = with_turns_of(30_000, Registry::default(), 0)
        .given(profile(), bound.chain([node("a"), node("b")]));
    cluster.when(pod("first").labelled("name=first,app=first")).then(BoundTo("b"));
    let before = cluster.attempts;
    cluster.when(pod("second").labelled("name=second,app=second")).then(BoundTo("b"));
    assert_eq!((before > 3, cluster.attempts - before), (true, 1));
}

#[test]
fn terms_that_match_nothing_change_no_explanation_however_many_a_pod_has() {
    let nothing = json!({"topologyKey": "zone", "labelSelector": {"matchLabels": {"no": "pod"}}});
    let padded = |object: &Manifest| {
        let mut padded = object.clone();
        if object.kind() == Kind::Pod {
            let terms = &mut padded.0["spec"]["affinity"]["podAntiAffinity"][REQUIRED];
            let own = terms.as_array().cloned().unwrap_or_default();
            *terms = own.into_iter().chain(vec![nothing.clone(); 40]).collect();
        }
        padded
    };
    for_seeds(20, |seed| {
        let dice = &mut Dice::new(seed, 6);
        let mut clusters = [given(profile(), []), given(profile(), [])];
        let subjects = [(); 3].map(|()| dice.template(30));
        let subjects = subjects.map(|it| [padded(&it), it].map(|it| it.decode().as_pod().cloned()));
        for _ in 0..40 {
            let (name, template) = (dice.node_name(), dice.template(40));
            let object = match dice.within(0..5) {
                0 => dice.node(&name),
                1 => dice.bystander(),
                _ => dice.replica(&template).on(&name),
            };
            clusters[0].apply([padded(&object)]);
            clusters[1].apply([object]);
            for subject in &subjects {
                let [long, short] = [0, 1].map(|at| {
                    let (cluster, pod) = (&mut clusters[at], subject[at].as_ref().unwrap());
                    let it = cluster.engine.explain(cluster.now, SCHEDULER, pod).unwrap();
                    (it.ranking, it.rejected, it.preemption)
                });
                assert_eq!(long, short);
            }
        }
    });
}

#[test]
fn pods_that_are_too_costly_to_ask_about_a_change_are_woken_by_it() {
    let unmatched = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"no": "pod"}}});
    let rules =
        |kind: &str, count| json!({"affinity": {kind: {REQUIRED: vec![unmatched.clone(); count]}}});
    let waiting = (0..60).map(|at| pod(&format!("p{at}")).spec(rules("podAffinity", 1)));
    let large = pod("large").spec(rules("podAntiAffinity", 2000)).on("n");
    let mut cluster = given(profile(), waiting.chain([node("n"), large]));
    cluster.delete(pod("large"));
    assert_eq!([cluster.failures("p0"), cluster.failures("p59")], [1, 2]);
}

#[test]
fn a_pod_that_is_costly_to_ask_about_is_not_asked_about_every_placement() {
    let matching = json!({"topologyKey": HOSTNAME, "labelSelector": {}, "namespaceSelector": {}});
    let unmatched =
        json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"no": "pod"}}});
    let waiting = |name, count| {
        let terms = [vec![matching.clone(); count], vec![unmatched.clone()]].concat();
        pod(name).spec(json!({"affinity": {"podAffinity": {REQUIRED: terms}}}))
    };
    let mut cluster = given(profile(), [node("n"), waiting("ordinary", 1), waiting("large", 100)]);
    cluster.apply((0..100).map(|at| pod(&format!("p{at}"))));
    assert_eq!([cluster.failures("ordinary"), cluster.failures("large")], [1, 2]);
}

#[test]
fn a_pod_is_charged_for_the_terms_of_its_own_namespaces_placed_pods_alone() {
    let bound = (0..100)
        .map(|at| repelling_all(pod(&format!("tenant/t{at}")), 10 * at..10 * at + 10).on("a"));
    with_turns_of(5000, Registry::default(), 0)
        .given(profile(), bound.chain([node("a"), node("b")]))
        .when(pod("tenant/p"))
        .then(Pending(GIVEN_UP))
        .when(pod("other"))
        .then(BoundTo("b"));
}

#[test]
fn advice_that_needs_too_much_work_says_so() {
    let selector = Value::from_iter((0..2000).map(|at| (format!("k{at}"), "v")));
    let mut cluster =
        given(profile(), [node("n"), pod("p").spec(json!({"nodeSelector": selector}))]);
    cluster.expect("p", Pending("didn't match Pod's node affinity/selector"));
    let advice = cluster.report().diagnostics.remove(0).advice;
    assert_eq!(advice, ["The search for advice needs too much work, and was cut short."]);
}

#[test]
fn the_more_profiles_there_are_the_longer_costly_advice_waits_to_be_renewed() {
    let selector = Value::from_iter((0..2000).map(|at| (format!("k{at}"), "v")));
    let mut cluster =
        given(profile(), [node("n"), pod("large").spec(json!({"nodeSelector": selector}))]);
    for at in 0..9 {
        cluster.set_profile(&profile().merged(json!({"schedulerName": format!("s{at}")})));
    }
    cluster.report();
    cluster.delete(pod("large")).when(pod("p").requesting("cpu=8"));
    let mut has_advice_after =
        |seconds| !cluster.wait_secs(seconds).report().diagnostics[0].advice.is_empty();
    assert_eq!([has_advice_after(1), has_advice_after(9)], [false, true]);
}
