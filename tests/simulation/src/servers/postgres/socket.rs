//! A connection, on which each pipeline is one call over the network.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use fencepost::platform::BoxFuture;
use fencepost::sql::{Connector, Server, Socket};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::{Backend, Postgres};
use crate::world::Link;

pub struct Dialler {
    pub link: Link,
    pub postgres: Arc<Postgres>,
}

impl Connector for Dialler {
    fn connect<'a>(&'a self, _: &'a Server) -> BoxFuture<'a, io::Result<Box<dyn Socket>>> {
        let postgres = self.postgres.clone();
        Box::pin(async {
            let backend = self.link.call(async { Backend::new(postgres) }).await;
            Ok(Box::new(Connection {
                link: self.link.clone(),
                backend: Some(backend.or(Err(io::ErrorKind::ConnectionRefused))?),
                unsent: Vec::new(),
                call: None,
                unread: Vec::new(),
            }) as Box<dyn Socket>)
        })
    }
}

struct Connection {
    link: Link,
    /// `None` once the connection is cut. A pipeline that is on its way keeps the backend alive.
    backend: Option<Arc<Backend>>,
    unsent: Vec<u8>,
    call: Option<BoxFuture<'static, Option<Vec<u8>>>>,
    unread: Vec<u8>,
}

impl AsyncRead for Connection {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        while this.unread.is_empty()
            && let Some(backend) = &this.backend
        {
            if this.call.is_none() && this.unsent.is_empty() {
                return Poll::Pending;
            }
            let call = this.call.get_or_insert_with(|| {
                let handler = backend.clone().answer(std::mem::take(&mut this.unsent));
                let link = this.link.clone();
                Box::pin(async move { link.call(handler).await.ok().flatten() })
            });
            match ready!(call.as_mut().poll(context)) {
                Some(reply) => this.unread = reply,
                None => this.backend = None,
            }
            this.call = None;
        }
        let count = buffer.remaining().min(this.unread.len());
        buffer.put_slice(this.unread.drain(..count).as_slice());
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Connection {
    /// The bytes leave with the next read, by when the whole pipeline has been written.
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.unsent.extend_from_slice(bytes);
        context.waker().wake_by_ref();
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl Socket for Connection {
    fn start_tls(self: Box<Self>) -> BoxFuture<'static, io::Result<Box<dyn Socket>>> {
        unreachable!("the URL turns TLS off")
    }
}
