//! What the API answers before it reaches any data, on a host whose database is down.

use std::sync::{Arc, Mutex};

use axum::body::{Body, to_bytes};
use axum::http::{HeaderMap, Request};
use fencepost::platform::BoxFuture;
use fencepost::sql::{Dialect, Rows, Sql, SqlError, SqlErrorKind, Statement};
use fencepost::store::Store;
use fencepost::{Runtime, runtime};
use fencepost_api::{Api, Connection, Host, Lanes, LockQueues, Vars, is_loopback_name, missing};
use fencepost_service::{Database, DatabaseKind, Result, Strategy, Tenant};
use futures_util::stream;
use serde_json::Value;

/// The status of a request that was let in and read, and so met the database.
const REACHED: u16 = 503;

#[derive(Default)]
struct Down {
    log: Mutex<Vec<String>>,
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

struct Site {
    api: Api,
    host: Arc<Down>,
    is_loopback: bool,
}

struct Reply {
    status: u16,
    headers: HeaderMap,
    body: Value,
}

impl Site {
    fn with(settings: &[(&str, &str)]) -> Self {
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

    async fn send(&self, line: &str, headers: &[(&str, &str)], body: impl Into<Body>) -> Reply {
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

    async fn ask(&self, line: &str, token: &str, body: impl Into<Body>) -> Reply {
        self.send(line, &[("authorization", &format!("Bearer {token}"))], body)
            .await
    }
}

#[tokio::test]
async fn a_path_finds_its_route_or_is_told_why_not() {
    let site = Site::with(&[]);
    for (line, status, detail) in [
        ("GET /v1/stock/a%2Fb", REACHED, "down"),
        ("GET /v1/stock/tea/", REACHED, "down"),
        ("HEAD /v1/stock/tea", REACHED, ""),
        ("GET /v1/stock/", 400, "sku: is empty"),
        ("GET /v1/stock//movements", 400, "sku: is empty"),
        (
            "GET /v1/stock/%FF",
            400,
            "sku: is not percent-encoded UTF-8",
        ),
        ("GET /v1/stock?colour=red", 400, "`colour`"),
        ("GET /v1/stock/a/b", 404, "%2F"),
        ("DELETE /v1/stock/tea", 405, "GET, PUT"),
    ] {
        let reply = site.ask(line, "secret", "").await;
        let said = reply.body["detail"].as_str().unwrap_or_default();
        assert_eq!(reply.status, status, "{line}: {said}");
        assert!(said.contains(detail), "{line}: {said}");
    }
}

#[tokio::test]
async fn every_operation_that_the_document_closes_refuses_a_wrong_token() {
    let site = Site::with(&[]);
    let (document, mut closed) = (site.send("GET /openapi.json", &[], "").await.body, 0);
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let line = format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], ""));
            let is_refused = site.ask(&line, "wrong", "").await.status == 401;
            assert_eq!(is_refused, operation["security"][0].is_object(), "{line}");
            closed += usize::from(is_refused);
        }
    }
    assert!(closed > 25);
}

#[tokio::test]
async fn the_locks_token_opens_only_locks() {
    let site = Site::with(&[("LOCKS_TOKEN", "locks")]);
    assert_eq!(
        site.ask("POST /v1/locks/a/acquire", "locks", "")
            .await
            .status,
        REACHED
    );
    assert_eq!(site.ask("GET /v1/stock", "locks", "").await.status, 401);
}

#[tokio::test]
async fn the_token_dev_works_only_over_loopback() {
    let mut site = Site::with(&[("API_TOKEN", "dev")]);
    for (is_loopback, status) in [(true, REACHED), (false, 401)] {
        site.is_loopback = is_loopback;
        assert_eq!(site.ask("GET /v1/stock", "dev", "").await.status, status);
    }
    for name in [
        "localhost:8787",
        "shop.localhost",
        "127.0.0.1",
        "[::1]:8787",
        "::1",
    ] {
        assert!(is_loopback_name(name), "{name}");
    }
    for name in [
        "localhost.shop.example",
        "203.0.113.7:80",
        "2001:db8::1",
        "::1:1",
        "",
    ] {
        assert!(!is_loopback_name(name), "{name}");
    }
}

#[tokio::test]
async fn a_body_past_the_limit_is_refused_whether_or_not_its_length_is_declared() {
    let (site, token) = (Site::with(&[]), ("authorization", "Bearer secret"));
    let padded =
        |bytes| format!("{:bytes$}", r#"{"quantity":1}"#) + &" ".repeat(2 * 1024 * 1024 - 99);
    for (bytes, status) in [(99, REACHED), (100, 413)] {
        let length = padded(bytes).len().to_string();
        for headers in [&[token][..], &[token, ("content-length", &length)]] {
            assert_eq!(
                site.send("PUT /v1/stock/a", headers, padded(bytes))
                    .await
                    .status,
                status
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_that_stalls_is_timed_out_and_a_strangers_is_not_awaited() {
    let (site, stalled) = (Site::with(&[]), stream::pending::<Result<String>>);
    for (token, status) in [("secret", 408), ("wrong", 401)] {
        let reply = site.ask("PUT /v1/stock/a", token, Body::from_stream(stalled()));
        assert_eq!(reply.await.status, status);
    }
}

#[tokio::test]
async fn only_listed_origins_may_read_replies() {
    let site = Site::with(&[("CORS_ORIGINS", "HTTPS://Shop.example/")]);
    for (line, status) in [("OPTIONS /v1/holds", 204), ("GET /v1/stock", 401)] {
        for (origin, is_listed) in [
            ("https://shop.example", true),
            ("https://other.example", false),
        ] {
            let reply = site.send(line, &[("origin", origin)], "").await;
            let is_allowed = reply.headers.contains_key("access-control-allow-origin");
            assert_eq!(
                (reply.status, is_allowed),
                (status, is_listed),
                "{line} from {origin}"
            );
        }
    }
}

#[tokio::test]
async fn the_log_has_the_callers_id_if_it_is_fit_and_never_the_query() {
    let site = Site::with(&[]);
    for (id, is_kept) in [("order-7", true), ("two words", false)] {
        let reply = site
            .send("GET /v1/orders?account=ann", &[("x-request-id", id)], "")
            .await;
        let line = site.host.log.lock().unwrap().pop().unwrap();
        assert_eq!(
            (reply.headers["x-request-id"] == id, line.contains(id)),
            (is_kept, is_kept)
        );
        assert!(!line.contains("ann"), "{line}");
    }
}

#[tokio::test]
async fn a_wrong_setting_is_named() {
    for setting in [
        ("LANES", "0"),
        ("STRATEGY", "none"),
        ("STRATEGY", "batched"),
    ] {
        let site = Site::with(&[setting]);
        let error = site.api.check().unwrap_err();
        assert!(error.detail.contains(setting.0), "{error}");
        assert_eq!(
            site.ask("GET /v1/stock", "secret", "").await.body["detail"],
            error.detail
        );
    }
}
