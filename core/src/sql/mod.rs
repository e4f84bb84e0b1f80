//! One small seam over SQLite (D1), PostgreSQL and MySQL.
//!
//! ```
//! use fencepost::sql::{Sql, SqlError, Statement};
//!
//! async fn on_hand(database: &dyn Sql, sku: &str) -> Result<Option<i64>, SqlError> {
//!     let select = Statement::read("SELECT on_hand FROM stock WHERE sku = ?").bind(sku);
//!     let rows = database.query(select).await?;
//!     rows.first().map(|row| row.int(0)).transpose()
//! }
//! ```

#[cfg(target_arch = "wasm32")]
mod d1;
mod dialect;
mod error;
#[cfg(any(feature = "postgres", feature = "mysql"))]
mod remote;
mod rows;
mod statement;

use std::sync::Arc;

#[cfg(target_arch = "wasm32")]
pub use d1::D1;
pub use dialect::Dialect;
pub use error::{SqlError, SqlErrorKind};
#[cfg(any(feature = "postgres", feature = "mysql"))]
pub use remote::*;
pub use rows::{Row, Rows};
pub use statement::{Statement, Value, placeholders};

use crate::platform::{BoxFuture, MaybeSend, MaybeSync};

/// A database that runs batches of statements.
pub trait Sql: MaybeSend + MaybeSync {
    /// The SQL that this database speaks.
    fn dialect(&self) -> Dialect;

    /// Runs all of `statements` or none, and returns one [`Rows`] for each.
    ///
    /// A batch of reads sees one snapshot. A batch with a write runs at `READ COMMITTED` and sees
    /// its own writes. On MySQL behind a pool, the server's default level applies to both: under
    /// `READ COMMITTED`, each read has a snapshot of its own.
    fn batch<'a>(
        &'a self,
        statements: &'a [Statement],
    ) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>>;

    /// Runs a batch on one row, which a crowd may be changing too. `row` names it.
    ///
    /// It may be committed before its replies are seen, so that no lock is held while they travel.
    /// A write can then stand though another statement failed, which is `OutcomeUnknown`.
    #[doc(hidden)]
    fn batch_on_row<'a>(
        &'a self,
        _row: &'a str,
        statements: &'a [Statement],
    ) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        self.batch(statements)
    }

    /// Runs a batch of one.
    fn query(&self, statement: Statement) -> BoxFuture<'_, Result<Rows, SqlError>> {
        Box::pin(async move { Ok(self.batch(&[statement]).await?.pop().unwrap_or_default()) })
    }
}

impl<S: Sql + ?Sized> Sql for Arc<S> {
    fn dialect(&self) -> Dialect {
        S::dialect(self)
    }

    fn batch<'a>(
        &'a self,
        statements: &'a [Statement],
    ) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        S::batch(self, statements)
    }

    fn batch_on_row<'a>(
        &'a self,
        row: &'a str,
        statements: &'a [Statement],
    ) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        S::batch_on_row(self, row, statements)
    }
}
