//! Whatever happens, in whatever order, a gang is bound whole or not at all.

use berth_scheduler::Effect;
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::{faults::with_slow_plugin, *};
use crate::support::server::Server;

/// Each gang's name and `minMember`.
const GANGS: [(&str, usize); 3] = [("a", 2), ("b", 3), ("c", 4)];

#[derive(Clone, Debug)]
enum Event {
    Member { gang: usize, cpu: u8, priority: i32, slow: bool },
    Group { gang: usize, topology: &'static str },
    Single { cpu: u8, priority: i32 },
    Node { index: usize, ready: bool },
    DeleteNode(usize),
    DeletePod(usize),
    DeleteGroup(usize),
    Hold(Lane),
    ReleaseAll,
    Relist,
    Wait(u64),
}

fn lanes() -> Vec<Lane> {
    let watches = [Kind::Pod, Kind::Node, Kind::PodGroup].map(Lane::Watch);
    let writes = [Verb::Bind, Verb::Evict, Verb::SetStatus];
    watches.into_iter().chain(writes.map(Lane::Requests)).chain(writes.map(Lane::Answers)).collect()
}

fn event() -> impl Strategy<Value = Event> {
    let (gang, cpu, priority) = (0..GANGS.len(), 1..=4u8, 0..3);
    prop_oneof![
        12 => (gang.clone(), cpu.clone(), priority.clone(), prop::bool::weighted(0.15))
            .prop_map(|(gang, cpu, priority, slow)| Event::Member { gang, cpu, priority, slow }),
        2 => (gang.clone(), prop::sample::select(&["required", "preferred", "no"][..]))
            .prop_map(|(gang, topology)| Event::Group { gang, topology }),
        4 => (cpu, priority).prop_map(|(cpu, priority)| Event::Single { cpu, priority }),
        4 => (0..6usize, any::<bool>()).prop_map(|(index, ready)| Event::Node { index, ready }),
        1 => (0..6usize).prop_map(Event::DeleteNode),
        3 => (0..20usize).prop_map(Event::DeletePod),
        1 => gang.prop_map(Event::DeleteGroup),
        2 => prop::sample::select(lanes()).prop_map(Event::Hold),
        2 => Just(Event::ReleaseAll),
        1 => Just(Event::Relist),
        2 => (1..90u64).prop_map(Event::Wait),
    ]
}

fn rack_node(index: usize) -> Manifest {
    node(&format!("n{index}")).labelled(&format!("rack={}", index % 2))
}

fn play(cluster: &mut Cluster, serial: usize, event: Event) {
    match event {
        Event::Member { gang, cpu, priority, slow } => {
            let pod = member(GANGS[gang].0, serial).requesting(&format!("cpu={cpu}"));
            cluster.when(pod.priority(priority).labelled(if slow { "slow" } else { "" }))
        }
        Event::Group { gang, topology } => {
            let annotations = json!({format!("scheduling.berth.dev/{topology}-topology"): "rack"});
            cluster.when(
                group(GANGS[gang].0, GANGS[gang].1).metadata(json!({"annotations": annotations})),
            )
        }
        Event::Single { cpu, priority } => {
            let pod = pod(&format!("single{serial}")).requesting(&format!("cpu={cpu}"));
            cluster.when(pod.priority(priority).lingering())
        }
        Event::Node { index, ready } => {
            cluster.when(rack_node(index).labelled(if ready { "ready" } else { "" }))
        }
        Event::DeleteNode(index) => cluster.delete(rack_node(index)),
        Event::DeletePod(index) => {
            let pod = cluster.server.list(Kind::Pod).nth(index).cloned();
            pod.into_iter().fold(cluster, Cluster::delete)
        }
        Event::DeleteGroup(gang) => cluster.delete(group(GANGS[gang].0, 0)),
        Event::Hold(lane) => cluster.hold(lane),
        Event::ReleaseAll => lanes().into_iter().fold(cluster, Cluster::release),
        Event::Relist => cluster.relist(Kind::Pod),
        Event::Wait(seconds) => cluster.wait_secs(seconds),
    };
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Config::default() })]

    /// Members can be deleted or evicted once they run, so this counts those that were ever bound.
    #[test]
    fn no_history_without_failed_writes_leaves_a_gang_partly_bound(
        seed: u64,
        history in prop::collection::vec(event(), 10..60),
    ) {
        let groups = GANGS.map(|(name, min_member)| group(name, min_member));
        let mut cluster = with_slow_plugin(seed, (0..3).map(rack_node).chain(groups));
        for (serial, event) in history.into_iter().chain([Event::ReleaseAll]).enumerate() {
            play(&mut cluster, serial, event);
            let Server { bound, not_bound, .. } = &cluster.server;
            let under_way = cluster.outbox.iter().any(|it| matches!(it, Effect::Bind { .. }));
            for (gang, min_member) in GANGS {
                let count = |names: &[String]| names.iter().filter(|it| it.starts_with(gang)).count();
                let is_partial = (1..min_member).contains(&count(bound));
                prop_assert!(!is_partial || under_way || count(not_bound) > 0, "{gang}: {bound:?}");
            }
        }
    }
}
