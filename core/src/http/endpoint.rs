use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Request;
use crate::{Error, ErrorKind, Result};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');
const SHORTEST_UNMISTAKABLE_TOKEN: usize = 8;

/// A server's address and bearer token, both checked.
#[derive(Clone)]
pub struct Endpoint {
    url: String,
    token: String,
}

impl Endpoint {
    pub fn new(url: &str, token: &str) -> Result<Self> {
        let (url, token) = (unquote(url).trim_end_matches('/'), unquote(token));
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        // The URL is never repeated here, since a wrong one may hold a password.
        let fault = match scheme.to_ascii_lowercase().as_str() {
            "redis" | "rediss" => {
                "the URL is Redis's TCP address; give the https:// address of its REST API, \
                 or use Redis::from_url in Rust, or a Redis client in JavaScript"
            }
            "http" | "https" if rest.contains(['@', '?', '#']) => {
                "the URL must have no credentials, query or fragment; give the token apart"
            }
            "http" | "https" if rest.contains(char::is_whitespace) => "the URL contains a space",
            "http" | "https" if token.is_empty() => "the token is empty",
            "http" | "https" if !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                "the token contains a space or a character outside ASCII"
            }
            "http" | "https" => {
                let (url, token) = (url.into(), token.into());
                return Ok(Self { url, token });
            }
            _ => "the URL must be https:// or http://, followed by a host",
        };
        Err(Error::invalid(fault))
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// A request for the path made of `segments`, which may be any text.
    pub fn request(&self, segments: &[&str], body: String) -> Request {
        let mut url = self.url.clone();
        for segment in segments {
            url.push('/');
            url.extend(utf8_percent_encode(segment, ESCAPED));
        }
        let headers = vec![
            ("authorization", format!("Bearer {}", self.token)),
            ("content-type", "application/json".into()),
        ];
        Request { url, headers, body }
    }

    /// The error for a reply that is not a success, given what the server said.
    pub fn refusal(&self, status: u16, said: &str) -> Error {
        let said: String = self.redact(said).chars().take(200).collect();
        let message = format!("{} answered {status}: {said}", self.url);
        match status {
            401 | 403 => Error::new(
                ErrorKind::Unavailable,
                format!("{} refused the token ({status}): {said}", self.url),
            ),
            408 | 429 => Error::outage(message),
            500.. => Error::new(ErrorKind::OutcomeUnknown, message),
            _ => Error::new(ErrorKind::Unavailable, message),
        }
    }

    /// The transport's error, with the address that it concerns.
    pub fn unreachable(&self, error: Error) -> Error {
        error.reworded(|cause| format!("no answer from {}: {}", self.url, self.redact(cause)))
    }

    /// Servers and proxies may repeat a request's headers in their errors. A short token may also
    /// be a part of ordinary words, so it is taken out only after "Bearer".
    pub fn redact(&self, text: &str) -> String {
        match self.token.len() {
            ..SHORTEST_UNMISTAKABLE_TOKEN => {
                text.replace(&format!("Bearer {}", self.token), "Bearer [token]")
            }
            _ => text.replace(&self.token, "[token]"),
        }
    }
}

/// Dashboards offer these values as quoted lines of a `.env` file, and not every loader unquotes.
pub fn unquote(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '"' | '\'' | '\u{feff}'))
}
