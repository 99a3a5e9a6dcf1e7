//! Plays the API server: keeps objects, carries out effects, and emits watch events.

use std::collections::{BTreeMap, VecDeque};

use berth_crds::DecisionRecord;
use berth_scheduler::{
    ApiRequest, Condition, Effect, Input, Kind, Nomination, Note, ObjectKey, Outcome, Pod, Ticket,
    extender::{Call, Reply},
};
use serde_json::json;

use super::Manifest;

/// What sort of request an effect is. A new effect needs an arm here and in [`Server::serve`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Verb {
    Bind,
    SetStatus,
    Evict,
    Record,
    Write,
    /// A question to the extender at this place in its profile's spec.
    Consult(usize),
    BindThrough,
}

/// Plays every extender.
pub(crate) type Script = Box<dyn FnMut(&Call) -> Result<Reply, String>>;

/// An effect's verb, and its ticket if it wants an answer.
pub(crate) fn classify(effect: &Effect) -> (Verb, Option<Ticket>) {
    match effect {
        Effect::Bind { ticket, .. } | Effect::BindWithRecord { ticket, .. } => {
            (Verb::Bind, Some(*ticket))
        }
        Effect::SetStatus { .. } => (Verb::SetStatus, None),
        Effect::Evict { ticket, .. } => (Verb::Evict, Some(*ticket)),
        Effect::Record(_) => (Verb::Record, None),
        Effect::Write { ticket, .. } => (Verb::Write, Some(*ticket)),
        Effect::Consult { ticket, call } => (Verb::Consult(call.extender.index), Some(*ticket)),
        Effect::BindThrough { ticket, .. } => (Verb::BindThrough, Some(*ticket)),
        other => panic!("the simulated server does not know {other:?}"),
    }
}

#[derive(Default)]
pub(crate) struct Server {
    objects: BTreeMap<(Kind, ObjectKey), Manifest>,
    revision: u64,
    /// Watch events that have not been sent yet.
    pub(super) events: VecDeque<(Kind, Input)>,
    /// The Events that were recorded.
    pub(crate) notes: Vec<Note>,
    /// The names of the pods that were bound, in order.
    pub(crate) bound: Vec<String>,
    /// The names of the pods whose binding came too late, in order.
    pub(crate) not_bound: Vec<String>,
    /// The names of the pods that were evicted, in order.
    pub(crate) evicted: Vec<String>,
    /// The requests of plugins, in order.
    pub(crate) writes: Vec<ApiRequest>,
    pub(crate) extenders: Option<Script>,
    /// The questions that reached extenders, in order.
    pub(crate) calls: Vec<Call>,
}

impl Server {
    pub(crate) fn get(&self, kind: Kind, key: &ObjectKey) -> Option<&Manifest> {
        self.objects.get(&(kind, key.clone()))
    }

    pub(crate) fn list(&self, kind: Kind) -> impl Iterator<Item = &Manifest> {
        let from = self.objects.range((kind, ObjectKey::new("", ""))..);
        from.take_while(move |((other, _), _)| *other == kind).map(|(_, object)| object)
    }

    /// Creates an object, or replaces it under the UID that it has.
    pub(crate) fn apply(&mut self, object: Manifest) {
        self.revision += 1;
        let (kind, key) = (object.kind(), object.key());
        let known = self.get(kind, &key).map(|old| old.text("/metadata/uid"));
        let uid = match (object.text("/metadata/uid"), known) {
            ("", None) => format!("uid-{}", self.revision),
            ("", Some(uid)) | (uid, _) => uid.to_owned(),
        };
        let object =
            object.metadata(json!({"uid": uid, "resourceVersion": self.revision.to_string()}));
        self.events.push_back((kind, Input::Applied(object.decode())));
        self.objects.insert((kind, key), object);
    }

    pub(crate) fn delete(&mut self, kind: Kind, key: &ObjectKey) {
        if let Some(object) = self.objects.remove(&(kind, key.clone())) {
            self.events.push_back((kind, Input::Deleted(object.decode())));
        }
    }

    /// Carries out an effect, and returns its answer if it wants one.
    pub(crate) fn serve(&mut self, effect: Effect) -> Option<Input> {
        match effect {
            Effect::Bind { ticket, pod, node } | Effect::BindThrough { ticket, pod, node, .. } => {
                Some(self.answer_binding(ticket, &pod, &node, None))
            }
            Effect::BindWithRecord { ticket, pod, node, decision } => {
                Some(self.answer_binding(ticket, &pod, &node, Some(&decision)))
            }
            Effect::SetStatus { pod, condition, nomination } => {
                self.set_status(&pod, condition, nomination);
                None
            }
            Effect::Evict { ticket, victim, .. } => {
                Some(Input::Answered(ticket, self.evict(&victim)))
            }
            Effect::Record(note) => {
                self.notes.push(note);
                None
            }
            Effect::Write { ticket, request } => Some(Input::Answered(ticket, self.write(request))),
            Effect::Consult { ticket, call } => {
                let reply = self.extenders.as_mut().expect("the test plays the extenders")(&call);
                self.calls.push(call);
                Some(Input::Replied(ticket, reply))
            }
            other => panic!("the simulated server does not know {other:?}"),
        }
    }

    /// The stored pod, unless another has taken its name.
    pub(crate) fn stored(&self, pod: &Pod) -> Option<&Manifest> {
        self.get(Kind::Pod, pod.key()).filter(|stored| stored.text("/metadata/uid") == pod.uid())
    }

