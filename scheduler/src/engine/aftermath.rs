//! Tidies up after attempts that have ended: sends the writes that nobody waits for, and tells
//! waiting pods of the volumes and devices that were given back.

use super::{ApiRequest, Effect, Engine, Errand, Outcome};
use crate::{Change, Kind, ObjectKey};

impl Engine {
    pub(super) fn send_unawaited(&mut self, request: ApiRequest) {
        let ticket = self.issue(Errand::Unawaited);
        self.effects.push_back(Effect::Write { ticket, request });
    }

    pub(super) fn tidy_up(&mut self) {
        while let Some(request) = self.cluster.unsent.pop_front() {
            self.send_unawaited(request);
        }
        while let Some((kind, key)) = self.cluster.storage.take_news() {
            self.announce(&Change::Object { kind, key: &key });
        }
        while let Some(key) = self.cluster.devices.ledger.next_news() {
            self.announce(&Change::Object { kind: Kind::ResourceClaim, key: &key });
        }
    }

    /// Devices stay taken while their allocation may still land, even if its pod's flight has ended.
    pub(super) fn note_outcome(&mut self, pod: &ObjectKey, outcome: &Outcome) {
        if matches!(outcome, Outcome::Gone | Outcome::Failed(_)) {
            self.cluster.devices.ledger.forget_writes(|writer| writer == pod);
        }
    }

    /// No more writes go out, and no answer will be heard.
    pub(super) fn forget_writes(&mut self) {
        self.cluster.unsent.clear();
        self.cluster.devices.ledger.forget_writes(|_| true);
    }
}
