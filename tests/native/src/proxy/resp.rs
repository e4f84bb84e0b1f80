//! The same faults on Redis's own protocol. The commands that arrive together are one request, whose
//! body is their JSON. As on any socket, one that is held back holds back those behind it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::{Fault, Seen, Shared};

type Socket = BufReader<TcpStream>;

pub(super) async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    while let Ok((client, _)) = listener.accept().await {
        tokio::spawn(relay(client, shared.clone()));
    }
}

pub(super) async fn replay(shared: &Shared, request: &Seen) -> io::Result<String> {
    let commands: Vec<Vec<String>> = serde_json::from_str(&request.body)?;
    let replies = exchange(&mut connect(shared).await?, &commands).await?;
    Ok(String::from_utf8_lossy(&replies).into())
}

/// Its end closes both connections.
async fn relay(client: TcpStream, shared: Arc<Shared>) -> io::Result<()> {
    let (mut client, mut server) = (buffered(client)?, connect(&shared).await?);
    let mut cuts = shared.stream_cuts.subscribe();
    loop {
        let mut commands = tokio::select! {
            command = read(&mut client) => vec![command?.1],
            // Between requests, Redis can only be hanging up.
            _ = server.fill_buf() => return Ok(()),
        };
        while !client.buffer().is_empty() {
            commands.push(read(&mut client).await?.1);
        }
        let request = Seen {
            path: format!("/{}/", commands[0][0].to_lowercase()),
            body: serde_json::to_string(&commands)?,
            method: Default::default(),
            headers: Default::default(),
        };
        shared.seen.lock().unwrap().push(request.clone());
        let fault = shared.fault_for(&request);
        match &fault {
            Some(Fault::DropRequest) => return Ok(()),
            Some(Fault::Answer(_, text)) => {
                let refusals = format!("-TRYAGAIN {text}\r\n").repeat(commands.len());
                client.write_all(refusals.as_bytes()).await?;
                continue;
            }
            Some(Fault::DelayRequest(delay)) => tokio::time::sleep(*delay).await,
            Some(Fault::HoldRequest(gate)) => gate.pass().await,
            _ => {}
        }
        let replies = exchange(&mut server, &commands).await?;
        match &fault {
            Some(Fault::DropReply) => return Ok(()),
            Some(Fault::DelayReply(delay)) => tokio::time::sleep(*delay).await,
            Some(Fault::HoldReply(gate)) => gate.pass().await,
            _ => {}
        }
        client.write_all(&replies).await?;
        if request.is_subscribe() {
            break;
        }
    }
    loop {
        let (message, _) = tokio::select! {
            message = read(&mut server) => message?,
            _ = client.fill_buf() => return Ok(()),
            _ = cuts.changed() => return Ok(()),
        };
        if !shared.drops_pushes.load(SeqCst) {
            client.write_all(&message).await?;
        }
    }
}

async fn connect(shared: &Shared) -> io::Result<Socket> {
    buffered(TcpStream::connect(shared.upstream.trim_start_matches("redis://")).await?)
}

fn buffered(socket: TcpStream) -> io::Result<Socket> {
    socket.set_nodelay(true)?;
    Ok(BufReader::new(socket))
}

async fn exchange(server: &mut Socket, commands: &[Vec<String>]) -> io::Result<Vec<u8>> {
    let mut request = String::new();
    for words in commands {
        request += &format!("*{}\r\n", words.len());
        request.extend(words.iter().map(|it| format!("${}\r\n{it}\r\n", it.len())));
    }
    server.write_all(request.as_bytes()).await?;
    let mut replies = Vec::new();
    for _ in commands {
        replies.extend(read(server).await?.0);
    }
    Ok(replies)
}

/// One value of RESP2: its bytes, and the bulk strings in it.
async fn read(socket: &mut Socket) -> io::Result<(Vec<u8>, Vec<String>)> {
    let (mut bytes, mut strings, mut values_left) = (Vec::new(), Vec::new(), 1);
    while values_left > 0 {
        let mut line = String::new();
        socket.read_line(&mut line).await?;
        let (kind, rest) = (line.split_at_checked(1)).ok_or(io::ErrorKind::UnexpectedEof)?;
        bytes.extend(line.as_bytes());
        values_left -= 1;
        match (kind, rest.trim_end().parse::<usize>()) {
            ("*", Ok(items)) => values_left += items,
            ("$", Ok(length)) => {
                let mut text = vec![0; length + 2];
                socket.read_exact(&mut text).await?;
                strings.push(String::from_utf8_lossy(&text[..length]).into());
                bytes.extend(text);
            }
            _ => {}
        }
    }
    Ok((bytes, strings))
}
