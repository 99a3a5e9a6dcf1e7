//! The `Authorization` header of requests.
//!
//! kube runs a credential plugin for every request during its token's last minute, and takes the
//! newline at the end of a token file for part of the token. So its header is reused for a while,
//! and a token file is read here.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, header};
use http_body_util::Empty;
use kube::client::ConfigExt;
use tokio::{sync::Mutex, task::spawn_blocking};
use tower::{BoxError, ServiceBuilder, ServiceExt, util::BoxCloneSyncService};

use crate::error::describe;

/// How long a header is reused. kube renews a token a minute before it expires, which leaves time.
const REUSE_FOR: Duration = Duration::from_secs(20);
/// How long requests fail after a credential plugin has failed, before it is run again.
const RETRY_AFTER: Duration = Duration::from_secs(3);

pub(super) struct Credentials {
    source: Source,
    /// Locked during a renewal, so that concurrent requests share it.
    latest: Arc<Mutex<Latest>>,
}

#[derive(Clone)]
enum Source {
    TokenFile(PathBuf),
    /// kube's layer, around a service that answers with the header that it was sent.
    Kube(BoxCloneSyncService<Request<Empty<Bytes>>, Response<Option<HeaderValue>>, BoxError>),
}

struct Latest {
    header: Result<Option<HeaderValue>, String>,
    renew_at: Instant,
}

impl Credentials {
    /// This blocks, since it reads a file or runs a credential plugin.
    pub(super) fn new(config: &kube::Config) -> Result<Self, BoxError> {
        let user = &config.auth_info;
        let is_overridden =
            user.token.is_some() || user.password.is_some() || user.auth_provider.is_some();
        let (source, header) = match user.token_file.as_ref().filter(|_| !is_overridden) {
            Some(path) => (Source::TokenFile(path.into()), Some(read_token(path.as_ref())?)),
            None => {
                let echo = |mut request: Request<Empty<Bytes>>| async move {
                    let sent = request.headers_mut().remove(header::AUTHORIZATION);
                    Ok::<_, BoxError>(Response::new(sent))
                };
                let layers = ServiceBuilder::new().option_layer(config.auth_layer()?);
                (Source::Kube(BoxCloneSyncService::new(layers.service_fn(echo))), None)
            }
        };
        let latest = Latest { header: Ok(header), renew_at: Instant::now() };
        Ok(Self { source, latest: Arc::new(Mutex::new(latest)) })
    }

    pub(super) async fn header(&self) -> Result<Option<HeaderValue>, BoxError> {
        let mut latest = self.latest.clone().lock_owned().await;
        if Instant::now() < latest.renew_at {
            return Ok(latest.header.clone()?);
        }
        let source = self.source.clone();
        // The task outlives a request that gives up, or each request would start a slow plugin anew.
        let renewal = tokio::spawn(async move {
            latest.renew(source).await;
            latest.header.clone()
        });
        Ok(renewal.await??)
    }
}

impl Latest {
    async fn renew(&mut self, source: Source) {
        match source {
            // The file may be missing while it is replaced, and the last token may still hold.
            Source::TokenFile(path) => {
                if let Ok(Ok(header)) = spawn_blocking(move || read_token(&path)).await {
                    self.header = Ok(Some(header));
                }
            }
            Source::Kube(service) => {
                let answer = service.oneshot(Request::default()).await;
                self.header = answer.map(Response::into_body).map_err(|error| describe(&*error));
            }
        }
        self.renew_at = Instant::now() + if self.header.is_ok() { REUSE_FOR } else { RETRY_AFTER };
    }
}

fn read_token(path: &Path) -> Result<HeaderValue, String> {
    let read = || {
        let token = std::fs::read_to_string(path)?;
        let mut header = HeaderValue::try_from(format!("Bearer {}", token.trim()))?;
        header.set_sensitive(true);
        Ok::<_, BoxError>(header)
    };
    read().map_err(|error| format!("cannot read the token file {}: {error}", path.display()))
}
