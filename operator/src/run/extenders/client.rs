//! HTTP to an extender: one POST, with a deadline and a cap on the answer. It knows no proxy and
//! follows no redirect, so a pod goes only to the origin that was allowed.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

use berth_crds::{Origin, resolved::ExtenderTls};
use berth_scheduler::extender::Extender;
use bytes::Bytes;
use http::{Request, StatusCode, header};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper_rustls::HttpsConnector;
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use tokio::time::timeout;

use super::{error::Cause, tls};
use crate::{
    error::describe,
    run::api::{Connection, JSON},
};

/// An answer may be twice the size of its request plus this many bytes. The limit grows with the
/// request because a filter sends the nodes back.
const ANSWER_ALLOWANCE: usize = 4 << 20;
/// After this long a client is rebuilt, so that a change to its Secret takes effect.
const CLIENT_LIFE: Duration = Duration::from_secs(60);
/// Idle connections are closed sooner than servers close them, so that no request is sent on one
/// that the server is closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub(super) struct Client(legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>);

impl Client {
    pub(super) async fn post(
        &self,
        extender: &Extender,
        verb: &str,
        body: Vec<u8>,
    ) -> Result<Bytes, Cause> {
        let limit = ANSWER_ALLOWANCE + 2 * body.len();
        let request = Request::post(format!("{}/{verb}", extender.url_prefix))
            .header(header::CONTENT_TYPE, JSON)
            .header(header::USER_AGENT, concat!("berth/", env!("CARGO_PKG_VERSION")))
            .body(body.into())
            .map_err(|error| Cause::Unreachable(describe(&error)))?;
        let exchange = async {
            let response =
                self.0.request(request).await.map_err(|error| match error.is_connect() {
                    true => Cause::Unreachable(describe(&error)),
                    false => Cause::Interrupted(describe(&error)),
                })?;
            if response.status() != StatusCode::OK {
                return Err(Cause::Status(response.status()));
            }
            match Limited::new(response.into_body(), limit).collect().await {
                Ok(body) => Ok(body.to_bytes()),
                Err(error) if error.is::<LengthLimitError>() => Err(Cause::TooLarge(limit)),
                Err(error) => Err(Cause::Interrupted(describe(&*error))),
            }
        };
        timeout(extender.timeout, exchange).await.unwrap_or(Err(Cause::Timeout(extender.timeout)))
    }
}

/// A client for each origin and TLS setting in use, so that no connection is shared between two
/// that trust or identify themselves differently.
pub(super) struct Clients {
    api: Connection,
    built: RefCell<Vec<Built>>,
}

struct Built {
    origin: Origin,
    tls: ExtenderTls,
    at: Instant,
    client: Client,
}

impl Built {
    fn serves(&self, extender: &Extender) -> bool {
        self.origin == extender.origin && self.tls == extender.tls
    }
}

impl Clients {
    pub(super) fn new(api: Connection) -> Self {
        Self { api, built: RefCell::default() }
    }

    pub(super) async fn get(&self, extender: &Extender) -> Result<Client, Cause> {
        if let Some(built) = self.built.borrow().iter().find(|built| built.serves(extender)) {
            return Ok(built.client.clone());
        }
        let pool = legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build(tls::connector(&self.api, extender).await?);
        let (origin, tls, client) = (extender.origin.clone(), extender.tls.clone(), Client(pool));
        self.forget(extender);
        self.built.borrow_mut().push(Built {
            origin,
            tls,
            at: Instant::now(),
            client: client.clone(),
        });
        Ok(client)
    }

    pub(super) fn forget(&self, extender: &Extender) {
        self.built.borrow_mut().retain(|built| !built.serves(extender));
    }

    pub(super) fn sweep(&self, now: Instant) {
        self.built.borrow_mut().retain(|built| now < built.at + CLIENT_LIFE);
    }
}
