//! What the holder of the lease and the keeper tell each other, as lines of JSON on a socket.
//!
//! The socket is the keeper's standard input, so the command's own is sent through it first. When the
//! holder hangs up, or dies, the keeper stops the command.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::cmsg_space;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::time::{ClockId, clock_gettime};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};

/// The first line to the keeper.
#[derive(Serialize, Deserialize)]
pub struct Start {
    pub command: Vec<OsString>,
    pub has_terminal: bool,
    /// When to send SIGTERM, by [`now`].
    pub stop_at: Duration,
    /// From SIGTERM to SIGKILL.
    pub grace: Duration,
}

#[derive(Serialize, Deserialize)]
pub enum Order {
    /// The lease was renewed.
    StopAt(Duration),
    Signal(i32),
}

/// The keeper's only line, which it sends when the command and what it started have gone.
#[derive(Serialize, Deserialize)]
pub enum Report {
    /// `status` is as `wait` gives it. `leftovers` processes outlived the command, and were ended.
    Ended {
        status: i32,
        leftovers: usize,
    },
    /// The keeper ended it, since the lease could no longer be counted on.
    Stopped,
    NotStarted {
        cause: String,
        is_missing: bool,
    },
}

/// A clock that is the same in both processes, so that a line that comes late extends nothing.
pub fn now() -> Duration {
    let time = clock_gettime(ClockId::Monotonic);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

pub struct Receiver(Lines<BufReader<OwnedReadHalf>>);

/// Dropping it hangs up.
pub struct Sender(OwnedWriteHalf);

pub fn split(socket: UnixStream) -> io::Result<(Receiver, Sender)> {
    socket.set_nonblocking(true)?;
    let (reader, writer) = tokio::net::UnixStream::from_std(socket)?.into_split();
    Ok((Receiver(BufReader::new(reader).lines()), Sender(writer)))
}

impl Receiver {
    /// `None` once the other end has hung up. It loses nothing if it is cancelled.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Option<T> {
        serde_json::from_str(&self.0.next_line().await.ok()??).ok()
    }
}

impl Sender {
    /// A failure means that the other end has gone, which the `Receiver` tells.
    pub async fn send(&mut self, message: &impl Serialize) {
        let line = serde_json::to_string(message).expect("each message has a JSON form") + "\n";
        let _ = self.0.write_all(line.as_bytes()).await;
    }
}

pub fn send_stdin(socket: &UnixStream) -> io::Result<()> {
    let stdin = io::stdin();
    let (files, mut space) = ([stdin.as_fd()], [MaybeUninit::uninit(); SPACE]);
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&files));
    let data = [IoSlice::new(&[0])];
    sendmsg(socket, &data, &mut control, SendFlags::empty())?;
    Ok(())
}

pub fn receive_stdin(socket: &UnixStream) -> io::Result<OwnedFd> {
    let (mut byte, mut space) = ([0], [MaybeUninit::uninit(); SPACE]);
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut data = [IoSliceMut::new(&mut byte)];
    recvmsg(socket, &mut data, &mut control, RecvFlags::empty())?;
    let stdin = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    // Unlike the original, the copy is not inherited under its own number.
    stdin.ok_or(io::ErrorKind::UnexpectedEof)?.try_clone()
}

const SPACE: usize = cmsg_space!(ScmRights(1));
