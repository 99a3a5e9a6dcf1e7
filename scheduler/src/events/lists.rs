//! Finds the objects that were deleted while their watch was down: those that a new list lacks.

use crate::{Kind, Object, ObjectKey, intern::Map, state::State};

/// For each kind that is being listed, the objects seen so far. Pods are too many for that, and
/// carry a mark instead.
#[derive(Default)]
pub(crate) struct Lists(Map<Kind, Map<ObjectKey, ()>>);

impl Lists {
    pub(super) fn start(&mut self, kind: Kind, state: &mut State) {
        self.0.insert(kind, Map::default());
        if kind == Kind::Pod {
            state.pods.mark_all_unlisted();
        }
    }

    pub(super) fn see(&mut self, object: &Object) {
        if let Some(seen) = self.0.get_mut(&object.kind()).filter(|_| object.kind() != Kind::Pod) {
            seen.insert(object.key.clone(), ());
        }
    }

    /// The known objects that the list did not show, sorted.
    pub(super) fn finish(&mut self, kind: Kind, state: &State) -> Vec<ObjectKey> {
        let Some(seen) = self.0.remove(&kind) else { return Vec::new() };
        let cluster = &state.cluster;
        let mut gone: Vec<_> = match kind {
            Kind::Pod => {
                let unlisted = state.pods.iter().filter(|known| !known.listed);
                unlisted.map(|known| known.pod.key.clone()).collect()
            }
            Kind::Node => {
                cluster.nodes.iter().map(|id| ObjectKey::new("", cluster.node(id).name())).collect()
            }
            _ => cluster.objects.keys(kind).collect(),
        };
        gone.retain(|key| !seen.contains_key(key));
        gone.sort_unstable();
        gone
    }
}
