//! Sockets under tokio.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::{Connector, Server, Socket};
use crate::platform::BoxFuture;
#[cfg(feature = "tls")]
use crate::tls;

/// Connects over TCP. TLS needs the `tls` feature, and trusts the URL's `sslrootcert`, or else what
/// the operating system trusts.
#[derive(Clone, Default)]
pub struct TcpConnector {
    #[cfg(feature = "tls")]
    trust: tls::Trust,
}

impl TcpConnector {
    /// A connector with the system's certificate authorities.
    pub fn new() -> Self {
        Self::default()
    }

    /// A connector that trusts only the certificate authorities in `pem`, such as a provider's own.
    #[cfg(feature = "tls")]
    pub fn trusting(pem: &str) -> io::Result<Self> {
        tls::Trust::only(pem).map(|trust| Self { trust })
    }

    #[cfg(feature = "tls")]
    fn trust_for(&self, server: &Server) -> io::Result<tls::Trust> {
        let Some(path) = server.root_certificates() else {
            return Ok(self.trust.clone());
        };
        std::fs::read_to_string(path)
            .and_then(|pem| tls::Trust::only(&pem))
            .map_err(|cause| io::Error::other(format!("sslrootcert {path}: {cause}")))
    }
}

impl Connector for TcpConnector {
    fn connect<'a>(&'a self, server: &'a Server) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        Box::pin(async move {
            let stream = TcpStream::connect((server.host(), server.port())).await?;
            stream.set_nodelay(true)?;
            Ok(Box::new(Plain {
                stream,
                #[cfg(feature = "tls")]
                peer: (server.host.clone(), self.trust_for(server)?),
            }) as Box<dyn Socket>)
        })
    }
}

struct Plain {
    stream: TcpStream,
    /// Whose certificate to expect, and from whom.
    #[cfg(feature = "tls")]
    peer: (String, tls::Trust),
}

impl Socket for Plain {
    #[cfg(feature = "tls")]
    fn start_tls(self: Box<Self>) -> BoxFuture<'static, io::Result<Box<dyn Socket>>> {
        let (host, trust) = self.peer;
        let upgraded = trust.upgrade(self.stream, host);
        Box::pin(async { Ok(Box::new(upgraded.await?) as Box<dyn Socket>) })
    }

    #[cfg(not(feature = "tls"))]
    fn start_tls(self: Box<Self>) -> BoxFuture<'static, io::Result<Box<dyn Socket>>> {
        Box::pin(async { Err(io::Error::other("the cargo feature tls is off")) })
    }
}

impl AsyncRead for Plain {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Plain {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

#[cfg(feature = "tls")]
impl Socket for tokio_rustls::client::TlsStream<TcpStream> {
    fn start_tls(self: Box<Self>) -> BoxFuture<'static, io::Result<Box<dyn Socket>>> {
        Box::pin(async { Ok(self as Box<dyn Socket>) })
    }
}
