//! A blocking client that deals in JSON, so that a test can send what typed objects would forbid.

use std::{pin::pin, sync::LazyLock};

use anyhow::{Context, Result};
use futures::{AsyncReadExt, StreamExt, TryStreamExt, stream};
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request};
use kube::{Client, Config};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::Object;
use crate::wait::TIMEOUT;

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const APPLY_PATCH: &str = "application/apply-patch+yaml";

/// The runtime behind every [`Api`], also there for a test's own servers.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Runtime::new().expect("threads can be started"));
    &RUNTIME
}

/// The HTTP status with which a server refused a request, if that is what `error` is.
pub fn status_code(error: &anyhow::Error) -> Option<u16> {
    match error.downcast_ref()? {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// A connection to one server, as one user.
#[derive(Clone)]
pub struct Api {
    client: Client,
}

impl Api {
    /// Connects to `url`, trusting only the certificate given in DER.
    pub(crate) fn new(url: &str, certificate: &[u8], token: Option<&str>) -> Result<Self> {
        let mut config = Config::new(url.parse()?);
        config.root_cert = Some(vec![certificate.to_vec()]);
        config.auth_info.token = token.map(Into::into);
        config.default_retry = false;
        let _inside = runtime().enter();
        Ok(Self { client: config.try_into()? })
    }

    /// The asynchronous client, for watches and typed requests on [`runtime`].
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// The body that is served at `path`.
    pub fn text(&self, path: &str) -> Result<String> {
        runtime().block_on(self.send(Method::GET, path, JSON, None))
    }

    /// The body that is served at `path` in this media type.
    pub fn bytes(&self, path: &str, media_type: &str) -> Result<Vec<u8>> {
        runtime().block_on(
            self.exchange(Request::get(path).header(ACCEPT, media_type).body(Vec::new())?),
        )
    }

    /// The object as the server has it now, if it exists.
    pub fn get(&self, object: &Object) -> Result<Option<Object>> {
        unless_missing(self.request(Method::GET, &object.path(), None))
    }

    /// The items at a path such as `/api/v1/pods`. They may lack `apiVersion` and `kind`.
    pub fn list(&self, path: &str) -> Result<Vec<Object>> {
        let mut list: Value = self.request(Method::GET, path, None)?.into();
        Ok(serde_json::from_value::<Option<_>>(list["items"].take())?.unwrap_or_default())
    }

    /// The pods of all namespaces.
    pub fn pods(&self) -> Result<Vec<Object>> {
        let typed = |pod: Object| pod.with(json!({"apiVersion": "v1", "kind": "Pod"}));
        Ok(self.list("/api/v1/pods")?.into_iter().map(typed).collect())
    }

    /// Creates an object, then writes the status that it carries, as its controller would.
    pub fn create(&self, object: &Object) -> Result<Object> {
        runtime().block_on(self.create_with_status(object))
    }

    /// Creates objects several at a time, in no particular order.
    pub fn create_all(&self, objects: &[Object]) -> Result<()> {
        runtime().block_on(
            stream::iter(objects).map(Ok).try_for_each_concurrent(8, async |object| {
                self.create_with_status(object).await.map(drop)
            }),
        )
    }

    /// Merges `status` into each object's, a few at a time.
    pub fn patch_statuses(&self, objects: &[Object], status: &Value) -> Result<()> {
        let change = json!({"status": status});
        runtime().block_on(stream::iter(objects).map(Ok).try_for_each_concurrent(
            4,
            async |object| {
                let path = format!("{}/status", object.path());
                self.send(Method::PATCH, &path, MERGE_PATCH, Some(&change)).await.map(drop)
            },
        ))
    }

    /// The object as it would be stored if it were created now.
    pub fn dry_run(&self, object: &Object) -> Result<Object> {
        self.request(Method::POST, &format!("{}?dryRun=All", object.collection()), Some(object))
    }

    /// Does what `kubectl apply --server-side --force-conflicts` does.
    pub fn apply(&self, object: &Object) -> Result<Object> {
        let path = format!("{}?fieldManager=e2e&force=true&fieldValidation=Strict", object.path());
        runtime().block_on(self.json(Method::PATCH, &path, APPLY_PATCH, Some(object)))
    }

    /// Sends a JSON merge patch.
    pub fn patch(&self, object: &Object, change: Value) -> Result<Object> {
        self.request(Method::PATCH, &object.path(), Some(&change))
    }

    /// Merges `status` into the object's.
    pub fn patch_status(&self, object: &Object, status: Value) -> Result<Object> {
        self.request(
            Method::PATCH,
            &format!("{}/status", object.path()),
            Some(&json!({"status": status})),
        )
    }

    /// Deletes an object with no grace period. One that is already gone is no error.
    pub fn delete(&self, object: &Object) -> Result<()> {
        runtime().block_on(self.remove(object))
    }

    /// Deletes objects several at a time, in no particular order.
    pub fn delete_all(&self, objects: &[Object]) -> Result<()> {
        runtime().block_on(
            stream::iter(objects).map(Ok).try_for_each_concurrent(8, |object| self.remove(object)),
        )
    }

    /// Starts a pod's grace period. With no kubelet to end it, the pod stays terminating.
    pub fn terminate(&self, pod: &Object) -> Result<()> {
        self.request(Method::DELETE, &format!("{}?gracePeriodSeconds=3600", pod.path()), None)
            .map(drop)
    }

    /// Any other request. A `PATCH` is a JSON merge patch.
    pub fn request(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Object> {
        let content_type = if method == Method::PATCH { MERGE_PATCH } else { JSON };
        runtime().block_on(self.json(method, path, content_type, body))
    }

    async fn create_with_status(&self, object: &Object) -> Result<Object> {
        let path = format!("{}?fieldValidation=Strict", object.collection());
        let created = self.json(Method::POST, &path, JSON, Some(object)).await?;
        // Nodes alone keep the status that they are created with.
        if object["status"].is_null() || object["kind"] == "Node" {
            return Ok(created);
        }
        let (path, status) =
            (format!("{}/status", object.path()), json!({"status": object["status"]}));
        self.json(Method::PATCH, &path, MERGE_PATCH, Some(&status)).await
    }

    async fn remove(&self, object: &Object) -> Result<()> {
        // Any other policy waits for the garbage collector.
        let path = format!("{}?gracePeriodSeconds=0&propagationPolicy=Background", object.path());
        unless_missing(self.send(Method::DELETE, &path, JSON, None).await).map(drop)
    }

    async fn json(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<Object> {
        Ok(serde_json::from_str(&self.send(method, path, content_type, body).await?)?)
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<String> {
        let body = body.map(serde_json::to_vec).transpose()?.unwrap_or_default();
        let request = Request::builder()
            .method(&method)
            .uri(path)
            .header(CONTENT_TYPE, content_type)
            .body(body)?;
        // Some fields come back with the bytes that a test sent, which need not be UTF-8.
        Ok(String::from_utf8_lossy(&self.exchange(request).await?).into_owned())
    }

    async fn exchange(&self, request: Request<Vec<u8>>) -> Result<Vec<u8>> {
        let line = format!("{} {}", request.method(), request.uri());
        let read = async {
            let mut bytes = Vec::new();
            pin!(self.client.request_stream(request).await?).read_to_end(&mut bytes).await?;
            anyhow::Ok(bytes)
        };
        async { tokio::time::timeout(TIMEOUT, read).await? }.await.context(line)
    }
}

pub(crate) fn unless_missing<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if status_code(&error) == Some(404) => Ok(None),
        other => other.map(Some),
    }
}
