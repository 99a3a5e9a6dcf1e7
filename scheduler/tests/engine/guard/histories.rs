//! Two schedulers on the same nodes, in any order of reviews, writes and watch events.
//!
//! The other scheduler is blind: it picks any node. The oracle adds up the server's JSON.

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::*;

const NODES: [&str; 2] = ["a", "b"];
const CPUS: usize = 4;
const MAX_PODS: usize = 3;
const LANES: [Lane; 3] =
    [Lane::Watch(Kind::Pod), Lane::Requests(Verb::Bind), Lane::Answers(Verb::Bind)];

#[derive(Clone, Debug)]
enum Event {
    Create {
        is_ours: bool,
        cpus: usize,
        priority: i32,
        has_port: bool,
        waits: bool,
    },
    Review {
        pod: usize,
        node: usize,
        is_mid_turn: bool,
    },
    /// The API server finishes a binding that has passed.
    Finish {
        binding: usize,
        succeeds: bool,
    },
    Delete(usize),
    Hold(Lane),
    Release(Lane),
    Relist,
    Wait(u64),
}

fn event() -> impl Strategy<Value = Event> {
    let lane = prop::sample::select(&LANES[..]);
    prop_oneof![
        8 => (any::<bool>(), 0..4usize, 0..2, prop::bool::weighted(0.2), any::<bool>()).prop_map(
            |(is_ours, cpus, priority, has_port, waits)| {
                Event::Create { is_ours, cpus, priority, has_port, waits }
            }
        ),
        8 => (0..9usize, 0..NODES.len(), any::<bool>())
            .prop_map(|(pod, node, is_mid_turn)| Event::Review { pod, node, is_mid_turn }),
        4 => (0..9usize, prop::bool::weighted(0.7))
            .prop_map(|(binding, succeeds)| Event::Finish { binding, succeeds }),
        4 => (0..30usize).prop_map(Event::Delete),
        2 => lane.clone().prop_map(Event::Hold),
        2 => lane.prop_map(Event::Release),
        1 => Just(Event::Relist),
        1 => (1..60u64).prop_map(Event::Wait),
    ]
}

/// The bindings that have passed and are not finished, each with its pod's name.
type InFlight = Arc<Mutex<Vec<(String, &'static str)>>>;

fn nth<T>(mut items: Vec<T>, index: usize) -> Option<T> {
    (!items.is_empty()).then(|| items.swap_remove(index % items.len()))
}

fn finish(cluster: &mut Cluster, (name, node): (String, &str)) {
    let stored = cluster.server.get(Kind::Pod, &pod(&name).key());
    if let Some(stored) = stored.filter(|pod| pod.node_name().is_none()).cloned() {
        cluster.server.apply(stored.on(node));
    }
}

fn play(it: &mut Guarded, in_flight: &InFlight, serial: usize, event: Event) {
    let cluster = &mut it.cluster;
    match event {
        Event::Create { is_ours, cpus, priority, has_port, waits } => {
            let pod = pod(&format!("p{serial}")).requesting(&format!("cpu={cpus}"));
            let pod = if is_ours { pod } else { pod.scheduled_by("other") };
            let pod = if has_port { opening(pod, json!({"hostPort": 80})) } else { pod };
            let pod = if waits { pod.labelled("waits=45") } else { pod };
            cluster.server.apply(pod.priority(priority));
        }
        Event::Review { pod, node, is_mid_turn } => {
            let pods = cluster.server.list(Kind::Pod).map(record);
            let pending =
                pods.filter(|it| it.scheduler_name() == "other" && it.node_name().is_none());
            let Some(pod) = nth(pending.collect(), pod) else { return };
            let (guard, now, in_flight) = (it.guard.clone(), cluster.now, in_flight.clone());
            let review = move || {
                let mut in_flight = in_flight.lock().unwrap();
                if in_flight.iter().all(|(name, _)| name != pod.name())
                    && guard.review(now, &pod, NODES[node]) == Review::Admitted
                {
                    in_flight.push((pod.name().into(), NODES[node]));
                }
            };
            if is_mid_turn {
                it.meanwhile.0.lock().unwrap().push(Box::new(review))
            } else {
                review()
            }
        }
        Event::Finish { binding, succeeds } => {
            let mut in_flight = in_flight.lock().unwrap();
            let Some(binding) = nth(in_flight.clone(), binding) else { return };
            in_flight.retain(|other| *other != binding);
            if succeeds {
                finish(cluster, binding);
            }
        }
        Event::Delete(index) => {
            let Some(key) = nth(cluster.server.list(Kind::Pod).map(Manifest::key).collect(), index)
            else {
                return;
            };
            cluster.server.delete(Kind::Pod, &key);
        }
        Event::Hold(lane) => _ = cluster.hold(lane),
        Event::Release(lane) => _ = cluster.release(lane),
        Event::Relist => cluster.start_relist(Kind::Pod),
        // No binding outlasts the API server's timeout, and no watch that is in step lags as long.
        Event::Wait(seconds) => {
            it.meanwhile.0.lock().unwrap().clear();
            in_flight.lock().unwrap().drain(..).for_each(|binding| finish(cluster, binding));
            cluster.release(Lane::Watch(Kind::Pod)).wait_secs(seconds);
        }
    }
    cluster.settle();
}

/// How many CPUs, pods and holders of the host port are bound to a node.
fn usage(cluster: &Cluster, node: &str) -> (usize, usize, usize) {
    let bound = cluster.server.list(Kind::Pod).filter(|pod| pod.node_name() == Some(node));
    bound.fold((0, 0, 0), |(cpus, pods, ports), pod| {
        let request: usize = pod.text("/spec/containers/0/resources/requests/cpu").parse().unwrap();
        let has_port = pod.0.pointer("/spec/containers/0/ports").is_some();
        (cpus + request, pods + 1, ports + usize::from(has_port))
    })
}

proptest! {
    #![proptest_config(Config { cases: 256, rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_history_overfills_a_node_or_leaves_room_held(
        history in prop::collection::vec(event(), 10..70),
    ) {
        let nodes = NODES.map(|name| node(name).with(&format!("cpu={CPUS},pods={MAX_PODS}")));
        let (mut it, in_flight) = (guarded(profile(), nodes), InFlight::default());
        let ending = LANES.map(Event::Release).into_iter().chain([Event::Wait(600)]);
        for (serial, event) in history.into_iter().chain(ending).enumerate() {
            play(&mut it, &in_flight, serial, event);
            for node in NODES {
                let usage @ (cpus, pods, ports) = usage(&it.cluster, node);
                prop_assert!(cpus <= CPUS && pods <= MAX_PODS && ports <= 1, "{node}: {usage:?}");
            }
        }
        for node in NODES {
            let (cpus, pods, _) = usage(&it.cluster, node);
            prop_assert_eq!(it.free_cpus(node), if pods < MAX_PODS { CPUS - cpus } else { 0 });
            let view = it.cluster.engine.view();
            prop_assert_eq!(view.pods_on(view.find_node(node).unwrap()).count(), pods);
        }
    }
}
