//! What goes into the engine, and what comes out.

pub mod extender;
mod outbox;

use std::sync::Arc;

use self::extender::{Call, Extender, Reply};
pub(crate) use self::outbox::{Outbox, Purpose};
use crate::{Condition, Kind, Object, Pod, Release, Symbol};

/// Something that happened.
#[derive(Debug)]
#[non_exhaustive]
pub enum Input {
    /// An object was listed, added or updated.
    Applied(Object),
    /// An object was deleted.
    Deleted(Object),
    /// All objects of a kind are about to be applied.
    ListStarted(Kind),
    /// They have been. Those that were not among them are gone.
    ListFinished(Kind),
    /// An [optional](Kind::is_optional) kind cannot be read, for this reason. What is known of it
    /// may be stale or incomplete, so the pods that need it wait, and are given the reason.
    Unavailable(Kind, String),
    /// The kind is up to date again.
    Available(Kind),
    /// The cluster is of this release. If that is news, every pod that waits is tried again.
    Release(Release),
    /// An effect was carried out, or could not be.
    Answered(Ticket, Outcome),
    /// An extender has replied to [`Effect::Consult`], or has failed to for this reason.
    Replied(Ticket, Result<Reply, String>),
}

/// Ties an [`Outcome`] to its [`Effect`]. The answer to an attempt that has ended is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(u64);

/// How a write ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It took effect.
    Done,
    /// Its object is deleted or replaced or, for a binding, bound elsewhere. The watch will tell.
    Gone,
    /// Its object has changed since it was read. Only for [`Effect::Write`].
    Conflict,
    /// It did not take effect, for this reason. For a binding, this must be certain: the room is
    /// given to other pods.
    Failed(String),
}

/// Something that the engine wants done.
#[derive(Debug)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the variants' comments cover their fields")]
pub enum Effect {
    /// Bind a pod to a node, and answer.
    Bind { ticket: Ticket, pod: Arc<Pod>, node: Symbol },
    /// Patch a pending pod's status. A later patch for the same pod may be merged with this one.
    SetStatus { pod: Arc<Pod>, condition: Option<Condition>, nomination: Nomination },
    /// Mark a pod on `node` as preempted, delete it, record that in an Event, and answer.
    Evict { ticket: Ticket, victim: Arc<Pod>, preemptor: Arc<Pod>, node: Symbol },
    /// Record an Event.
    Record(Note),
    /// Send a plugin's request to the API server, and answer.
    Write { ticket: Ticket, request: ApiRequest },
    /// Ask an extender, and answer with [`Input::Replied`].
    Consult { ticket: Ticket, call: Call },
    /// Have an extender bind a pod to a node, and answer as for [`Effect::Bind`].
    BindThrough { ticket: Ticket, pod: Arc<Pod>, node: Symbol, extender: Arc<Extender> },
    /// As [`Effect::Bind`], for a profile that explains its placements. The Binding is to have
    /// `decision` as its annotation [`ANNOTATION`](berth_crds::DecisionRecord::ANNOTATION), which
    /// the API server copies to the pod.
    BindWithRecord { ticket: Ticket, pod: Arc<Pod>, node: Symbol, decision: Arc<str> },
}

/// What becomes of a pod's `status.nominatedNodeName`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Nomination {
    /// It stays as it is.
    Keep,
    /// It names this node.
    Set(Symbol),
    /// It is removed.
    Clear,
}

/// An Event about a pod.
#[derive(Clone, Debug)]
#[doc(alias = "Event")]
#[non_exhaustive]
pub struct Note {
    /// The pod.
    pub regarding: Arc<Pod>,
    /// The scheduler name of the profile that reports it.
    pub profile: Symbol,
    /// Whether its type is `Warning`, not `Normal`.
    pub warning: bool,
    /// Such as `Scheduled`.
    pub reason: &'static str,
    /// Such as `Binding`.
    pub action: &'static str,
    /// The text, which may be longer than an Event can hold.
    pub message: Arc<str>,
    /// The value for the Event's annotation [`ANNOTATION`](berth_crds::DecisionRecord::ANNOTATION).
    pub decision: Option<Arc<str>>,
    /// Whether it says how things stand, and not what has happened. If the pod has an Event with
    /// the same reason and text, even from another process, that one is to be renewed instead.
    pub is_standing: bool,
}

impl Note {
    /// The Event of a victim on `node`. If `is_explained`, a sentence on who needed its room follows
    /// kube-scheduler's words, which names the preemptor only within its own namespace.
    pub fn preempted(victim: &Arc<Pod>, preemptor: &Pod, node: &str, is_explained: bool) -> Self {
        let mut message = format!("Preempted by pod {} on node {node}", preemptor.uid);
        if is_explained {
            message += &format!(". {}", Self::who_needed_room(victim, preemptor));
        }
        let note = Self::normal(victim, "Preempted", "Preempting", message);
        Self { profile: preemptor.shape.scheduler_name.clone(), ..note }
    }

    pub(crate) fn who_needed_room(victim: &Pod, preemptor: &Pod) -> String {
        let (own, theirs) = (victim.priority(), preemptor.priority());
        if victim.key.namespace != preemptor.key.namespace {
            let rank =
                if theirs > own { format!(", with a priority above {own},") } else { "".into() };
            return format!("A pod of another namespace{rank} needed its room.");
        }
        let workload = preemptor.workload().map(|(kind, name)| format!(" of {kind} {name}"));
        // Between queues it is not priority that counts.
        let rank = (theirs > own).then(|| format!(", with priority {theirs} against {own}"));
        let (workload, rank) = (workload.unwrap_or_default(), rank.unwrap_or_default());
        format!("Pod {}{workload} needed its room{rank}.", preemptor.name())
    }

    pub(crate) fn normal(
        pod: &Arc<Pod>,
        reason: &'static str,
        action: &'static str,
        message: impl Into<Arc<str>>,
    ) -> Self {
        let profile = pod.shape.scheduler_name.clone();
        Self {
            regarding: pod.clone(),
            profile,
            warning: false,
            reason,
            action,
            message: message.into(),
            decision: None,
            is_standing: false,
        }
    }

    pub(crate) fn warning(
        pod: &Arc<Pod>,
        reason: &'static str,
        message: impl Into<Arc<str>>,
    ) -> Self {
        Self { warning: true, ..Self::normal(pod, reason, "Scheduling", message) }
    }
}

/// A write to the API server.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ApiRequest {
    /// `POST`, `PATCH` or `DELETE`.
    pub method: &'static str,
    /// From the server's root, such as `/api/v1/persistentvolumes/data`.
    pub path: String,
    /// The body's media type.
    pub content_type: &'static str,
    /// The body.
    pub body: serde_json::Value,
}

impl ApiRequest {
    /// Creates an object or a subresource.
    pub fn create(path: String, body: serde_json::Value) -> Self {
        Self { method: "POST", path, content_type: "application/json", body }
    }

    /// A JSON merge patch. With a `metadata.resourceVersion` it applies only to that version.
    pub fn merge_patch(path: String, body: serde_json::Value) -> Self {
        Self { method: "PATCH", path, content_type: "application/merge-patch+json", body }
    }

    /// A patch that merges the lists of a built-in kind item by item.
    pub(crate) fn strategic_merge_patch(path: String, body: serde_json::Value) -> Self {
        let content_type = "application/strategic-merge-patch+json";
        Self { content_type, ..Self::merge_patch(path, body) }
    }
}
