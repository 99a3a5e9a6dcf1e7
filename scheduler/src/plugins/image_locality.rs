//! Prefers nodes that already hold a pod's images.

use smallvec::SmallVec;

use crate::{Behavior, Plugin, PluginError, Pod, Reads, Scores, View};

const MIB: i64 = 1024 * 1024;
/// A node that holds fewer bytes of the pod's images than this scores 0.
const LEAST: i64 = 23 * MIB;
/// Having this much for each container earns the full score.
const MOST_PER_CONTAINER: i64 = 1000 * MIB;

pub(super) struct ImageLocality;

impl Plugin for ImageLocality {
    /// It also reads how many nodes hold an image, but caches start afresh when that changes.
    fn reads(&self) -> Reads {
        Reads::OneNode
    }

    fn score(&self, pod: &Pod, view: View<'_>, scores: &mut Scores<'_>) -> Result<(), PluginError> {
        let counts_volumes = view.release().has(Behavior::ScoresImageVolumes);
        let mounted = if counts_volumes { &*pod.shape.volume_images } else { &[] };
        let held = pod
            .shape
            .images
            .iter()
            .chain(mounted)
            .filter_map(|name| view.cluster.index.images.get(name));
        // A rare image counts for less, or its few nodes would draw every pod that uses it.
        let scaled_sizes: SmallVec<[_; 4]> = held
            .map(|image| {
                let spread = image.nodes.len() as f64 / view.cluster.node_count() as f64;
                (&image.nodes, (image.size as f64 * spread) as i64)
            })
            .collect();
        if scaled_sizes.iter().fold(0i64, |sum, (_, size)| sum.saturating_add(*size.max(&0)))
            <= LEAST
        {
            return Ok(());
        }
        view.charge(scaled_sizes.len() * scores.nodes().len() / 2)?;
        let most = MOST_PER_CONTAINER * pod.shape.images.len().max(1) as i64;
        scores.set_each(|node| {
            let present = scaled_sizes.iter().filter(|(nodes, _)| nodes.contains(node));
            let size = present.fold(0i64, |sum, (_, size)| sum.saturating_add(*size));
            (i64::from(Scores::MAX) * (size.clamp(LEAST, most) - LEAST) / (most - LEAST)) as i32
        });
        Ok(())
    }
}
