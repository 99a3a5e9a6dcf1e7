//! One pod at a time for each extender, and no wait for a pod that does not need it.

use std::collections::BTreeSet;

use berth_scheduler::{Effect, Input, Kind};
use rand::{RngExt, SeedableRng};

use super::*;

#[test]
fn the_next_pod_is_filtered_once_the_last_one_is_bound() {
    for (fields, binding) in [
        (filter(), Lane::Requests(Verb::Bind)),
        (json!({"filterVerb": "f", "bindVerb": "b"}), Lane::Requests(Verb::BindThrough)),
    ] {
        let mut cluster = playing(extended([fields]), [node("n")], agreeing);
        cluster.hold(REPLIES).hold(binding).apply([pod("first"), pod("second")]).release(REPLIES);
        assert_eq!(calls(&cluster), ["first: n"]);
        cluster.release(binding).expect("second", Bound);
    }
}

#[test]
fn a_binding_that_hangs_soon_holds_up_only_its_own_namespace() {
    for (fields, binding) in [
        (filter(), Lane::Requests(Verb::Bind)),
        (json!({"filterVerb": "f", "bindVerb": "b"}), Lane::Requests(Verb::BindThrough)),
    ] {
        let mut cluster = playing(extended([fields]), [node("n")], agreeing);
        cluster.hold(binding).apply(["hung/first", "hung/second", "other"].map(pod));
        assert_eq!(calls(cluster.wait_secs(1)), ["first: n"]);
        assert_eq!(calls(cluster.wait_secs(1)), ["first: n", "other: n"]);
        assert_eq!(calls(cluster.wait_secs(60)).len(), 2);
        cluster.release(binding).expect("hung/second", Bound);
    }
}

#[test]
fn an_extender_stays_busy_with_a_pod_that_was_deleted() {
    let mut cluster = playing(extended([filter()]), [node("n")], agreeing);
    cluster.hold(REPLIES).apply([pod("first"), pod("second")]).delete(pod("first"));
    assert_eq!(calls(&cluster), ["first: n"]);
    cluster.release(REPLIES).expect("second", Bound);
}

#[test]
fn pods_in_line_go_by_priority_and_count_as_pending() {
    let mut cluster = playing(extended([filter()]), [node("n")], agreeing);
    cluster.hold(REPLIES).when(pod("first")).when(pod("low")).when(pod("high").priority(9));
    assert_eq!(cluster.report().pending_pods, 3);
    cluster.release(REPLIES);
    assert_eq!(cluster.server.bound, ["first", "high", "low"]);
}

#[test]
fn profiles_that_share_an_extender_take_turns_at_it() {
    let mut cluster = playing(extended([filter()]), [node("n")], agreeing);
    cluster.set_profile(&extended([filter()]).merged(json!({"schedulerName": "other"})));
    cluster.hold(REPLIES).apply(["a1", "a2", "a3"].map(pod));
    cluster.apply(["b1", "b2"].map(|name| pod(name).scheduled_by("other")));
    assert_eq!(calls(&cluster), ["a1: n"]);
    cluster.release(REPLIES);
    assert_eq!(cluster.server.bound, ["a1", "b1", "a2", "b2", "a3"]);
}

#[test]
fn a_stalled_extender_holds_up_only_the_pods_that_need_it() {
    let mut binder = dongle_filter();
    binder["bindVerb"] = "bind".into();
    for (profile, stalled) in [
        (extended([dongle_filter()]), REPLIES),
        (extended([dongle_filter(), filter()]), REPLIES),
        (extended([filter(), dongle_filter()]), Lane::Answers(Verb::Consult(1))),
        (extended([filter(), binder]), Lane::Requests(Verb::BindThrough)),
    ] {
        playing(profile, [node("n")], agreeing)
            .hold(stalled)
            .apply(["first", "second"].map(|name| with_dongle(name).priority(9)))
            .when(pod("plain"))
            .then(Bound)
            .when(with_dongle("huge").requesting("cpu=99"))
            .then(Pending("Insufficient cpu"))
            .expect("second", Untouched)
            .release(stalled)
            .expect("second", Bound);
    }
}

#[test]
fn in_any_order_of_events_an_extender_has_one_call_at_a_time_and_every_pod_is_placed() {
    for seed in 0..40 {
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(seed);
        let profile = extended([filter(), dongle_filter()]);
        // The same extenders in the opposite order.
        let mut other = profile.clone().merged(json!({"schedulerName": "other"}));
        other.0["extenders"].as_array_mut().unwrap().reverse();
        let mut cluster = playing(profile, ["a", "b"].map(node), agreeing);
        cluster.set_profile(&other);

        let mut unanswered = BTreeMap::new();
        for _ in 0..400 {
            let name = format!("p{}", random.random_range(0..12));
            let exists = cluster.server.get(Kind::Pod, &pod(&name).key()).is_some();
            match random.random_range(0..10) {
                0 if exists => cluster.server.delete(Kind::Pod, &pod(&name).key()),
                0..=2 if !exists => {
                    let pod = if random.random() { with_dongle(&name) } else { pod(&name) };
                    cluster
                        .server
                        .apply(pod.scheduled_by(["berth", "other"][random.random_range(0..2)]));
                }
                0..=5 => drop(cluster.step()),
                _ => {
                    let slow = Verb::Consult(random.random_range(0..2));
                    cluster.pass_one(|lane| lane != Lane::Answers(slow));
                }
            }

            let inputs = || cluster.inbox.iter().map(|(_, input)| input);
            unanswered.retain(|ticket, _| {
                inputs().any(|it| matches!(it, Input::Replied(to, _) if to == ticket))
            });
            for effect in &cluster.outbox {
                if let Effect::Consult { ticket, call } = effect {
                    unanswered.insert(*ticket, call.extender.url_prefix.clone());
                }
            }
            let urls: BTreeSet<_> = unanswered.values().collect();
            assert_eq!(urls.len(), unanswered.len(), "seed {seed}: {unanswered:?}");
        }
        let mut pods = cluster.settle().server.list(Kind::Pod);
        assert!(pods.all(|pod| pod.node_name().is_some()), "seed {seed}");
    }
}
