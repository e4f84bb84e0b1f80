//! The two kinds of lease text: the client's, from `detach`, and the one from `/v1/locks`.

use fencepost::store::Memory;
use fencepost::{ErrorKind, Locks};
use fencepost_service::{Code, Ticket};

use crate::block_on;

/// No text resumes a lock that nobody holds, and a ticket means the same after being written again.
pub fn check(bytes: &[u8]) {
    for text in crate::plain_and_encoded(bytes) {
        let resumed = block_on(async { Locks::new(Memory::new()).resume(&text).await.map(drop) });
        let kind = resumed.expect_err("nobody holds a lock").kind();
        assert!(matches!(kind, ErrorKind::Invalid | ErrorKind::Lost));
        match Ticket::parse(&text) {
            Ok(ticket) => assert_eq!(ticket, Ticket::parse(&ticket.to_string()).unwrap()),
            Err(error) => assert_eq!(error.code, Code::InvalidRequest),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use base64::Engine;
    use base64::engine::general_purpose::URL_SAFE_NO_PAD;
    use fencepost::limits::LONGEST_LEASE_MS;
    use fencepost::{Guard, Options};
    use proptest::prelude::*;

    use super::*;
    use crate::generate::{NAME, damaged, seeded};

    fn names() -> impl Strategy<Value = Vec<String>> {
        prop::collection::vec(NAME, 1..4)
    }

    fn ticket() -> impl Strategy<Value = Ticket> {
        (NAME, any::<u64>(), 0..=LONGEST_LEASE_MS).prop_map(|(owner, fence, lease_ms)| Ticket {
            owner,
            fence,
            lease_ms,
        })
    }

    async fn hold(locks: &Locks, names: Vec<String>) -> Guard {
        let options = Options::new().lease(Duration::from_secs(600));
        locks.acquire(names, options).await.unwrap()
    }

    /// What is inside the base64 of either kind.
    fn content() -> impl Strategy<Value = Vec<u8>> {
        let detached =
            |names| block_on(async { hold(&Locks::new(Memory::new()), names).await.detach() });
        let issued = ticket().prop_map(|ticket| ticket.to_string());
        prop_oneof![names().prop_map(detached), issued]
            .prop_map(|text| URL_SAFE_NO_PAD.decode(text).unwrap())
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_detached_lease_resumes_with_its_fences(names in names(), end in r"\s{0,2}") {
            let fences = |guard: &Guard| format!("{:?}", Vec::from_iter(guard.fences()));
            let (before, after) = block_on(async {
                let locks = Locks::new(Memory::new());
                let guard = hold(&locks, names).await;
                let before = fences(&guard);
                (before, fences(&locks.resume(&(guard.detach() + &end)).await.unwrap()))
            });
            prop_assert_eq!(before, after);
        }

        #[test]
        fn a_ticket_comes_back_whole(ticket in ticket(), end in r"\s{0,2}") {
            prop_assert_eq!(Ticket::parse(&format!("{ticket}{end}"))?, ticket);
        }

        #[test]
        fn damage_is_refused_or_harmless(bytes in damaged(content())) {
            check(&bytes);
        }
    }
}
