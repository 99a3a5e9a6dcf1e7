//! A generated cluster on a real API server. It offers a pod to a scheduler and undoes the result.
//!
//! Pods here have a long grace period and no kubelet ends it. So a preemption comes to rest halfway,
//! with its victims terminating and its pod nominated, where all of it can be read.

use std::thread::sleep;
use std::time::Duration;

use berth_e2e::{Object, World, wait};
use serde_json::json;

use super::decision::{Decision, Fallout, Outcome};
use super::generate::{Case, Change, Generator, Resident};
use crate::volumes::play_controller;

/// For what a scheduler may rightly never do.
const GIVE_UP: Duration = Duration::from_secs(10);

pub(super) struct Arena<'a> {
    world: &'a World,
    generator: &'a Generator,
    residents: Vec<Resident>,
    submissions: u32,
}

/// A pod that a scheduler has had its say on.
pub(super) struct Offer {
    pod: Object,
    companions: Vec<Object>,
    decided: Object,
}

impl Offer {
    pub(super) fn pod(&self) -> &Object {
        &self.pod
    }

    pub(super) fn is_newly_nominated(&self) -> bool {
        self.decided.nomination().is_some_and(|node| self.pod.nomination() != Some(node))
    }
}

impl<'a> Arena<'a> {
    pub(super) fn new(world: &'a World, generator: &'a Generator) -> Self {
        for object in generator.surroundings() {
            world.add(object);
        }
        world.add_all(generator.nodes());
        let arena = Self { world, generator, residents: generator.residents(), submissions: 0 };
        arena.house(&arena.residents);
        arena
    }

    /// Creates the case's objects for `scheduler`, and waits for its decision.
    pub(super) fn offer(&mut self, case: &Case, scheduler: &str) -> Offer {
        let mut companions = Vec::new();
        for companion in &case.companions {
            companions.push(if companion["kind"] == "Pod" {
                self.submit(companion, scheduler, || ()).0
            } else {
                self.world.add(companion.clone())
            });
        }
        if companions.iter().any(|companion| companion["kind"] != "Pod") {
            // They travel on other watches than the pod does.
            sleep(Duration::from_millis(100));
        }
        let (world, mut provisioned) = (self.world, Vec::new());
        let (pod, decided) = self.submit(&case.pod, scheduler, || {
            let claims = companions.iter().filter(|it| it["kind"] == "PersistentVolumeClaim");
            provisioned.extend(claims.filter_map(|claim| play_controller(world, claim)));
        });
        companions.extend(provisioned);
        Offer { pod, companions, decided }
    }

    /// Removes what was offered, brings back its victims, and tells what had happened.
    pub(super) fn withdraw(&mut self, offer: Offer) -> Outcome {
        let fallout = self.fallout(&offer);
        for object in [&offer.pod].into_iter().chain(&offer.companions) {
            self.world.delete(object);
        }
        // Pods that were terminating already may have been marked as victims, too.
        let node = offer.decided.nomination();
        let touched: Vec<_> = (self.residents.iter())
            .filter(|resident| {
                fallout.victims.contains(resident.pod.name())
                    || resident.terminating && resident.pod.node_name() == node
            })
            .cloned()
            .collect();
        touched.iter().for_each(|resident| self.world.delete(&resident.pod));
        self.house(&touched);

        match (offer.decided.node_name(), offer.decided.unschedulable_message()) {
            (Some(node), _) => Outcome::Bound(node.to_owned()),
            (None, Some(message)) => Outcome::Refused {
                message: without_noise(message),
                nomination: node.map(str::to_owned),
                fallout,
            },
            (None, None) => Outcome::Undecided(offer.decided["status"].to_string()),
        }
    }

    /// Offers and withdraws, leaving the scheduler time for the evictions that are expected of it.
    pub(super) fn offer_expecting(
        &mut self,
        case: &Case,
        scheduler: &str,
        expected: &Decision,
    ) -> Decision {
        let offer = self.offer(case, scheduler);
        if let (Outcome::Refused { fallout, .. }, Some(_)) =
            (&expected.outcome, offer.decided.nomination())
        {
            // Running out of time is a difference, which the caller reports.
            let _ =
                wait::within(GIVE_UP, "", || Ok((self.fallout(&offer) == *fallout).then_some(())));
        }
        Decision { outcome: self.withdraw(offer), scores: Default::default() }
    }

