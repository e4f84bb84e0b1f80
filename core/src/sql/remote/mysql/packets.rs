//! The framing of packets.

use std::io;

use bytes::BytesMut;
use mysql_common::proto::codec::{ChunkDecoder, ChunkInfo, packet_to_chunks};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

pub(super) const MAX_PACKET_BYTES: u32 = 32 << 20;
const READ_BYTES: usize = 16 << 10;

/// Bytes that have arrived, and the packets in them.
#[derive(Default)]
pub(super) struct Inbox {
    bytes: BytesMut,
    chunks: ChunkDecoder,
    packet: Vec<u8>,
    sequence: u8,
}

impl Inbox {
    pub fn holding(bytes: &[u8]) -> Self {
        Self {
            bytes: bytes.into(),
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The sequence number of an answer to the last packet.
    pub fn next_sequence(&self) -> u8 {
        self.sequence.wrapping_add(1)
    }

    /// The next packet, if all of it has arrived.
    pub fn pop(&mut self) -> io::Result<Option<Vec<u8>>> {
        loop {
            let chunk =
                self.chunks
                    .decode(&mut self.bytes, &mut self.packet, MAX_PACKET_BYTES as usize);
            match chunk.map_err(io::Error::other)? {
                None => return Ok(None),
                Some(ChunkInfo::Middle(_)) => {}
                Some(ChunkInfo::Last(sequence)) => {
                    self.sequence = sequence;
                    return Ok(Some(std::mem::take(&mut self.packet)));
                }
            }
        }
    }

    pub async fn receive(&mut self, reader: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
        loop {
            if let Some(packet) = self.pop()? {
                return Ok(packet);
            }
            self.bytes.reserve(READ_BYTES);
            if reader.read_buf(&mut self.bytes).await? == 0 {
                return Err(io::Error::other("the server closed the connection"));
            }
        }
    }
}

pub(super) fn frame(sequence: u8, mut payload: &[u8]) -> Vec<u8> {
    let mut framed = BytesMut::new();
    packet_to_chunks(sequence, &mut payload, &mut framed);
    framed.into()
}

pub(super) async fn send(writer: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    writer.write_all(bytes).await?;
    writer.flush().await
}
