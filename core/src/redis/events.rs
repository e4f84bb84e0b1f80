//! What a subscription yields, and how the REST protocol writes it.

/// Longer lines are skipped, so that a server cannot fill the client's memory.
const LONGEST_LINE_BYTES: usize = 1 << 20;

/// What a subscription yields.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// The server has registered the subscription. Nothing published earlier will arrive.
    Subscribed,
    /// A published message, up to its first line break.
    Message(String),
}

/// Reads the events of one channel from an event stream, however it is cut into chunks.
pub struct EventParser {
    subscribed_start: String,
    message_start: String,
    line: Vec<u8>,
}

impl EventParser {
    /// A parser for the stream of `channel`.
    pub fn new(channel: &str) -> Self {
        // Matching the whole name, instead of cutting at commas, lets a channel contain them.
        Self {
            subscribed_start: format!("data: subscribe,{channel},"),
            message_start: format!("data: message,{channel},"),
            line: Vec::new(),
        }
    }

    /// The events that `chunk` completes.
    pub fn feed(&mut self, chunk: &[u8]) -> Vec<Event> {
        let mut events = Vec::new();
        for &byte in chunk {
            if byte == b'\n' {
                events.extend(self.event());
                self.line.clear();
            } else if self.line.len() <= LONGEST_LINE_BYTES {
                self.line.push(byte);
            }
        }
        events
    }

    fn event(&self) -> Option<Event> {
        if self.line.len() > LONGEST_LINE_BYTES {
            return None;
        }
        let line = String::from_utf8_lossy(self.line.strip_suffix(b"\r").unwrap_or(&self.line));
        match line.strip_prefix(&self.message_start) {
            Some(payload) => Some(Event::Message(payload.into())),
            None => (line.starts_with(&self.subscribed_start)).then_some(Event::Subscribed),
        }
    }
}
