//! An API on a host whose database is down.

use std::sync::{Arc, Mutex};

use axum::body::{Body, to_bytes};
use axum::http::{HeaderMap, Request};
use fencepost::platform::BoxFuture;
use fencepost::sql::{Dialect, Rows, Sql, SqlError, SqlErrorKind, Statement};
use fencepost::store::Store;
use fencepost::{Runtime, runtime};
use fencepost_api::{Api, Connection, Host, Lanes, LockQueues, Vars, missing};
use fencepost_service::{Database, DatabaseKind, Result, Strategy, Tenant};
use serde_json::Value;

/// The status of a request that was let in and read, and so met the database.
pub const REACHED: u16 = 503;

#[derive(Default)]
pub struct Down {
    pub log: Mutex<Vec<String>>,
}

impl Sql for Down {
    fn dialect(&self) -> Dialect {
        Dialect::Sqlite
    }

    fn batch<'a>(&'a self, _: &'a [Statement]) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        Box::pin(async { Err(SqlError::new(SqlErrorKind::Unavailable, "it is down")) })
    }
}

impl Host for Down {
    fn has_database(&self, kind: DatabaseKind) -> bool {
        kind == DatabaseKind::D1
    }

    fn database(&self, _: DatabaseKind, _: Strategy, _: &Arc<dyn Runtime>) -> Result<Database> {
        Ok(Database::plain(Arc::new(Self::default())))
    }

    fn lanes(&self) -> Result<&dyn Lanes> {
        Err(missing("lanes"))
    }

    fn lock_objects(&self) -> Result<Arc<dyn Store>> {
        Err(missing("lock objects"))
    }

    fn lock_queues(&self) -> Result<Arc<dyn LockQueues>> {
        Err(missing("lock queues"))
    }

    fn deployment(&self, _: &Tenant) -> &str {
        "tests"
    }

    fn log(&self, _: bool, line: &str) {
        self.log.lock().unwrap().push(line.into());
    }
}

struct Caller {
    is_loopback: bool,
}

impl Connection for Caller {
    fn runtime(&self) -> Arc<dyn Runtime> {
        runtime::system()
    }

    fn is_loopback(&self) -> bool {
        self.is_loopback
    }

    fn closed(&self) -> BoxFuture<'_, ()> {
        Box::pin(std::future::pending())
    }
}

pub struct Site {
    pub api: Api,
    pub host: Arc<Down>,
    pub is_loopback: bool,
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Reply {
    pub fn detail(&self) -> &str {
        self.body["detail"].as_str().unwrap_or_default()
    }
}

impl Site {
    pub fn with(settings: &[(&str, &str)]) -> Self {
        let usual = [("API_TOKEN", "secret"), ("STRATEGY", "optimistic")];
        let read = |name: &str| {
            Some(
                settings
                    .iter()
                    .chain(&usual)
                    .find(|it| it.0 == name)?
                    .1
                    .into(),
            )
        };
        let host = Arc::<Down>::default();
        Self {
            api: Api::new(host.clone(), Vars::new(&read)),
            host,
            is_loopback: false,
        }
    }

    pub async fn send(&self, line: &str, headers: &[(&str, &str)], body: impl Into<Body>) -> Reply {
        let (method, target) = line.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(target);
        let request = (headers.iter()).fold(request, |request, it| request.header(it.0, it.1));
        let is_loopback = self.is_loopback;
        let served = (self.api).serve(
            request.body(body.into()).unwrap(),
            Arc::new(Caller { is_loopback }),
        );
        let (head, body) = served.await.into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap();
        Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            body: serde_json::from_slice(&body).unwrap_or_default(),
        }
    }

    pub async fn ask(&self, line: &str, token: &str, body: impl Into<Body>) -> Reply {
        self.send(line, &[("authorization", &format!("Bearer {token}"))], body)
            .await
    }
}
