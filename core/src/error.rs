use std::fmt;
use std::sync::Arc;

/// The result of a lock operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in terms that a caller can act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Someone else held the lock for the whole wait.
    Busy,
    /// The client was closed during the wait.
    Cancelled,
    /// The lease ran out or was taken away. Someone else may hold the lock.
    Lost,
    /// A request got no answer, so the store may or may not have acted on it.
    OutcomeUnknown,
    /// The store could not be reached, or refused the token.
    Unavailable,
    /// This store does not offer what was asked.
    Unsupported,
    /// A name, option, address or command is wrong.
    Invalid,
}

impl ErrorKind {
    /// The stable name of this kind, as JavaScript sees it in `error.code`.
    pub fn code(self) -> &'static str {
        match self {
            Self::Busy => "busy",
            Self::Cancelled => "cancelled",
            Self::Lost => "lost",
            Self::OutcomeUnknown => "outcome_unknown",
            Self::Unavailable => "unavailable",
            Self::Unsupported => "unsupported",
            Self::Invalid => "invalid",
        }
    }
}

/// A failure, with a message that names its cause and never holds a token.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: Arc<str>,
    transient: bool,
}

impl Error {
    /// An error that a resend will not mend, unless its kind is [`ErrorKind::OutcomeUnknown`].
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into().into(),
            transient: kind == ErrorKind::OutcomeUnknown,
        }
    }

    /// The store surely did not act, and may be back in a moment.
    pub fn outage(message: impl Into<String>) -> Self {
        Self {
            transient: true,
            ..Self::new(ErrorKind::Unavailable, message)
        }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn cannot_list() -> Self {
        let message = "this store cannot tell which names are in use";
        Self::new(ErrorKind::Unsupported, message)
    }

    pub(crate) fn unanswered(waited_ms: u64) -> Self {
        let message = format!("the store did not answer within {waited_ms} ms");
        Self::new(ErrorKind::OutcomeUnknown, message)
    }

    pub(crate) fn unreadable(reply: impl fmt::Display) -> Self {
        let message = format!("the store's reply makes no sense: {reply}");
        Self::new(ErrorKind::Unavailable, message)
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether sending the same request again may succeed.
    pub fn is_transient(&self) -> bool {
        self.transient
    }

    pub(crate) fn reworded(self, reword: impl FnOnce(&str) -> String) -> Self {
        Self {
            message: reword(&self.message).into(),
            ..self
        }
    }
}
