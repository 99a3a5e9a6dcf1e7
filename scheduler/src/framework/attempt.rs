//! What a PostFilter plugin is given.

use std::{cell::RefCell, collections::BTreeSet, sync::Arc};

use super::{
    Candidate, CycleError, Diagnosis, Examined, NodeStatus, PluginError, Rejection, SavedSurveys,
    Severity,
};
use crate::{
    NodeId, NodeSet, Pod, Profile, Symbol, Time, View,
    cluster::{Cluster, Overlay, Removals},
    extender::Plan,
};

/// An attempt in which no node took the pod, and the means to try nodes again without some pods.
pub struct Attempt<'a> {
    pub(super) pod: &'a Pod,
    pub(super) cluster: &'a Cluster,
    pub(crate) profile: &'a Profile,
    pub(super) nominated: Option<&'a Symbol>,
    /// The victims that the same plan evicts for other pods.
    pub(crate) earlier_victims: Option<&'a Removals>,
    pub(super) surveys: Option<&'a SavedSurveys>,
    /// Whether an extender is asked about the candidates, and may add victims.
    pub(crate) has_preempting_extender: bool,
    /// The preemptions that extenders have allowed so far.
    pub(crate) allowed_plans: &'a [Plan],
    pub(super) now: Time,
    pub(super) random: u64,
    pub(super) diagnosis: &'a Diagnosis,
    pub(super) dry_runner: &'a dyn DryRunner,
    pub(super) state: RefCell<PostFilterState>,
}

/// The cycle's plugins, as far as an attempt needs them. Plugins are given the attempt, so it cannot
/// name their type without an import cycle.
pub(super) trait DryRunner {
    /// Whether the overlay's node passes all filters.
    fn passes(&self, overlay: Overlay<'_>, why: Option<&mut Diagnosis>)
    -> Result<bool, CycleError>;

    /// The same for a node that has passed them under another overlay.
    fn passes_again(&self, overlay: Overlay<'_>) -> Result<bool, CycleError>;

    fn read_one_node(&self) -> bool;

    fn reached(&self, plugin: &str) -> bool;
}

/// What the cycle learns from PostFilter, beside its answers.
#[derive(Default)]
pub(super) struct PostFilterState {
    /// The plugins that stood in the way of a dry run. Their hints may show that preemption now works.
    pub(super) rejectors: BTreeSet<Symbol>,
    pub(super) alternatives: Vec<Candidate>,
    /// The nodes on which a victim policy forbids what extenders have allowed.
    pub(super) vetoed: NodeSet,
    surveys_begun: usize,
    /// Whether dry runs take the devices of the pods that they remove to be free.
    frees_devices: bool,
}

impl<'a> Attempt<'a> {
    /// The pod.
    pub fn pod(&self) -> &'a Pod {
        self.pod
    }

    /// The cluster.
    pub fn view(&self) -> View<'a> {
        self.cluster.view()
    }

    /// When the attempt began.
    pub fn now(&self) -> Time {
        self.now
    }

    /// A random number from the engine's seed, the same throughout the attempt.
    pub fn random(&self) -> u64 {
        self.random
    }

    /// The node that is held for the pod since an earlier preemption.
    pub fn nominated_node(&self) -> Option<NodeId> {
        self.cluster.id(self.nominated?)
    }

