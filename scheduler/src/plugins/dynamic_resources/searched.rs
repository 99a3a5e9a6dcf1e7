//! The nodes for which something that was worked out from their devices still holds.

use crate::{NodeId, NodeSet, PluginError, View};

const STEPS_PER_CHANGE: usize = 4;

#[derive(Default)]
pub(super) struct Searched {
    nodes: NodeSet,
    /// The revision of the devices' journal that has been followed.
    revision: u64,
}

impl Searched {
    /// Forgets the nodes whose devices have changed, and returns them.
    pub(super) fn take_changed(&mut self, view: View<'_>) -> Result<NodeSet, PluginError> {
        let journal = &view.devices().journal;
        let changed = match journal.changed_since(self.revision).filter(|_| !self.nodes.is_empty())
        {
            Some(names) => {
                view.charge(names.len() * STEPS_PER_CHANGE)?;
                self.nodes.take(&names.filter_map(|name| view.cluster.id(name)).collect())
            }
            None => std::mem::take(&mut self.nodes),
        };
        self.revision = journal.revision();
        Ok(changed)
    }

    pub(super) fn unknown_among(&self, nodes: &NodeSet) -> NodeSet {
        let mut unknown = nodes.clone();
        unknown.subtract(&self.nodes);
        unknown
    }

    /// A node's result has been saved, and took these steps.
    pub(super) fn add(
        &mut self,
        node: NodeId,
        steps: usize,
        view: View<'_>,
    ) -> Result<(), PluginError> {
        self.nodes.insert(node);
        view.note_progress();
        view.charge(steps)
    }
}
