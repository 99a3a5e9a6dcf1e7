//! Random histories, in which requests, answers and each watch move at their own pace.

use berth_scheduler::{Outcome, Registry};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_pcg::Pcg64Mcg;

use super::*;

const NODES: [&str; 3] = ["a", "b", "c"];
const LANES: [Lane; 8] = [
    Lane::Requests(Verb::Write),
    Lane::Answers(Verb::Write),
    Lane::Requests(Verb::Bind),
    Lane::Answers(Verb::Bind),
    Lane::Requests(Verb::SetStatus),
    Lane::Watch(Kind::Pod),
    Lane::Watch(Kind::PersistentVolume),
    Lane::Watch(Kind::PersistentVolumeClaim),
];

/// Two profiles, and more claims than there are local volumes.
fn some_cluster(random: &mut Pcg64Mcg) -> Cluster {
    let mut cluster =
        Cluster::new(Registry::default(), random.random()).given(profile(), [manual_class()]);
    cluster.set_profile(&profile().merged(json!({"schedulerName": "second"})));
    cluster.apply(NODES.into_iter().flat_map(|it| [node(it), csi_node(it, DRIVER, 2)]));
    cluster
        .apply((0..6).map(|at| volume(&format!("v{at}")).local_to(NODES.choose(random).unwrap())));
    cluster.apply((0..8).map(|at| claim(&format!("c{at}"))));
    cluster
}

fn disturb(cluster: &mut Cluster, random: &mut Pcg64Mcg, turn: usize) {
    match random.random_range(0..20) {
        0 => {
            let pod =
                pod(&format!("p{turn}")).scheduled_by(["berth", "second"].choose(random).unwrap());
            let claims: Vec<_> =
                (0..random.random_range(1..3)).map(|_| random.random_range(0..8)).collect();
            cluster
                .server
                .apply(claims.iter().fold(pod, |pod, at| pod.mounting(&format!("c{at}"))));
        }
        1 if random.random_bool(0.3) => {
            let pods: Vec<_> = cluster.server.list(Kind::Pod).map(Manifest::key).collect();
            pods.choose(random).into_iter().for_each(|pod| cluster.server.delete(Kind::Pod, pod));
        }
        2 => {
            let volume = cluster.server.list(Kind::PersistentVolume).nth(random.random_range(0..6));
            cluster.server.apply(volume.unwrap().clone().labelled(&format!("turn={turn}")));
        }
        3 if random.random_bool(0.1) => {
            cluster.refuse_next(Verb::Write, Outcome::Failed("denied".into()));
        }
        4 if random.random_bool(0.1) => cluster.engine.stand_by(cluster.now),
        5 => cluster.play_volume_controller(),
        6..10 => drop(cluster.step()),
        _ => {
            let lane = *LANES.choose(random).unwrap();
            cluster.pass_one(|it| it == lane);
        }
    }
}

fn owners(cluster: &Cluster) -> Vec<String> {
    let volumes = cluster.server.list(Kind::PersistentVolume);
    volumes.map(|volume| volume.text("/spec/claimRef/name").to_owned()).collect()
}

fn claims_of(pod: &Manifest) -> impl Iterator<Item = &str> {
    pod.0["spec"]["volumes"].as_array().unwrap().iter().filter_map(|it| it["name"].as_str())
}

#[test]
fn one_volume_never_goes_to_two_claims_and_no_assumed_binding_outlives_its_pod() {
    let (mut bound, mut left_free) = (0, 0);
    for seed in 0..60 {
        let random = &mut Pcg64Mcg::seed_from_u64(seed);
        let mut cluster = some_cluster(random);
        for turn in 0..random.random_range(50..400) {
            let before = owners(&cluster);
            disturb(&mut cluster, random, turn);
            for (old, new) in before.iter().zip(owners(&cluster)) {
                assert!(old.is_empty() || *old == new, "seed {seed}: from {old} to {new}");
            }
        }
        for _ in 0..4 {
            cluster.wait_secs(10).bind_claims();
        }

        for pod in cluster.server.list(Kind::Pod) {
            let Some(node) = pod.node_name() else { continue };
            for claim in claims_of(pod) {
                let name = cluster.stored_claim(claim).text("/spec/volumeName");
                let volume =
                    cluster.find(Kind::PersistentVolume, name).expect("the claim is bound");
                let term = "/spec/nodeAffinity/required/nodeSelectorTerms/0";
                let home = volume.text(&format!("{term}/matchExpressions/0/values/0"));
                assert_eq!(
                    (volume.text("/spec/claimRef/name"), home),
                    (claim, node),
                    "seed {seed}"
                );
            }
            bound += 1;
        }

        // With all pods gone, each volume that is still free can be had.
        let pods: Vec<_> = cluster.server.list(Kind::Pod).map(Manifest::key).collect();
        pods.iter().for_each(|pod| cluster.server.delete(Kind::Pod, pod));
        let free = owners(&cluster).iter().filter(|owner| owner.is_empty()).count();
        for name in (0..free).map(|at| format!("last{at}")) {
            cluster.apply([claim(&name)]).when(pod(&name).mounting(&name));
            for _ in 0..4 {
                cluster.wait_secs(10).bind_claims();
            }
            cluster.then(Bound).delete(pod(&name));
        }
        left_free += free;
    }
    assert!(bound > 100 && left_free > 20, "{bound} pods bound, {left_free} volumes left free");
}
