//! Real PostgreSQL and MySQL: one server of each for the test process, a database for each test.

use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::process::Server;

static POSTGRES: LazyLock<Server> = LazyLock::new(|| Server::start("postgres", 0));
static MYSQL: LazyLock<Server> = LazyLock::new(|| Server::start("mysql", 0));

/// A new, empty database on 127.0.0.1. Its user may do anything, and logs in with a password.
#[derive(Clone, Debug)]
pub struct Database {
    /// `postgres://USER:PASSWORD@127.0.0.1:PORT/NAME`, or the same with `mysql://`.
    pub url: String,
    pub port: u16,
    pub name: String,
}

impl Database {
    pub fn postgres() -> Self {
        let mut client = Command::new("psql");
        let address = POSTGRES.url.split('?').next().unwrap();
        client.args(["--no-psqlrc", address, "--command"]);
        Self::create(&POSTGRES, client)
    }

    pub fn mysql() -> Self {
        let mut client = Command::new("mysql");
        client.args(["--no-defaults", "-h127.0.0.1", "-ufencepost", "-pfencepost"]);
        client.args([&format!("--port={}", MYSQL.port), "--execute"]);
        Self::create(&MYSQL, client)
    }

    fn create(server: &Server, mut client: Command) -> Self {
        static CREATED: AtomicU32 = AtomicU32::new(0);
        let name = format!("test_{}", CREATED.fetch_add(1, Ordering::Relaxed));
        let output = client.arg(format!("CREATE DATABASE {name}")).output();
        let output = output.expect("the database's client is on PATH");
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{complaint}");
        let (origin, path) = server.url.rsplit_once('/').unwrap();
        Self {
            url: format!("{origin}/{}", path.replace("fencepost", &name)),
            port: server.port,
            name,
        }
    }
}
