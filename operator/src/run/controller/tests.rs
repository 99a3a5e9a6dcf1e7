use berth_crds::{ConditionType::*, SchedulerProfileStatus};
use berth_scheduler::Release;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

use super::*;

/// Tells specs apart by their percentageOfNodesToScore, and cannot start one where that is 13.
#[derive(Default)]
struct Engine {
    running: BTreeMap<String, u8>,
    starts: usize,
}

impl Schedulers for Engine {
    fn start(&mut self, profile: &Profile) -> Result<(), String> {
        if profile.percentage_of_nodes_to_score == 13 {
            return Err("a plugin refuses its arguments".into());
        }
        self.starts += 1;
        self.running.insert(profile.scheduler_name.clone(), profile.percentage_of_nodes_to_score);
        Ok(())
    }

    fn stop(&mut self, scheduler_name: &str) {
        self.running.remove(scheduler_name).expect("it was running");
    }
}

/// A controller, and the stored objects whose statuses it has written.
struct World {
    controller: Controller,
    engine: Engine,
    objects: BTreeMap<String, Value>,
    release: Option<Release>,
    clock: i64,
}

impl World {
    fn new(policy: Policy) -> Self {
        let controller = Controller::new(Catalog::default(), policy);
        Self {
            controller,
            engine: Engine::default(),
            objects: BTreeMap::new(),
            release: None,
            clock: 0,
        }
    }

    fn now(&mut self) -> Time {
        self.clock += 1;
        Time(jiff::Timestamp::from_second(self.clock).unwrap())
    }

    fn object(&self, name: &str) -> DynamicObject {
        serde_json::from_value(self.objects[name].clone()).unwrap()
    }

    fn observe(&mut self, event: Event<DynamicObject>) {
        self.controller.observe(event, &mut self.engine);
    }

    fn apply(&mut self, name: &str, spec: Value) {
        let now = self.now();
        let fresh = json!({"metadata": {"name": name, "uid": now, "creationTimestamp": now, "generation": 0}});
        let object = self.objects.entry(name.into()).or_insert(fresh);
        object["metadata"]["generation"] =
            json!(object["metadata"]["generation"].as_i64().unwrap() + 1);
        object["spec"] = spec;
        self.observe(Event::Apply(self.object(name)));
        self.publish(None);
    }

    fn delete(&mut self, name: &str) {
        self.observe(Event::Delete(self.object(name)));
        self.objects.remove(name);
        self.publish(None);
    }

    /// Writes the statuses that changed, and returns how many did.
    fn publish(&mut self, blocked: Option<&str>) -> usize {
        let now = self.now();
        let updates =
            self.controller.status_updates(|_| Default::default(), self.release, blocked, &now);
        for update in &updates {
            self.objects.get_mut(&update.name).unwrap()["status"] = json!(update.status);
            self.observe(Event::Apply(self.object(&update.name)));
        }
        updates.len()
    }

    fn relist(&mut self) {
        let objects: Vec<_> =
            self.objects.keys().map(|name| Event::InitApply(self.object(name))).collect();
        [Event::Init]
            .into_iter()
            .chain(objects)
            .chain([Event::InitDone])
            .for_each(|event| self.observe(event));
        self.publish(None);
    }

    fn restart(&mut self, policy: Policy) {
        *self = Self { objects: self.objects.clone(), clock: self.clock, ..Self::new(policy) };
        self.relist();
    }

    fn status(&self, name: &str) -> SchedulerProfileStatus {
        serde_json::from_value(self.objects[name]["status"].clone()).unwrap()
    }

    /// The true conditions, and Ready's reason.
    fn summary(&self, name: &str) -> String {
        let status = self.status(name);
        let held: Vec<_> = [Ready, Serving, Stalled, Reconciling]
            .into_iter()
            .filter(|it| status.is(*it))
            .collect();
        format!("{held:?} {}", status.condition(Ready).unwrap().reason)
    }

    fn running(&self) -> Vec<(&str, u8)> {
        self.engine.running.iter().map(|(name, spec)| (name.as_str(), *spec)).collect()
    }
}

fn numbered(number: u8) -> Value {
    json!({"percentageOfNodesToScore": number})
}

fn misspelt() -> Value {
    json!({"plugins": {"score": {"enabled": [{"name": "NodeAfinity"}]}}})
}

#[test]
fn a_new_profile_is_served_or_told_why_not() {
    let extender =
        json!({"extenders": [{"urlPrefix": "http://127.0.0.1:9/x", "filterVerb": "filter"}]});
    let default_name = json!({"schedulerName": "default-scheduler"});
    let (strict, origins) = (Policy::default(), vec!["http://127.0.0.1:9".parse().unwrap()]);
    let lax = Policy {
        allow_extender: origins,
        allow_default_scheduler: true,
        allow_routing: true,
        allow_consolidation: true,
    };
    for (spec, policy, summary, fragment) in [
        (json!({}), &strict, "[Ready, Serving] Scheduling", "schedulerName is p"),
        (misspelt(), &strict, "[Stalled] InvalidSpec", "spec.plugins.score.enabled[0].name"),
        (json!({"plugins": 7}), &strict, "[Stalled] InvalidSpec", "spec.plugins"),
        (numbered(13), &strict, "[Stalled] InvalidSpec", "refuses its arguments"),
        (
            default_name.clone(),
            &strict,
            "[Stalled] DefaultSchedulerNotAllowed",
            "--allow-default-scheduler",
        ),
        (default_name, &lax, "[Ready, Serving] Scheduling", "default-scheduler"),
        (
            extender.clone(),
            &strict,
            "[Stalled] ExtenderNotAllowed",
            "--allow-extender=http://127.0.0.1:9",
        ),
        (extender, &lax, "[Ready, Serving] Scheduling", ""),
        (json!({"route": {}}), &strict, "[Serving, Stalled] RoutingNotAllowed", "--allow-routing"),
        (json!({"route": {}}), &lax, "[Ready, Serving] Scheduling", ""),
    ] {
        let mut world = World::new(policy.clone());
        world.apply("p", spec.clone());
        assert_eq!(world.summary("p"), summary, "{spec}");
        let message = world.status("p").condition(Ready).unwrap().message.clone();
        assert!(message.contains(fragment), "{message}");
        assert_eq!(world.running().len(), usize::from(summary.contains("Serving")), "{spec}");
        assert_eq!(world.publish(None), 0, "an unchanged status is written again for {spec}");
    }
}

