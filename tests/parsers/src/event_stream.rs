//! The stream of a Redis subscription.

use fencepost::redis::{Event, EventParser};

const CHANNEL: &str = "wake,é";

/// The events do not depend on where the network cut the stream.
pub fn check(bytes: &[u8]) {
    let whole = events(bytes, usize::MAX);
    for chunk_bytes in [1, 2, 7] {
        assert_eq!(events(bytes, chunk_bytes), whole);
    }
}

fn events(bytes: &[u8], chunk_bytes: usize) -> Vec<Event> {
    let mut parser = EventParser::new(CHANNEL);
    let chunks = bytes.chunks(chunk_bytes);
    chunks.flat_map(|chunk| parser.feed(chunk)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::generate::{damaged, seeded};

    /// A stream and its events, among comments and other channels' messages.
    fn stream() -> impl Strategy<Value = (String, Vec<Event>)> {
        let message = |text| {
            let line = format!("data: message,{CHANNEL},{text}");
            (line, Some(Event::Message(text)))
        };
        let subscribed = format!("data: subscribe,{CHANNEL},1");
        let line = prop_oneof![
            r"[\PC,]{0,20}".prop_map(message),
            Just((subscribed, Some(Event::Subscribed))),
            r"(: |data: message,wake,x)\PC{0,9}".prop_map(|line| (line, None)),
        ];
        (prop::collection::vec(line, 0..8), r"\n|\n\n|\r\n\r\n").prop_map(|(lines, end)| {
            let text = lines.iter().map(|(line, _)| format!("{line}{end}"));
            let events = lines.iter().filter_map(|(_, event)| event.clone());
            (text.collect(), events.collect())
        })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_event_arrives_however_it_is_cut((text, sent) in stream(), size in 1..40usize) {
            prop_assert_eq!(events(text.as_bytes(), size), sent);
        }

        #[test]
        fn damage_reads_the_same_however_it_is_cut(bytes in damaged(stream().prop_map(|s| s.0))) {
            check(&bytes);
        }
    }
}
