//! A generated cluster on a real API server, on which a scheduler's attempt can be read and undone.
//!
//! Pods here have a long grace period and no kubelet ends it. So a preemption stops halfway, with its
//! victims terminating and its pod nominated, where all of it can be read.

use std::collections::BTreeMap;
use std::time::Duration;

use berth_e2e::{Object, Watch, World, wait};
use serde_json::json;

use super::decision::{Outcome, Preemption};
use super::generate::{AssignedPod, Case, Change, Generator};
use crate::volumes::bind_claim;

/// How often the test, in place of the volume controller, looks at the claims of a waiting pod.
const RESYNC: Duration = Duration::from_millis(10);

pub(super) struct Cluster<'a> {
    world: &'a World,
    generator: &'a Generator,
    assigned_pods: Vec<AssignedPod>,
    pods_created: u32,
}

/// A case whose claims and volumes exist, and whose pods do not yet.
pub(super) struct Prepared<'a> {
    case: &'a Case,
    storage: Vec<Object>,
}

/// A scheduler's first attempt on a case.
pub(super) struct Attempt {
    /// The pod, in the first state that showed a result.
    pod: Object,
    nominated_pods: Vec<Object>,
    storage: Vec<Object>,
}

impl Attempt {
    pub(super) fn pod_name(&self) -> &str {
        self.pod.name()
    }
}

impl<'a> Cluster<'a> {
    pub(super) fn new(world: &'a World, generator: &'a Generator) -> Self {
        for object in generator.shared_objects() {
            world.add(object);
        }
        world.add_all(generator.nodes());
        let assigned_pods = generator.assigned_pods();
        let cluster = Self { world, generator, assigned_pods, pods_created: 0 };
        cluster.create(&cluster.assigned_pods);
        cluster
    }

