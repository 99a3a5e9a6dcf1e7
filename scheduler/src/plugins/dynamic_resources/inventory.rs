//! How many devices the cluster has of a resource that queues count.

use super::{
    claims::compile,
    results::Failure,
    selection::Subject,
    steps::{SearchError, SearchSteps},
};
use crate::{
    PluginError, View,
    cluster::{Resource, SliceEntry},
};

/// The devices that one of the resource's classes selects, but for those of nodes that offer the
/// resource themselves. After an error, a later call gets further.
pub(crate) fn count_devices(resource: &Resource, view: View<'_>) -> Result<i128, PluginError> {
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
    let (slices, lacking) =
        (&view.devices().slices, view.not_offering(&resource.name, view.nodes()));
    let local = lacking.iter().flat_map(|node| slices.local_to(&view.node(node).name));
    let counts = local.chain(slices.shared()).map(count);
    counts.map(|count| count.or_else(|error| Failure::of(error).map(|_| 0))).sum()
}
