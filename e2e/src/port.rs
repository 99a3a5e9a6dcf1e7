//! Loopback ports for servers that are given their port in a flag.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fmt, io};

use anyhow::{Context, Result};
use tokio::net::TcpSocket;

/// Below the range from which the kernel gives ports to clients, so that no connection takes a port
/// before its server starts, or while that server restarts.
const RANGE: Range<u16> = 20_000..32_000;

/// A TCP port that no other test gets, in any process, until this is dropped.
///
/// The server has to bind the TCP port itself, so the lock is the UDP port of the same number.
#[derive(Debug)]
pub struct Port {
    number: u16,
    _lock: UdpSocket,
}

impl Port {
    /// Reserves a port that nothing listens on.
    pub fn reserve() -> Result<Self> {
        // A port that was just released comes last, since an old client may still be calling it.
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        RANGE
            .filter_map(|_| RANGE.clone().nth(NEXT.fetch_add(1, Ordering::Relaxed) % RANGE.len()))
            .find_map(|number| Self::lock(number).ok())
            .context("no loopback port is free")
    }

    /// The URL of a server on this port.
    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://127.0.0.1:{self}")
    }

    fn lock(number: u16) -> io::Result<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let lock = UdpSocket::bind(address)?;
        // It does not listen, so a copy in a child that another thread is starting blocks no server.
        let probe = TcpSocket::new_v4()?;
        probe.set_reuseaddr(true)?;
        probe.bind(address)?;
        Ok(Self { number, _lock: lock })
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn a_reserved_port_can_be_served_but_not_reserved_again() {
        let port = Port::reserve().unwrap();
        assert_eq!(Port::lock(port.number).unwrap_err().kind(), io::ErrorKind::AddrInUse);
        TcpListener::bind((Ipv4Addr::LOCALHOST, port.number)).unwrap();
    }

    #[test]
    fn a_port_that_another_program_listens_on_is_not_reserved() {
        let other = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let refusal = Port::lock(other.local_addr().unwrap().port()).unwrap_err();
        assert_eq!(refusal.kind(), io::ErrorKind::AddrInUse);
    }
}
