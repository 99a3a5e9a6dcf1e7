//! The plugins that profiles can name.

use std::{collections::BTreeMap, fmt, sync::Arc};

use berth_crds::{
    Catalog,
    resolved::{ExtensionPoint, Profile},
};

use super::{Plugin, PluginError};

type Factory = dyn Fn(&Profile) -> Result<Box<dyn Plugin>, PluginError> + Send + Sync;

/// The plugins that an engine can run. The default holds the built-in ones.
#[derive(Clone)]
pub struct Registry {
    factories: BTreeMap<String, Arc<Factory>>,
    catalog: Catalog,
}

/// A plugin of a profile could not be built.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("initializing plugin {plugin:?}: {cause}")]
#[non_exhaustive]
pub struct ProfileError {
    /// The plugin's name.
    pub plugin: String,
    /// What it objects to.
    pub cause: PluginError,
}

impl Registry {
    /// One that has the code of no plugin yet.
    pub(crate) fn empty() -> Self {
        Self { factories: BTreeMap::new(), catalog: Catalog::default() }
    }

    /// Adds a plugin that can run at `points`, in place of any other of that name.
    ///
    /// `build` makes an instance for a profile. The plugin's own arguments are in
    /// `profile.args.custom`, under its name.
    pub fn add<P: Plugin + 'static>(
        &mut self,
        name: &str,
        points: &[ExtensionPoint],
        build: impl Fn(&Profile) -> Result<P, PluginError> + Send + Sync + 'static,
    ) -> &mut Self {
        self.catalog.add(name, points);
        self.provide(name, build)
    }

    /// Supplies the code of a plugin that the API's catalog already lists.
    pub(crate) fn provide<P: Plugin + 'static>(
        &mut self,
        name: &str,
        build: impl Fn(&Profile) -> Result<P, PluginError> + Send + Sync + 'static,
    ) -> &mut Self {
        self.factories.insert(name.into(), Arc::new(move |profile| Ok(Box::new(build(profile)?))));
        self
    }

    /// The names and extension points against which a profile is validated.
    pub fn catalog(&self) -> Catalog {
        self.catalog.clone()
    }

    pub(super) fn build(
        &self,
        name: &str,
        profile: &Profile,
    ) -> Result<Box<dyn Plugin>, ProfileError> {
        let factory =
            self.factories.get(name).ok_or_else(|| PluginError::new("it is not registered"));
        factory
            .and_then(|build| build(profile))
            .map_err(|cause| ProfileError { plugin: name.into(), cause })
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.factories.keys()).finish()
    }
}
