//! The `Authorization` header of requests.
//!
//! kube runs a credential plugin for every request during its token's last minute, and takes the
//! newline at the end of a token file for part of the token. So its header is reused for a while,
//! and a token file is read here.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, header};
use http_body_util::Empty;
use kube::client::ConfigExt;
use tokio::sync::Mutex;
use tower::{BoxError, ServiceBuilder, ServiceExt, util::BoxCloneSyncService};

/// How long a header is reused. kube renews a token a minute before it expires, which leaves time.
const REUSE_FOR: Duration = Duration::from_secs(20);

pub(super) struct Credentials {
    source: Source,
    /// Locked during a renewal, so that concurrent requests share it.
    latest: Mutex<Latest>,
}

enum Source {
    TokenFile(PathBuf),
    /// kube's layer, around a service that answers with the header that it was sent.
    Kube(BoxCloneSyncService<Request<Empty<Bytes>>, Response<Option<HeaderValue>>, BoxError>),
}

struct Latest {
    header: Option<HeaderValue>,
    renew_at: Instant,
}

impl Credentials {
    pub(super) fn new(config: &kube::Config) -> Result<Self, Box<dyn std::error::Error>> {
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
        Ok(Self { source, latest: Mutex::new(Latest { header, renew_at: Instant::now() }) })
    }

    pub(super) async fn header(&self) -> Result<Option<HeaderValue>, BoxError> {
        let mut latest = self.latest.lock().await;
        if latest.renew_at <= Instant::now() {
            let header = match &self.source {
                // The file may be missing while it is replaced, and the last token may still hold.
                Source::TokenFile(path) => read_token(path).ok().or_else(|| latest.header.take()),
                Source::Kube(service) => {
                    service.clone().oneshot(Request::default()).await?.into_body()
                }
            };
            *latest = Latest { header, renew_at: Instant::now() + REUSE_FOR };
        }
        Ok(latest.header.clone())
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
