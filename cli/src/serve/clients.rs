//! Connections from clients, and the way from each request to the API.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::{HeaderMap, Method, Request, Response, header};
use axum::serve::Listener;
use fencepost::platform::BoxFuture;
use fencepost::{Runtime, runtime};
use fencepost_api::{Api, Connection, is_loopback_name, problem};
use futures_util::FutureExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_io_timeout::TimeoutStream;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::large_replies;
use super::metrics::Metrics;
use super::to_the_end::ToTheEnd;

/// Further clients wait to be accepted.
const MOST_CONNECTIONS: u64 = 10_000;
/// Kept for the databases and Redis, so that clients cannot take every file.
const SPARE_FILES: u64 = 2_000;
/// Bounds a request's head, and the memory of a connection.
const MOST_BUFFERED_BYTES: usize = 64 * 1024;

pub struct Clients {
    pub api: Api,
    pub metrics: Metrics,
    /// How long a client may be idle, take over a request's head, or leave a reply unread.
    pub timeout: Duration,
    /// Every connection and request.
    pub tasks: TaskTracker,
    pub stopping: CancellationToken,
}

impl Clients {
    /// Accepts connections until the server stops.
    pub async fn accept(self: Arc<Self>, mut listener: TcpListener) {
        let files = rlimit::increase_nofile_limit(MOST_CONNECTIONS + SPARE_FILES);
        let files = files.unwrap_or(MOST_CONNECTIONS + SPARE_FILES);
        let most = MOST_CONNECTIONS.min(files - SPARE_FILES.min(files / 4));
        let places = Arc::new(Semaphore::new(most as usize));
        let accept = async {
            loop {
                let place = places.clone().acquire_owned().await;
                // Unlike tokio's, this `accept` outlasts errors such as too many open files.
                let (socket, peer) = Listener::accept(&mut listener).await;
                let clients = self.clone();
                self.tasks.spawn(async move {
                    clients.metrics.connections.inc();
                    clients.converse(socket, peer).await;
                    clients.metrics.connections.dec();
                    drop(place);
                });
            }
        };
        runtime::first(self.stopping.cancelled(), accept).await;
    }

    async fn converse(self: &Arc<Self>, socket: TcpStream, peer: SocketAddr) {
        // Failing to set the option only costs latency.
        drop(socket.set_nodelay(true));
        let mut socket = TimeoutStream::new(socket);
        socket.set_write_timeout(Some(self.timeout));

        let closed = CancellationToken::new();
        let _close_on_drop = closed.clone().drop_guard();
        let service = service_fn(|request: Request<Incoming>| {
            let caller = Caller {
                is_loopback: is_loopback(peer, request.headers()),
                closed: closed.clone(),
                clients: self.clone(),
            };
            let answer = Box::pin(self.clone().answer(request, caller));
            ToTheEnd::new(answer, &self.tasks).map(Ok::<_, Infallible>)
        });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(self.timeout)
                .max_buf_size(MOST_BUFFERED_BYTES)
                .serve_connection(TokioIo::new(Box::pin(socket)), service)
        );
        // Polling a child takes no lock that other connections want.
        let stopping = self.stopping.child_token();
        tokio::select! {
            _ = &mut connection => return,
            () = closed.cancelled() => return,
            () = stopping.cancelled() => connection.as_mut().graceful_shutdown(),
        }
        drop(connection.await);
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>, caller: Caller) -> Response<Body> {
        if request.uri().path() == "/metrics" && request.method() == Method::GET {
            let authorized = self.api.is_authorized(request.headers(), &caller);
            return authorized.map_or_else(problem, |()| self.metrics.page());
        }
        let (started, closed) = (Instant::now(), caller.closed.clone());
        let response = self.api.serve(request.map(Body::new), Arc::new(caller));
        let response = response.await;
        self.metrics.record(&response, started.elapsed());
        large_replies::limit(response, closed).await
    }
}

struct Caller {
    is_loopback: bool,
    closed: CancellationToken,
    clients: Arc<Clients>,
}

impl Connection for Caller {
    fn runtime(&self) -> Arc<dyn Runtime> {
        runtime::system()
    }

    fn is_loopback(&self) -> bool {
        self.is_loopback
    }

    fn closed(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.closed.cancelled())
    }

    fn stopping(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.clients.stopping.cancelled())
    }
}

/// Behind a proxy on this machine every peer is local, so any sign of one counts against a request.
fn is_loopback(peer: SocketAddr, headers: &HeaderMap) -> bool {
    let is_from_proxy = |name: &str| {
        matches!(name, "forwarded" | "via" | "x-real-ip") || name.starts_with("x-forwarded-")
    };
    let host = || headers.get(header::HOST)?.to_str().ok();
    peer.ip().to_canonical().is_loopback()
        && !headers.keys().any(|name| is_from_proxy(name.as_str()))
        && host().is_some_and(is_loopback_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_local_name_does_not_make_another_machine_local() {
        let headers = HeaderMap::from_iter([(header::HOST, "localhost:8787".parse().unwrap())]);
        let is_local = |peer: &str| is_loopback(peer.parse().unwrap(), &headers);
        assert!(is_local("127.0.0.1:1") && is_local("[::1]:1") && is_local("[::ffff:127.0.0.1]:1"));
        assert!(!is_local("192.0.2.1:1"));
    }
}
