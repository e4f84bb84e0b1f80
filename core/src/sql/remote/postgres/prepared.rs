//! Named statements for a busy connection, which the server need not parse and plan for each batch.
//!
//! They are kept for a second only. A plan that was made for a small table reads all of it, and the
//! server would keep that plan however the table grew, until its next `ANALYZE`.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tokio::io::AsyncReadExt;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, NoTls};

use super::{numbered, values};
use crate::sql::{Statement, Value};

type Named = tokio_postgres::Statement;

const LIFE: Duration = Duration::from_secs(1);
/// How often a statement runs unnamed first. A quiet connection would gain nothing.
const LEAST_USES: u32 = 4;
const MOST_STATEMENTS: usize = 64;

/// A statement's SQL, and the types of its parameters.
type Key = (String, Vec<Type>);

pub(super) struct Prepared {
    since: Instant,
    /// With how often each has been used.
    statements: HashMap<Key, (u32, Option<Named>)>,
}

impl Prepared {
    /// `None` behind a pool, declared or not. There a name may stand for another client's statement.
    /// A pool shows itself by the process id that it makes up for its client.
    pub async fn if_direct(client: &Client) -> Option<Self> {
        // The library tells that id only in a request to cancel, so one is written to memory.
        let (writer, mut reader) = tokio::io::duplex(1024);
        let token = client.cancel_token();
        token.cancel_query_raw(writer, NoTls).await.ok()?;
        let _length_and_code = reader.read_u64().await.ok()?;
        let told = reader.read_i32().await.ok()?;
        let rows = client.query_typed("SELECT pg_backend_pid()", &[]).await;
        let actual: i32 = rows.ok()?.first()?.try_get(0).ok()?;
        (told == actual).then(|| Self {
            since: Instant::now(),
            statements: HashMap::new(),
        })
    }

    /// Counts a use of `statement`, and gives its name. If it now deserves one, adds it to `due`.
    pub fn find(&mut self, statement: &Statement, due: &mut Vec<Key>) -> Option<Named> {
        if self.since.elapsed() > LIFE {
            self.since = Instant::now();
            self.statements.clear();
        }
        // A NULL has no type of its own.
        if statement.params.is_empty() || statement.params.contains(&Value::Null) {
            return None;
        }
        let types = statement.params.iter().map(|it| values::encode(it).1);
        let key = (numbered(statement), types.collect());
        if self.statements.len() >= MOST_STATEMENTS && !self.statements.contains_key(&key) {
            return None;
        }
        let (uses, named) = self.statements.entry(key.clone()).or_default();
        *uses += 1;
        if *uses == LEAST_USES {
            due.push(key);
        }
        named.clone()
    }

    /// One that the server refuses stays unnamed.
    pub async fn prepare(&mut self, client: &Client, due: Vec<Key>) {
        let prepare = |key: Key| async move {
            let named = client.prepare_typed(&key.0, &key.1).await.ok();
            (key, (LEAST_USES, named))
        };
        let prepared = futures_util::future::join_all(due.into_iter().map(prepare));
        self.statements.extend(prepared.await);
    }
}
