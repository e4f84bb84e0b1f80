use fencepost::platform::BoxFuture;
use fencepost::sql::{D1, Dialect, Rows, Sql, SqlError, Statement};
use fencepost::store::SqlLease;
use wasm_bindgen::JsValue;

/// D1, with the table of locks created when it is found missing. Creating it up front would cost
/// a round trip for each client, and a Worker may make one for each request.
pub struct SelfMigrating(D1);

impl SelfMigrating {
    pub fn new(binding: JsValue) -> Result<Self, SqlError> {
        D1::new(binding).map(Self)
    }
}

impl Sql for SelfMigrating {
    fn dialect(&self) -> Dialect {
        self.0.dialect()
    }

    fn batch<'a>(
        &'a self,
        statements: &'a [Statement],
    ) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        Box::pin(async move {
            match self.0.batch(statements).await {
                Err(error) if error.message.contains("no such table") => {
                    let create = Statement::write(SqlLease::schema(self.dialect()));
                    self.0.batch(&[create]).await?;
                    self.0.batch(statements).await
                }
                outcome => outcome,
            }
        })
    }
}
