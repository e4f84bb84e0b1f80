//! Clients that stall. The clock is paused, so it jumps ahead whenever both ends are waiting.

use std::time::Duration;

use fencepost_gateway::Gateway;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep, timeout};

const HEAD: &str = "POST / HTTP/1.1\r\nhost: a\r\nauthorization: Bearer secret\r\n";
const LIMIT: Duration = Duration::from_secs(25);

async fn connect() -> TcpStream {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    // No request gets as far as Redis, so the gateway's own address can stand in for it.
    let gateway = Gateway::new(&format!("redis://{address}"), "secret").unwrap();
    tokio::spawn(gateway.serve(listener, std::future::pending()));
    // Small steps keep the clock from passing a time-out while bytes are on their way.
    tokio::spawn(async {
        loop {
            sleep(Duration::from_millis(10)).await;
        }
    });
    TcpStream::connect(address).await.unwrap()
}

/// Sends `start`, and then `drip` each second. Gives the reply once the gateway has hung up.
async fn stall(start: &str, drip: &str) -> String {
    let (mut reader, mut writer) = connect().await.into_split();
    let (started, mut reply) = (Instant::now(), Vec::new());
    writer.write_all(start.as_bytes()).await.unwrap();
    // A byte that arrives as the gateway hangs up turns the end into a reset.
    while (timeout(Duration::from_secs(1), reader.read_to_end(&mut reply)).await).is_err() {
        assert!(started.elapsed() < 2 * LIMIT, "it is still connected");
        drop(writer.write_all(drip.as_bytes()).await);
    }
    assert!(started.elapsed() >= LIMIT, "it was cut off early");
    String::from_utf8(reply).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_client_that_never_ends_its_head_is_cut_off() {
    for (start, drip) in [("", ""), (HEAD, ""), (HEAD, "more: headers\r\n")] {
        assert_eq!(stall(start, drip).await, "");
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_never_ends_its_body_is_told_and_cut_off() {
    for drip in ["", " "] {
        let reply = stall(&format!("{HEAD}content-length: 1000\r\n\r\n["), drip).await;
        assert!(reply.starts_with("HTTP/1.1 408"), "{reply}");
        assert!(reply.contains("did not arrive within 25s"), "{reply}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_that_reads_no_reply_is_cut_off() {
    let mut socket = connect().await;
    let refused = "GET / HTTP/1.1\r\nhost: a\r\n\r\n".repeat(1000);
    let flood = async { while socket.write_all(refused.as_bytes()).await.is_ok() {} };
    assert!(
        timeout(20 * LIMIT, flood).await.is_ok(),
        "it is still connected"
    );
}
