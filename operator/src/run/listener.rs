//! The sockets on which the servers listen.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
};

use socket2::SockRef;
use tokio::net::{TcpListener, TcpSocket};

/// How many connections may wait to be accepted.
const BACKLOG: u32 = 1024;

/// Listens on `address`, where `[::]` stands for every address of both families.
pub(super) fn listen(address: SocketAddr) -> Result<TcpListener, String> {
    bind(address, TcpSocket::new_v6).map_err(|error| format!("cannot listen on {address}: {error}"))
}

fn bind(address: SocketAddr, new_v6: fn() -> io::Result<TcpSocket>) -> io::Result<TcpListener> {
    let (socket, address) = match address {
        SocketAddr::V4(_) => (TcpSocket::new_v4()?, address),
        SocketAddr::V6(_) => match new_v6() {
            Ok(socket) => {
                // The default depends on the system and its settings.
                SockRef::from(&socket).set_only_v6(false)?;
                (socket, address)
            }
            // A kernel without IPv6 makes no such socket, and all its addresses are IPv4's.
            Err(_) if address.ip() == Ipv6Addr::UNSPECIFIED => {
                (TcpSocket::new_v4()?, (Ipv4Addr::UNSPECIFIED, address.port()).into())
            }
            Err(error) => return Err(error),
        },
    };
    // A restarted process must get its port while old connections linger. On Windows it does
    // anyway, and this option would let it share a port that is in use.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

#[cfg(test)]
mod tests {
    use std::net::{IpAddr, TcpStream, UdpSocket};

    use super::*;

    fn without_ipv6() -> io::Result<TcpSocket> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn answers(listener: &TcpListener, ip: impl Into<IpAddr>) -> bool {
        TcpStream::connect((ip.into(), listener.local_addr().unwrap().port())).is_ok()
    }

    #[tokio::test]
    async fn the_unspecified_address_serves_every_family_that_the_machine_has() {
        let listener = listen("[::]:0".parse().unwrap()).unwrap();
        let has_ipv6 = UdpSocket::bind((Ipv6Addr::LOCALHOST, 0)).is_ok();
        assert!(answers(&listener, Ipv4Addr::LOCALHOST));
        assert_eq!(answers(&listener, Ipv6Addr::LOCALHOST), has_ipv6);
    }

    #[tokio::test]
    async fn without_ipv6_only_the_unspecified_address_can_be_served() {
        let listener = bind("[::]:0".parse().unwrap(), without_ipv6).unwrap();
        assert!(answers(&listener, Ipv4Addr::LOCALHOST));
        let refusal = bind("[::1]:0".parse().unwrap(), without_ipv6).unwrap_err();
        assert_eq!(refusal.kind(), io::ErrorKind::Unsupported);
    }

    #[tokio::test]
    async fn a_port_that_is_in_use_is_refused_by_its_address() {
        let first = listen("127.0.0.1:0".parse().unwrap()).unwrap();
        let address = first.local_addr().unwrap();
        let refusal = listen(address).unwrap_err();
        assert!(refusal.starts_with(&format!("cannot listen on {address}: ")), "{refusal}");
    }
}
