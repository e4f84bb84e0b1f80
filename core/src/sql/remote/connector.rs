//! How a session gets its socket, so that one driver serves tokio and a Worker.

use std::io;

use tokio::io::{AsyncRead, AsyncWrite};

use super::Server;
use crate::platform::{BoxFuture, MaybeSend, MaybeSync};

/// Opens sockets to database servers.
pub trait Connector: MaybeSend + MaybeSync {
    /// Opens a plain socket. If [`Server::uses_tls`], the driver upgrades it later.
    fn connect<'a>(&'a self, server: &'a Server) -> BoxFuture<'a, io::Result<Box<dyn Socket>>>;
}

/// An open socket. Dropping it must close it: that is what frees an abandoned session's locks.
pub trait Socket: AsyncRead + AsyncWrite + Unpin + MaybeSend {
    /// Upgrades to TLS, checking the certificate against the host that was connected to.
    fn start_tls(self: Box<Self>) -> BoxFuture<'static, io::Result<Box<dyn Socket>>>;
}
