//! Bearer tokens: as the client is given them, and as the API reads them.

use std::sync::{Arc, Mutex};

use fencepost::http::{Chunks, Http, Request, Response};
use fencepost::platform::BoxFuture;
use fencepost::redis::Redis;
use fencepost::{Error, ErrorKind, Result};
use fencepost_service::bearer_token;

/// The client refuses a token or sends it as one clean header, and the API reads only what it got.
pub fn check(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    match header_for(&text) {
        Ok(header) => {
            let token = bearer_token(&header).unwrap();
            assert!(!token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()));
            assert!(text.contains(token));
        }
        Err(error) => assert_eq!(error.kind(), ErrorKind::Invalid),
    }
    if let Some(token) = bearer_token(&text) {
        assert!(text[..6].eq_ignore_ascii_case("bearer") && text.trim_end().ends_with(token));
    }
}

/// The `Authorization` header that a client with this token sends.
fn header_for(token: &str) -> Result<String> {
    let wire = Arc::new(Wire::default());
    let redis = Redis::with_http("https://redis.test", token, wire.clone())?;
    crate::block_on(redis.command(&["PING"])).unwrap_err();
    let mut headers = std::mem::take(&mut *wire.0.lock().unwrap()).into_iter();
    let (_, value) = headers.find(|(name, _)| *name == "authorization").unwrap();
    Ok(value)
}

/// Keeps the headers of a request, and sends nothing.
#[derive(Default)]
struct Wire(Mutex<Vec<(&'static str, String)>>);

impl Wire {
    fn keep<T>(&self, request: Request) -> BoxFuture<'_, Result<T>> {
        *self.0.lock().unwrap() = request.headers;
        Box::pin(async { Err(Error::outage("not sent")) })
    }
}

impl Http for Wire {
    fn post(&self, request: Request) -> BoxFuture<'_, Result<Response<String>>> {
        self.keep(request)
    }

    fn stream(&self, request: Request) -> BoxFuture<'_, Result<Response<Chunks>>> {
        self.keep(request)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::generate::{damaged, seeded};

    const TOKEN: &str = "[A-Za-z0-9+/=_.-]{1,60}";

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_pasted_token_is_sent_clean(token in TOKEN, quote in "[\"']?", end in "\r?\n?") {
            let header = header_for(&format!("{quote}{token}{quote}{end}"))?;
            prop_assert_eq!(header, format!("Bearer {token}"));
        }

        #[test]
        fn the_scheme_is_read_in_any_case(token in TOKEN, scheme in "(?i-u:bearer)[ \t]{1,3}") {
            let header = format!("{scheme}{token}");
            prop_assert_eq!(bearer_token(&header), Some(&*token));
        }

        #[test]
        fn damage_is_refused_or_harmless(bytes in damaged("(Bearer )?[a-z0-9]{1,20}")) {
            check(&bytes);
        }
    }
}
