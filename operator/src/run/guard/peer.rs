//! How a standby hands a review to the leader.
//!
//! It trusts the leader as the API server does: by the configuration's `caBundle`, under the name at
//! which the configuration calls berth. So the Lease can misdirect a review, but not disclose one.

use std::{net::SocketAddr, time::Duration};

use bytes::Bytes;
use http::{Request, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use tower::BoxError;

use crate::run::{api::JSON, webhooks::provider};

const ANSWER_LIMIT: usize = 64 << 10;
/// How long connecting or a ping may take before the leader is dialled anew.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct PeerClient(Client<HttpsConnector<HttpConnector>, Full<Bytes>>);

impl PeerClient {
    pub(super) fn new(ca_bundle: &[u8], server_name: &str) -> Result<Self, BoxError> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(ca_bundle).flatten());
        let tls = ClientConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        let name = FixedServerNameResolver::new(server_name.to_owned().try_into()?);
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(PATIENCE));
        let https = HttpsConnectorBuilder::new().with_tls_config(tls).https_only();
        let https = https.with_server_name_resolver(name).enable_http2().wrap_connector(tcp);
        let client = Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .http2_only(true)
            .http2_keep_alive_interval(PATIENCE)
            .http2_keep_alive_timeout(PATIENCE)
            .build(https);
        Ok(Self(client))
    }

    /// The body of the answer. The caller sets the deadline.
    pub(super) async fn post(
        &self,
        peer: SocketAddr,
        path: &str,
        body: Bytes,
    ) -> Result<Bytes, BoxError> {
        let request = Request::post(format!("https://{peer}{path}"));
        let request = request.header(header::CONTENT_TYPE, JSON).body(body.into())?;
        let response = self.0.request(request).await?;
        if response.status() != StatusCode::OK {
            return Err(format!("it answered {}", response.status()).into());
        }
        Ok(Limited::new(response.into_body(), ANSWER_LIMIT).collect().await?.to_bytes())
    }
}
