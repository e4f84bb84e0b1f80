//! The seam between the client and whatever speaks HTTP.

mod endpoint;
#[cfg(feature = "reqwest")]
mod reqwest;

pub(crate) use self::endpoint::Endpoint;
#[cfg(any(feature = "redis", feature = "postgres", feature = "mysql"))]
#[cfg(not(target_arch = "wasm32"))]
pub(crate) use self::endpoint::unquote;
#[cfg(feature = "reqwest")]
pub use self::reqwest::Reqwest;
use crate::Result;
use crate::platform::{BoxFuture, BoxStream, MaybeSend, MaybeSync};

/// The header by which Upstash lets a client read its own writes.
pub const SYNC_TOKEN_HEADER: &str = "upstash-sync-token";

/// Sends `POST` requests. Dropping a future or a stream must abort its request.
///
/// A failure is [`Error::outage`](crate::Error::outage) if the request surely never left, and
/// [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown) otherwise.
pub trait Http: MaybeSend + MaybeSync {
    /// Sends a request and reads the whole reply.
    fn post(&self, request: Request) -> BoxFuture<'_, Result<Response<String>>>;

    /// Sends a request and yields the reply's body as it arrives.
    fn stream(&self, request: Request) -> BoxFuture<'_, Result<Response<Chunks>>>;
}

/// A body that is still arriving. It ends when the connection does, for whatever reason.
pub type Chunks = BoxStream<'static, Vec<u8>>;

/// A `POST` request.
pub struct Request {
    /// Where to send it.
    pub url: String,
    /// Lower-case names and their values.
    pub headers: Vec<(&'static str, String)>,
    /// The body.
    pub body: String,
}

/// Makes a JSON body unlike any other, with random white space at its end. Frameworks replace
/// `fetch` with one that caches even a `POST`, and some can be set to overrule `no-store`.
#[cfg(target_arch = "wasm32")]
pub fn uncacheable(mut body: String) -> String {
    let bits = crate::runtime::system().random();
    body.extend((0..64).map(|bit| [' ', '\t'][(bits >> bit) as usize & 1]));
    body
}

/// A reply of any status.
pub struct Response<Body> {
    /// The status code.
    pub status: u16,
    /// The value of [`SYNC_TOKEN_HEADER`].
    pub sync_token: Option<String>,
    /// The body.
    pub body: Body,
}
