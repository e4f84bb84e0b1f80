//! A database with one table, and ways to watch its connections.

use std::sync::Arc;

use fencepost::runtime;
use fencepost::sql::{
    Dialect, Server, Session, Sql, SqlError, SqlErrorKind, Statement, TcpConnector,
};
use fencepost_tests::{Database, until};

pub struct Fixture {
    pub database: Database,
    pub dialect: Dialect,
    /// A session that looks on, and takes no part.
    pub observer: Session,
}

impl Fixture {
    pub async fn postgres() -> Self {
        Self::new(Database::postgres(), "TEXT COLLATE \"C\"", "TEXT").await
    }

    pub async fn mysql() -> Self {
        Self::new(Database::mysql(), "VARBINARY(800)", "LONGBLOB").await
    }

    async fn new(database: Database, name: &str, note: &str) -> Self {
        let observer = session(&database.url);
        let fixture = Self {
            database,
            dialect: observer.dialect(),
            observer,
        };
        let columns = format!("name {name} PRIMARY KEY, n BIGINT NOT NULL, note {note}");
        fixture
            .execute(&format!("CREATE TABLE counters ({columns})"))
            .await;
        fixture
            .execute("INSERT INTO counters (name, n) VALUES ('a', 0), ('b', 0)")
            .await;
        fixture
    }

    pub fn session(&self) -> Session {
        session(&self.database.url)
    }

    pub fn pooled_session(&self) -> Session {
        pooled(&self.database.url)
    }

    pub fn pick<T>(&self, postgres: T, mysql: T) -> T {
        if self.dialect == Dialect::Postgres {
            postgres
        } else {
            mysql
        }
    }

    pub async fn execute(&self, sql: &str) {
        self.observer.query(Statement::write(sql)).await.unwrap();
    }

    pub async fn value(&self, name: &str) -> Option<i64> {
        let rows = self.observer.query(select(name)).await.unwrap();
        rows.first().map(|row| row.int(0).unwrap())
    }

    /// The ids of the other connections to this database, with what each is running.
    pub async fn connections(&self) -> Vec<(i64, String)> {
        let sql = self.pick(
            "SELECT pid, CASE state WHEN 'active' THEN query ELSE '' END FROM pg_stat_activity \
             WHERE datname = current_database() AND pid <> pg_backend_pid() \
             AND backend_type = 'client backend'",
            "SELECT id, COALESCE(info, '') FROM information_schema.processlist \
             WHERE db = DATABASE() AND id <> CONNECTION_ID()",
        );
        let rows = self.observer.query(Statement::read(sql)).await.unwrap();
        rows.iter()
            .map(|row| (row.int(0).unwrap(), row.text(1).unwrap().to_owned()))
            .collect()
    }

    pub async fn until_running(&self, marker: &str) {
        until(marker, async || {
            self.connections()
                .await
                .iter()
                .any(|(_, sql)| sql.contains(marker))
        })
        .await;
    }

    pub async fn until_disconnected(&self) {
        until("every connection to end", async || {
            self.connections().await.is_empty()
        })
        .await;
    }

    pub async fn kill_connections(&self) {
        for (id, _) in self.connections().await {
            let kill = self.pick(
                format!("SELECT pg_terminate_backend({id})"),
                format!("KILL {id}"),
            );
            self.execute(&kill).await;
        }
        self.until_disconnected().await;
    }
}

pub fn session(url: &str) -> Session {
    session_on(Server::parse(url).unwrap())
}

/// A session that takes its server for a pool.
pub fn pooled(url: &str) -> Session {
    session_on(Server::parse(url).unwrap().behind_pool())
}

fn session_on(server: Server) -> Session {
    let session = Session::new(server, Arc::new(TcpConnector::new()), runtime::system());
    give(&session, 600_000);
    session
}

pub fn give(session: &Session, wait_ms: u64) {
    session.set_deadline(runtime::system().now_ms() + wait_ms);
}

pub fn select(name: &str) -> Statement {
    Statement::read("SELECT n FROM counters WHERE name = ?").bind(name)
}

pub fn for_update(name: &str) -> Statement {
    Statement::write("SELECT n FROM counters WHERE name = ? FOR UPDATE").bind(name)
}

pub fn set(name: &str, n: i64) -> Statement {
    Statement::write("UPDATE counters SET n = ? WHERE name = ?")
        .bind(n)
        .bind(name)
}

pub fn insert(name: &str, n: Option<i64>) -> Statement {
    Statement::write("INSERT INTO counters (name, n) VALUES (?, ?)")
        .bind(name)
        .bind(n)
}

#[track_caller]
pub fn fails<T>(outcome: Result<T, SqlError>, kind: SqlErrorKind) -> SqlError {
    let error = outcome
        .err()
        .unwrap_or_else(|| panic!("it succeeded, instead of {kind:?}"));
    assert_eq!(error.kind, kind, "{error:?}");
    error
}
