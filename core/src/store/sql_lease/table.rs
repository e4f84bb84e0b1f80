//! Making the table of locks when it is found missing. Making it up front would cost a round trip
//! for each client, and a Worker may have one for each request.

use std::sync::Arc;

use super::SqlLease;
use crate::platform::BoxFuture;
use crate::sql::{Dialect, Rows, Sql, SqlError, Statement};

type Batch<'a> = BoxFuture<'a, Result<Vec<Rows>, SqlError>>;

pub struct CreatingTable(pub Arc<dyn Sql>);

impl CreatingTable {
    fn run<'a>(&'a self, row: Option<&'a str>, statements: &'a [Statement]) -> Batch<'a> {
        let attempt = move || match row {
            Some(row) => self.0.batch_on_row(row, statements),
            None => self.0.batch(statements),
        };
        Box::pin(async move {
            let outcome = attempt().await;
            if !lacks_table(&outcome) {
                return outcome;
            }
            let create = Statement::write(SqlLease::schema(self.dialect()));
            let created = self.0.batch(&[create]).await;
            // PostgreSQL fails all but one of those who race to make it, `IF NOT EXISTS` or not.
            let outcome = attempt().await;
            match created {
                Err(mut error) if lacks_table(&outcome) => {
                    error.message = format!("cannot create fencepost_locks: {error}");
                    Err(error)
                }
                _ => outcome,
            }
        })
    }
}

fn lacks_table(outcome: &Result<Vec<Rows>, SqlError>) -> bool {
    outcome.as_ref().is_err_and(|error| {
        matches!(error.code.as_deref(), Some("42P01" | "1146"))
            || error.message.contains("no such table")
    })
}

impl Sql for CreatingTable {
    fn dialect(&self) -> Dialect {
        self.0.dialect()
    }

    fn batch<'a>(&'a self, statements: &'a [Statement]) -> Batch<'a> {
        self.run(None, statements)
    }

    fn batch_on_row<'a>(&'a self, row: &'a str, statements: &'a [Statement]) -> Batch<'a> {
        self.run(Some(row), statements)
    }
}
