//! The generated clusters read the same in protobuf as in JSON.

use berth_e2e::World;

use super::cluster::Cluster;
use super::generate::Generator;
use crate::encodings::compare_encodings;

#[test]
fn generated_objects_give_the_same_records_in_both_encodings() {
    for seed in 0..4 {
        let (world, generator) = (World::reference(), Generator::new(seed).with_many_claims());
        let _cluster = Cluster::new(&world, &generator);
        let cases: Vec<_> = (0..20).map(|_| generator.case()).collect();
        world.add_all(
            cases.iter().enumerate().map(|(at, it)| it.pod.clone().named(&format!("case-{at}"))),
        );
        world.add_all(cases[0].storage.clone());
        assert!(compare_encodings(&world).contains("Pod.spec.affinity"), "seed {seed}");
    }
}
