//! What a test acts on: an empty cluster of its own, with berth's CRD and roles installed.
//!
//! A control plane takes seconds to start, so tests borrow one from a pool and empty it afterwards.
//! Namespaces and Events stay, since no controller runs that would finish deleting them.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread::{panicking, sleep};
use std::time::{Duration, Instant};

use anyhow::Result;
use http::Method;
use serde_json::{Value, json};

use crate::api::unless_missing;
use crate::manifests::NAMESPACE;
use crate::objects::PROFILES;
use crate::programs::{kubernetes_version, reference_version};
use crate::{ControlPlane, Object, Watch, wait};

/// Bounds memory on machines with many cores.
const MAX_LEASES: usize = 4;

/// How long [`World::consistently`] looks: enough for a retry after the first backoff.
const OBSERVATION: Duration = Duration::from_secs(2);

static POOL: Mutex<Pool> = Mutex::new(Pool { idle: Vec::new(), leases: 0 });
static RETURNED: Condvar = Condvar::new();

struct Pool {
    idle: Vec<ControlPlane>,
    leases: usize,
}

/// A cluster for one test. Schedulers must be dropped before it, as they are when declared after it.
pub struct World {
    plane: Option<ControlPlane>,
    added: RefCell<Vec<Object>>,
    reusable: bool,
}

impl World {
    /// A cluster of the release under test.
    #[expect(clippy::new_without_default, reason = "it may start processes")]
    pub fn new() -> Self {
        Self::lease(&kubernetes_version())
    }

    /// As [`Self::new`], but never of a release older than those whose kube-scheduler berth decides as.
    pub fn reference() -> Self {
        Self::lease(&reference_version())
    }

    /// A cluster that no later test gets, for a test that changes what [`World::add`] cannot undo.
    pub fn disposable() -> Self {
        Self::new().discarded()
    }

    /// Makes this a cluster that no later test gets.
    pub fn discarded(mut self) -> Self {
        self.reusable = false;
        self
    }

    /// A cluster that is both [`World::disposable`] and of the [`World::reference`] release.
    pub fn disposable_reference() -> Self {
        let mut world = Self::reference();
        world.reusable = false;
        world
    }

    fn lease(version: &str) -> Self {
        let pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
        let mut pool = RETURNED
            .wait_while(pool, |pool| pool.leases >= MAX_LEASES)
            .unwrap_or_else(PoisonError::into_inner);
        pool.leases += 1;
        let plane = pool
            .idle
            .iter()
            .position(|plane| plane.version() == version)
            .map(|at| pool.idle.swap_remove(at));
        drop(pool);

        let mut world = Self { plane, added: RefCell::default(), reusable: true };
        if world.plane.is_none() {
            let plane = must(ControlPlane::start(version));
            must(plane.install_berth());
            world.plane = Some(plane);
        }
        world
    }

    /// Creates an object, which is deleted when the test ends, and returns it as it was stored.
    #[track_caller]
    pub fn add(&self, object: Object) -> Object {
        if object["kind"] == "Namespace" {
            return must(self.api().apply(&object));
        }
        let created = must(self.api().create(&object));
        self.adopt([object]);
        created
    }

    /// Creates objects in no particular order.
    #[track_caller]
    pub fn add_all(&self, objects: impl IntoIterator<Item = Object>) -> Vec<Object> {
        let objects: Vec<_> = objects.into_iter().collect();
        self.adopt(objects.clone());
        must(self.api().create_all(&objects));
        objects
    }

    /// Has objects that something else creates deleted when the test ends.
    pub fn adopt(&self, objects: impl IntoIterator<Item = Object>) {
        self.added.borrow_mut().extend(objects);
    }

    /// Sends a JSON merge patch.
    #[track_caller]
    pub fn patch(&self, object: &Object, change: Value) -> Object {
        must(self.api().patch(object, change))
    }

    /// Deletes an object at once.
    #[track_caller]
    pub fn delete(&self, object: &Object) {
        must(self.api().delete(object));
    }

    /// The object as it is now.
    #[track_caller]
    pub fn read(&self, object: &Object) -> Object {
        must(self.api().get(object)).unwrap_or_else(|| panic!("{} is gone", object.path()))
    }

    /// Whether the object has been deleted, or is being.
    #[track_caller]
    pub fn is_deleted(&self, object: &Object) -> bool {
        must(self.api().get(object)).is_none_or(|found| found.is_terminating())
    }

    /// Waits until `holds` does.
    #[track_caller]
    pub fn eventually(&self, what: &str, mut holds: impl FnMut() -> bool) {
        must(wait::until(what, || Ok(holds().then_some(()))));
    }

    /// Checks that `holds` does, for long enough that a scheduler would have acted.
    #[track_caller]
    pub fn consistently(&self, what: &str, mut holds: impl FnMut() -> bool) {
        let began = Instant::now();
        while began.elapsed() < OBSERVATION {
            sleep(Duration::from_millis(100));
            assert!(holds(), "did not stay true: {what}");
        }
    }

