//! The one reader of users' files.
//!
//! ```text
//! paths ──► sources ──► documents ──► objects
//!           (text)      (JSON, YAML)  (a List gives its items, one at a time)
//! ```
//!
//! Each object comes out as JSON with its [`Place`]. Lines are not tracked while reading: a place
//! finds the line of a field afterwards, which only a message ever needs. So a file costs its text
//! and one object at a time, however many it holds.

mod aliases;
pub(crate) mod cluster;
#[cfg(test)]
mod coverage;
mod dump;
mod envelope;
#[cfg(test)]
mod fuzzing;
mod helm;
pub(crate) mod keep;
mod manifest;
mod message;
mod objects;
mod outline;
mod place;
pub(crate) mod profiles;
pub(crate) mod queues;
mod source;
mod syntax;

use std::{error::Error, path::Path, sync::Arc};

use berth_crds::FieldPath;
use berth_scheduler::{Profile, Registry};

pub(crate) use self::{
    manifest::Manifest,
    message::{Message, printable},
    place::{Place, field},
};
use self::{manifest::Visit, source::Source};

/// The field of a snapshot's `List` that holds its cluster's version.
pub(crate) const VERSION_FIELD: &str = "kubernetesVersion";

/// Reads files, folders and `-` in the order given, and stops at the first error.
pub(crate) fn read(paths: &[impl AsRef<Path>], visit: Visit) -> Result<(), Message> {
    source::open_all(paths).try_for_each(|source| syntax::read(&Arc::new(source?), visit))
}

/// The profile in a file that must hold one and no more, with the name of its object.
pub(crate) fn only_profile(
    path: &Path,
    registry: &Registry,
) -> Result<(String, Profile), Box<dyn Error>> {
    let mut found = Vec::new();
    read(&[path], &mut |manifest| {
        found.extend(profiles::check(&manifest, registry));
        Ok(())
    })?;
    let Ok([checked]) = <[_; 1]>::try_from(found) else {
        return Err(format!("{} must hold exactly one SchedulerProfile", path.display()).into());
    };
    let lines = |errors: Vec<Message>| {
        errors.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
    };
    Ok((checked.name, checked.profile.map_err(lines)?))
}

/// Reads on past a file that has an error, and gives the errors of all.
pub(crate) fn read_all(paths: &[impl AsRef<Path>], visit: Visit) -> Vec<Message> {
    let read = |source: Result<Source, _>| syntax::read(&Arc::new(source?), visit);
    source::open_all(paths).map(read).filter_map(Result::err).collect()
}

/// Reads objects that come from no file. `name` stands for one in messages.
fn read_text(name: &str, text: String, visit: Visit) -> Result<(), Message> {
    let source = Source::new(name.to_owned(), text, source::Lines::After(0));
    syntax::read(&Arc::new(source), visit)
}

/// Reads the objects in `text`, the value of the field at `path`: a file inside a ConfigMap.
pub(crate) fn read_embedded(
    place: &Place,
    path: &FieldPath,
    text: &str,
    visit: Visit,
) -> Result<(), Message> {
    syntax::read(&Arc::new(place.embed(path, text)), visit)
}
