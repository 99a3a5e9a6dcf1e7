//! Gives requests the kubeconfig's address, trust and credentials.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response, header};
use http_body_util::Full;
use hyper::body::Incoming;
use kube::client::ConfigExt;
use tokio::task::spawn_blocking;
use tower::{BoxError, ServiceBuilder, util::BoxCloneSyncService};

use super::{batching::Batching, connector::Connector, credentials::Credentials, pool::Pool};

pub(super) type Client = BoxCloneSyncService<Request<Full<Bytes>>, Response<Incoming>, BoxError>;

/// Reads the credentials, without connecting.
pub(super) async fn new(config: &kube::Config, batching: &Batching) -> Result<Client, BoxError> {
    let (config, batching) = (config.clone(), batching.clone());
    // kube waits for a credential plugin on the thread that calls it.
    spawn_blocking(move || build(&config, batching)).await?
}

fn build(config: &kube::Config, batching: Batching) -> Result<Client, BoxError> {
    let pool = Pool::new(Connector::new(config, batching)?);
    let credentials = Arc::new(Credentials::new(config)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(config.extra_headers_layer()?)
        .service_fn(move |mut request: Request<Full<Bytes>>| {
            let (pool, credentials) = (pool.clone(), credentials.clone());
            async move {
                if let Some(value) = credentials.header().await? {
                    request.headers_mut().insert(header::AUTHORIZATION, value);
                }
                pool.send(request).await
            }
        });
    Ok(Client::new(service))
}
