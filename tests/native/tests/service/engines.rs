//! The three databases, migrated.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};

use fencepost::platform::BoxFuture;
use fencepost::sql::{
    Dialect, Row, Rows, Server, Session, Sql, SqlError, SqlErrorKind, Statement, TcpConnector,
    Value,
};
use fencepost_service::Database;
use fencepost_tests::{Script, from_root};
use reqwest::Client;
use serde_json::{Value as Json, json};
use tokio::sync::OnceCell;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    D1,
    Postgres,
    Mysql,
}

/// A database that has the service's tables.
pub struct Site {
    pub engine: Engine,
    url: String,
    _workerd: Option<Mutex<Script>>,
}

impl Site {
    /// The one that tests share, each as a tenant of its own.
    pub async fn shared(engine: Engine) -> Arc<Self> {
        static SITES: [OnceCell<Arc<Site>>; 3] = [const { OnceCell::const_new() }; 3];
        let site = SITES[engine as usize].get_or_init(|| Self::new(engine));
        site.await.clone()
    }

    pub async fn new(engine: Engine) -> Arc<Self> {
        let mut workerd = None;
        let (url, folder) = match engine {
            Engine::D1 => {
                let script = workerd.insert(Script::node("tests/native/workerd.js", &["d1"]));
                (format!("{}/verbose", script.read_line().trim()), "sqlite")
            }
            Engine::Postgres => (fencepost_tests::Database::postgres().url, "postgres"),
            Engine::Mysql => (fencepost_tests::Database::mysql().url, "mysql"),
        };
        let site = Self {
            engine,
            url,
            _workerd: workerd.map(Mutex::new),
        };
        let sql = site.connect().sql();
        sql.batch(&migrations(folder)).await.unwrap();
        Arc::new(site)
    }

    pub fn connect(&self) -> Database {
        if self.engine == Engine::D1 {
            return Database::Plain(self.d1());
        }
        let (server, tcp) = (Server::parse(&self.url).unwrap(), TcpConnector::new());
        let session = Session::new(server, Arc::new(tcp), fencepost::runtime::system());
        // Migrating or filling a table can outlast the usual wait on a busy machine.
        session.set_deadline(fencepost::runtime::system().now_ms() + 600_000);
        Database::Server(Arc::new(session))
    }

    pub fn d1(&self) -> Arc<D1> {
        // workerd may close an idle connection just as it is used again.
        static HTTP: LazyLock<Client> = LazyLock::new(|| {
            let builder = Client::builder().no_proxy().pool_max_idle_per_host(0);
            builder.build().unwrap()
        });
        Arc::new(D1 {
            http: HTTP.clone(),
            url: self.url.clone(),
            rows_read: AtomicI64::new(0),
        })
    }
}

pub fn migrations(folder: &str) -> Vec<Statement> {
    let files = std::fs::read_dir(from_root(&format!("service/migrations/{folder}"))).unwrap();
    let mut paths = Vec::from_iter(files.map(|file| file.unwrap().path()));
    paths.sort();
    let read = |path| std::fs::read_to_string(path).unwrap();
    let script = String::from_iter(paths.iter().map(read));
    let statements = script.split_terminator(";\n");
    statements.map(Statement::write).collect()
}

/// A D1 in workerd.
pub struct D1 {
    http: Client,
    url: String,
    /// By D1's own count.
    pub rows_read: AtomicI64,
}

impl Sql for D1 {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn batch<'a>(&'a self, batch: &'a [Statement]) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        Box::pin(async move {
            let request = self.http.post(&self.url);
            let body = Json::from_iter(batch.iter().map(encode)).to_string();
            let reply = request.body(body).send().await.unwrap().text().await;
            let replies = match serde_json::from_str(&reply.unwrap()).unwrap() {
                Json::Array(replies) => replies,
                error => return Err(refusal(error.to_string())),
            };
            for reply in &replies {
                (self.rows_read).fetch_add(reply["rows_read"].as_i64().unwrap(), Relaxed);
            }
            Ok(replies.iter().map(decode).collect())
        })
    }
}

fn encode(statement: &Statement) -> Json {
    let params = statement.params.iter().map(|value| match value {
        Value::Null => Json::Null,
        Value::Int(number) => json!(number),
        Value::Text(text) => json!(text),
    });
    json!({"sql": statement.sql, "params": Json::from_iter(params)})
}

fn decode(reply: &Json) -> Rows {
    let cell = |json: &Json| json.as_i64().map_or(json.as_str().into(), Value::Int);
    let row = |row: &Json| Row(row.as_array().unwrap().iter().map(cell).collect());
    Rows {
        rows: reply["rows"].as_array().unwrap().iter().map(row).collect(),
        changed: reply["changes"].as_u64().unwrap(),
    }
}

fn refusal(message: String) -> SqlError {
    let kind = if message.contains("UNIQUE constraint") {
        SqlErrorKind::Unique
    } else if message.contains("NOT NULL constraint") {
        SqlErrorKind::NotNull
    } else {
        SqlErrorKind::Other
    };
    SqlError::new(kind, message)
}
