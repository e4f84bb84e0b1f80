//! Sockets under tokio.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::{Connector, Server, Socket};
use crate::platform::BoxFuture;

/// Connects over TCP. TLS needs the `tls` feature, and trusts what the operating system trusts.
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
}

impl Connector for TcpConnector {
    fn connect<'a>(&'a self, server: &'a Server) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        Box::pin(async move {
            let stream = TcpStream::connect((server.host(), server.port())).await?;
            stream.set_nodelay(true)?;
            Ok(Box::new(Plain {
                stream,
                #[cfg(feature = "tls")]
                peer: (server.host.clone(), self.trust.clone()),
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
        Box::pin(trust.upgrade(self.stream, host))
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
mod tls {
    use std::io;
    use std::sync::{Arc, OnceLock};

    use rustls_platform_verifier::BuilderVerifierExt;
    use tokio::net::TcpStream;
    use tokio_rustls::client::TlsStream;
    use tokio_rustls::rustls::pki_types::pem::PemObject;
    use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
    use tokio_rustls::rustls::{self, ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};

    use super::{BoxFuture, Socket};

    /// The system's authorities are slow to load, so that is done once, and only if needed.
    #[derive(Clone, Default)]
    pub struct Trust(Arc<OnceLock<Result<Arc<ClientConfig>, rustls::Error>>>);

    impl Trust {
        pub fn only(pem: &str) -> io::Result<Self> {
            let mut roots = RootCertStore::empty();
            for certificate in CertificateDer::pem_slice_iter(pem.as_bytes()) {
                roots
                    .add(certificate.map_err(io::Error::other)?)
                    .map_err(io::Error::other)?;
            }
            if roots.is_empty() {
                return Err(io::Error::other("the PEM text holds no certificate"));
            }
            let config = builder().map(|builder| {
                Arc::new(builder.with_root_certificates(roots).with_no_client_auth())
            });
            Ok(Self(Arc::new(config.into())))
        }

        pub async fn upgrade(self, stream: TcpStream, host: String) -> io::Result<Box<dyn Socket>> {
            let system = || {
                Ok(Arc::new(
                    builder()?.with_platform_verifier()?.with_no_client_auth(),
                ))
            };
            let config = self
                .0
                .get_or_init(system)
                .clone()
                .map_err(io::Error::other)?;
            let name = ServerName::try_from(host).map_err(io::Error::other)?;
            let connector = tokio_rustls::TlsConnector::from(config);
            Ok(Box::new(connector.connect(name, stream).await?))
        }
    }

    /// The provider is named, since the process may have two and no default.
    fn builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, rustls::Error> {
        ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
    }

    impl Socket for TlsStream<TcpStream> {
        fn start_tls(self: Box<Self>) -> BoxFuture<'static, io::Result<Box<dyn Socket>>> {
            Box::pin(async { Ok(self as Box<dyn Socket>) })
        }
    }
}
