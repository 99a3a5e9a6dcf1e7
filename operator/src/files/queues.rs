//! Checks a SchedulerQueue in a file, as the API server would.

use berth_crds::{Cause, SchedulerQueue, check_queue};
use berth_scheduler::Kind;
use serde::de::DeserializeSeed;

use super::{Manifest, Message, envelope, place::field_path};

/// Also with a slip in its kind, which is then reported as that.
pub(super) fn is_queue(manifest: &Manifest) -> bool {
    let (kind, is_of_group) = (manifest.kind(), manifest.group() == Kind::SchedulerQueue.group());
    kind == Kind::SchedulerQueue.name() || is_of_group && kind.to_lowercase().contains("queue")
}

/// Everything that is wrong with a queue. Any other object gives `None`.
pub(crate) fn check(manifest: &Manifest) -> Option<Vec<Message>> {
    let (_, mut errors) =
        is_queue(manifest).then(|| envelope::check::<SchedulerQueue>(manifest))?;
    errors.extend(check_queue(&manifest.json["spec"]));
    let mut track = serde_path_to_error::Track::new();
    let tracked = serde_path_to_error::Deserializer::new(&manifest.json, &mut track);
    if errors.is_empty()
        && let Err(error) = Kind::SchedulerQueue.deserialize(tracked)
    {
        errors.push(field_path(&track.path()).error(Cause::Other(error.to_string())));
    }
    Some(envelope::locate(&manifest.place, errors))
}
