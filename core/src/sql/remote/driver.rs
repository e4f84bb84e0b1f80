//! What PostgreSQL and MySQL each supply. The rules of transactions are written once, above it.

use std::fmt::Display;

use crate::platform::{BoxFuture, MaybeSend};
use crate::sql::{Rows, SqlError, SqlErrorKind, Statement, Value};

/// A connection that is logged in.
pub(super) trait Driver: MaybeSend {
    /// Runs `statements` in order, in as few round trips as it can. Those after a refused one may
    /// still be run.
    fn run<'a>(&'a mut self, statements: &'a [Statement]) -> BoxFuture<'a, Outcome>;

    /// Whether the server has hung up, as far as can be told without waiting.
    fn is_closed(&mut self) -> bool;

    /// Says goodbye.
    fn close(self: Box<Self>) -> BoxFuture<'static, ()>;

    /// Whether a refused statement dooms its transaction, so that `COMMIT` can be sent unseen.
    fn refusal_aborts(&self) -> bool;

    /// Whether the first statement of [`begin`](Self::begin) must be seen to succeed before more
    /// are sent, because they would otherwise run outside a transaction.
    fn awaits_begin(&self, access: Access) -> bool;

    /// What starts a transaction in which a wait for a lock lasts at most `wait_ms`. If it writes,
    /// the server hangs up on a client that is silent for [`idle_limit_ms`].
    fn begin(&self, access: Access, wait_ms: u64) -> Vec<Statement>;

    /// What lets a connection that holds no lock be silent again, if the limit outlives its
    /// transaction.
    fn lift_idle_limit(&self) -> Option<Statement>;

    /// A locking `SELECT` that is cut off after `wait_ms` in all, however many locks it waits for.
    fn bounded(&self, select: &Statement, wait_ms: u64) -> Bounded;

    /// Selects 1 once the named lock is held. The idle limit then applies between transactions too.
    fn lock(&self, key: &LockKey, wait_ms: u64) -> Statement;

    /// Selects 1 if the named lock was held, and frees it.
    fn unlock(&self, key: &LockKey) -> Statement;
}

/// How long the holder of a lock may be silent before the server ends its connection, which frees
/// the lock: all the time that it has left, and 5 s for the work and the commit.
pub(super) fn idle_limit_ms(wait_ms: u64) -> u64 {
    wait_ms.saturating_add(5_000).min(MAX_LIMIT_MS)
}

/// Both servers keep their time limits in 32 bits.
pub(super) const MAX_LIMIT_MS: u64 = i32::MAX as u64;

/// The hash of a lock's name.
pub(super) type LockKey = [u8; 20];

/// Every name is hashed: PostgreSQL wants a number, and MySQL's names are short, blind to case and
/// shared by all the databases of a server.
pub(super) fn lock_key(database: &str, name: &str) -> LockKey {
    sha1_smol::Sha1::from(format!("{database}\0{name}"))
        .digest()
        .bytes()
}

/// A statement's rows, or the server's refusal.
pub(super) type Reply = Result<Rows, SqlError>;

pub(super) type Outcome = Result<Vec<Rows>, Failure>;

/// All the rows, or the first refusal.
pub(super) fn outcome(replies: impl IntoIterator<Item = Reply>) -> Outcome {
    let mut replies = replies.into_iter();
    let mut results = Vec::new();
    while let Some(reply) = replies.next() {
        results.push(reply.map_err(|error| Failure::Refused {
            index: results.len(),
            error,
            later: replies.by_ref().collect(),
        })?);
    }
    Ok(results)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    /// Reads only, at `REPEATABLE READ`.
    Snapshot,
    /// Reads and writes, at `READ COMMITTED`.
    Write,
}

/// A statement, with those that set its time limit and lift it again.
pub(super) struct Bounded {
    pub before: Option<Statement>,
    pub statement: Statement,
    pub after: Option<Statement>,
}

pub(super) enum Failure {
    /// The statement at `index` was the first to be refused.
    Refused {
        index: usize,
        error: SqlError,
        /// The replies to those after it, as far as they were run.
        later: Vec<Reply>,
    },
    /// The connection was cut or made no sense, and must not be used again.
    Broken(String),
}

impl Failure {
    pub fn broken(cause: impl Display) -> Self {
        Self::Broken(cause.to_string())
    }
}

/// Whether a class of SQLSTATE blames a statement or its data. Any other, a pool's own included,
/// would meet the next statement too.
pub(super) fn is_statements_fault(class: &str) -> bool {
    // Truncation, an unsupported feature, cardinality, data, constraints, syntax and access, check
    // options, size limits, and what a trigger raises.
    [
        "01", "0A", "21", "22", "23", "42", "44", "54", "09", "27", "45", "P0",
    ]
    .contains(&class)
}

pub(super) fn unavailable(cause: impl Display) -> SqlError {
    SqlError::new(SqlErrorKind::Unavailable, cause.to_string())
}

/// The statement's SQL with each `?` replaced by what `spell` makes of its index and value.
pub(super) fn fill(statement: &Statement, spell: impl Fn(usize, &Value) -> String) -> String {
    let mut sql = String::with_capacity(statement.sql.len());
    for (index, piece) in statement.sql.split('?').enumerate() {
        sql.push_str(piece);
        if let Some(value) = statement.params.get(index) {
            sql.push_str(&spell(index, value));
        }
    }
    sql
}

pub(super) fn no_tls() -> SqlError {
    unavailable("the server offers no TLS; on a private network, add ?sslmode=disable to its URL")
}
