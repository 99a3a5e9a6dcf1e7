//! Keeps this replica's certificate and the replicas' common token in the
//! ValidatingWebhookConfiguration.

use std::{sync::Arc, time::Duration};

use http::{Method, StatusCode, Uri};
use jiff::Timestamp;
use k8s_openapi::api::admissionregistration::v1::{
    ValidatingWebhook, ValidatingWebhookConfiguration, WebhookClientConfig,
};
use tokio::{sync::watch, time::sleep};
use tower::BoxError;

use super::peer::PeerClient;
use crate::run::{
    api::{ApiError, Call, Connection, JSON},
    health::{Health, Part},
    logging,
    webhooks::{self, Certificates, INTERVAL, IssueError, PROPAGATION_DELAY, Webhook},
};

/// The first segment of the webhook's path. The token is the second.
pub(super) const ROOT: &str = "guard";
const TOKEN_BYTES: usize = 16;
/// The API server's default.
const TIMEOUT_SECONDS: i32 = 10;

/// What the configuration says to those who serve it.
pub(super) struct Registered {
    pub(super) token: String,
    /// How long a review may take. The rest of the webhook's timeout is for the network.
    pub(super) deadline: Duration,
    pub(super) peers: PeerClient,
    /// What this was made from.
    webhook: ValidatingWebhook,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error(transparent)]
    Certificate(#[from] IssueError),
    #[error("it has no webhooks")]
    Empty,
    #[error("the system gives no random numbers for a token")]
    Random,
    #[error("webhooks[0].clientConfig does not say how to verify the leader: {0}")]
    Peers(BoxError),
}

pub(super) struct Registration {
    pub(super) connection: Connection,
    pub(super) name: String,
    pub(super) certificates: Arc<Certificates>,
    pub(super) registered: watch::Sender<Option<Arc<Registered>>>,
    pub(super) health: Health,
}

impl Registration {
    pub(super) async fn maintain(self) {
        loop {
            match self.round().await {
                Ok(true) => {
                    self.health.set(Part::Guard, None);
                    sleep(INTERVAL).await;
                    continue;
                }
                Ok(false) => {}
                Err(Error::Api(error)) if error.is(StatusCode::CONFLICT) => {}
                Err(Error::Api(error)) if error.is_transient() => error.log("register the guard"),
                Err(error) => {
                    let problem = format!(
                        "cannot keep up the ValidatingWebhookConfiguration {}: {error}",
                        self.name
                    );
                    if logging::should_log(&problem) {
                        tracing::warn!("{problem}");
                    }
                    // Removing the configuration is how the guard is turned off. If that made every
                    // replica unready, routing would stop too, and gangs would be refused.
                    if self.registered.borrow().is_none() {
                        self.health.set(Part::Guard, Some(problem));
                    }
                }
            }
            sleep(PROPAGATION_DELAY).await;
        }
    }

    /// Returns whether the configuration was already as it should be.
    async fn round(&self) -> Result<bool, Error> {
        let path = format!(
            "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/{}",
            self.name
        );
        let stored: ValidatingWebhookConfiguration =
            self.connection.fetch(&Call::get(&path)).await?;
        let mut wanted = stored.clone();
        let mut configs: Vec<_> =
            wanted.webhooks.iter_mut().flatten().map(|it| &mut it.client_config).collect();
        let token =
            configs.iter().find_map(|config| token_in(config)).map_or_else(new_token, Ok)?;
        configs.iter_mut().for_each(|config| set_token(config, &token));
        self.certificates.add_to(Webhook::Guard, &mut configs, Timestamp::now())?;

        // The resource version makes this fail if another replica has written its own token first.
        if wanted != stored {
            self.connection.send(&Call::new(Method::PUT, path).with(JSON, &wanted)).await?;
        }
        let webhook = wanted.webhooks.iter().flatten().next().ok_or(Error::Empty)?;
        if self.registered.borrow().as_ref().is_none_or(|known| known.webhook != *webhook) {
            self.registered.send_replace(Some(Arc::new(Registered::new(webhook, token)?)));
        }
        Ok(wanted == stored)
    }
}

impl Registered {
    fn new(webhook: &ValidatingWebhook, token: String) -> Result<Self, Error> {
        let config = &webhook.client_config;
        let bundle = config.ca_bundle.as_ref().map_or(&[][..], |bundle| &bundle.0);
        let host = webhooks::host(config).unwrap_or_default();
        let timeout = webhook.timeout_seconds.unwrap_or(TIMEOUT_SECONDS).unsigned_abs();
        Ok(Self {
            token,
            deadline: Duration::from_millis(750) * timeout,
            peers: PeerClient::new(bundle, &host).map_err(Error::Peers)?,
            webhook: webhook.clone(),
        })
    }
}

fn new_token() -> Result<String, Error> {
    let mut bytes = [0; TOKEN_BYTES];
    webhooks::provider().secure_random.fill(&mut bytes).map_err(|_| Error::Random)?;
    Ok(bytes.map(|byte| format!("{byte:02x}")).concat())
}

fn token_in(config: &WebhookClientConfig) -> Option<String> {
    let address = config.service.as_ref().map_or(&config.url, |service| &service.path);
    let (_, token) = address.as_ref()?.rsplit_once(&format!("/{ROOT}/"))?;
    (token.len() == 2 * TOKEN_BYTES && token.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .then(|| token.to_owned())
}

fn set_token(config: &mut WebhookClientConfig, token: &str) {
    let path = format!("/{ROOT}/{token}");
    let url = config.url.as_ref().and_then(|url| url.parse::<Uri>().ok());
    if let Some(service) = &mut config.service {
        service.path = Some(path);
    } else if let Some(authority) = url.as_ref().and_then(Uri::authority) {
        config.url = Some(format!("https://{authority}{path}"));
    }
}

#[test]
fn a_token_is_kept_in_the_path_of_a_service_or_a_url() {
    use serde_json::json;
    let token = new_token().unwrap();
    assert_ne!(token, new_token().unwrap());
    let service = |path| json!({"service": {"name": "berth", "namespace": "a", "path": path}});
    let path = format!("/guard/{token}");
    for (before, after) in [
        (service(None), service(Some(&*path))),
        (service(Some("/guard/guessable")), service(Some(&*path))),
        (
            json!({"url": "https://[::1]:8443/"}),
            json!({"url": format!("https://[::1]:8443{path}")}),
        ),
    ] {
        let mut config = serde_json::from_value(before).unwrap();
        assert_eq!(token_in(&config), None);
        set_token(&mut config, &token);
        assert_eq!(json!(config), after);
        assert_eq!(token_in(&config), Some(token.clone()));
    }
}
