//! How a batch fails.

/// What a caller may conclude from a failure. Only `OutcomeUnknown` can have written anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SqlErrorKind {
    /// A primary key or unique index refused a row.
    Unique,
    /// A `NOT NULL` column refused a row.
    NotNull,
    /// The server chose this transaction as a deadlock's victim.
    Deadlock,
    /// A row lock or named lock was not granted in time.
    LockTimeout,
    /// The database could not be reached, or it or its pool is in no state to serve.
    Unavailable,
    /// The commit was sent, and no answer showed what became of it.
    OutcomeUnknown,
    /// The request is at fault, as with bad SQL, a missing table or a bad URL.
    Other,
}

/// A failure of the database, or of the way to it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct SqlError {
    /// What the caller may conclude.
    pub kind: SqlErrorKind,
    /// The server's own code: MySQL's error number (`1213`) or PostgreSQL's SQLSTATE (`40P01`).
    pub code: Option<String>,
    /// The cause, in the server's words where it gave any.
    pub message: String,
}

impl SqlError {
    /// An error without a server's code.
    pub fn new(kind: SqlErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            code: None,
            message: message.into(),
        }
    }

    /// Whether a unique or `NOT NULL` constraint refused the batch.
    #[doc(hidden)]
    pub fn is_constraint(&self) -> bool {
        matches!(self.kind, SqlErrorKind::Unique | SqlErrorKind::NotNull)
    }
}
