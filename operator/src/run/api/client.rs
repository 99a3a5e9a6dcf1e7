//! Gives requests the kubeconfig's address, trust and credentials.

use std::{error::Error, sync::Arc};

use bytes::Bytes;
use http::{Request, Response, header};
use http_body_util::Full;
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use kube::client::ConfigExt;
use tower::{BoxError, ServiceBuilder, service_fn, util::BoxCloneSyncService};

use super::{
    body::{Body, boxed},
    credentials::Credentials,
    http2::{CONNECT_DEADLINE, Connector, Transport},
};

pub(super) type Client = BoxCloneSyncService<Request<Full<Bytes>>, Response<Body>, BoxError>;

/// Reads the credentials, without connecting.
pub(super) fn new(config: &kube::Config) -> Result<Client, Box<dyn Error>> {
    if config.proxy_url.is_some() {
        return through_proxy(config.clone());
    }
    let transport = Arc::new(Transport::new(connector(config)?, config.cluster_url.clone()));
    let credentials = Arc::new(Credentials::new(config)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(config.extra_headers_layer()?)
        .service_fn(move |mut request: Request<Full<Bytes>>| {
            let (transport, credentials) = (transport.clone(), credentials.clone());
            async move {
                if let Some(value) = credentials.header().await? {
                    request.headers_mut().insert(header::AUTHORIZATION, value);
                }
                transport.send(request).await
            }
        });
    Ok(Client::new(service))
}

fn connector(config: &kube::Config) -> Result<Connector, Box<dyn Error>> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // This is divided among the server's addresses. Without it, a silent one would take all the time.
    tcp.set_connect_timeout(Some(CONNECT_DEADLINE));
    let mut tls = HttpsConnectorBuilder::new()
        .with_tls_config(config.rustls_client_config()?)
        .https_or_http();
    if let Some(name) = &config.tls_server_name {
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
    }
    Ok(tls.enable_all_versions().wrap_connector(tcp))
}

/// Falls back to kube's client, because our HTTP/2 transport does not support proxies.
fn through_proxy(mut config: kube::Config) -> Result<Client, Box<dyn Error>> {
    config.default_retry = false;
    let client = kube::Client::try_from(config)?;
    Ok(Client::new(service_fn(move |request: Request<Full<Bytes>>| {
        let request = request.map(|body| body.into_inner().unwrap_or_default().into());
        let client = client.clone();
        async move { Ok(client.send(request).await?.map(boxed)) }
    })))
}