    /// Why a node was rejected.
    pub fn rejections(&self, node: NodeId) -> impl Iterator<Item = &'a Rejection> {
        self.diagnosis.rejections_of(node)
    }

    /// Whether evicting pods could overturn a node's rejection.
    pub fn severity(&self, node: NodeId) -> Severity {
        if self.diagnosis.unresolvable.contains(node) {
            Severity::Unresolvable
        } else {
            Severity::Resolvable
        }
    }

    /// The nodes whose rejection evicting pods could overturn.
    pub fn resolvable_nodes(&self) -> NodeSet {
        let mut nodes = self.view().nodes().clone();
        nodes.subtract(&self.diagnosis.unresolvable);
        nodes
    }

    /// The dry run: whether `node` would take the pod once `removed`, which are pods of that node,
    /// are gone. Every filter runs, with and without the pods that are nominated to the node.
    pub fn fits_without(&self, node: NodeId, removed: &[Arc<Pod>]) -> Result<bool, PluginError> {
        self.dry_run(Overlay::without(node, removed), |it| self.dry_runner.passes(it, None))
    }

    /// As [`Self::fits_without`], for a node that has just been found to fit without other pods.
    pub(crate) fn still_fits_without(
        &self,
        node: NodeId,
        removed: &[Arc<Pod>],
    ) -> Result<bool, PluginError> {
        self.dry_run(Overlay::without(node, removed), |it| self.dry_runner.passes_again(it))
    }

    /// Whether the pod's filters all read [one node](crate::Reads::OneNode) alone.
    pub(crate) fn filters_read_one_node(&self) -> bool {
        self.dry_runner.read_one_node()
    }

    /// As [`Self::fits_without`], but it gives the reasons, of which there are none if the pod fits.
    pub fn rejections_without(
        &self,
        node: NodeId,
        removed: &[Arc<Pod>],
    ) -> Result<Vec<Rejection>, PluginError> {
        let diagnose = |overlay| {
            let mut why = Diagnosis::default();
            self.dry_run(overlay, |it| self.dry_runner.passes(it, Some(&mut why)))?;
            let rejections = Vec::from_iter(why.rejections.into_keys());
            self.note_rejectors(&rejections);
            Ok(rejections)
        };
        let overlay = Overlay::without(node, removed);
        let rejections = diagnose(overlay)?;
        let has_ports = |pod: &Pod| !pod.shape.host_ports.is_empty();
        let may_share = has_ports(self.pod()) && removed.iter().any(|pod| has_ports(pod));
        if rejections.is_empty() || !may_share {
            return Ok(rejections);
        }
        // kube-scheduler overlooks a port's second holder, and so names the next filter that fails.
        let theirs = diagnose(Overlay { frees_shared_ports: true, ..overlay })?;
        Ok(if theirs.is_empty() { rejections } else { theirs })
    }

    /// Lets the hints of the plugins behind these wake the pod.
    pub(crate) fn note_rejectors(&self, rejections: &[Rejection]) {
        let plugins = rejections.iter().map(|rejection| rejection.plugin.clone());
        self.state.borrow_mut().rejectors.extend(plugins);
    }

    fn dry_run(
        &self,
        overlay: Overlay<'_>,
        filter: impl FnOnce(Overlay<'_>) -> Result<bool, CycleError>,
    ) -> Result<bool, PluginError> {
        let passes = if self.state.borrow().frees_devices {
            let freed_devices = &self.cluster.devices_freed_by(overlay.removed);
            filter(Overlay { freed_devices, ..overlay })
        } else {
            filter(overlay)
        };
        passes.map_err(|error| PluginError::new(error.to_string()))
    }

    /// Has dry runs take removed pods' devices to be free, as they are some time after those have
    /// ended. Gives the nodes that this may open.
    pub(crate) fn count_on_victims_devices(&self) -> NodeSet {
        self.state.borrow_mut().frees_devices = self.pod.may_need_devices();
        self.nodes_without_devices()
    }

    pub(crate) fn nodes_without_devices(&self) -> NodeSet {
        let (mut nodes, rejections) = (NodeSet::new(), self.diagnosis.rejections.iter());
        let for_devices = rejections.filter(|(it, _)| it.plugin() == "DynamicResources");
        for_devices.for_each(|(_, rejected)| nodes.unite(rejected));
        nodes
    }

    /// Begins the cycle's next survey. Gives its number, and what earlier turns have examined for it.
    pub(crate) fn resume_survey(&self) -> (usize, Examined) {
        let number = self.state.borrow().surveys_begun;
        self.state.borrow_mut().surveys_begun += 1;
        let examined = self.surveys.map(|saved| saved.take(number)).unwrap_or_default();
        for (_, status) in examined.iter() {
            if let NodeStatus::StillUnfit(rejections) = status {
                self.note_rejectors(rejections);
            }
        }
        (number, examined)
    }

    /// Whether the next replica could use the survey.
    pub(crate) fn shares_survey(&self, examined: &Examined) -> bool {
        self.surveys.is_some_and(|saved| saved.wants(examined))
    }

    pub(crate) fn save_survey(&self, number: usize, examined: Examined) {
        if let Some(saved) = self.surveys {
            saved.put(number, examined);
        }
    }

    /// Names the candidates among which a plugin chose, since extenders may prefer another.
    pub(crate) fn offer_to_extenders(&self, candidates: impl IntoIterator<Item = Candidate>) {
        if self.has_preempting_extender {
            self.state.borrow_mut().alternatives.extend(candidates);
        }
    }

    /// The node of an extender's plan, and those of its victims that are still there, as they are now.
    pub(crate) fn victims_of(&self, plan: &Plan) -> Option<(NodeId, Vec<Arc<Pod>>)> {
        let node = self.cluster.id(&plan.node)?;
        let pods = self.cluster.pods_on(node);
        let as_it_is = |victim: &Arc<Pod>| {
            pods.iter().find(|pod| pod.key == victim.key && pod.uid == victim.uid)
        };
        Some((node, plan.victims.iter().filter_map(as_it_is).cloned().collect()))
    }

    /// Rules out the plan that extenders have allowed on a node.
    pub(crate) fn veto(&self, node: NodeId) {
        self.state.borrow_mut().vetoed.insert(node);
    }

    /// A PostFilter plugin's own reason against a node. That plugin's hints can then wake the pod.
    pub(crate) fn rejection(&self, plugin: &str, reason: &str) -> Rejection {
        self.state.borrow_mut().rejectors.insert(plugin.into());
        Rejection { plugin: plugin.into(), reason: reason.into() }
    }

    /// Whether PreFilter got as far as this plugin.
    pub(crate) fn reached(&self, plugin: &str) -> bool {
        self.dry_runner.reached(plugin)
    }
}
