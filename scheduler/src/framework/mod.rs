//! The contract between the engine and its plugins, and a profile's plugins put to work.

mod advice;
mod adviser;
mod attempt;
mod cache;
mod change;
mod cycle;
mod diagnosis;
mod extended;
mod filtering;
mod opinion;
mod peaks;
mod plugin;
mod probe;
mod registry;
mod scores;
mod scoring;
mod sieve;
mod transcript;

use std::sync::Arc;

use berth_crds::resolved::{Extender, ExtensionPoint, Profile};

pub use self::{
    advice::Advice,
    attempt::Attempt,
    change::Change,
    diagnosis::{Rejection, Severity},
    plugin::{
        Halt, Placement, Plugin, PluginError, PostFilter, PreFilter, PreScore, Progress, Reads,
        Resumed,
    },
    registry::{ProfileError, Registry},
    scores::Scores,
    sieve::Sieve,
};
pub(crate) use self::{
    advice::{Remedy, counted, listed},
    adviser::{Adviser, open_nodes, partition},
    cycle::{Decision, Refusal, Turn, pick},
    diagnosis::Diagnosis,
    extended::Step,
    opinion::Opinion,
    probe::{Probe, Timing},
    scores::{Tier, bounds, whole},
    transcript::Transcript,
};
use self::{cache::ShapeCache, scoring::Buffers};
use crate::{Pod, Symbol, View};

/// A plugin's place among those of its profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PluginId(usize);

/// A profile's plugins, built from its arguments, and the order in which they run.
pub(crate) struct Plugins {
    instances: Vec<Instance>,
    /// By extension point, each plugin with its weight.
    order: Vec<Vec<(PluginId, i32)>>,
    /// The plugins at PreFilter, whose verdicts count, and then the other filters.
    preparers: Vec<(PluginId, bool)>,
    /// The filters that have something to say about the pod being tried, in order.
    active_filters: Vec<PluginId>,
    /// The plugins whose PreFilter has seen the pod being tried.
    prepared: Vec<PluginId>,
}

struct Instance {
    name: Symbol,
    plugin: Box<dyn Plugin>,
}

impl Plugins {
    fn new(registry: &Registry, profile: &Profile) -> Result<Self, ProfileError> {
        let mut built = Self {
            instances: Vec::new(),
            order: Vec::new(),
            preparers: Vec::new(),
            active_filters: Vec::new(),
            prepared: Vec::new(),
        };
        for (point, enabled) in &profile.plugins {
            built.order.resize_with(*point as usize + 1, Vec::new);
            for entry in enabled {
                let id = built
                    .find(&entry.name)
                    .map_or_else(|| built.add(registry, &entry.name, profile), Ok)?;
                built.order[*point as usize].push((id, entry.weight));
            }
        }
        let listed = || built.at(ExtensionPoint::PreFilter);
        let unlisted = built.at(ExtensionPoint::Filter).filter(|id| listed().all(|it| it != *id));
        built.preparers =
            listed().map(|id| (id, true)).chain(unlisted.map(|id| (id, false))).collect();
        Ok(built)
    }

    fn add(
        &mut self,
        registry: &Registry,
        name: &str,
        profile: &Profile,
    ) -> Result<PluginId, ProfileError> {
        self.instances.push(Instance { name: name.into(), plugin: registry.build(name, profile)? });
        Ok(PluginId(self.instances.len() - 1))
    }

    pub(crate) fn find(&self, name: &str) -> Option<PluginId> {
        self.instances.iter().position(|instance| instance.name == *name).map(PluginId)
    }

    pub(crate) fn name(&self, id: PluginId) -> &Symbol {
        &self.instances[id.0].name
    }

    pub(crate) fn get(&self, id: PluginId) -> &dyn Plugin {
        &*self.instances[id.0].plugin
    }

    pub(crate) fn get_mut(&mut self, id: PluginId) -> &mut dyn Plugin {
        &mut *self.instances[id.0].plugin
    }

    fn weighted(&self, point: ExtensionPoint) -> &[(PluginId, i32)] {
        self.order.get(point as usize).map_or(&[], Vec::as_slice)
    }

    /// The plugins that run at `point`, in order.
    pub(crate) fn at(
        &self,
        point: ExtensionPoint,
    ) -> impl DoubleEndedIterator<Item = PluginId> + use<'_> {
        self.weighted(point).iter().map(|(id, _)| *id)
    }

    /// For loops that need each plugin mutably, and so cannot hold on to [`Self::at`].
    pub(crate) fn nth(&self, point: ExtensionPoint, n: usize) -> Option<PluginId> {
        self.weighted(point).get(n).map(|(id, _)| *id)
    }

    /// The first plugin that keeps a pod out of the queue, and why.
    pub(crate) fn gate(&self, pod: &Pod, view: View<'_>) -> Option<(PluginId, String)> {
        self.at(ExtensionPoint::PreEnqueue)
            .find_map(|id| Some((id, self.get(id).pre_enqueue(pod, view).err()?)))
    }

    pub(crate) fn rank(&self, pod: &Pod) -> i64 {
        self.nth(ExtensionPoint::QueueSort, 0).map_or(0, |id| self.get(id).rank(pod))
    }

    /// A plugin's error in kube-scheduler's words.
    pub(crate) fn failure(
        &self,
        point: ExtensionPoint,
        id: PluginId,
        error: &PluginError,
    ) -> String {
        match point {
            ExtensionPoint::Filter => format!("running {:?} filter plugin: {error}", self.name(id)),
            _ => format!("running {point:?} plugin {:?}: {error}", self.name(id)),
        }
    }
}

/// What decides where one profile's pods go.
pub(crate) struct Framework {
    pub(crate) profile: Profile,
    pub(crate) plugins: Plugins,
    extenders: Vec<Arc<Extender>>,
    cache: ShapeCache,
    buffers: Buffers,
    /// Where the next search begins when not all nodes are scored.
    search_start: usize,
}

impl Framework {
    pub(crate) fn new(registry: &Registry, profile: &Profile) -> Result<Self, ProfileError> {
        Ok(Self {
            profile: profile.clone(),
            plugins: Plugins::new(registry, profile)?,
            extenders: profile.extenders.iter().cloned().map(Arc::new).collect(),
            cache: ShapeCache::default(),
            buffers: Buffers::default(),
            search_start: 0,
        })
    }
}
