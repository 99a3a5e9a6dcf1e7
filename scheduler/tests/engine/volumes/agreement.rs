//! After any history, claims get the volumes, and nodes the scores, that going through all storage for
//! each node gives.

use std::collections::BTreeMap;

use berth_scheduler::{Effect, Release};

use super::*;
use crate::support::{
    generator::{Dice, for_seeds},
    manifest::{SCHEDULER, ZONE},
};

const ZONES: [&str; 2] = ["a", "b"];
const SIZES: [usize; 5] = [2, 3, 3, 5, 8];
const MODES: [&str; 3] = ["ReadWriteOnce", "ReadWriteOnce", "ReadWriteMany"];

/// A node's labels, or those that some storage asks of its nodes.
type Place = BTreeMap<&'static str, String>;

/// A volume, or a claim.
#[derive(Clone)]
struct Storage {
    size: usize,
    mode: &'static str,
    /// For a claim, whether it selects the volumes that are.
    is_fast: bool,
}

/// All that the cluster has, by name.
#[derive(Default)]
struct Model {
    provisions: bool,
    nodes: BTreeMap<String, Place>,
    volumes: BTreeMap<String, (Storage, Place)>,
    capacities: BTreeMap<String, (usize, Place)>,
    /// By pod, the volume that is assumed for it.
    assumed: BTreeMap<String, String>,
}

impl Model {
    /// The volumes that the claims get on a node, and its score, unless it cannot meet them.
    fn on(&self, node: &Place, claims: &[Storage]) -> Option<(Vec<&String>, i32)> {
        let reaches = |place: &Place| place.iter().all(|(key, value)| node[key] == *value);
        let (mut claims, mut taken) = (claims.to_vec(), Vec::new());
        claims.sort_by_key(|claim| claim.size);
        let (mut matched, mut provisioned) = ((0, 0), (0, 0));
        for claim in claims {
            let suitable = self.volumes.iter().filter(|(name, (volume, place))| {
                let is_free = !taken.contains(name) && self.assumed.values().all(|it| it != *name);
                let suits = volume.mode == claim.mode && (volume.is_fast || !claim.is_fast);
                is_free && suits && volume.size >= claim.size && reaches(place)
            });
            if let Some((size, name)) = suitable.map(|(name, (it, _))| (it.size, name)).min() {
                matched = (matched.0 + claim.size, matched.1 + size);
                taken.push(name);
            } else {
                let near = self.capacities.values().filter(|(_, place)| reaches(place));
                let largest = near.map(|(size, _)| *size).max();
                let largest = largest.filter(|size| self.provisions && *size >= claim.size)?;
                provisioned = (provisioned.0 + claim.size, largest);
            }
        }
        let (requested, capacity) = if taken.is_empty() { provisioned } else { matched };
        Some((taken, 100 - (100 * requested / capacity).min(100) as i32))
    }
}

struct History {
    cluster: Cluster,
    model: Model,
    dice: Dice,
    names: usize,
}

impl History {
    fn new(seed: u64, nodes: usize) -> Self {
        let model = Model { provisions: seed.is_multiple_of(3), ..Model::default() };
        let class = if model.provisions { class() } else { manual_class() };
        let mut cluster = given(profile(), [class, tracking_driver()]);
        // No binding is ever written, so a volume stays assumed until its pod is deleted.
        cluster.upgrade_to(Release::V1_37).hold(Lane::Requests(Verb::Write));
        let mut history = Self { cluster, model, dice: Dice::new(seed, nodes), names: 3 * nodes };
        (0..nodes).for_each(|at| history.set_node(format!("n{at}")));
        (0..3 * nodes).for_each(|at| history.set_volume(format!("v{at}")));
        history
    }

    /// Now and then two nodes have one hostname.
    fn set_node(&mut self, name: String) {
        let host = if self.dice.percent(80) { name.clone() } else { self.dice.node_name() };
        let place = Place::from([(HOSTNAME, host), (ZONE, self.dice.one_of(ZONES).into())]);
        self.cluster.server.apply(node(&name).metadata(json!({"labels": place})));
        self.model.nodes.insert(name, place);
    }

    fn place(&mut self) -> Place {
        let (host, zone) =
            ((HOSTNAME, self.dice.node_name()), (ZONE, self.dice.one_of(ZONES).to_owned()));
        match self.dice.within(0..self.names) {
            0 => Place::new(),
            1 | 2 => [zone].into(),
            _ if self.dice.percent(20) => [host, zone].into(),
            _ => [host].into(),
        }
    }

    fn storage(&mut self, fast: usize) -> Storage {
        let dice = &mut self.dice;
        Storage { size: dice.one_of(SIZES), mode: dice.one_of(MODES), is_fast: dice.percent(fast) }
    }