    /// Lets the case's pod stay on `node`, and changes the cluster a little.
    pub(super) fn move_on(&mut self, case: &Case, node: Option<&str>) {
        if let Some(node) = node {
            let resident = self.generator.settle(case.pod.clone(), node);
            self.house(std::slice::from_ref(&resident));
            self.residents.push(resident);
        }
        for change in self.generator.changes(&self.residents) {
            self.make(change);
        }
    }

    pub(super) fn assert_no_other_pod_was_evicted(&self) {
        let mut found: Vec<_> = (self.world.api().list("/api/v1/pods").unwrap().iter())
            .map(|pod| (pod.name().to_owned(), pod.is_terminating()))
            .collect();
        let mut expected: Vec<_> = self
            .residents
            .iter()
            .map(|resident| (resident.pod.name().to_owned(), resident.terminating))
            .collect();
        found.sort();
        expected.sort();
        assert_eq!(found, expected);
    }

    fn make(&mut self, change: Change) {
        let (world, api) = (self.world, self.world.api());
        match change {
            Change::Remove(at) => world.delete(&self.residents.remove(at).pod),
            Change::Terminate(at) => {
                self.residents[at].terminating = true;
                api.terminate(&self.residents[at].pod).unwrap();
            }
            Change::Edit(at, patch) => {
                let pod = &mut self.residents[at].pod;
                *pod = pod.clone().with(patch.clone());
                match patch.get("status") {
                    Some(status) => drop(api.patch_status(pod, status.clone()).unwrap()),
                    None => drop(world.patch(pod, patch)),
                }
            }
            Change::Other(change) => {
                change(world);
                // It travels on another watch than the next pod does.
                sleep(Duration::from_millis(50));
            }
        }
    }

    fn house(&self, residents: &[Resident]) {
        self.world.add_all(residents.iter().map(|resident| resident.pod.clone()));
        for resident in residents.iter().filter(|resident| resident.terminating) {
            self.world.api().terminate(&resident.pod).unwrap();
        }
    }

    /// Creates a pod under a name of its own. Returns it as it was sent, and as it is once decided.
    fn submit(
        &mut self,
        template: &Object,
        scheduler: &str,
        mut meanwhile: impl FnMut(),
    ) -> (Object, Object) {
        self.submissions += 1;
        let api = self.world.api();
        let pod = template
            .clone()
            .named(&format!("{}-{}", template.name(), self.submissions))
            .scheduled_by(scheduler);
        let mut latest = if pod.nomination().is_some() {
            // The status is a second write, and the gate keeps the scheduler waiting for it.
            api.create(
                &pod.clone().spec(json!({"schedulingGates": [{"name": "example.com/status"}]})),
            )
            .unwrap();
            self.world.patch(&pod, json!({"spec": {"schedulingGates": null}}))
        } else {
            api.create(&pod).unwrap()
        };
        let _ = wait::within(GIVE_UP, "", || {
            sleep(Duration::from_millis(5));
            meanwhile();
            latest = self.world.read(&pod);
            Ok((latest.node_name().is_some() || latest.unschedulable_message().is_some())
                .then_some(()))
        });
        (pod, latest)
    }

    fn fallout(&self, offer: &Offer) -> Fallout {
        let (None, Some(node)) = (offer.decided.node_name(), offer.decided.nomination()) else {
            return Fallout::default();
        };
        let there = self
            .world
            .api()
            .list(&format!("/api/v1/pods?fieldSelector=spec.nodeName%3D{node}"))
            .unwrap();
        let spared = |name| there.iter().any(|pod| pod.name() == name && !pod.is_terminating());
        Fallout {
            victims: (self.residents.iter())
                .filter(|resident| resident.pod.node_name() == Some(node) && !resident.terminating)
                .map(|resident| resident.pod.name())
                .filter(|&name| !spared(name))
                .map(str::to_owned)
                .collect(),
            displaced: (offer.companions.iter().enumerate())
                .filter(|(_, pod)| {
                    pod["kind"] == "Pod" && self.world.read(pod).nomination().is_none()
                })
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
