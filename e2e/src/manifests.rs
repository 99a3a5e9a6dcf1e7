//! The repository's YAML, read as it stands.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::Object;

/// Where the kustomize base installs the operator.
pub const NAMESPACE: &str = "berth-system";

/// The account that the operator runs as.
pub const SERVICE_ACCOUNT: &str = "berth";

/// Resolves a path that is relative to the repository's root.
pub fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(relative)
}

/// The objects in a stream of YAML documents.
pub fn parse(yaml: &str) -> Result<Vec<Object>> {
    let documents: Vec<Object> = serde_saphyr::from_multiple(yaml)?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

/// The objects in a file of the repository, or in the `.yaml` files of one of its folders.
pub fn read(relative: &str) -> Result<Vec<Object>> {
    let mut files = vec![path(relative)];
    if files[0].is_dir() {
        files = fs::read_dir(&files[0])?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
        files.retain(|file| file.extension().is_some_and(|extension| extension == "yaml"));
        files.sort();
    }
    let mut objects = Vec::new();
    for file in files {
        let parsed = fs::read_to_string(&file).map_err(Into::into).and_then(|yaml| parse(&yaml));
        objects.extend(parsed.with_context(|| format!("cannot read {}", file.display()))?);
    }
    Ok(objects)
}

/// What must exist before the operator can run outside a pod.
pub(crate) fn prerequisites() -> Result<Vec<Object>> {
    Ok([read("crds")?, read("manifests/base/namespace.yaml")?, read("manifests/base/rbac.yaml")?]
        .concat())
}
