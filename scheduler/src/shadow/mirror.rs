//! An engine that only follows the cluster, and that can be shown another state of it for a moment.
//!
//! A transaction moves only pods. Another state may also differ in nodes, volumes or any other kind,
//! so the engine is given those versions as inputs, and then the true ones again.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    Engine, Input, Kind, Object, ObjectKey, Options, Pod, Profile, ProfileError, Registry, Symbol,
    Time, diagnostics::Rating, object::Record,
};

pub(super) type ObjectId = (Kind, ObjectKey);

/// A state of the cluster, as the objects in which it differs. `None` is one that does not exist.
pub(super) type Alternative = BTreeMap<ObjectId, Option<Record>>;

/// What one input has done to one object.
pub(super) struct ObjectUpdate {
    pub(super) id: ObjectId,
    pub(super) before: Option<Record>,
    pub(super) after: Option<Record>,
}

pub(super) struct Mirror {
    engine: Engine,
    now: Time,
}

impl Mirror {
    pub(super) fn new(registry: Registry, profile: &Profile) -> Result<Self, ProfileError> {
        let (mut engine, now) = (Engine::new(registry, Options::default()), Time::default());
        let mut profile = profile.clone();
        profile.extenders.clear();
        engine.set_profile(now, &profile)?;
        Ok(Self { engine, now })
    }

    pub(super) fn follow(&mut self, now: Time, input: Input) -> Option<ObjectUpdate> {
        self.now = now;
        let (Input::Applied(object) | Input::Deleted(object)) = &input else {
            self.handle(input);
            return None;
        };
        let id = (object.kind(), object.key.clone());
        let before = self.record(&id);
        self.handle(input);
        Some(ObjectUpdate { before, after: self.record(&id), id })
    }

    /// Calls `read` while the cluster is in another state.
    pub(super) fn supposing<T>(
        &mut self,
        alternative: Alternative,
        read: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let actual = self.swap(alternative);
        let result = read(self);
        self.swap(actual);
        result
    }

    pub(super) fn rate(&mut self, pod: &Pod, node: Option<&Symbol>) -> Option<Rating> {
        self.engine.rate(self.now, pod, node)
    }

    pub(super) fn node_count(&self) -> usize {
        self.engine.view().cluster.node_count()
    }

    pub(super) fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.engine.pods()
    }

    /// A finished pod is known only if it is in a gang.
    pub(super) fn pod(&self, key: &ObjectKey) -> Option<&Arc<Pod>> {
        self.engine.latest_pod(key).or_else(|| self.engine.view().cluster.gangs.member(key))
    }

    /// Whether the pod may need a kind that cannot be read. The engine would reject it for that alone.
    pub(super) fn lacks_objects_for(&self, pod: &Pod) -> bool {
        let is_out = |kind: Kind| self.engine.view().cluster.objects.outage(kind).is_some();
        let mut device_kinds = Kind::ALL.iter().filter(|kind| kind.group() == "resource.k8s.io");
        let has_claims = !pod.claims.is_empty() || pod.names_extended_claim;
        pod.gang.as_ref().is_some_and(|gang| is_out(gang.api.kind()))
            || has_claims && device_kinds.any(|kind| is_out(*kind))
    }

    fn record(&self, (kind, key): &ObjectId) -> Option<Record> {
        let cluster = self.engine.view().cluster;
        match kind {
            Kind::Pod => self.pod(key).cloned().map(Record::Pod),
            Kind::Node => Some(Record::Node(cluster.node(cluster.id(&key.name().into())?).clone())),
            _ => cluster.objects.get(*kind, &key.namespace, &key.name).cloned(),
        }
    }

    /// Puts the cluster in another state, and returns the one that it was in.
    fn swap(&mut self, mut state: Alternative) -> Alternative {
        for (id, record) in &mut state {
            let object = |record| Object::simulated(id.1.clone(), record);
            let wanted = std::mem::replace(record, self.record(id));
            match (wanted, record) {
                (Some(wanted), _) => self.handle(Input::Applied(object(wanted))),
                (None, Some(known)) => self.handle(Input::Deleted(object(known.clone()))),
                (None, None) => {}
            }
        }
        state
    }

    fn handle(&mut self, input: Input) {
        self.engine.handle(self.now, input);
        // Even without a step the engine records some Events, which must not pile up.
        while self.engine.poll_effect().is_some() {}
    }
}
