//! Collects the warnings about a cluster, without repeating one for every object.

use std::collections::BTreeMap;

use crate::files::Message;

/// Warnings, of which only the first on each topic is located, and the others are counted.
#[derive(Default)]
pub(crate) struct Warnings(BTreeMap<String, (Message, usize)>);

impl Warnings {
    pub(super) fn add(&mut self, topic: &str, message: impl FnOnce() -> Message) {
        match self.0.get_mut(topic) {
            Some((_, more)) => *more += 1,
            None => drop(self.0.insert(topic.to_owned(), (message(), 0))),
        }
    }

    pub(crate) fn into_messages(self) -> impl Iterator<Item = Message> {
        self.0.into_values().map(|(mut message, more)| {
            if more > 0 {
                message.text += &format!(" (and {more} more like it)");
            }
            message
        })
    }
}