    fn set_volume(&mut self, name: String) {
        let (storage, place) = (self.storage(50), self.place());
        let mut object = storage.shown_in(volume(&name));
        object = object.labelled(&format!("fast={}", storage.is_fast));
        if !place.is_empty() {
            let equals = |(key, value)| json!({"key": key, "operator": "In", "values": [value]});
            let term = json!({"matchExpressions": Value::from_iter(place.iter().map(equals))});
            object = object.pushing("spec.nodeAffinity.required.nodeSelectorTerms", term);
        }
        self.cluster.server.apply(object);
        self.model.volumes.insert(name, (storage, place));
    }

    fn set_capacity(&mut self, name: String) {
        let (size, place) = (2 * self.dice.within(1..6), self.place());
        let mut object = capacity(&name, &format!("{size}Gi"));
        object.0["nodeTopology"]["matchLabels"] = json!(place);
        self.cluster.server.apply(object);
        self.model.capacities.insert(name, (size, place));
    }

    fn change(&mut self, turn: usize) {
        let (name, number) = (self.dice.node_name(), self.dice.within(0..self.names));
        let (server, model) = (&mut self.cluster.server, &mut self.model);
        // Volumes that are assumed change too.
        let assumed = self.dice.among(model.assumed.clone()).filter(|_| self.dice.percent(30));
        let disk = assumed.clone().map_or(format!("v{number}"), |(_, volume)| volume);
        match (self.dice.within(0..12), assumed) {
            (0, _) => self.set_node(name),
            (1, _) if model.nodes.len() > 1 => {
                model.nodes.remove(&name);
                server.delete(Kind::Node, &node(&name).key());
            }
            (2 | 3, _) => self.set_volume(disk),
            (4, _) => {
                model.volumes.remove(&disk);
                server.delete(Kind::PersistentVolume, &volume(&disk).key());
            }
            (5 | 6, _) => self.set_capacity(name),
            (7, _) => {
                model.capacities.remove(&name);
                server.delete(Kind::CSIStorageCapacity, &capacity(&name, "1").key());
            }
            (_, Some((name, _))) => {
                model.assumed.remove(&name);
                server.delete(Kind::Pod, &pod(&name).key());
            }
            (_, None) => self.place_pod(format!("p{turn}")),
        }
    }

    fn pod_with(&mut self, name: &str, claims: &[Storage]) -> Manifest {
        let mount = |pod: Manifest, (at, wanted): (usize, &Storage)| {
            let selector = wanted.is_fast.then(|| json!({"matchLabels": {"fast": "true"}}));
            let claim = claim(&format!("{name}-{at}")).spec(json!({"selector": selector}));
            self.cluster.server.apply(wanted.shown_in(claim.clone()));
            pod.mounting(claim.name())
        };
        let pod = claims.iter().enumerate().fold(pod(name), mount);
        self.cluster.settle();
        pod
    }

    fn place_pod(&mut self, name: String) {
        let claims = [self.storage(20)];
        let pod = self.pod_with(&name, &claims);
        self.cluster.outbox.clear();
        self.cluster.when(pod.clone());
        let Some(node) = self.cluster.pod(&name).nominated_node() else {
            self.cluster.delete(pod);
            return;
        };
        let written = self.cluster.outbox.iter().find_map(|effect| match effect {
            Effect::Write { request, .. } => {
                request.path.strip_prefix("/api/v1/persistentvolumes/")
            }
            _ => None,
        });
        let (expected, _) = self.model.on(&self.model.nodes[node], &claims).expect("it fits there");
        assert_eq!(written, expected.first().map(|name| name.as_str()), "on {node}");
        self.model.assumed.extend(written.map(|volume| (name, volume.to_owned())));
    }

    /// Returns how many nodes take the probe.
    fn assert_agrees(&mut self) -> usize {
        let claims = Vec::from_iter((0..self.dice.within(1..4)).map(|_| self.storage(20)));
        let probe = self.pod_with("probe", &claims).decode();
        let Self { cluster, model, .. } = self;
        let explanation = cluster.engine.explain(cluster.now, SCHEDULER, probe.as_pod().unwrap());
        let rows = explanation.unwrap().ranking.into_iter();
        let scores = rows.map(|it| (it.node, it.scores.get("VolumeBinding").map_or(0, |it| *it)));
        let expected = model.nodes.iter().filter_map(|(name, node)| {
            model.on(node, &claims).map(|(_, score)| (name.clone(), score))
        });
        let expected = BTreeMap::from_iter(expected);
        assert_eq!(BTreeMap::from_iter(scores), expected);
        expected.len()
    }
}

impl Storage {
    fn shown_in(&self, object: Manifest) -> Manifest {
        object.sized(&format!("{}Gi", self.size)).spec(json!({"accessModes": [self.mode]}))
    }
}

#[test]
fn claims_get_the_smallest_volumes_and_capacities_that_reach_each_node() {
    let (mut feasible, mut assumed) = (0, 0);
    for_seeds(30, |seed| {
        let mut history = History::new(seed, if seed % 10 < 2 { 70 } else { 4 });
        for turn in 0..60 {
            history.change(turn);
            feasible += history.assert_agrees();
        }
        assumed += history.model.assumed.len();
    });
    assert!(feasible > 1000 && assumed > 20, "{feasible} nodes took a pod, {assumed} assumed");
}
