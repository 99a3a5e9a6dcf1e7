//! A loopback proxy of the kind that `proxy-url` names. It demands a password, and leads only to the
//! API server.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use berth_e2e::{Port, World, runtime};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

use crate::proxy::acceptor;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(crate) struct Tunnel {
    /// It holds the user `me` and the password `p@ss`.
    pub(crate) url: String,
    opened: Arc<AtomicUsize>,
    accepting: JoinHandle<()>,
}

impl Tunnel {
    /// A client that asks for `server` gets the API server. `scheme` is `http`, `https` or `socks5`.
    pub(crate) fn start(scheme: &'static str, server: &Port, world: &World) -> Result<Self> {
        let listener = runtime().block_on(TcpListener::bind("127.0.0.1:0"))?;
        let url = format!("{scheme}://me:p%40ss@{}", listener.local_addr()?);
        let (port, tls) = (server.to_string().parse()?, acceptor("http/1.1", world)?);
        let upstream = world.url().trim_start_matches("https://").to_owned();
        let opened = Arc::new(AtomicUsize::new(0));
        let counter = opened.clone();
        let accepting = runtime().spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let (tls, upstream, counter) = (tls.clone(), upstream.clone(), counter.clone());
                connections.spawn(async move {
                    let mut client: Box<dyn Stream> = match scheme {
                        "https" => Box::new(tls.accept(socket).await?),
                        _ => Box::new(socket),
                    };
                    match scheme {
                        "socks5" => accept_socks(&mut client, port).await?,
                        _ => accept_connect(&mut client, port).await?,
                    }
                    counter.fetch_add(1, Ordering::Relaxed);
                    copy_bidirectional(&mut client, &mut TcpStream::connect(upstream).await?)
                        .await?;
                    anyhow::Ok(())
                });
            }
        });
        Ok(Self { url, opened, accepting })
    }

    /// How many connections it has let through.
    pub(crate) fn opened(&self) -> usize {
        self.opened.load(Ordering::Relaxed)
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

async fn accept_connect(client: &mut impl Stream, port: u16) -> Result<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(client.read_u8().await?.into());
    }
    ensure!(head.starts_with(&format!("CONNECT 127.0.0.1:{port} ")));
    ensure!(head.contains(": Basic bWU6cEBzcw==\r\n"));
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    Ok(client.flush().await?)
}

/// The exchanges of RFC 1928 and RFC 1929: the method, the password and the address.
async fn accept_socks(client: &mut impl Stream, port: u16) -> Result<()> {
    let address = [&[5, 1, 0, 1, 127, 0, 0, 1][..], &port.to_be_bytes()].concat();
    for (expected, answer) in [
        (&[5, 1, 2][..], &[5, 2][..]),
        (b"\x01\x02me\x04p@ss", &[1, 0]),
        (&address, &[5, 0, 0, 1, 127, 0, 0, 1, 0, 0]),
    ] {
        let mut sent = vec![0; expected.len()];
        client.read_exact(&mut sent).await?;
        ensure!(sent == expected);
        client.write_all(answer).await?;
    }
    Ok(())
}
