//! The three databases, migrated.

use std::sync::{Arc, LazyLock, Mutex};

use fencepost::sql::{Dialect, Server, Session, Statement, TcpConnector};
use fencepost::store::SqlLease;
use fencepost_service::Database;
use fencepost_tests::{Script, SqlOverHttp, from_root};
use reqwest::Client;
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
        let site = Self::empty(engine);
        site.migrate("").await;
        site
    }

    /// Runs the migrations whose names start with `prefix`.
    pub async fn migrate(&self, prefix: &str) {
        let folder = match self.engine {
            Engine::D1 => "sqlite",
            Engine::Postgres => "postgres",
            Engine::Mysql => "mysql",
        };
        let statements = some_migrations(folder, prefix);
        self.connect().sql.batch(&statements).await.unwrap();
    }

    pub fn empty(engine: Engine) -> Arc<Self> {
        let mut workerd = None;
        let url = match engine {
            Engine::D1 => {
                let script = workerd.insert(Script::node("tests/native/workerd.js", &["d1"]));
                script.read_line()
            }
            Engine::Postgres => fencepost_tests::Database::postgres().url,
            Engine::Mysql => fencepost_tests::Database::mysql().url,
        };
        Arc::new(Self {
            engine,
            url,
            _workerd: workerd.map(Mutex::new),
        })
    }

    pub fn is_pooled(&self) -> bool {
        Server::parse(&self.url).is_ok_and(|server| server.is_pooled())
    }

    pub fn connect(&self) -> Database {
        if self.engine == Engine::D1 {
            return Database::plain(self.d1());
        }
        let (server, tcp) = (Server::parse(&self.url).unwrap(), TcpConnector::new());
        let session = Session::new(server, Arc::new(tcp), fencepost::runtime::system());
        // Migrating or filling a table can outlast the usual wait on a busy machine.
        session.set_deadline(fencepost::runtime::system().now_ms() + 600_000);
        Database::server(session)
    }

    pub fn d1(&self) -> Arc<SqlOverHttp> {
        // workerd may close an idle connection just as it is used again.
        static HTTP: LazyLock<Client> = LazyLock::new(|| {
            let builder = Client::builder().no_proxy().pool_max_idle_per_host(0);
            builder.build().unwrap()
        });
        Arc::new(SqlOverHttp::new(&HTTP, &self.url, Dialect::Sqlite))
    }
}

pub fn migrations(folder: &str) -> Vec<Statement> {
    some_migrations(folder, "")
}

fn some_migrations(folder: &str, prefix: &str) -> Vec<Statement> {
    let files = std::fs::read_dir(from_root(&format!("service/migrations/{folder}"))).unwrap();
    let mut paths = Vec::from_iter(files.map(|file| file.unwrap().path()));
    paths.retain(|path| {
        path.file_name()
            .unwrap()
            .to_str()
            .unwrap()
            .starts_with(prefix)
    });
    paths.sort();
    let read = |path| std::fs::read_to_string(path).unwrap();
    let scripts = Vec::from_iter(paths.iter().map(read));
    let statements = scripts.iter().flat_map(|it| it.split_terminator(";\n"));
    statements.map(Statement::write).collect()
}

#[test]
fn the_migrations_make_the_table_that_the_lock_store_would() {
    let squeezed = |sql: &str| String::from_iter(sql.split_whitespace());
    for (folder, dialect) in [
        ("sqlite", Dialect::Sqlite),
        ("postgres", Dialect::Postgres),
        ("mysql", Dialect::Mysql),
    ] {
        let schema = squeezed(&SqlLease::schema(dialect));
        let create = &schema[schema.find("CREATE").unwrap()..];
        let table = create.split(';').next().unwrap();
        let makes_it = |statement: &Statement| squeezed(&statement.sql).ends_with(table);
        assert!(migrations(folder).iter().any(makes_it), "{folder}");
    }
}
