//! Random histories, in which requests, answers and watch events overtake each other.

use std::collections::BTreeSet;

use berth_scheduler::Outcome;
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use super::*;

const DEVICES: usize = 4;
const CLAIMS: usize = 7;
const PODS: usize = 8;
const LANES: [Lane; 6] = [
    Lane::Requests(Verb::Write),
    Lane::Answers(Verb::Write),
    Lane::Requests(Verb::Bind),
    Lane::Answers(Verb::Bind),
    Lane::Watch(Kind::ResourceClaim),
    Lane::Watch(Kind::Pod),
];

#[derive(Clone, Debug)]
enum Event {
    /// A pod and its claim, by their numbers. Odd pods belong to a second profile.
    Create(usize, usize),
    Delete(usize),
    /// The claim controller's work on one claim.
    Collect(usize),
    Touch(usize),
    Refuse(Verb),
    Relist,
    Step,
    Pass(Lane),
    Tick,
    Crash,
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        4 => (0..PODS, 0..CLAIMS).prop_map(|(pod, claim)| Event::Create(pod, claim)),
        2 => (0..PODS).prop_map(Event::Delete),
        2 => (0..CLAIMS).prop_map(Event::Collect),
        1 => (0..CLAIMS).prop_map(Event::Touch),
        1 => select(&[Verb::Write, Verb::Bind]).prop_map(Event::Refuse),
        1 => Just(Event::Relist),
        8 => Just(Event::Step),
        30 => select(&LANES).prop_map(Event::Pass),
        1 => Just(Event::Tick),
        1 => Just(Event::Crash),
    ]
}

/// Drops the reservations of pods that are gone, and with the last of them the allocation.
fn collect(cluster: &mut Cluster, claim: usize) {
    let claim = cluster.resource_claim(&format!("c{claim}")).clone();
    let Some(mut consumers) = claim.0["status"]["reservedFor"].as_array().cloned() else { return };
    let before = consumers.len();
    consumers.retain(|it| {
        cluster.server.list(Kind::Pod).any(|pod| pod.0["metadata"]["uid"] == it["uid"])
    });
    if consumers.is_empty() && before > 0 {
        cluster.server.apply(claim.status(json!({"allocation": null, "reservedFor": null})));
    } else if consumers.len() < before {
        cluster.server.apply(claim.status(json!({"reservedFor": consumers})));
    }
}

fn act(cluster: &mut Cluster, event: Event) {
    match event {
        Event::Create(number, claim) => {
            let pod = pod(&format!("p{number}")).claiming(&format!("c{claim}"));
            if cluster.server.get(Kind::Pod, &pod.key()).is_none() {
                cluster.server.apply(if number % 2 == 1 {
                    pod.scheduled_by("second")
                } else {
                    pod
                });
            }
        }
        Event::Delete(number) => {
            cluster.server.delete(Kind::Pod, &pod(&format!("p{number}")).key())
        }
        Event::Collect(claim) => collect(cluster, claim),
        Event::Touch(claim) => {
            cluster.server.apply(cluster.resource_claim(&format!("c{claim}")).clone())
        }
        Event::Refuse(verb) => _ = cluster.refuse_next(verb, Outcome::Failed("denied".into())),
        Event::Relist => cluster.start_relist(Kind::ResourceClaim),
        Event::Step => _ = cluster.step(),
        Event::Pass(lane) => _ = cluster.pass_one(|other| other == lane),
        Event::Tick => cluster.now = cluster.now + std::time::Duration::from_secs(20),
        Event::Crash => {
            let second = resolve(&second_profile(), &Registry::default());
            cluster.crash(&profile());
            cluster.engine.set_profile(cluster.now, &second).unwrap();
        }
    }
}

fn second_profile() -> Manifest {
    profile().merged(json!({"schedulerName": "second"}))
}

