//! TLS on the sockets to Redis and to SQL servers.

use std::io;
use std::sync::{Arc, OnceLock};

use rustls_platform_verifier::BuilderVerifierExt;
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{self, ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};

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
        let config = builder()
            .map(|builder| Arc::new(builder.with_root_certificates(roots).with_no_client_auth()));
        Ok(Self(Arc::new(config.into())))
    }

    pub async fn upgrade(
        self,
        stream: TcpStream,
        host: String,
    ) -> io::Result<TlsStream<TcpStream>> {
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
        connector.connect(name, stream).await
    }
}

/// The provider is named, since the process may have two and no default.
fn builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, rustls::Error> {
    ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
}
