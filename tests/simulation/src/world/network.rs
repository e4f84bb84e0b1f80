//! Requests and replies, and what can befall them.

use std::sync::Arc;

use fencepost::sql::{SqlError, SqlErrorKind};
use fencepost::{Error, ErrorKind};

use super::Host;
use crate::Fault;

const LEAST_LATENCY_US: u64 = 600;
/// The last is past the client's time-out for a call, and past a short tombstone.
const MOST_LATENESS_US: [u64; 4] = [60_000, 400_000, 1_500_000, 6_000_000];

/// Why a call has no reply.
#[derive(Clone, Copy, Debug)]
pub enum Unanswered {
    /// The request never left.
    Refused,
    /// The server may have acted, or may yet.
    Cut,
}

/// The way from one host to another.
#[derive(Clone)]
pub struct Link {
    from: Arc<Host>,
    to: Arc<Host>,
}

impl Link {
    pub fn new(from: &Arc<Host>, to: &Arc<Host>) -> Self {
        Self {
            from: from.clone(),
            to: to.clone(),
        }
    }

    /// Runs `handler` on the server, at most once. Dropping the call does not recall the request.
    pub async fn call<T: Send + 'static>(
        &self,
        handler: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, Unanswered> {
        self.call_with_copy(handler, || {}).await
    }

    /// The same over HTTP, where a proxy or a client library may send a request twice.
    pub async fn call_repeatably<T: Send + 'static, Handler>(
        &self,
        handler: impl Fn() -> Handler,
    ) -> Result<T, Unanswered>
    where
        Handler: Future<Output = T> + Send + 'static,
    {
        let copy = self.strikes(Fault::RequestDuplicated).then(&handler);
        let send_copy = || drop(copy.map(|copy| self.deliver(copy, self.lateness_us())));
        self.call_with_copy(handler(), send_copy).await
    }

    async fn call_with_copy<T: Send + 'static>(
        &self,
        handler: impl Future<Output = T> + Send + 'static,
        send_copy: impl FnOnce(),
    ) -> Result<T, Unanswered> {
        let world = &self.from.world;
        self.from.mark_in_use();
        self.to.mark_in_use();
        if self.is_severed() && world.one_in(2) {
            world.sleep_us(self.latency_us()).await;
            return Err(Unanswered::Refused);
        }
        send_copy();
        if self.is_severed() || self.strikes(Fault::RequestDropped) {
            return self.silence().await;
        }
        let is_late = self.strikes(Fault::RequestLate);
        let reply = self.deliver(handler, self.delay_us(is_late));
        if is_late && world.one_in(2) {
            return self.silence().await;
        }
        match reply.await.flatten() {
            Some(reply) if !self.is_severed() && !self.strikes(Fault::ReplyDropped) => {
                let delay_us = self.delay_us(self.strikes(Fault::ReplyLate));
                world.sleep_us(delay_us).await;
                Ok(reply)
            }
            _ => self.silence().await,
        }
    }

    /// Whether `fault` strikes this link now.
    pub fn strikes(&self, fault: Fault) -> bool {
        let does_strike = !self.from.is_sheltered && self.from.world.threatens(fault);
        if does_strike {
            self.from.world.count_fault(fault, &self.from);
        }
        does_strike
    }

    pub fn is_severed(&self) -> bool {
        self.from.is_cut_off() || self.to.is_cut_off()
    }

    /// How long a message takes.
    pub fn delay_us(&self, is_late: bool) -> u64 {
        if is_late {
            self.lateness_us()
        } else {
            self.latency_us()
        }
    }

    fn latency_us(&self) -> u64 {
        let world = &self.from.world;
        world.between(LEAST_LATENCY_US..=world.scenario.latency_us)
    }

    fn lateness_us(&self) -> u64 {
        let world = &self.from.world;
        let us = world.between(LEAST_LATENCY_US..=*world.pick(&MOST_LATENESS_US));
        world.troubled_for(us);
        us
    }

    fn deliver<T: Send + 'static, Handler: Future<Output = T> + Send + 'static>(
        &self,
        handler: Handler,
        delay_us: u64,
    ) -> impl Future<Output = Option<Option<T>>> + use<T, Handler> {
        let (server, travel) = (self.to.clone(), self.to.world.sleep_us(delay_us));
        self.to.world.start(None, async move {
            travel.await;
            server.process(false).start(handler).await
        })
    }

    /// Nothing comes, and sooner or later the connection is reset.
    async fn silence<T>(&self) -> Result<T, Unanswered> {
        let world = &self.from.world;
        world.sleep_us(self.delay_us(world.one_in(2))).await;
        Err(Unanswered::Cut)
    }
}

impl From<Unanswered> for Error {
    fn from(unanswered: Unanswered) -> Self {
        match unanswered {
            Unanswered::Refused => Self::outage("connection refused"),
            Unanswered::Cut => Self::new(ErrorKind::OutcomeUnknown, "connection reset"),
        }
    }
}

impl From<Unanswered> for SqlError {
    fn from(unanswered: Unanswered) -> Self {
        match unanswered {
            Unanswered::Refused => Self::new(SqlErrorKind::Unavailable, "connection refused"),
            Unanswered::Cut => Self::new(SqlErrorKind::OutcomeUnknown, "connection reset"),
        }
    }
}
