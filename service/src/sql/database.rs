//! Where the data is.

use std::sync::Arc;

use fencepost::sql::{Session, Sql};

use super::Scope;
use crate::settings::Tenant;

/// A database, which is connected to when it is first used.
#[derive(Clone)]
pub struct Database {
    pub sql: Arc<dyn Sql>,
    /// On PostgreSQL and MySQL, the connection behind `sql`. Writes that run at the same time each
    /// need their own.
    pub session: Option<Arc<Session>>,
}

impl Database {
    /// One that only runs batches, such as D1.
    pub fn plain(sql: Arc<dyn Sql>) -> Self {
        Self { sql, session: None }
    }

    /// PostgreSQL or MySQL.
    pub fn server(session: Session) -> Self {
        let session = Arc::new(session);
        Self {
            sql: session.clone(),
            session: Some(session),
        }
    }

    /// Closes the connection, if there is one. The next use opens another.
    pub async fn close(&self) {
        if let Some(session) = &self.session {
            session.close().await;
        }
    }

    pub(crate) fn scope<'a>(&self, tenant: &'a Tenant) -> Scope<'a> {
        let dialect = self.sql.dialect();
        Scope { tenant, dialect }
    }

    pub(crate) fn set_deadline(&self, deadline_ms: u64) {
        if let Some(session) = &self.session {
            session.set_deadline(deadline_ms);
        }
    }
}