#[test]
fn the_last_good_spec_serves_on_also_after_a_restart() {
    for bad in [misspelt(), numbered(13)] {
        let mut world = World::new(Policy::default());
        [numbered(1), numbered(2), bad].into_iter().for_each(|spec| world.apply("p", spec));
        for _ in 0..2 {
            assert_eq!(
                (world.running(), &*world.summary("p")),
                (vec![("p", 2)], "[Serving, Stalled] InvalidSpec")
            );
            assert_eq!(
                (world.status("p").serving_generation, world.status("p").observed_generation),
                (Some(2), 3)
            );
            world.restart(Policy::default());
        }
        world.apply("p", numbered(4));
        assert_eq!(
            (world.running(), &*world.summary("p")),
            (vec![("p", 4)], "[Ready, Serving] Scheduling")
        );
    }
}

#[test]
fn a_spec_in_the_status_gains_nothing_that_the_profiles_own_could_not() {
    for forged in [
        json!({"schedulerName": "someone-elses"}),
        json!({"extenders": [{"urlPrefix": "http://127.0.0.1:9", "filterVerb": "filter"}]}),
        misspelt(),
    ] {
        let mut world = World::new(Policy::default());
        world.apply("p", misspelt());
        world.objects.get_mut("p").unwrap()["status"] =
            json!({"servingGeneration": 1, "lastGoodSpec": forged});
        world.restart(Policy::default());
        assert_eq!(world.running(), [], "{forged}");
    }
}

#[test]
fn the_oldest_profile_that_can_serve_a_name_has_it() {
    let claim = |number: u8| json!({"schedulerName": "shared", "percentageOfNodesToScore": number});
    let mut world = World::new(Policy::default());
    world.apply("z-broken", claim(13));
    world.apply("y-old", claim(1));
    world.apply("x-young", claim(2));
    assert_eq!(
        (world.running(), &*world.summary("x-young")),
        (vec![("shared", 1)], "[Stalled] SchedulerNameTaken")
    );
    world.delete("y-old");
    assert_eq!(
        (world.running(), &*world.summary("x-young")),
        (vec![("shared", 2)], "[Ready, Serving] Scheduling")
    );
}

#[test]
fn a_change_to_one_profile_restarts_no_other() {
    let mut world = World::new(Policy::default());
    world.apply("a", numbered(1));
    world.apply("b", numbered(2));
    world.apply("b", numbered(3));
    world.objects.remove("b");
    world.relist();
    assert_eq!((world.running(), world.engine.starts), (vec![("a", 1)], 3));
}

#[test]
fn a_profile_recreated_unseen_inherits_nothing() {
    let mut world = World::new(Policy::default());
    world.apply("p", numbered(1));
    world.objects.clear();
    world.apply("p", misspelt());
    assert_eq!(world.running(), []);
}

#[test]
fn a_cluster_that_cannot_be_read_makes_a_profile_reconciling() {
    let mut world = World::new(Policy::default());
    world.apply("p", json!({}));
    world.publish(Some("cannot list nodes"));
    assert_eq!(world.summary("p"), "[Reconciling] NotSynced");
    world.publish(None);
    assert_eq!(world.summary("p"), "[Ready, Serving] Scheduling");
}

#[test]
fn an_orphaned_name_is_served_with_defaults_until_a_profile_or_no_pod_has_it() {
    let mut world = World::new(Policy::default());
    world.controller.adopt(["a".to_owned(), "b".to_owned()].into(), &mut world.engine);
    world.apply("a", numbered(1));
    assert_eq!(world.running(), [("a", 1), ("b", 100)]);
    world.controller.adopt(BTreeSet::new(), &mut world.engine);
    assert_eq!(world.running(), [("a", 1)]);
}

#[test]
fn the_status_follows_the_release_but_is_not_rewritten_for_a_crd_that_drops_it() {
    let mut world = World::new(Policy::default());
    world.release = Some(Release::V1_35);
    world.apply("a", json!({}));
    assert_eq!(world.status("a").kubernetes_version.as_deref(), Some("1.35"));
    world.release = Some(Release::V1_36);
    assert_eq!(world.publish(None), 1);
    assert_eq!(world.status("a").kubernetes_version.as_deref(), Some("1.36"));

    world.objects.get_mut("a").unwrap()["status"]["kubernetesVersion"].take();
    world.observe(Event::Apply(world.object("a")));
    assert_eq!(world.publish(None), 0);
}
