//! The flights of a gang's members, which are bound together or turned back together.
//!
//! A binding cannot be undone. So a member that has passed PreBind is held until a quorum has, which
//! is at once unless a plugin keeps some of them waiting.

use berth_crds::resolved::ExtensionPoint;

use super::{Cause, Engine, Failure, Flight, Nomination, Retry};
use crate::{ObjectKey, plugins::coscheduling};

/// The stage of a flight that only waits for its gang.
const HELD: (ExtensionPoint, usize) = (ExtensionPoint::PreBind, usize::MAX);

impl Engine {
    pub(super) fn bind_or_hold(&mut self, mut flight: Flight) {
        let Some((gang, timeout)) = self.gang_timeout(&flight.pod) else {
            return self.bind(flight);
        };
        self.gangs.convoys.entry(gang).or_default().get_or_insert(self.now + timeout);
        flight.stage = HELD;
        self.flights.put(flight);
    }

    /// Returns whether any flight was turned back, which may have freed room.
    pub(super) fn steer_convoys(&mut self) -> bool {
        let gangs: Vec<_> = self.gangs.convoys.keys().cloned().collect();
        gangs.iter().filter(|gang| self.steer(gang)).count() > 0
    }

    fn steer(&mut self, gang: &ObjectKey) -> bool {
        let roster = self.cluster.gangs.roster(gang);
        let quorum = self.cluster.gang(gang).map_or(usize::MAX, |terms| terms.quorum);
        // By the label with which it took off: a member may have been relabelled since.
        let flights = self.flights.keys_where(|flight| {
            flight.pod.gang.as_deref() == Some(gang)
                && flight.stage.0 != ExtensionPoint::Bind
                && self.gang_args(&flight.pod).is_some()
        });
        let (held, slow): (Vec<_>, Vec<_>) =
            flights.into_iter().partition(|key| self.flights.all[key].stage == HELD);
        let deadline = self.gangs.convoys.get(gang).copied().flatten();

        let reason = match slow.first() {
            _ if roster.strength() < quorum => "it lost a member before it was bound".to_owned(),
            Some(slowest) if roster.strength().saturating_sub(slow.len()) < quorum => {
                if deadline.is_none_or(|deadline| deadline > self.now) {
                    for key in &held {
                        self.flights
                            .all
                            .entry(key.clone())
                            .and_modify(|it| it.was_suspended = true);
                    }
                    return false;
                }
                format!("pod {} was not ready to be bound in time", slowest.name())
            }
            _ => return self.release(gang, &held),
        };
        self.gangs.convoys.remove(gang);
        let message = format!("gang {gang} gave its room back: {reason}.");
        for key in held.iter().chain(&slow) {
            let Some(flight) = self.flights.take(key) else { continue };
            let cause =
                Cause::without_nodes(&coscheduling::NAME.into(), &reason, message.as_str().into());
            let (retry, nomination) = (Retry::AfterBackoff, Nomination::Clear);
            self.crash(flight, Failure { cause, retry, nomination });
        }
        true
    }

    /// Binds the held members, unless one has lost its node. That one is then turned back instead.
    fn release(&mut self, gang: &ObjectKey, held: &[ObjectKey]) -> bool {
        for key in held {
            let Some(flight) = self.flights.take(key) else { continue };
            match self.recheck(flight) {
                Some(flight) => self.flights.put(Flight { was_suspended: false, ..flight }),
                None => return true,
            }
        }
        self.gangs.convoys.remove(gang);
        for key in held {
            if let Some(flight) = self.flights.take(key) {
                self.bind(flight);
            }
        }
        false
    }
}
