//! One profile's plugins, built from its arguments, and the order in which they run.

use berth_crds::resolved::{ExtensionPoint, Profile};

use super::{CycleError, Plugin, PluginError, ProfileError, Registry};
use crate::{Pod, Symbol, View, object::GangApi};

/// The plugin that filters first in every profile. No spec can name it, so none can disable it.
pub(crate) const MANDATORY_FILTER: &str = "UnreadablePods";

/// The plugin that keeps SchedulerQueues to their limits, in the same way.
pub(crate) const QUOTA_PLUGIN: &str = "SchedulerQueue";

/// A plugin's place among those of its profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PluginId(u32);

impl PluginId {
    pub(super) fn index(self) -> usize {
        self.0 as usize
    }
}

pub(crate) struct PluginSet {
    instances: Vec<Instance>,
    /// By extension point, each plugin with its weight.
    order: Vec<Vec<(PluginId, i32)>>,
    pre_filters: Vec<(PluginId, bool)>,
}

struct Instance {
    name: Symbol,
    plugin: Box<dyn Plugin>,
}

impl PluginSet {
    pub(super) fn new(registry: &Registry, profile: &Profile) -> Result<Self, ProfileError> {
        let mut built = Self { instances: Vec::new(), order: Vec::new(), pre_filters: Vec::new() };
        for (point, enabled) in &profile.plugins {
            for entry in enabled {
                let id = built
                    .find(&entry.name)
                    .map_or_else(|| built.add(registry, &entry.name, profile), Ok)?;
                built.order_at(*point).push((id, entry.weight));
            }
        }
        let filter = built.add(registry, MANDATORY_FILTER, profile)?;
        let native_gangs = built.add(registry, GangApi::Native.plugin(), profile)?;
        let quota = built.add(registry, QUOTA_PLUGIN, profile)?;
        built.order_at(ExtensionPoint::Filter).splice(..0, [(filter, 0), (quota, 0)]);
        built.order_at(ExtensionPoint::PreFilter).extend([(native_gangs, 0), (quota, 0)]);
        let listed = || built.at(ExtensionPoint::PreFilter);
        let unlisted = built.at(ExtensionPoint::Filter).filter(|id| listed().all(|it| it != *id));
        built.pre_filters =
            listed().map(|id| (id, true)).chain(unlisted.map(|id| (id, false))).collect();
        Ok(built)
    }

    fn order_at(&mut self, point: ExtensionPoint) -> &mut Vec<(PluginId, i32)> {
        self.order.resize_with(self.order.len().max(point as usize + 1), Vec::new);
        &mut self.order[point as usize]
    }

    fn add(
        &mut self,
        registry: &Registry,
        name: &str,
        profile: &Profile,
    ) -> Result<PluginId, ProfileError> {
        self.instances.push(Instance { name: name.into(), plugin: registry.build(name, profile)? });
        Ok(PluginId(self.instances.len() as u32 - 1))
    }

    pub(crate) fn find(&self, name: &str) -> Option<PluginId> {
        let at = self.instances.iter().position(|instance| instance.name == *name)?;
        Some(PluginId(at as u32))
    }

    pub(super) fn len(&self) -> usize {
        self.instances.len()
    }

    pub(crate) fn name(&self, id: PluginId) -> &Symbol {
        &self.instances[id.index()].name
    }

    pub(crate) fn get(&self, id: PluginId) -> &dyn Plugin {
        &*self.instances[id.index()].plugin
    }

    pub(crate) fn get_mut(&mut self, id: PluginId) -> &mut dyn Plugin {
        &mut *self.instances[id.index()].plugin
    }

    /// The plugins whose `pre_filter` is called, each with whether the profile enables it there. The
    /// others are filters, which need the call all the same.
    pub(super) fn pre_filters(&self) -> &[(PluginId, bool)] {
        &self.pre_filters
    }

    pub(super) fn weighted(&self, point: ExtensionPoint) -> &[(PluginId, i32)] {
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

    #[cold]
    pub(super) fn error(
        &self,
        point: ExtensionPoint,
        id: PluginId,
        error: PluginError,
    ) -> CycleError {
        let plugin = self.name(id).clone();
        match point {
            ExtensionPoint::Filter => CycleError::Filter { plugin, error },
            point => CycleError::Plugin { point, plugin, error },
        }
    }
}
