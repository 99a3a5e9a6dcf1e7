//! Gets the record of a decision onto its pod, and into the Event that outlives the pod.

use berth_crds::DecisionRecord;
use serde_json::json;

use super::cycle::Binder;
use crate::{
    ApiRequest, Pod, Ticket,
    framework::Record,
    intern::Map,
    io::{Outbox, Purpose},
};

/// The records of the bindings that await an answer. They are kept apart from the binding cycles,
/// which the watch often ends before the answer comes.
#[derive(Default)]
pub(super) struct SentRecords(Map<Ticket, Sent>);

struct Sent {
    record: Record,
    /// Only berth's own Binding can carry it, not an extender's or a plugin's.
    is_in_binding: bool,
}

impl SentRecords {
    pub(super) fn add(&mut self, ticket: Ticket, record: Option<Record>, binder: &Binder) {
        let is_in_binding = *binder == Binder::Default;
        self.0.extend(record.map(|record| (ticket, Sent { record, is_in_binding })));
    }

    /// The record of a binding that has succeeded. It is written now if the binding did not carry it.
    pub(super) fn bound(
        &mut self,
        ticket: Ticket,
        pod: &Pod,
        outbox: &mut Outbox,
    ) -> Option<Record> {
        let Sent { record, is_in_binding } = self.0.remove(&ticket)?;
        if !is_in_binding {
            // The status takes annotations too, so berth needs no right to edit pods.
            let path = format!("/api/v1/namespaces/{}/pods/{}/status", pod.namespace(), pod.name());
            let annotations = json!({DecisionRecord::ANNOTATION: &*record});
            let patch = json!({"metadata": {"uid": pod.uid(), "annotations": annotations}});
            outbox.write(Purpose::Unawaited, ApiRequest::merge_patch(path, patch));
        }
        Some(record)
    }

    pub(super) fn forget(&mut self, ticket: Ticket) {
        self.0.remove(&ticket);
    }
}