    /// The first state after `stored` of which `holds` is true, even if the object has changed again.
    #[track_caller]
    pub fn first_state(
        &self,
        stored: &Object,
        what: &str,
        holds: impl Fn(&Object) -> bool,
    ) -> Object {
        let mut watch = must(Watch::after(self.api(), stored));
        must(wait::until(what, || Ok(watch.next(wait::TIMEOUT)?.filter(&holds))))
    }

    /// Waits until the object is as `holds` wants it, and returns it.
    ///
    /// It polls, so the state must last until the test ends it. Otherwise use [`Self::first_state`].
    #[track_caller]
    pub fn wait_for(&self, object: &Object, what: &str, holds: impl Fn(&Object) -> bool) -> Object {
        let found = wait::until(what, || Ok(self.api().get(object)?.filter(&holds)));
        must(found.map_err(|error| {
            let last = self.read(object);
            error.context(format!(
                "{} (node {:?}) has the status {:#}",
                last.name(),
                last.node_name(),
                last["status"]
            ))
        }))
    }

    /// Waits until the pod is bound, and returns its node.
    #[track_caller]
    pub fn placed(&self, pod: &Object) -> String {
        let bound = self.wait_for(pod, "the pod is bound", |pod| pod.node_name().is_some());
        bound.node_name().unwrap_or_default().to_owned()
    }

    /// Waits until the pod is unschedulable with a message that holds `fragment`, and returns the message.
    #[track_caller]
    pub fn pending(&self, pod: &Object, fragment: &str) -> String {
        let decided =
            self.wait_for(pod, &format!("the pod is unschedulable with {fragment:?}"), |pod| {
                pod.node_name().is_some()
                    || pod.unschedulable_message().is_some_and(|message| message.contains(fragment))
            });
        assert_eq!(decided.node_name(), None, "{} was bound", pod.name());
        decided.unschedulable_message().unwrap_or_default().to_owned()
    }

    /// Checks that the pod is not bound, now or soon.
    #[track_caller]
    pub fn stays_unbound(&self, pod: &Object) {
        self.consistently(&format!("{} is unbound", pod.name()), || {
            self.read(pod).node_name().is_none()
        });
    }

    /// Waits until the profile's status speaks of its current spec and has `kind=status`. Returns the profile.
    #[track_caller]
    pub fn reports(&self, profile: &Object, kind: &str, status: &str) -> Object {
        self.wait_for(profile, &format!("the profile reports {kind}={status}"), |profile| {
            profile["status"]["observedGeneration"] == profile["metadata"]["generation"]
                && profile.condition(kind).is_some_and(|condition| condition["status"] == status)
        })
    }

    /// The Events about the object so far, as `events.k8s.io/v1` has them.
    #[track_caller]
    pub fn events(&self, about: &Object, reason: &str) -> Vec<Object> {
        let uid =
            about["metadata"]["uid"].as_str().expect("the object is one that the server returned");
        must(self.api().list(&format!(
            "/apis/events.k8s.io/v1/events?fieldSelector=regarding.uid%3D{uid},reason%3D{reason}"
        )))
    }

    /// Waits for an Event about the object, and returns it.
    #[track_caller]
    pub fn event(&self, about: &Object, reason: &str) -> Object {
        must(wait::until(&format!("{} has a {reason} Event", about.name()), || {
            Ok(self.events(about, reason).pop())
        }))
    }

    fn empty(&self) -> Result<()> {
        let (api, added) = (self.api(), self.added.take());
        let held = |object: &&Object| {
            object["kind"] == "ResourceClaim" || !object["metadata"]["finalizers"].is_null()
        };
        for object in added.iter().filter(held) {
            unless_missing(api.patch(object, json!({"metadata": {"finalizers": null}})))?;
        }
        api.delete_all(&added)?;
        for written_by_berth in [
            PROFILES,
            "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
            &format!("/apis/coordination.k8s.io/v1/namespaces/{NAMESPACE}/leases"),
            &format!("/api/v1/namespaces/{NAMESPACE}/secrets"),
        ] {
            api.request(Method::DELETE, written_by_berth, None)?;
        }
        Ok(())
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // A failed test may have left anything behind.
        let clean = self.reusable && !panicking() && self.empty().is_ok();
        let plane = self.plane.take().filter(|_| clean);
        let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
        pool.idle.extend(plane);
        pool.leases -= 1;
        RETURNED.notify_one();
    }
}

impl Deref for World {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        self.plane.as_ref().expect("only the destructor takes the control plane")
    }
}

impl DerefMut for World {
    fn deref_mut(&mut self) -> &mut ControlPlane {
        self.plane.as_mut().expect("only the destructor takes the control plane")
    }
}

#[track_caller]
fn must<T>(result: Result<T>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error:#}"),
    }
}
