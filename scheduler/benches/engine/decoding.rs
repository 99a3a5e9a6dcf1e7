//! What it takes to read a cluster as large as Kubernetes supports, from the API server's own bytes.

use std::time::{Duration, Instant};

use berth_protobuf::Schema;
use berth_scheduler::{Input, Kind, Options};
use serde::de::DeserializeSeed;

use crate::{USUAL, driver::Driver};

const NODE: &[u8] = include_bytes!("../../../protobuf/samples/node.pb");
const POD: &[u8] = include_bytes!("../../../protobuf/samples/pod.pb");
const REPLICAS: usize = 25;

/// An object whose names have runs of one letter, into which numbers are written.
struct Sample {
    bytes: Vec<u8>,
    /// For each run, where it stands.
    places: Vec<Vec<std::ops::Range<usize>>>,
}

impl Sample {
    fn new(bytes: &[u8], runs: &[&str]) -> Self {
        let places = |run: &&str| {
            let starts = bytes.windows(run.len()).enumerate().filter(|it| it.1 == run.as_bytes());
            starts.map(|(at, _)| at..at + run.len()).collect()
        };
        Self { bytes: bytes.into(), places: runs.iter().map(places).collect() }
    }

    fn numbered(&mut self, numbers: &[usize]) -> &[u8] {
        for (places, number) in self.places.iter().zip(numbers) {
            for place in places {
                let digits = format!("{number:0width$}", width = place.len());
                self.bytes[place.clone()].copy_from_slice(digits.as_bytes());
            }
        }
        &self.bytes
    }
}

pub(crate) fn run() {
    println!("\nSeconds to read 5,000 nodes and 150,000 realistic pods from protobuf");
    println!("{:20}{:>10}{:>10}", "", "decoding", "indexing");
    let mut driver = Driver::new(Options::default());
    let mut node = Sample::new(NODE, &["nnnn"]);
    let mut pod = Sample::new(POD, &["pppppp", "aaaa", "nnnn"]);
    for label in ["a first list", "a list again"] {
        let mut spent = [Duration::ZERO; 2];
        let mut read = |kind: Kind, body: &[u8]| {
            let schema = Schema::of(kind.api_version(), kind.name()).expect("a built-in kind");
            let began = Instant::now();
            let object = schema.object(body).and_then(|it| kind.deserialize(it));
            spent[0] += began.elapsed();
            spent[1] += driver.handle(Input::Applied(object.expect("a valid object")));
        };
        (0..USUAL.nodes).for_each(|at| read(Kind::Node, node.numbered(&[at])));
        for at in 0..USUAL.nodes * USUAL.pods_per_node {
            read(Kind::Pod, pod.numbered(&[at, at / REPLICAS, at % USUAL.nodes]));
        }
        let view = driver.engine.view();
        assert_eq!(view.nodes().len(), USUAL.nodes);
        assert!(view.nodes().iter().all(|id| view.pods_on(id).count() == USUAL.pods_per_node));
        println!("{label:20}{:10.2}{:10.2}", spent[0].as_secs_f64(), spent[1].as_secs_f64());
    }
}
