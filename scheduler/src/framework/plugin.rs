//! What a plugin is asked, and what it can answer.

use std::time::Duration;

use super::{Advice, Attempt, Candidate, Change, PluginError, Scores, Severity, Sieve};
use crate::{
    ApiRequest, NodeId, NodeSet, Note, Outcome, Pod, Symbol, Time, View,
    cluster::{Cluster, ObjectChange},
};

/// A scheduling plugin. Each profile that enables it has an instance of its own.
///
/// Implement the methods of the extension points for which it is [registered](crate::Registry::add).
/// One pod is tried at a time, so what [`pre_filter`](Self::pre_filter) and
/// [`pre_score`](Self::pre_score) work out about it can be kept in `self` for the calls up to and
/// including [`reserve`](Self::reserve). Every other method must do without that.
#[expect(unused_variables, reason = "the names document the methods")]
pub trait Plugin {
    /// PreEnqueue: keeps a pod out of the queue, with a reason, until a change may have cured that.
    fn pre_enqueue(&self, pod: &Pod, view: View<'_>) -> Result<(), String> {
        Ok(())
    }

    /// QueueSort: pods of a higher rank go first, and equals in the order of their arrival.
    #[doc(alias = "QueueSort")]
    fn rank(&self, pod: &Pod) -> i64 {
        0
    }

    /// What [`filter`](Self::filter) and [`score`](Self::score) depend on, which decides whether
    /// their results are cached.
    fn reads(&self) -> Reads {
        Reads::Anything
    }

    /// Whether the pods on a node, or those nominated to it, can change what [`filter`](Self::filter)
    /// says of it. If not, preemption does not ask again for each victim that it tries to spare.
    fn filter_reads_pods(&self) -> bool {
        true
    }

    /// PreFilter: looks at the pod once, before any node.
    ///
    /// It also runs when a profile enables only the filter. [`PreFilter::Only`] and
    /// [`PreFilter::Reject`] then count as [`PreFilter::Run`].
    fn pre_filter(&mut self, pod: &Pod, view: View<'_>) -> Result<PreFilter, PluginError> {
        Ok(PreFilter::Run)
    }

    /// Filter: takes out of `sieve` the nodes on which the pod cannot run.
    ///
    /// An attempt may call it many times: again to learn the reasons, and for single nodes with pods
    /// added or removed in `view`.
    fn filter(&self, pod: &Pod, view: View<'_>, sieve: &mut Sieve<'_>) -> Result<(), PluginError> {
        Ok(())
    }

    /// PostFilter: tries to make room for a pod that no node takes.
    fn post_filter(&self, attempt: &Attempt<'_>) -> Result<PostFilter, PluginError> {
        Ok(PostFilter::Pass(String::new()))
    }

    /// PreScore: looks at the pod and the nodes that passed. It runs whenever the score is enabled.
    fn pre_score(
        &mut self,
        pod: &Pod,
        view: View<'_>,
        nodes: &NodeSet,
    ) -> Result<PreScore, PluginError> {
        Ok(PreScore::Run)
    }

    /// Score: gives each of [`Scores::nodes`] from 0 to 100. A node that is left out gets 0.
    fn score(&self, pod: &Pod, view: View<'_>, scores: &mut Scores<'_>) -> Result<(), PluginError> {
        Ok(())
    }

    /// For `berth explain`, a sentence on what is behind a node's score. [`score`](Self::score) has
    /// just run.
    fn describe_score(&self, pod: &Pod, view: View<'_>, node: NodeId) -> Option<String> {
        None
    }

    /// Reserve: sets aside what the pod needs on the chosen node.
    ///
    /// It is also called in trials, which a gang needs before it starts and when it is explained, and
    /// [`unreserve`](Self::unreserve) then follows. What the two [send](Placement::send) in a trial is
    /// dropped.
    fn reserve(&mut self, placement: &mut Placement<'_>) -> Result<(), Halt> {
        Ok(())
    }

    /// Gives back whatever [`reserve`](Self::reserve) set aside, which may be nothing, when the
    /// attempt fails or the pod goes away before it is bound.
    fn unreserve(&mut self, placement: &mut Placement<'_>) {}

    /// Permit: allows, delays or refuses the binding. Other pods are tried while it waits.
    fn permit(
        &mut self,
        placement: &mut Placement<'_>,
        resumed: Resumed,
    ) -> Result<Progress, Halt> {
        Ok(Progress::Done)
    }

    /// PreBind: prepares what must exist before the binding. Other pods are tried while it waits.
    fn pre_bind(
        &mut self,
        placement: &mut Placement<'_>,
        resumed: Resumed,
    ) -> Result<Progress, Halt> {
        Ok(Progress::Done)
    }

    /// Bind: the request that binds the pod in this plugin's own way, or `None` to leave the pod to
    /// the next binder. After the last, the pod gets an ordinary Binding.
    fn bind(&self, pod: &Pod, node: &str) -> Option<ApiRequest> {
        None
    }

    /// PostBind: learns that the pod is bound.
    fn post_bind(&mut self, placement: &mut Placement<'_>) {}

    /// Says why it rejects [`Advice::nodes`], or gates the pod. Unless it gates the pod, its
    /// [`pre_filter`](Self::pre_filter) has just run.
    fn advise(&self, pod: &Pod, view: View<'_>, advice: &mut Advice<'_>) {}

    /// Whether this change can matter to any pod. It spares asking
    /// [`may_be_cured_by`](Self::may_be_cured_by) about each waiting pod.
    #[doc(alias = "EventsToRegister")]
    fn heeds(&self, change: &Change<'_>) -> bool {
        true
    }

    /// The queueing hint: whether a pod that this plugin rejected, gated or keeps waiting may get past
    /// it after this change, which `view` already shows.
    ///
    /// Answer false only when certain. In particular, a node that is added must wake the pod unless
    /// this plugin rejects it.
    #[doc(alias = "QueueingHint")]
    fn may_be_cured_by(&self, pod: &Pod, view: View<'_>, change: &Change<'_>) -> bool {
        true
    }
}

/// What a plugin's verdict on a node depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reads {
    /// The pod's demands (requests, priority, tolerations, affinity, ports and images, but not its
    /// name, labels or annotations), that node and the pods on it. A score must not be normalised.
    /// Results are then shared between replicas, and redone only for nodes that changed.
    OneNode,
    /// As `OneNode` for the filter, while the score may depend on anything.
    OneNodeToFilter,
    /// Anything. Nothing is cached.
    Anything,
}

/// The answer of [`Plugin::pre_filter`].
#[derive(Debug)]
#[non_exhaustive]
pub enum PreFilter {
    /// Run the filter.
    Run,
    /// The filter has nothing to say about this pod, also in a preemption dry run.
    Skip,
    /// Only these nodes are worth filtering.
    Only(NodeSet),
    /// No node takes the pod, for this reason.
    Reject(Severity, String),
}

/// The answer of [`Plugin::pre_score`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PreScore {
    /// Run the score.
    Run,
    /// Do not run the score: every node gets 0.
    Skip,
}