    /// Creates the case's claims and volumes. A scheduler that starts after this has seen them.
    pub(super) fn prepare<'c>(&self, case: &'c Case) -> Prepared<'c> {
        let storage = case.storage.iter().map(|object| self.world.add(object.clone())).collect();
        Prepared { case, storage }
    }

    /// Creates the case's pods for `scheduler`, and waits for its first attempt on each.
    pub(super) fn attempt(&mut self, prepared: Prepared, scheduler: &str) -> Attempt {
        let Prepared { case, mut storage } = prepared;
        let nominated_pods =
            case.nominated_pods.iter().map(|pod| self.submit(pod, scheduler, || ())).collect();
        let (world, mut provisioned) = (self.world, Vec::new());
        let pod = self.submit(&case.pod, scheduler, || {
            let claims = storage.iter().filter(|it| it["kind"] == "PersistentVolumeClaim");
            provisioned.extend(claims.filter_map(|claim| bind_claim(world, claim)));
        });
        storage.extend(provisioned);
        Attempt { pod, nominated_pods, storage }
    }

    /// The attempt's result, with as much of its preemption as has been written.
    pub(super) fn outcome(&self, attempt: &Attempt) -> Outcome {
        let pod = &attempt.pod;
        match (pod.node_name(), pod.unschedulable_message()) {
            (Some(node), _) => Outcome::Bound(node.to_owned()),
            (None, Some(message)) => Outcome::Refused {
                message: without_noise(message),
                nomination: pod.nomination().map(str::to_owned),
                preemption: (pod.nomination())
                    .map_or_else(Preemption::default, |node| self.preemption(attempt, node)),
            },
            (None, None) => Outcome::Failed(pod["status"].to_string()),
        }
    }

    /// The message of the pod's earliest `FailedScheduling` Event so far, unless it was truncated.
    pub(super) fn first_event(&self, attempt: &Attempt) -> Option<String> {
        let events = self.world.events(&attempt.pod, "FailedScheduling");
        let first = events.iter().min_by_key(|event| event["eventTime"].as_str())?;
        first["note"].as_str().filter(|note| !note.ends_with(" ...")).map(without_noise)
    }

    /// Deletes the case's objects and brings back the victims.
    pub(super) fn undo(&self, attempt: Attempt) {
        let Attempt { pod, nominated_pods, storage } = &attempt;
        for object in [pod].into_iter().chain(nominated_pods).chain(storage) {
            self.world.delete(object);
        }
        // Any pod on the node may have been marked as a victim, or be about to be. Its replacement has
        // another UID, which a write that is still on its way does not match.
        if let Some(node) = pod.nomination() {
            self.recreate(|assigned| assigned.pod.node_name() == Some(node));
        }
    }

    /// Brings back every evicted pod. When a lagging watch catches up, berth may try a pod again and
    /// evict pods on a node that its first attempt did not name.
    pub(super) fn restore_evicted_pods(&self) {
        let found = self.terminating_by_name();
        self.recreate(|assigned| found.get(assigned.pod.name()) != Some(&assigned.terminating));
    }

    /// Lets the case's pod stay on `node`, and changes the cluster a little.
    pub(super) fn advance(&mut self, case: &Case, node: Option<&str>) {
        if let Some(node) = node {
            let assigned = self.generator.assign(case.pod.clone(), node);
            self.create(std::slice::from_ref(&assigned));
            self.assigned_pods.push(assigned);
        }
        for change in self.generator.changes(&self.assigned_pods) {
            self.apply(change);
        }
    }

    pub(super) fn assert_no_other_pod_was_evicted(&self) {
        let expected = self.assigned_pods.iter().map(|it| (it.pod.name().into(), it.terminating));
        assert_eq!(self.terminating_by_name(), expected.collect());
    }

    fn terminating_by_name(&self) -> BTreeMap<String, bool> {
        let pods = self.world.api().list("/api/v1/pods").unwrap();
        pods.iter().map(|pod| (pod.name().to_owned(), pod.is_terminating())).collect()
    }

    fn apply(&mut self, change: Change) {
        let (world, api) = (self.world, self.world.api());
        match change {
            Change::Remove(at) => world.delete(&self.assigned_pods.remove(at).pod),
            Change::Terminate(at) => {
                self.assigned_pods[at].terminating = true;
                api.terminate(&self.assigned_pods[at].pod).unwrap();
            }
            Change::Edit(at, patch) => {
                let pod = &mut self.assigned_pods[at].pod;
                *pod = pod.clone().with(patch.clone());
                match patch.get("status") {
                    Some(status) => drop(api.patch_status(pod, status.clone()).unwrap()),
                    None => drop(world.patch(pod, patch)),
                }
            }
            Change::Other(change) => change(world),
        }
    }

    fn create(&self, pods: &[AssignedPod]) {
        self.world.add_all(pods.iter().map(|assigned| assigned.pod.clone()));
        for assigned in pods.iter().filter(|assigned| assigned.terminating) {
            self.world.api().terminate(&assigned.pod).unwrap();
        }
    }

    fn recreate(&self, is_chosen: impl Fn(&AssignedPod) -> bool) {
        let chosen: Vec<_> =
            self.assigned_pods.iter().filter(|it| is_chosen(it)).cloned().collect();
        chosen.iter().for_each(|assigned| self.world.delete(&assigned.pod));
        self.create(&chosen);
    }

    /// Creates a pod under a name of its own, and returns its first state that shows a result.
    fn submit(
        &mut self,
        template: &Object,
        scheduler: &str,
        mut meanwhile: impl FnMut(),
    ) -> Object {
        self.pods_created += 1;
        let api = self.world.api();
        let name = format!("{}-{}", template.name(), self.pods_created);
        let pod = template.clone().named(&name).scheduled_by(scheduler);
        let stored = if pod.nomination().is_some() {
            // The status is a second write, and the gate keeps the scheduler waiting for it.
            let gate = json!({"schedulingGates": [{"name": "example.com/status"}]});
            api.create(&pod.clone().spec(gate)).unwrap();
            self.world.patch(&pod, json!({"spec": {"schedulingGates": null}}))
        } else {
            api.create(&pod).unwrap()
        };
        let mut watch = Watch::after(api, &stored).unwrap();
        let attempted = wait::until(&format!("{scheduler} has tried {name}"), || {
            meanwhile();
            Ok(watch.next(RESYNC)?.filter(Object::was_attempted))
        });
        attempted.unwrap()
    }

    fn preemption(&self, attempt: &Attempt, node: &str) -> Preemption {
        let on_node = format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{node}");
        let there = self.world.api().list(&on_node).unwrap();
        let spared = |name| there.iter().any(|pod| pod.name() == name && !pod.is_terminating());
        Preemption {
            victims: (self.assigned_pods.iter())
                .filter(|assigned| assigned.pod.node_name() == Some(node) && !assigned.terminating)
                .map(|assigned| assigned.pod.name())
                .filter(|&name| !spared(name))
                .map(str::to_owned)
                .collect(),
            cleared_nominations: (attempt.nominated_pods.iter().enumerate())
                .filter(|(_, pod)| self.world.read(pod).nomination().is_none())
                .map(|(at, _)| at)
                .collect(),
        }
    }
}

/// berth leaves out, on purpose, what kube-scheduler says about the claims of a pod that has none.
fn without_noise(message: &str) -> String {
    let message = message.trim_end_matches(" not found");
    message.replace(" no new claims to deallocate,", "").replace(" no new claims to deallocate", "")
}
