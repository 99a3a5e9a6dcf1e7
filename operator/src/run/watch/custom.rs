//! kube's watcher, for the few objects that the engine does not take.

use std::{fmt::Debug, pin::pin, time::Duration};

use futures::StreamExt;
use kube::{
    Api, Resource,
    runtime::watcher::{self, Event},
};
use serde::de::DeserializeOwned;
use tokio::{sync::mpsc, time::timeout};

use crate::run::{
    api::{ApiError, DEADLINE},
    backoff::Backoff,
};

/// An event, or why none will come until the next list.
pub(in crate::run) type WatchResult<K> = Result<Event<K>, String>;

/// Forwards a watch's events until the receiver is dropped. Any error starts a new list, because
/// kube's watcher would retry some errors without end.
pub(in crate::run) async fn follow<K>(
    api: Api<K>,
    plural: &str,
    results: mpsc::Sender<WatchResult<K>>,
) where
    K: Resource + Clone + Debug + DeserializeOwned + Send + 'static,
{
    let task = format!("list and watch {plural}");
    let mut backoff = Backoff::default();
    loop {
        let mut events =
            pin!(watcher::watcher(api.clone(), watcher::Config::default().timeout(90)));
        // kube's watcher times out a silent watch but not a list, so a deadline applies until the
        // list is done.
        let mut deadline = 2 * DEADLINE;
        let error = loop {
            let event = match timeout(deadline, events.next()).await {
                Ok(Some(Ok(event))) => event,
                Ok(Some(Err(error))) => break cause(error),
                Ok(None) | Err(_) => break ApiError::timed_out(deadline),
            };
            match event {
                Event::Init | Event::InitApply(_) => deadline = 2 * DEADLINE,
                Event::InitDone => deadline = Duration::MAX,
                Event::Apply(_) | Event::Delete(_) => backoff = Backoff::default(),
            }
            if results.send(Ok(event)).await.is_err() {
                return;
            }
        };
        let task = match error.status().map(|status| status.as_u16()) {
            Some(404) => &format!("{task}, whose CustomResourceDefinition must be installed"),
            _ => &task,
        };
        if !super::has_expired(&error) {
            error.log(task);
        }
        let _ = results.send(Err(format!("cannot {task}: {error}"))).await;
        backoff.pause(&error).await;
    }
}

fn cause(error: watcher::Error) -> ApiError {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => error.into(),
        WatchError(status) => kube::Error::Api(status).into(),
        other => ApiError::Unanswered(other.to_string()),
    }
}
