//! Collects the warnings about a cluster, without repeating one for every object.

use std::collections::BTreeMap;

use crate::files::Message;

/// Warnings, of which only the first on each topic is located, and the others are counted.
#[derive(Default)]
pub(crate) struct Warnings {
    by_topic: BTreeMap<String, (Message, usize)>,
    /// While a change is read, which fails on whatever the API server would refuse.
    pub(super) is_strict: bool,
}

impl Warnings {
    pub(super) fn add(&mut self, topic: &str, message: impl FnOnce() -> Message) {
        match self.by_topic.get_mut(topic) {
            Some((_, more)) => *more += 1,
            None => drop(self.by_topic.insert(topic.to_owned(), (message(), 0))),
        }
    }

    /// For what the API server would refuse. It is an error in a change, and otherwise a warning.
    pub(super) fn refuse(
        &mut self,
        topic: &str,
        message: impl FnOnce() -> Message,
    ) -> Result<(), Message> {
        if self.is_strict {
            return Err(message());
        }
        self.add(topic, message);
        Ok(())
    }

    pub(crate) fn into_messages(self) -> impl Iterator<Item = Message> {
        self.by_topic.into_values().map(|(mut message, more)| {
            if more > 0 {
                message.text += &format!(" (and {more} more like it)");
            }
            message
        })
    }
}
