//! A TCP relay that counts round trips, and cuts or misspells a chosen statement.

use std::sync::{Arc, Mutex};

use fencepost_tests::until;
use tokio::io::{self, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::fixture::Fixture;

#[derive(Clone, Copy, PartialEq)]
pub enum Cut {
    Request,
    Reply,
    /// The request is never delivered, and the connection stays until the server ends it.
    Stall,
}

#[derive(Default)]
struct State {
    round_trips: usize,
    cut: Option<(Cut, &'static str)>,
    misspelt: &'static [&'static str],
}

pub struct Relay {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Relay {
    pub async fn start(fixture: &Fixture) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = fixture.database.port;
        let address = listener.local_addr().unwrap().to_string();
        let url = fixture
            .database
            .url
            .replace(&format!("127.0.0.1:{port}"), &address);
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, port, shared.clone()));
            }
        });
        Self { url, state }
    }

    /// Cuts the connection the next time that the client sends `text`.
    pub fn cut(&self, cut: Cut, text: &'static str) {
        self.state.lock().unwrap().cut = Some((cut, text));
    }

    pub async fn until_cut(&self) {
        until("the cut", async || self.state.lock().unwrap().cut.is_none()).await;
    }

    /// Spoils `texts` whenever the client sends them, so that the server refuses those statements.
    pub fn misspell(&self, texts: &'static [&'static str]) {
        self.state.lock().unwrap().misspelt = texts;
    }

    /// The round trips since the last call.
    pub fn round_trips(&self) -> usize {
        std::mem::take(&mut self.state.lock().unwrap().round_trips)
    }
}

async fn relay(mut client: TcpStream, port: u16, state: Arc<Mutex<State>>) -> io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    let mut client_spoke_last = false;
    loop {
        let (mut request, mut reply) = (Vec::with_capacity(65_536), Vec::with_capacity(65_536));
        let length = tokio::select! {
            length = client.read_buf(&mut request) => length?,
            length = server.read_buf(&mut reply) => length?,
        };
        let cut = {
            let mut state = state.lock().unwrap();
            state.round_trips += usize::from(!request.is_empty() && !client_spoke_last);
            for text in state.misspelt {
                for at in 0..request.len() {
                    if request[at..].starts_with(text.as_bytes()) {
                        request[at] = b'X';
                    }
                }
            }
            let sent = String::from_utf8_lossy(&request);
            state
                .cut
                .take_if(|(_, text)| sent.contains(*text))
                .map(|(cut, _)| cut)
        };
        if length == 0 || cut == Some(Cut::Request) {
            return Ok(());
        }
        if cut == Some(Cut::Stall) {
            return io::copy(&mut server, &mut io::sink()).await.map(drop);
        }
        client_spoke_last = !request.is_empty();
        server.write_all(&request).await?;
        client.write_all(&reply).await?;
        if cut == Some(Cut::Reply) {
            drop(client);
            server.shutdown().await?;
            return io::copy(&mut server, &mut io::sink()).await.map(drop);
        }
    }
}
