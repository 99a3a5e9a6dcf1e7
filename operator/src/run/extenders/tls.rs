//! Whom berth trusts as an extender, and how it identifies itself to one.

use std::{collections::BTreeMap, sync::Arc};

use berth_crds::resolved::ExtenderTls;
use berth_scheduler::extender::Extender;
use hyper_rustls::{
    ConfigBuilderExt, FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder,
};
use hyper_util::client::legacy::connect::HttpConnector;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms, ring},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

use crate::run::api::{ApiError, Connection};

/// Why TLS cannot be set up. No message quotes a Secret's contents, because it will appear in a
/// pod's status.
#[derive(Debug, thiserror::Error)]
pub(super) enum TlsError {
    #[error("there is no Secret {0}")]
    NoSecret(String),
    #[error("cannot read Secret {0}: {1}")]
    UnreadableSecret(String, ApiError),
    #[error("the Secret has neither ca.crt nor tls.crt and tls.key")]
    EmptySecret,
    #[error("{0} holds no valid certificate in PEM")]
    Certificate(&'static str),
    #[error("the Secret's tls.key holds no private key in PEM")]
    Key,
    #[error("the system has no authorities to verify with, so give caData or a Secret's ca.crt")]
    NoAuthorities,
    #[error("serverName {0:?} is neither a DNS name nor an IP address")]
    ServerName(String),
    #[error(transparent)]
    Rustls(#[from] rustls::Error),
}

type SecretData = BTreeMap<String, ByteString>;

pub(super) async fn connector(
    api: &Connection,
    extender: &Extender,
) -> Result<HttpsConnector<HttpConnector>, TlsError> {
    // A connector needs TLS settings even for plain HTTP. The defaults are used then, so that no
    // Secret is read for nothing.
    let unused = ExtenderTls::default();
    let tls = if extender.origin.is_https() { &extender.tls } else { &unused };
    let secret = match &tls.secret_name {
        Some(name) => read_secret(api, name).await?,
        None => SecretData::new(),
    };
    let config = config(tls, &secret, extender.origin.is_https())?;

    let mut https = HttpsConnectorBuilder::new().with_tls_config(config).https_or_http();
    if let Some(name) = &tls.server_name {
        let name = name.clone().try_into().map_err(|_| TlsError::ServerName(name.clone()))?;
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    Ok(https.enable_http1().wrap_connector(tcp))
}

async fn read_secret(api: &Connection, name: &str) -> Result<SecretData, TlsError> {
    let client = api.client();
    let namespace = client.default_namespace();
    let path = format!("/api/v1/namespaces/{namespace}/secrets/{name}");
    let data = match api.find::<Secret>(&path).await {
        Ok(Some(secret)) => secret.data.unwrap_or_default(),
        Ok(None) => return Err(TlsError::NoSecret(format!("{namespace}/{name}"))),
        Err(error) => return Err(TlsError::UnreadableSecret(format!("{namespace}/{name}"), error)),
    };
    let is_of_use = ["ca.crt", "tls.crt", "tls.key"].iter().any(|key| data.contains_key(*key));
    is_of_use.then_some(data).ok_or(TlsError::EmptySecret)
}

fn config(
    tls: &ExtenderTls,
    secret: &SecretData,
    is_https: bool,
) -> Result<ClientConfig, TlsError> {
    let stored = |key| secret.get(key).map(|value| &*value.0).filter(|pem| !pem.is_empty());
    let provider = provider();
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?;

    let authorities = (tls.ca_pem.as_deref().map(|pem| ("caData", pem)))
        .or(stored("ca.crt").map(|pem| ("the Secret's ca.crt", pem)));
    let verifying = |trusted| Arc::new(Verifier { algorithms, trusted });
    let builder = match authorities {
        _ if tls.insecure => builder.dangerous().with_custom_certificate_verifier(verifying(None)),
        Some((source, pem)) => {
            let trusted =
                Trusted::new(certificates(source, pem)?).ok_or(TlsError::Certificate(source))?;
            builder.dangerous().with_custom_certificate_verifier(verifying(Some(trusted)))
        }
        None if is_https => builder.with_native_roots().map_err(|_| TlsError::NoAuthorities)?,
        None => builder.with_root_certificates(RootCertStore::empty()),
    };

    let chain = match (tls.cert_pem.as_deref(), stored("tls.crt"), stored("tls.key")) {
        (None, None, None) => return Ok(builder.with_no_client_auth()),
        (Some(pem), ..) => certificates("certData", pem)?,
        (None, pem, _) => certificates("the Secret's tls.crt", pem.unwrap_or_default())?,
    };
    let key = PrivateKeyDer::from_pem_slice(stored("tls.key").unwrap_or_default());
    Ok(builder.with_client_auth_cert(chain, key.map_err(|_| TlsError::Key)?)?)
}

#[allow(deprecated, reason = "kube's client uses ring, and a process has one provider")]
fn provider() -> crypto::CryptoProvider {
    ring::default_provider()
}

fn certificates(
    source: &'static str,
    pem: &[u8],
) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let chain: Option<Vec<_>> = CertificateDer::pem_slice_iter(pem).map(Result::ok).collect();
    chain.filter(|chain| !chain.is_empty()).ok_or(TlsError::Certificate(source))
}

/// The certificates that a profile gives as authorities.
#[derive(Debug)]
struct Trusted {
    certificates: Vec<CertificateDer<'static>>,
    roots: RootCertStore,
}

impl Trusted {
    fn new(certificates: Vec<CertificateDer<'static>>) -> Option<Self> {
        let mut roots = RootCertStore::empty();
        certificates.iter().try_for_each(|it| roots.add(it.clone())).ok()?;
        Some(Self { certificates, roots })
    }
}

#[derive(Debug)]
struct Verifier {
    algorithms: WebPkiSupportedAlgorithms,
    /// `None` with `insecure`, which accepts any certificate whose key the server holds.
    trusted: Option<Trusted>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(Trusted { certificates, roots }) = &self.trusted {
            let (parsed, algorithms) = (ParsedCertificate::try_from(own)?, self.algorithms.all);
            match verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, algorithms)
            {
                // `openssl req -x509` marks a self-signed certificate as an authority's, which
                // rustls refuses in a server and kube-scheduler takes. Its dates have been checked
                // by then.
                Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                    if certificates.iter().any(|it| it == own) => {}
                result => result?,
            }
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, IsCa, Issuer, KeyPair, date_time_ymd};

    use super::*;

    fn authority(
        name: &str,
        last_year: i32,
    ) -> (CertificateDer<'static>, Issuer<'static, KeyPair>) {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = date_time_ymd(last_year, 1, 1);
        let key = KeyPair::generate().unwrap();
        (params.self_signed(&key).unwrap().into(), Issuer::new(params, key))
    }

    #[test]
    fn a_certificate_must_be_current_named_and_either_trusted_or_signed_by_one_that_is() {
        let (ca, issuer) = authority("extender", 4000);
        let params = CertificateParams::new(["extender".to_owned()]).unwrap();
        let signed = params.signed_by(&KeyPair::generate().unwrap(), &issuer).unwrap().into();
        let (other, expired) = (authority("extender", 4000).0, authority("extender", 2000).0);
        for (shown, trusted, name, is_taken) in [
            (&signed, &ca, "extender", true),
            (&signed, &ca, "another", false),
            (&signed, &other, "extender", false),
            (&ca, &ca, "extender", true),
            (&ca, &ca, "another", false),
            (&ca, &other, "extender", false),
            (&expired, &expired, "extender", false),
        ] {
            let verifier = Verifier {
                algorithms: provider().signature_verification_algorithms,
                trusted: Trusted::new(vec![trusted.clone()]),
            };
            let name = name.try_into().unwrap();
            let result = verifier.verify_server_cert(shown, &[], &name, &[], UnixTime::now());
            assert_eq!(result.is_ok(), is_taken, "{name:?}: {result:?}");
        }
    }
}