/// The answer of [`Plugin::post_filter`]. Each text is added to the pod's message.
#[derive(Debug)]
#[non_exhaustive]
pub enum PostFilter {
    /// Evict these victims, and hold their node for the pod.
    Preempt(Candidate),
    /// This plugin cannot help; ask the next.
    Pass(String),
    /// As `Pass`, and a node that is held for the pod is released.
    PassAndRelease(String),
    /// As `Pass`, and this request is sent, with nobody waiting for its outcome.
    PassAndWrite(String, ApiRequest),
    /// Nothing can help; ask no other plugin.
    Stop(String),
}

/// A pod that has been given a node and is on its way to being bound.
pub struct Placement<'a> {
    pub(crate) pod: &'a Pod,
    pub(crate) node: &'a Symbol,
    pub(crate) now: Time,
    pub(crate) cluster: &'a mut Cluster,
    pub(crate) output: &'a mut PluginOutput,
}

/// What plugins have done through a [`Placement`] that others must learn of. A trial drops it.
#[derive(Default)]
pub(crate) struct PluginOutput {
    /// The requests to send, with nobody waiting for their outcomes.
    pub(crate) writes: Vec<ApiRequest>,
    /// The volumes and devices that were given back.
    pub(crate) changes: Vec<ObjectChange>,
    /// The Events to record.
    pub(crate) notes: Vec<Note>,
    pub(crate) device_waits: Vec<DeviceWait>,
}

impl PluginOutput {
    pub(crate) fn is_empty(&self) -> bool {
        let Self { writes, changes, notes, device_waits } = self;
        writes.is_empty() && changes.is_empty() && notes.is_empty() && device_waits.is_empty()
    }
}

/// A wait for one device's binding conditions that has ended, for the metrics.
pub(crate) struct DeviceWait {
    pub(crate) profile: Symbol,
    pub(crate) driver: Symbol,
    pub(crate) status: &'static str,
    pub(crate) took: Duration,
}

impl Placement<'_> {
    /// The pod, which already counts on its node.
    pub fn pod(&self) -> &Pod {
        self.pod
    }

    /// The node's name. The node may have been deleted since it was chosen.
    pub fn node_name(&self) -> &str {
        self.node
    }

    /// The cluster.
    pub fn view(&self) -> View<'_> {
        self.cluster.view()
    }

    /// Sends a request with nobody waiting for its outcome, as [`Plugin::unreserve`] may need to.
    pub fn send(&mut self, request: ApiRequest) {
        self.output.writes.push(request);
    }
}

/// Why a plugin is being called at Permit or PreBind.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub enum Resumed {
    /// The pod has just reached it.
    Start,
    /// Its [`Progress::Write`] was answered.
    Answered(Outcome),
    /// It waits, and a change came for which [`Plugin::may_be_cured_by`] was true.
    Changed,
    /// Its wait is over. It cannot wait again.
    TimedOut,
}

/// How far a plugin is at Permit or PreBind.
#[derive(Debug)]
#[non_exhaustive]
pub enum Progress {
    /// The pod may go on.
    Done,
    /// Send this request, and call again with its outcome.
    Write(ApiRequest),
    /// Call again after a change. The first wait sets the deadline, at Permit 15 minutes at most.
    Wait(Duration),
}

/// Why a pod that was given a node does not get it. Everything reserved for it is given back.
#[derive(Debug)]
#[non_exhaustive]
pub enum Halt {
    /// The pod is unschedulable, for this reason, until [`Plugin::may_be_cured_by`] is true. If the
    /// cluster changed while it was suspended, it is tried again after its backoff in any case.
    ///
    /// As in kube-scheduler, no other node is tried before then. So an objection to one node belongs
    /// in [`Plugin::filter`].
    Rejected(String),
    /// Something went wrong.
    Failed(PluginError),
}

impl From<PluginError> for Halt {
    fn from(error: PluginError) -> Self {
        Self::Failed(error)
    }
}
