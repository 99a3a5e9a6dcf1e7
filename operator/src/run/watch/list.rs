//! Lists one kind for the engine, as it is at present and never as a lagging cache has it.
//!
//! A list starts in pages, which every server gives. Many read each page from etcd, at several times
//! the cost of one answer from their watch cache. So if there is a second page, the whole list is
//! also asked of the cache, at a resource version no older than the first page's. A cache that cannot
//! tell whether it is that fresh hesitates for seconds and then refuses, so the paging goes on until
//! the cache's answer begins.

use std::{pin::pin, time::Duration};

use berth_scheduler::{Input, Object};
use futures::FutureExt;
use http::{Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use tokio::time::{Instant, timeout, timeout_at};

use super::{
    LARGEST_PAGE, PAGE_DEADLINE, SMALLEST_PAGE, Update, Watcher,
    decode::{ListDecoder, Page},
    refusal, resource,
};
use crate::{
    run::api::{ApiError, Call, is_protobuf},
    stored::Metadata,
};

/// How long the second page waits for the cache's answer to begin, which would make it useless.
const CACHE_HEAD_START: Duration = Duration::from_millis(200);

impl Watcher {
    /// Lists in the first version that is served. A 404 means that none is.
    pub(super) async fn list(&mut self) -> Result<(), ApiError> {
        let (mut listed, _in_flight) = (Ok(()), self.connection.begin_list());
        for version in self.kind.versions() {
            self.served = version;
            listed = self.list_served().await;
            let is_forbidden = listed.as_ref().is_err_and(|error| error.is(StatusCode::FORBIDDEN));
            if is_forbidden && self.kind.is_optional() && self.is_absent().await {
                listed = Err(refusal(404, "the API server does not serve this version".into()));
            }
            if !listed.as_ref().is_err_and(|error| error.is(StatusCode::NOT_FOUND)) {
                break;
            }
        }
        listed
    }

    /// A role without the kind is refused even where there is no such kind, which discovery tells.
    async fn is_absent(&self) -> bool {
        if self.kind.group().is_empty() {
            return false;
        }
        let call = Call::get(format!("/apis/{}", self.served.api_version()));
        match self.connection.fetch::<APIResourceList>(&call).await {
            Ok(served) => served.resources.iter().all(|it| it.name != self.kind.plural()),
            Err(error) => error.is(StatusCode::NOT_FOUND),
        }
    }

    async fn list_served(&mut self) -> Result<(), ApiError> {
        let first = self.page("", SMALLEST_PAGE).await?;
        // Only protobuf will do for a whole list, since JSON is held in memory until it ends.
        let asks_cache = is_protobuf(first.headers()) && !self.avoids_cache;
        self.send(Update::Served(self.served)).await;
        let mut list = self.start_list(first).await?;
        if !asks_cache {
            self.pass_on_pages(&list.next_page).await?;
        } else if let Some(whole) = self.page_until_cache_answers(&list).await? {
            // Should this long answer break off, pages may still get through.
            self.avoids_cache = true;
            list = self.start_list(whole).await?;
            // The API server sends it whole, but a proxy need not.
            self.pass_on_pages(&list.next_page).await?;
        }
        self.send(Update::Inputs(vec![Input::ListFinished(self.kind)])).await;
        self.version = Some(list.resource_version);
        self.avoids_cache = false;
        self.metrics.lists.get_or_create(&[("resource", resource(self.kind))]).inc();
        Ok(())
    }

    async fn page(&self, token: &str, limit: usize) -> Result<Response<Incoming>, ApiError> {
        let call = self.call(&[("limit", &limit.to_string()), ("continue", token)]);
        self.connection.stream(&call.within(PAGE_DEADLINE)).await
    }

    /// Returns the cache's answer, or `None` once all pages after the `first` have been passed on.
    async fn page_until_cache_answers(
        &self,
        first: &Metadata,
    ) -> Result<Option<Response<Incoming>>, ApiError> {
        if first.next_page.is_empty() {
            return Ok(None);
        }
        let version = first.resource_version.as_str();
        let call = self
            .call(&[("resourceVersion", version), ("resourceVersionMatch", "NotOlderThan")])
            .within(PAGE_DEADLINE);
        let mut cached = pin!(self.connection.stream(&call).fuse());
        if let Ok(Ok(whole)) = timeout(CACHE_HEAD_START, &mut cached).await {
            return Ok(Some(whole));
        }
        tokio::select! {
            paged = self.pass_on_pages(&first.next_page) => paged.map(|()| None),
            Ok(whole) = cached => Ok(Some(whole)),
        }
    }

    async fn start_list(&self, answer: Response<Incoming>) -> Result<Metadata, ApiError> {
        self.send(Update::Inputs(vec![Input::ListStarted(self.kind)])).await;
        self.pass_on_answer(answer).await
    }

    /// Passes on the pages that follow the first.
    async fn pass_on_pages(&self, token: &str) -> Result<(), ApiError> {
        let (mut token, mut listed) = (token.to_owned(), SMALLEST_PAGE);
        while !token.is_empty() {
            let limit = (listed / 4).clamp(SMALLEST_PAGE, LARGEST_PAGE);
            token = self.pass_on_answer(self.page(&token, limit).await?).await?.next_page;
            listed += limit;
        }
        Ok(())
    }

    async fn pass_on_answer(&self, answer: Response<Incoming>) -> Result<Metadata, ApiError> {
        let mut decoder = ListDecoder::new(self.served, answer.headers());
        let (mut body, mut page) = (answer.into_body(), Page::default());
        let deadline = Instant::now() + PAGE_DEADLINE;
        let late = |_| ApiError::timed_out(PAGE_DEADLINE);
        while let Some(frame) = timeout_at(deadline, body.frame()).await.map_err(late)? {
            let Ok(chunk) = frame?.into_data() else { continue };
            decoder.decode(&chunk, &mut page)?;
            if page.items.len() + page.undecodable.len() >= SMALLEST_PAGE {
                self.pass_on_items(&mut page).await;
            }
        }
        decoder.finish(&mut page)?;
        self.pass_on_items(&mut page).await;
        Ok(page.metadata)
    }

    async fn pass_on_items(&self, page: &mut Page<Object>) {
        for object in page.undecodable.drain(..) {
            self.report(&object);
            page.items.extend(object.stand_in(self.kind));
        }
        self.send(Update::Inputs(page.items.drain(..).map(Input::Applied).collect())).await;
    }
}
