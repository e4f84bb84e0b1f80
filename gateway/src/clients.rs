//! Connections from clients, none of which may stall for ever.

use std::sync::Arc;

use axum::handler::Handler;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;
use tokio_io_timeout::TimeoutStream;

use crate::policy::CLIENT_TIMEOUT;
use crate::{Gateway, routes};

/// Answers one connection's requests, until it ends or the gateway stops.
pub async fn serve(gateway: Arc<Gateway>, socket: TcpStream) {
    // Failing to set the option only costs latency.
    drop(socket.set_nodelay(true));
    let mut socket = TimeoutStream::new(socket);
    socket.set_write_timeout(Some(CLIENT_TIMEOUT));

    let mut stopping = gateway.stopping.subscribe();
    let service = TowerToHyperService::new(routes::handle.with_state(gateway));
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(CLIENT_TIMEOUT)
        .serve_connection(TokioIo::new(Box::pin(socket)), service);
    tokio::select! {
        _ = &mut connection => return,
        _ = stopping.wait_for(|stopping| *stopping) => {}
    }
    std::pin::Pin::new(&mut connection).graceful_shutdown();
    drop(connection.await);
}
