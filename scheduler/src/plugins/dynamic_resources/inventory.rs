//! How many devices there are of a resource that queues count.

use super::{
    claims::compile,
    results::Failure,
    selection::Subject,
    steps::{SearchError, SearchSteps},
};
use crate::{
    PluginError, View,
    cluster::{DeviceHolder, Resource, SliceEntry},
};

/// A holder's devices that one of the resource's classes selects. A node that offers the resource
/// itself has none. After an error, a later call gets further.
pub(crate) fn count_devices(
    holder: &DeviceHolder,
    resource: &Resource,
    view: View<'_>,
) -> Result<i128, PluginError> {
    let mut usable = Vec::new();
    for class in &resource.classes {
        usable.extend(compile(&class.selectors, view)?.is_none().then_some(class));
    }
    if usable.is_empty() {
        return Ok(0);
    }
    let count = |entry: &SliceEntry| -> Result<i128, SearchError> {
        let (steps, mut count) = (&mut SearchSteps::most(), 0);
        for at in 0..entry.slice.devices.len() {
            for class in &usable {
                if matches!(Subject { entry, at, view }.passes(&class.selectors, steps)?, Ok(true))
                {
                    count += 1;
                    break;
                }
            }
        }
        Ok(count)
    };
    let (cluster, slices) = (view.cluster, &view.devices().slices);
    let lacks_it = |node| cluster.node(node).allocatable.get(&resource.name) == 0;
    let entries = match holder {
        DeviceHolder::Node(name) if cluster.id(name).is_some_and(lacks_it) => slices.local_to(name),
        DeviceHolder::Node(_) => &[],
        DeviceHolder::Shared => slices.shared(),
    };
    let counts = entries.iter().map(count);
    counts.map(|count| count.or_else(|error| Failure::of(error).map(|_| 0))).sum()
}
