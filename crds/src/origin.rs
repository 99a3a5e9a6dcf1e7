//! Where an extender lives, in a form that can be compared with what an operator allows.

use std::{fmt, net::IpAddr, str::FromStr};

use http::Uri;

/// A URL's scheme, host and port. `http://Host` and `http://host:80` are the same origin.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin {
    https: bool,
    host: String,
    port: u16,
}

/// Why a URL is refused. No message quotes the URL, because it might hold a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it")]
pub enum OriginError {
    #[error("must be a URL that starts with http:// or https:// and a host")]
    NotHttp,
    #[error("must not hold a user name or a password")]
    Credentials,
    #[error("must have a port from 1 to 65535")]
    Port,
    #[error("must not hold a query or a fragment")]
    Query,
    #[error("must be a scheme, a host and a port, without a path")]
    Path,
}

impl Origin {
    /// Splits a URL into its origin and its path, without the path's trailing slashes.
    pub(crate) fn split(url: &str) -> Result<(Self, String), OriginError> {
        let uri: Uri = url.parse().map_err(|_| OriginError::NotHttp)?;
        let (https, authority) = match (uri.scheme_str(), uri.authority()) {
            (Some(scheme @ ("http" | "https")), Some(authority)) => (scheme == "https", authority),
            _ => return Err(OriginError::NotHttp),
        };
        if authority.as_str().contains('@') {
            return Err(OriginError::Credentials);
        }
        if url.contains(['?', '#']) {
            return Err(OriginError::Query);
        }
        if authority.host().is_empty() {
            return Err(OriginError::NotHttp);
        }
        let port = match authority.port_u16() {
            Some(port @ 1..) => port,
            None if authority.as_str() == authority.host() => default_port(https),
            _ => return Err(OriginError::Port),
        };
        let origin = Self { https, host: authority.host().to_ascii_lowercase(), port };
        Ok((origin, uri.path().trim_end_matches('/').to_owned()))
    }

    /// Whether the scheme is `https`.
    pub fn is_https(&self) -> bool {
        self.https
    }

    /// The host in lower case; an IPv6 address keeps its brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The port, given or implied.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Whether the host means the caller's own machine or pod.
    pub fn is_loopback(&self) -> bool {
        match self.host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
            Err(_) => self.host == "localhost" || self.host.ends_with(".localhost"),
        }
    }
}

fn default_port(https: bool) -> u16 {
    if https { 443 } else { 80 }
}

impl FromStr for Origin {
    type Err = OriginError;

    fn from_str(text: &str) -> Result<Self, OriginError> {
        let (origin, path) = Self::split(text)?;
        if path.is_empty() { Ok(origin) } else { Err(OriginError::Path) }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.https { "https" } else { "http" }, self.host)?;
        if self.port != default_port(self.https) {
            write!(f, ":{}", self.port)?;
        }
        Ok(())
    }
}
