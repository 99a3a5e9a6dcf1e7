//! A value within a workload's JSON, together with the path that an error about it names.

use berth_crds::{Cause, FieldError, FieldPath};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::files::place::field_path;

#[derive(Clone)]
pub(crate) struct Field<'a> {
    /// Null if the field is absent.
    pub(crate) value: &'a Value,
    pub(crate) path: FieldPath,
}

impl<'a> Field<'a> {
    pub(crate) fn root(value: &'a Value) -> Self {
        Self { value, path: FieldPath::default() }
    }

    /// The field at `a.b.c` below this one.
    pub(crate) fn at(&self, dotted: &str) -> Self {
        dotted.split('.').fold(self.clone(), |parent, name| parent.child(name))
    }

    /// As [`Self::at`], where `*` stands for each item of a list or each value of a map. Absent
    /// fields are left out.
    pub(crate) fn each(&self, dotted: &str) -> Vec<Self> {
        dotted.split('.').fold(vec![self.clone()], |parents, step| {
            let children = parents.iter().flat_map(|parent| match (step, parent.value) {
                ("*", Value::Array(items)) => (items.iter().enumerate())
                    .map(|(index, value)| Self { value, path: parent.path.index(index) })
                    .collect(),
                ("*", Value::Object(fields)) => fields.keys().map(|it| parent.child(it)).collect(),
                _ => vec![parent.child(step)],
            });
            children.filter(Self::is_given).collect()
        })
    }

    fn child(&self, name: &str) -> Self {
        Self { value: &self.value[name], path: self.path.field(name) }
    }

    pub(crate) fn is_given(&self) -> bool {
        !self.value.is_null()
    }

    /// `None` if the field is absent.
    pub(crate) fn parse<T: DeserializeOwned>(&self) -> Result<Option<T>, FieldError> {
        serde_path_to_error::deserialize(self.value).map_err(|error| {
            let path = [self.path.segments(), field_path(error.path()).segments()].concat();
            FieldPath::from_iter(path).error(Cause::Other(error.inner().to_string()))
        })
    }

    pub(crate) fn count_or(&self, default: u64) -> Result<u64, FieldError> {
        Ok(self.parse()?.unwrap_or(default))
    }

    pub(crate) fn error(&self, cause: impl Into<String>) -> FieldError {
        self.path.clone().error(Cause::Other(cause.into()))
    }
}
