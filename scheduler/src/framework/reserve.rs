//! Reserve, Unreserve and PostBind: the extension points after the choice of a node that cannot wait.

use berth_crds::resolved::ExtensionPoint;

use super::{CycleError, Halt, Placement, PluginId, PluginSet, Rejection};

/// A [`Halt`], with the plugin that answered it.
pub(crate) enum Halted {
    Rejected(Rejection),
    Failed(CycleError),
}

impl PluginSet {
    /// After an error the caller must call [`Self::unreserve`], for the plugins that came earlier.
    pub(crate) fn reserve(&mut self, placement: &mut Placement<'_>) -> Result<(), Halted> {
        const POINT: ExtensionPoint = ExtensionPoint::Reserve;
        for at in 0..self.weighted(POINT).len() {
            let (id, _) = self.weighted(POINT)[at];
            self.get_mut(id).reserve(placement).map_err(|halt| self.halted(POINT, id, halt))?;
        }
        Ok(())
    }

    /// What was reserved last is given back first.
    pub(crate) fn unreserve(&mut self, placement: &mut Placement<'_>) {
        for at in (0..self.weighted(ExtensionPoint::Reserve).len()).rev() {
            let (id, _) = self.weighted(ExtensionPoint::Reserve)[at];
            self.get_mut(id).unreserve(placement);
        }
    }

    pub(crate) fn post_bind(&mut self, placement: &mut Placement<'_>) {
        for at in 0..self.weighted(ExtensionPoint::PostBind).len() {
            let (id, _) = self.weighted(ExtensionPoint::PostBind)[at];
            self.get_mut(id).post_bind(placement);
        }
    }

    pub(crate) fn halted(&self, point: ExtensionPoint, id: PluginId, halt: Halt) -> Halted {
        match halt {
            Halt::Rejected(reason) => {
                Halted::Rejected(Rejection { plugin: self.name(id).clone(), reason: reason.into() })
            }
            Halt::Failed(error) => Halted::Failed(self.error(point, id, error)),
        }
    }
}
