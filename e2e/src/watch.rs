//! Every state of one object, in order. Polling would miss a state that lasts only briefly.

use std::mem;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::stream::LocalBoxStream;
use futures::{StreamExt, TryStreamExt};
use http::Request;
use kube::core::WatchEvent;
use tokio::time::timeout;

use crate::wait::TIMEOUT;
use crate::{Api, Object, runtime};

/// A watch on one object.
pub struct Watch {
    events: LocalBoxStream<'static, kube::Result<WatchEvent<Object>>>,
    awaits_creation: bool,
}

impl Watch {
    /// Begins at the resource version of `stored`, so it also gives the changes made before this call.
    pub fn after(api: &Api, stored: &Object) -> Result<Self> {
        let version = stored["metadata"]["resourceVersion"].as_str();
        Self::from_version(
            api,
            stored,
            version.context("the object is not one that the server returned")?,
        )
    }

    /// A watch on an object that is still to be created.
    pub fn of_future(api: &Api, object: &Object) -> Result<Self> {
        Ok(Self { awaits_creation: true, ..Self::from_version(api, object, "0")? })
    }

    fn from_version(api: &Api, object: &Object, version: &str) -> Result<Self> {
        let path = format!(
            "{}?watch=true&fieldSelector=metadata.name%3D{}&resourceVersion={version}",
            object.collection(),
            object.name(),
        );
        let (client, request) = (api.client(), Request::get(path).body(Vec::new())?);
        let events = runtime()
            .block_on(async { timeout(TIMEOUT, client.request_events(request)).await })??;
        Ok(Self { events: events.boxed_local(), awaits_creation: false })
    }

    /// The object's next state, or `None` if it does not change within `limit`.
    pub fn next(&mut self, limit: Duration) -> Result<Option<Object>> {
        let Ok(event) = runtime().block_on(async { timeout(limit, self.events.try_next()).await })
        else {
            return Ok(None);
        };
        match event?.context("the server ended the watch")? {
            WatchEvent::Added(object) if mem::take(&mut self.awaits_creation) => Ok(Some(object)),
            WatchEvent::Modified(object) => Ok(Some(object)),
            other => bail!("the watch gave {other:?} instead of a change"),
        }
    }
}
