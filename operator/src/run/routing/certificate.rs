//! A replica's self-signed certificate, and its place among the other replicas' in a `caBundle`.

use std::sync::{Arc, PoisonError, RwLock};

use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use rcgen::{CertificateParams, KeyPair};
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::PrivatePkcs8KeyDer,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

const DAY: SignedDuration = SignedDuration::from_hours(24);
const VALID_DAYS: i32 = 30;
const RENEWED_AFTER_DAYS: i32 = 15;
/// The most certificates in a bundle. The oldest are dropped, and a replica that still uses one
/// adds it again.
const BUNDLE_LIMIT: usize = 32;
const PEM_END: &str = "-----END CERTIFICATE-----\n";

pub(super) struct Certificate {
    hosts: Vec<String>,
    issued: Timestamp,
    pub(super) pem: String,
    key: Arc<CertifiedKey>,
}

impl Certificate {
    pub(super) fn issue(
        hosts: &[String],
        now: Timestamp,
    ) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let midnight_before = |time: Timestamp| {
            let date = TimeZone::UTC.to_datetime(time).date();
            rcgen::date_time_ymd(
                date.year().into(),
                date.month().cast_unsigned(),
                date.day().cast_unsigned(),
            )
        };
        let mut params = CertificateParams::new(hosts)?;
        params.not_before = midnight_before(now - DAY);
        params.not_after = midnight_before(now + DAY * VALID_DAYS);
        let pair = KeyPair::generate()?;
        let certificate = params.self_signed(&pair)?;
        let private = PrivatePkcs8KeyDer::from(pair.serialize_der()).into();
        let key = CertifiedKey::from_der(vec![certificate.der().clone()], private, &provider())?;
        Ok(Self { hosts: hosts.to_vec(), issued: now, pem: certificate.pem(), key: Arc::new(key) })
    }

    pub(super) fn is_good_for(&self, hosts: &[String], now: Timestamp) -> bool {
        self.hosts == hosts && now < self.issued + DAY * RENEWED_AFTER_DAYS
    }
}

/// `bundle` with `pem` as its newest certificate, unless it has that already.
pub(super) fn extended(bundle: &str, pem: &str) -> Option<String> {
    let others: Vec<_> =
        bundle.split_inclusive(PEM_END).filter(|block| block.ends_with(PEM_END)).collect();
    (!bundle.contains(pem))
        .then(|| others[others.len().saturating_sub(BUNDLE_LIMIT - 1)..].concat() + pem)
}

/// The certificate that new connections are shown.
#[derive(Debug, Default)]
pub(super) struct CertificateResolver(RwLock<Option<Arc<CertifiedKey>>>);

impl CertificateResolver {
    pub(super) fn into_config(self: Arc<Self>) -> ServerConfig {
        let builder = ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions();
        let mut config = builder
            .expect("ring has the default versions")
            .with_no_client_auth()
            .with_cert_resolver(self);
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        config
    }

    pub(super) fn set(&self, certificate: &Certificate) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Some(certificate.key.clone());
    }
}

impl ResolvesServerCert for CertificateResolver {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

#[allow(deprecated, reason = "kube's client uses ring, and a process must have one provider only")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_is_replaced_halfway_through_its_life_or_when_the_address_changes() {
        let (hosts, now) = (["berth.berth-system.svc".to_owned()], Timestamp::now());
        let certificate = Certificate::issue(&hosts, now).unwrap();
        assert!(certificate.is_good_for(&hosts, now + DAY * 14));
        assert!(!certificate.is_good_for(&hosts, now + DAY * 15));
        assert!(!certificate.is_good_for(&["127.0.0.1".to_owned()], now));
    }

    #[test]
    fn a_bundle_keeps_the_newest_certificates_once_each() {
        let pem = |number: usize| format!("-----BEGIN CERTIFICATE-----\n{number}\n{PEM_END}");
        let bundle = (0..40).fold("placeholder".to_owned(), |bundle, number| {
            extended(&bundle, &pem(number)).unwrap()
        });
        assert_eq!(bundle, (8..40).map(pem).collect::<String>());
        assert_eq!(extended(&bundle, &pem(8)), None);
    }
}
