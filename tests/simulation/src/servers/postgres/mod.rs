//! PostgreSQL's sessions over the same data, so that the production driver, transactions and named
//! locks run too.
//!
//! The driver sends a transaction's writes together with its `COMMIT`. So a pipeline waits for its
//! locks and then runs in one step, and nothing uncommitted ever has to be kept.

mod locks;
mod socket;
mod wire;

use std::sync::Arc;

use fencepost::platform::BoxFuture;
use fencepost::sql::{
    Dialect, Row, Rows, Server as Address, Session, Sql, SqlError, Statement, Value,
};
use fencepost_service::Database;

use self::locks::{Lock, LockTable};
use self::socket::Dialler;
use super::{DatabaseServer, Server};
use crate::world::{Link, Process};

const URL: &str = "postgres://shop@database.invalid/shop?sslmode=disable";
const CONTROL_WORDS: [&str; 4] = ["BEGIN", "SET", "COMMIT", "ROLLBACK"];

pub struct Postgres {
    database: Arc<DatabaseServer>,
    locks: LockTable,
}

impl Postgres {
    pub fn new(database: &Arc<DatabaseServer>) -> Arc<Self> {
        Arc::new(Self {
            database: database.clone(),
            locks: LockTable::default(),
        })
    }

    pub fn connect(self: &Arc<Self>, client: &Arc<Process>) -> Database {
        let dialler = Dialler {
            link: Link::new(&client.host, self.database.host()),
            postgres: self.clone(),
        };
        let address = Address::parse(URL).unwrap();
        let session = Arc::new(Session::new(address, Arc::new(dialler), client.runtime()));
        Database {
            sql: Arc::new(SpeaksSqlite(session.clone())),
            session: Some(session),
        }
    }
}

/// Has its callers write the SQL that the data behind the sessions understands.
struct SpeaksSqlite(Arc<Session>);

impl Sql for SpeaksSqlite {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn batch<'a>(&'a self, batch: &'a [Statement]) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        self.0.batch(batch)
    }
}

/// The server's end of a connection. Its locks end with it, or with the server.
struct Backend {
    postgres: Arc<Postgres>,
    process: Arc<Process>,
}

impl Backend {
    fn new(postgres: Arc<Postgres>) -> Arc<Self> {
        let process = postgres.database.host().process(false);
        Arc::new(Self { postgres, process })
    }

    /// The reply to what a client sent, unless the server has crashed since it connected.
    async fn answer(self: Arc<Self>, request: Vec<u8>) -> Option<Vec<u8>> {
        if !self.process.is_alive() {
            return None;
        }
        let Some(script) = wire::read_pipeline(&request) else {
            return Some(wire::welcome());
        };
        let is_control = |it: &Statement| CONTROL_WORDS.iter().any(|w| it.sql.starts_with(w));
        let queries = Vec::from_iter(script.iter().filter(|it| !is_control(it)).cloned());
        let wait_ms = (script.iter())
            .find_map(|it| it.sql.strip_prefix("SET LOCAL lock_timeout = "))
            .map_or(10_000, |ms| ms.parse().unwrap());

        let outcome = self.run(queries, wait_ms).await;
        let is_end = |it: &Statement| matches!(&*it.sql, "COMMIT" | "ROLLBACK");
        if outcome.is_err() || script.iter().any(is_end) {
            let is_row = |lock: &Lock| matches!(lock, Lock::Row { .. });
            self.postgres.locks.release(&self.process, is_row);
        }

        let (mut results, mut reply) = (outcome.map(Vec::into_iter), Vec::new());
        for statement in &script {
            match &mut results {
                _ if is_control(statement) => wire::write_rows(&mut reply, &Rows::default()),
                Ok(results) => wire::write_rows(&mut reply, &results.next().unwrap()),
                Err(error) => wire::write_error(&mut reply, error),
            }
        }
        Some(reply)
    }

    async fn run(&self, queries: Vec<Statement>, wait_ms: u64) -> Result<Vec<Rows>, SqlError> {
        let Postgres { database, locks } = &*self.postgres;
        let mut answered = Vec::new();
        for query in &queries {
            let (wanted, rows) = self.locks_of(query);
            for lock in wanted {
                locks.take(&self.process, lock, wait_ms).await?;
            }
            answered.push(rows);
        }
        if answered.iter().all(Option::is_none) {
            return database.execute(&queries);
        }
        // At READ COMMITTED, each read has a snapshot of its own.
        let read = |query: Statement| {
            assert!(
                query.sql.starts_with("SELECT"),
                "a write came with a locking read"
            );
            database.query(query)
        };
        let results = answered.into_iter().zip(queries);
        Ok(Vec::from_iter(
            results.map(|(rows, query)| rows.unwrap_or_else(|| read(query))),
        ))
    }

    /// The locks that `query` needs, and its result if locking is all that it does.
    fn locks_of(&self, query: &Statement) -> (Vec<Lock>, Option<Rows>) {
        let Statement { sql, params, .. } = query;
        let row = |name: &Value, is_shared| Lock::Row {
            name: name.clone(),
            is_shared,
        };
        if sql.contains("pg_advisory_lock") {
            (vec![Lock::Named(params[0].clone())], Some(flag(true)))
        } else if sql.contains("pg_advisory_unlock") {
            let (locks, named) = (&self.postgres.locks, Lock::Named(params[0].clone()));
            let was_held = locks.release(&self.process, |lock| *lock == named);
            (Vec::new(), Some(flag(was_held)))
        } else if let Some((select, clause)) = sql.split_once(" FOR ") {
            // A row that is missing is not locked.
            let select = Statement::read(select).bind_all(params.clone());
            let mut found = self.postgres.database.query(select);
            if clause.ends_with("SKIP LOCKED") {
                let locks = &self.postgres.locks;
                (found.rows).retain(|it| locks.is_free(&self.process, row(&it.0[0], false)));
            }
            let locks = found.iter().map(|it| row(&it.0[0], clause == "SHARE"));
            (locks.collect(), Some(found))
        } else if sql.starts_with("INSERT INTO key_versions") && sql.contains("DO UPDATE") {
            // After the tenant comes a name, a version and a time, or JSON with many of those.
            let rows: Vec<Vec<Value>> = match &params[1..] {
                [Value::Text(json)] => serde_json::from_str(json).unwrap(),
                one => vec![one.to_vec()],
            };
            (rows.iter().map(|it| row(&it[0], false)).collect(), None)
        } else if sql.starts_with("INSERT INTO feeds") {
            (vec![row(&"the feed".into(), false)], None)
        } else {
            (Vec::new(), None)
        }
    }
}

impl Drop for Backend {
    fn drop(&mut self) {
        self.postgres.locks.release(&self.process, |_| true);
    }
}

fn flag(is_set: bool) -> Rows {
    Rows {
        rows: vec![Row(vec![Value::Int(is_set.into())])],
        changed: 0,
    }
}
