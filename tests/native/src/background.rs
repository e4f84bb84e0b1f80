//! An HTTP server on a thread of its own, out of reach of a test that blocks or ends its runtime.

use tokio::net::TcpListener;
use tokio::sync::oneshot;

/// Dropping it closes the port and every connection.
pub struct Background {
    pub url: String,
    _stop: oneshot::Sender<()>,
}

impl Background {
    pub fn serve<F: Future>(server: impl FnOnce(TcpListener) -> F + Send + 'static) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (stop, stopped) = oneshot::channel();
        std::thread::spawn(move || {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            builder.enable_all().build().unwrap().block_on(async {
                tokio::select! {
                    _ = server(TcpListener::from_std(listener).unwrap()) => {}
                    _ = stopped => {}
                }
            });
        });
        Self { url, _stop: stop }
    }
}
