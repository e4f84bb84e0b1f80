//! What a batch comes to when the server refuses the named lock around it.

use std::ops::Range;

use super::driver::{Failure, Outcome, outcome};
use crate::sql::{Rows, SqlErrorKind};

/// Some clusters have no named locks, and refuse the lock before the `own` statements and the unlock
/// after them alike. The transaction is whole without a turn.
pub(super) fn excuse_refused_turn(exchanged: Outcome, own: &Range<usize>) -> Outcome {
    match exchanged {
        Err(Failure::Refused {
            index,
            error,
            mut later,
        }) if index + 1 == own.start
            && matches!(error.kind, SqlErrorKind::Other | SqlErrorKind::Unavailable) =>
        {
            if let Some(unlock) = later.get_mut(own.len())
                && unlock.as_ref().is_err_and(|other| other.code == error.code)
            {
                *unlock = Ok(Rows::default());
            }
            outcome(
                vec![Ok(Rows::default()); own.start]
                    .into_iter()
                    .chain(later),
            )
        }
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::SqlError;
    use crate::sql::remote::driver::Reply;

    const OK: &str = "";
    const UNSUPPORTED: &str = "1235";
    const DEADLOCK: &str = "1213";

    fn reply(code: &str) -> Reply {
        let kind = match code {
            OK => return Ok(Rows::default()),
            DEADLOCK => SqlErrorKind::Deadlock,
            _ => SqlErrorKind::Other,
        };
        Err(SqlError {
            code: Some(code.to_owned()),
            ..SqlError::new(kind, "refused")
        })
    }

    /// The number of results, or the place of the refusal that stands.
    fn excused(lock: &str, write: &str, unlock: &str, commit: &str) -> Result<usize, usize> {
        let replies = [OK, lock, write, unlock, commit].map(reply);
        match excuse_refused_turn(outcome(replies), &(2..3)) {
            Ok(results) => Ok(results.len()),
            Err(Failure::Refused { index, .. }) => Err(index),
            Err(Failure::Broken(cause)) => panic!("{cause}"),
        }
    }

    #[test]
    fn only_the_lock_and_the_unlock_are_excused() {
        assert_eq!(excused(UNSUPPORTED, OK, UNSUPPORTED, OK), Ok(5));
        assert_eq!(excused(UNSUPPORTED, UNSUPPORTED, UNSUPPORTED, OK), Err(2));
        assert_eq!(excused(UNSUPPORTED, OK, UNSUPPORTED, UNSUPPORTED), Err(4));
    }

    #[test]
    fn a_refusal_that_may_have_rolled_back_stands() {
        assert_eq!(excused(DEADLOCK, OK, OK, OK), Err(1));
        assert_eq!(excused(UNSUPPORTED, OK, DEADLOCK, OK), Err(3));
    }
}