    fn answer_binding(
        &mut self,
        ticket: Ticket,
        pod: &Pod,
        node: &str,
        record: Option<&str>,
    ) -> Input {
        let outcome = self.bind(pod, node, record);
        self.not_bound.extend((outcome != Outcome::Done).then(|| pod.name().into()));
        Input::Answered(ticket, outcome)
    }

    fn bind(&mut self, pod: &Pod, node: &str, record: Option<&str>) -> Outcome {
        let Some(stored) = self.stored(pod).cloned() else { return Outcome::Gone };
        match stored.node_name() {
            Some(other) if other == node => Outcome::Done,
            Some(_) => Outcome::Gone,
            None if stored.is_terminating() => Outcome::Failed("the pod is being deleted".into()),
            None => {
                let scheduled = json!({"type": "PodScheduled", "status": "True"});
                let annotate = |pod: Manifest, record| {
                    pod.metadata(json!({"annotations": {DecisionRecord::ANNOTATION: record}}))
                };
                let stored = record.into_iter().fold(stored, annotate);
                self.apply(stored.on(node).with_condition(scheduled));
                self.bound.push(pod.name().into());
                Outcome::Done
            }
        }
    }

    fn set_status(&mut self, pod: &Pod, condition: Option<Condition>, nomination: Nomination) {
        let Some(mut stored) = self.stored(pod).filter(|it| it.node_name().is_none()).cloned()
        else {
            return;
        };
        if let Some(condition) = condition {
            stored = stored.with_condition(json!({
                "type": "PodScheduled",
                "status": "False",
                "reason": condition.reason.as_str(),
                "message": condition.message,
                "lastTransitionTime": condition.last_transition.to_timestamp(),
            }));
        }
        self.apply(match nomination {
            Nomination::Keep => stored,
            Nomination::Set(node) => stored.status(json!({"nominatedNodeName": node.as_str()})),
            Nomination::Clear => stored.status(json!({"nominatedNodeName": null})),
        });
    }

    fn evict(&mut self, victim: &Pod) -> Outcome {
        let Some(stored) = self.stored(victim).cloned() else { return Outcome::Gone };
        let lingers = stored.0["spec"]["terminationGracePeriodSeconds"].as_u64() > Some(0)
            && stored.node_name().is_some();
        let mark = json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"});
        self.apply(stored.with_condition(mark).terminating());
        if !lingers {
            self.delete(Kind::Pod, victim.key());
        }
        self.evicted.push(victim.name().into());
        Outcome::Done
    }

    /// Creates or deletes a resource claim, or applies a merge patch to an object of a followed kind.
    /// Any other request just succeeds.
    fn write(&mut self, request: ApiRequest) -> Outcome {
        self.writes.push(request.clone());
        if request.body["kind"] == "ResourceClaim" {
            self.apply(Manifest(request.body));
            return Outcome::Done;
        }
        if request.body["kind"] == "Eviction" {
            let named = |field: &str| request.body["metadata"][field].as_str().unwrap();
            let key = ObjectKey::new(named("namespace"), named("name"));
            let Some(stored) = self.get(Kind::Pod, &key).cloned() else { return Outcome::Gone };
            if stored.0["metadata"]["uid"] != request.body["deleteOptions"]["preconditions"]["uid"]
            {
                return Outcome::Conflict;
            }
            self.evicted.push(stored.name().into());
            self.apply(stored.terminating());
            return Outcome::Done;
        }
        let Some((kind, key)) = target(&request.path).filter(|_| request.method != "POST") else {
            return Outcome::Done;
        };
        let Some(stored) = self.get(kind, &key).cloned() else { return Outcome::Gone };
        let is_stale = |field: &str| {
            let expected = &request.body["metadata"][field];
            !expected.is_null() && *expected != stored.0["metadata"][field]
        };
        if is_stale("resourceVersion") || is_stale("uid") {
            return Outcome::Conflict;
        }
        let mut patch = request.body;
        // The only strategic patch that a plugin sends: it takes a pod out of a claim's consumers.
        if let Some(consumers) = patch.pointer_mut("/status/reservedFor")
            && consumers[0]["$patch"] == "delete"
        {
            let before = stored.0["status"]["reservedFor"].as_array().into_iter().flatten();
            *consumers = before.filter(|it| it["uid"] != consumers[0]["uid"]).cloned().collect();
        }
        let is_deletion = request.method == "DELETE";
        let may_remove = is_deletion || patch["metadata"]["finalizers"].is_array();
        let changed = if is_deletion { stored.terminating() } else { stored.merged(patch) };
        if may_remove
            && changed.is_terminating()
            && changed.0["metadata"]["finalizers"][0].is_null()
        {
            self.delete(kind, &key);
        } else {
            self.apply(changed);
        }
        Outcome::Done
    }
}

/// The object that a path names, with or without a subresource.
fn target(path: &str) -> Option<(Kind, ObjectKey)> {
    Kind::ALL.iter().find_map(|kind| {
        let (_, rest) = path.split_once(&format!("/{}/", kind.api_version()))?;
        let (namespace, plural, name) = match rest.split('/').collect::<Vec<_>>()[..] {
            ["namespaces", namespace, plural, name, ..] => (namespace, plural, name),
            [plural, name, ..] => ("", plural, name),
            _ => return None,
        };
        (plural == kind.plural()).then(|| (*kind, ObjectKey::new(namespace, name)))
    })
}
