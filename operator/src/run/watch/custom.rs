//! Lists and watches the few objects that the engine does not take.
//!
//! It gives the events of kube's watcher, which is not used because it fails a whole list or watch
//! for one object that it cannot decode.

use std::marker::PhantomData;

use http_body_util::BodyExt;
use kube::runtime::watcher::Event;
use serde::de::DeserializeOwned;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until, timeout},
};

use super::{
    LARGEST_PAGE, PAGE_DEADLINE, WATCH_INTERVAL, WATCH_SPAN,
    decode::{self, json::Lines},
    has_expired, refusal,
};
use crate::{
    run::{
        api::{ApiError, Call, Connection, DEADLINE},
        backoff::Backoff,
        logging,
    },
    stored::{self, Undecodable, Whole},
};

/// An event, or why none will come until the next list.
pub(in crate::run) type WatchResult<K> = Result<Event<K>, String>;

/// Follows the collection at `path` until the receiver is dropped. Any error starts a new list.
pub(in crate::run) async fn follow<K: DeserializeOwned>(
    connection: Connection,
    path: &'static str,
    results: mpsc::Sender<WatchResult<K>>,
) {
    let plural = path.rsplit_once('/').map_or(path, |(_, plural)| plural);
    let mut watcher = Watcher { connection, path, plural, results, backoff: Backoff::default() };
    while let Err(error) = watcher.list_and_watch().await {
        let mut task = format!("list and watch {plural}");
        if error.is(http::StatusCode::NOT_FOUND) {
            task += ", whose CustomResourceDefinition must be installed";
        }
        if !has_expired(&error) {
            error.log(&task);
        }
        if watcher.results.send(Err(format!("cannot {task}: {error}"))).await.is_err() {
            return;
        }
        watcher.backoff.pause(&error).await;
    }
}

struct Watcher<K> {
    connection: Connection,
    path: &'static str,
    plural: &'static str,
    results: mpsc::Sender<WatchResult<K>>,
    backoff: Backoff,
}

impl<K: DeserializeOwned> Watcher<K> {
    async fn list_and_watch(&mut self) -> Result<(), ApiError> {
        let mut version = self.list().await?;
        while !self.results.is_closed() {
            let (began, deadline) = (Instant::now(), WATCH_SPAN + DEADLINE);
            let ended = timeout(deadline, self.watch(&mut version)).await;
            ended.map_err(|_| ApiError::timed_out(deadline))??;
            // A server that hangs up at once must not be called in a tight loop.
            sleep_until(began + WATCH_INTERVAL).await;
        }
        Ok(())
    }

    /// Returns the list's resource version.
    async fn list(&mut self) -> Result<String, ApiError> {
        self.send(Event::Init).await;
        let (limit, mut next_page) = (LARGEST_PAGE.to_string(), String::new());
        loop {
            let call = self.call(&[("limit", &limit), ("continue", &next_page)]);
            let bytes = self.connection.send(&call.within(PAGE_DEADLINE)).await?;
            let page = decode::json::page(PhantomData::<Whole<K>>, &stored::text(&bytes))?;
            page.undecodable.iter().for_each(|object| self.report(object));
            for Whole(object) in page.items {
                self.send(Event::InitApply(object)).await;
            }
            next_page = page.metadata.next_page;
            if next_page.is_empty() {
                self.send(Event::InitDone).await;
                return Ok(page.metadata.resource_version);
            }
        }
    }

    /// Watches from `version`, and advances that, until the server hangs up.
    async fn watch(&mut self, version: &mut String) -> Result<(), ApiError> {
        let call = self.call(&[
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &WATCH_SPAN.as_secs().to_string()),
            ("resourceVersion", version),
        ]);
        let (mut body, mut lines) =
            (self.connection.stream(&call).await?.into_body(), Lines::default());
        while let Some(frame) = body.frame().await {
            let Ok(chunk) = frame?.into_data() else { continue };
            for line in lines.complete(&chunk) {
                *version = self.pass_on(line).await?;
                self.backoff = Backoff::default();
            }
        }
        Ok(())
    }

    /// Returns the event's resource version.
    async fn pass_on(&mut self, line: &str) -> Result<String, ApiError> {
        #[derive(serde::Deserialize)]
        struct Versioned {
            object: stored::WithMetadata,
        }
        match decode::json::event(PhantomData::<Whole<K>>, line)? {
            decode::Event::Applied(Whole(object)) => self.send(Event::Apply(object)).await,
            decode::Event::Deleted(Whole(object)) => self.send(Event::Delete(object)).await,
            decode::Event::Bookmark(_) => {}
            decode::Event::Undecodable { object, deleted: false } => self.report(&object),
            // Only a new list removes an earlier version of it that could be decoded.
            decode::Event::Undecodable { deleted: true, .. } => {
                return Err(refusal(410, "an object that cannot be decoded was deleted".into()));
            }
            decode::Event::Error(status) => return Err(refusal(status.code, status.message)),
        }
        Ok(serde_json::from_str::<Versioned>(line)?.object.metadata.resource_version)
    }

    fn call(&self, parameters: &[(&str, &str)]) -> Call {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty()));
        Call::get(format!("{}?{}", self.path, query.finish()))
    }

    fn report(&self, Undecodable { metadata, cause, .. }: &Undecodable) {
        let (resource, name) = (self.plural, &metadata.name);
        if logging::should_log(&format!("undecodable {resource}")) {
            tracing::warn!(resource, name, cause, "an object cannot be decoded");
        }
    }

    async fn send(&self, event: Event<K>) {
        // The loop notices a dropped receiver once the watch ends.
        let _ = self.results.send(Ok(event)).await;
    }
}
