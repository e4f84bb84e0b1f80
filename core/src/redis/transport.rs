//! The seam between the Redis client and whatever carries its commands.

use super::{Event, Value};
use crate::Result;
use crate::platform::{BoxFuture, BoxStream, MaybeSend, MaybeSync};

/// A command's result, or the text of the error that Redis answered it with.
pub type Reply = Result<Value, String>;

/// Carries commands to one Redis database: over REST, a socket, or a client of the user's.
///
/// A failure is [`Error::outage`](crate::Error::outage) only if no command can have run. If one may
/// have run twice, it is [`OutcomeUnknown`](crate::ErrorKind::OutcomeUnknown) even with a reply in
/// hand: a repeated release answers that the lock was not held.
pub trait Transport: MaybeSend + MaybeSync {
    /// Names the database in messages, and tells one node of Redlock from another. It has no secret.
    fn address(&self) -> &str;

    /// Sends commands in order, without waiting between them, and gives a reply for each.
    fn send<'a>(&'a self, commands: &'a [&'a [&'a str]]) -> BoxFuture<'a, Result<Vec<Reply>>>;

    /// The same, with no other client's command between them. No lock needs it.
    fn transaction<'a>(
        &'a self,
        commands: &'a [&'a [&'a str]],
    ) -> BoxFuture<'a, Result<Vec<Reply>>>;

    /// The stream ends with its connection, and dropping it unsubscribes.
    fn subscribe<'a>(
        &'a self,
        channel: &'a str,
    ) -> BoxFuture<'a, Result<BoxStream<'static, Event>>>;
}