/// As [`act`], for pods that request an extended resource and have no claim of their own.
fn act_without_claims(cluster: &mut Cluster, event: Event) {
    match event {
        Event::Create(number, _) => {
            let pod = gpus(&format!("p{number}"), 1);
            if cluster.server.get(Kind::Pod, &pod.key()).is_none() {
                cluster.server.apply(if number % 2 == 1 {
                    pod.scheduled_by("second")
                } else {
                    pod
                });
            }
        }
        Event::Collect(_) => collect_garbage(cluster),
        Event::Touch(at) => {
            let claim = cluster.claims().get(at).copied().cloned();
            claim.into_iter().for_each(|claim| cluster.server.apply(claim));
        }
        other => act(cluster, other),
    }
}

/// Deletes the claims whose pods are gone.
fn collect_garbage(cluster: &mut Cluster) {
    let is_orphan = |claim: &&Manifest| {
        let owner = claim.text("/metadata/ownerReferences/0/uid");
        cluster.server.list(Kind::Pod).all(|pod| pod.text("/metadata/uid") != owner)
    };
    for key in Vec::from_iter(cluster.claims().into_iter().filter(is_orphan).map(Manifest::key)) {
        cluster.server.delete(Kind::ResourceClaim, &key);
    }
}

fn allocated(cluster: &Cluster) -> Vec<String> {
    cluster.server.list(Kind::ResourceClaim).flat_map(Manifest::devices).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(5), ..Default::default() })]

    #[test]
    fn no_device_goes_to_two_claims_and_none_is_lost(history in vec(event(), 200..400)) {
        let claims = (0..CLAIMS).map(|number| one_gpu(&format!("c{number}")));
        let supply = [node("a"), node("b"), class(), slice("a", &[0, 0]), slice("b", &[0, 0])];
        let mut cluster = given(profile(), claims.chain(supply));
        cluster.set_profile(&second_profile());
        for event in history {
            act(&mut cluster, event);
            let devices = allocated(&cluster);
            prop_assert_eq!(BTreeSet::from_iter(&devices).len(), devices.len(), "{:?}", devices);
        }

        // Well short of the five minutes after which every pod is tried again anyway.
        cluster.wait_secs(100);
        let devices = allocated(&cluster);
        prop_assert_eq!(BTreeSet::from_iter(&devices).len(), devices.len(), "{:?}", devices);
        for pod in cluster.server.list(Kind::Pod) {
            let claim = cluster.resource_claim(pod.text("/spec/resourceClaims/0/resourceClaimName"));
            match (pod.node_name(), &claim.devices()[..]) {
                (Some(node), [device]) => prop_assert!(device.starts_with(node), "{}", pod.0),
                (None, []) => prop_assert_eq!(devices.len(), DEVICES, "{} waits", pod.0),
                _ => prop_assert!(false, "{} has {}", pod.0, claim.0),
            }
        }
    }

    #[test]
    fn a_bound_pod_has_the_claim_that_it_names_and_no_other_holds_a_device(
        history in vec(event(), 200..400),
    ) {
        let supply = [node("a"), node("b"), backing(), slice("a", &[0, 0]), slice("b", &[0, 0])];
        let mut cluster = given(profile(), supply);
        cluster.set_profile(&second_profile());
        for event in history {
            act_without_claims(&mut cluster, event);
            let devices = allocated(&cluster);
            prop_assert_eq!(BTreeSet::from_iter(&devices).len(), devices.len(), "{:?}", devices);
        }

        collect_garbage(cluster.settle());
        cluster.wait_secs(100);
        let pods: Vec<_> = cluster.server.list(Kind::Pod).collect();
        let bound: Vec<_> = pods.iter().filter_map(|it| Some((it.name(), it.node_name()?))).collect();
        prop_assert_eq!(bound.len(), pods.len().min(DEVICES));
        prop_assert_eq!(allocated(&cluster).len(), bound.len());
        for (pod, node) in bound {
            let name = cluster.claim_status(pod)["resourceClaimName"].as_str();
            let claim = cluster.resource_claim(name.unwrap());
            prop_assert!(claim.devices()[0].starts_with(node), "{}", claim.0);
            prop_assert_eq!(claim.consumers(), [pod]);
        }
    }
}
