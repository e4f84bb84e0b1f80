//! The Worker's TCP sockets, for the PostgreSQL and MySQL drivers.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use fencepost::platform::BoxFuture;
use fencepost::sql::{Connector, Server, Socket};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use wasm_bindgen::JsValue;
use worker::js_sys::futures::JsFuture;
use worker::worker_sys;

use crate::js;

pub struct Sockets;

impl Connector for Sockets {
    fn connect<'a>(&'a self, server: &'a Server) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        Box::pin(async move {
            let transport = if server.uses_tls() { "starttls" } else { "off" };
            let address = js::object([
                ("hostname", server.host().into()),
                ("port", server.port().into()),
            ]);
            let options = js::object([("secureTransport", transport.into())]);
            let handle = worker_sys::connect(address.into(), options.into()).map_err(io_error)?;
            let stream = handle.clone().into();
            Box::new(HostSocket { handle, stream }).opened().await
        })
    }
}

struct HostSocket {
    handle: worker_sys::Socket,
    stream: worker::Socket,
}

impl HostSocket {
    async fn opened(self: Box<Self>) -> io::Result<Box<dyn Socket>> {
        let opened = self.handle.opened().map_err(io_error)?;
        JsFuture::from(opened).await.map_err(io_error)?;
        Ok(self)
    }
}

impl Socket for HostSocket {
    fn start_tls(mut self: Box<Self>) -> BoxFuture<'static, io::Result<Box<dyn Socket>>> {
        Box::pin(async move {
            self.handle = self.handle.start_tls().map_err(io_error)?;
            self.stream = self.handle.clone().into();
            self.opened().await
        })
    }
}

/// The host would keep the socket, and the server its locks, until the invocation ends. In a
/// Durable Object that may be never.
impl Drop for HostSocket {
    fn drop(&mut self) {
        // The future marks the promise as handled, and the socket closes without being awaited.
        drop(self.handle.close().map(JsFuture::from));
    }
}

impl AsyncRead for HostSocket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for HostSocket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

fn io_error(thrown: JsValue) -> io::Error {
    io::Error::other(js::message(&thrown))
}
