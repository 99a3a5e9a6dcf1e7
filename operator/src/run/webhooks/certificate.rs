//! A replica's self-signed certificate, and its place among the other replicas' in a `caBundle`.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use http::Uri;
use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use k8s_openapi::{ByteString, api::admissionregistration::v1::WebhookClientConfig};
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
/// How long a new certificate is held back for a configuration that does not have it yet. One that
/// cannot be updated must not make the other's certificate run out.
const HELD_BACK: SignedDuration = SignedDuration::from_mins(1);

/// A configuration that calls this replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::run) enum Webhook {
    Routing,
    Guard,
}

#[derive(Debug, thiserror::Error)]
#[error("no certificate can be issued for its addresses: {0}")]
pub(in crate::run) struct IssueError(Box<dyn std::error::Error + Send + Sync>);

/// The one certificate that is good for every configuration, and its successor during a renewal.
#[derive(Debug, Default)]
pub(in crate::run) struct Certificates(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    /// What new connections are shown.
    presented: Option<Arc<CertifiedKey>>,
    latest: Option<Certificate>,
    hosts: BTreeMap<Webhook, Vec<String>>,
    trusting_latest: BTreeSet<Webhook>,
}

#[derive(Debug)]
struct Certificate {
    hosts: Vec<String>,
    issued: Timestamp,
    pem: String,
    key: Arc<CertifiedKey>,
}

impl Certificate {
    fn issue(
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

    fn is_good_for(&self, hosts: &[String], now: Timestamp) -> bool {
        self.hosts == hosts && now < self.issued + DAY * RENEWED_AFTER_DAYS
    }
}

/// `bundle` with `pem` as its newest certificate, unless it has that already.
fn extended(bundle: &str, pem: &str) -> Option<String> {
    let others: Vec<_> =
        bundle.split_inclusive(PEM_END).filter(|block| block.ends_with(PEM_END)).collect();
    (!bundle.contains(pem))
        .then(|| others[others.len().saturating_sub(BUNDLE_LIMIT - 1)..].concat() + pem)
}

/// The name that the API server expects in the certificate.
pub(in crate::run) fn host(config: &WebhookClientConfig) -> Option<String> {
    match &config.service {
        Some(service) => Some(format!("{}.{}.svc", service.name, service.namespace)),
        None => Some(
            config.url.as_ref()?.parse::<Uri>().ok()?.host()?.trim_matches(['[', ']']).to_owned(),
        ),
    }
}

impl Certificates {
    /// Puts the latest certificate in the bundles of a configuration that has just been read. It is
    /// presented once every configuration has been read with it.
    pub(in crate::run) fn add_to(
        &self,
        webhook: Webhook,
        configs: &mut [&mut WebhookClientConfig],
        now: Timestamp,
    ) -> Result<(), IssueError> {
        let state = &mut *self.state();
        state.hosts.insert(webhook, configs.iter().filter_map(|config| host(config)).collect());
        let hosts = Vec::from_iter(BTreeSet::from_iter(state.hosts.values().flatten().cloned()));
        let latest = match state.latest.take().filter(|it| it.is_good_for(&hosts, now)) {
            Some(latest) => latest,
            None => {
                state.trusting_latest.clear();
                Certificate::issue(&hosts, now).map_err(IssueError)?
            }
        };
        let latest = state.latest.insert(latest);

        let mut is_trusted = true;
        for config in configs {
            let ByteString(bundle) = config.ca_bundle.get_or_insert_default();
            if let Some(extended) = extended(&String::from_utf8_lossy(bundle), &latest.pem) {
                (*bundle, is_trusted) = (extended.into_bytes(), false);
            }
        }
        if is_trusted {
            state.trusting_latest.insert(webhook);
            let is_trusted_by_all = state.trusting_latest.len() == state.hosts.len();
            if is_trusted_by_all || state.presented.is_none() || now > latest.issued + HELD_BACK {
                state.presented = Some(latest.key.clone());
            }
        }
        Ok(())
    }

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

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.state().presented.clone()
    }
}

#[allow(deprecated, reason = "kube's client uses ring, and a process must have one provider only")]
pub(in crate::run) fn provider() -> CryptoProvider {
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
    fn a_renewed_certificate_waits_for_both_configurations_but_not_for_ever() {
        let (certificates, start) = (Certificates::default(), Timestamp::now());
        let url = Some("https://127.0.0.1".to_owned());
        let mut stored =
            [(); 2].map(|()| WebhookClientConfig { url: url.clone(), ..<_>::default() });
        for (webhook, after, is_presented) in [
            (Webhook::Routing, SignedDuration::ZERO, false),
            (Webhook::Guard, SignedDuration::ZERO, false),
            (Webhook::Routing, SignedDuration::ZERO, true),
            (Webhook::Routing, DAY * 15, false),
            (Webhook::Routing, DAY * 15, false),
            (Webhook::Guard, DAY * 15, false),
            (Webhook::Guard, DAY * 15, true),
            (Webhook::Guard, DAY * 30, false),
            (Webhook::Guard, DAY * 30, false),
            (Webhook::Guard, DAY * 30 + HELD_BACK * 2, true),
        ] {
            let configs = &mut [&mut stored[webhook as usize]];
            certificates.add_to(webhook, configs, start + after).unwrap();
            let State { presented, latest, .. } = &*certificates.state();
            let both = presented.as_ref().zip(latest.as_ref());
            let found = both.is_some_and(|(presented, latest)| Arc::ptr_eq(presented, &latest.key));
            assert_eq!(found, is_presented, "{webhook:?} after {after}");
        }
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
