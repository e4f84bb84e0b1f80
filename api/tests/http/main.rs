//! What the API answers before it reaches any data.

mod input;
mod site;
mod storefront;

use axum::body::Body;
use fencepost_api::is_loopback_name;
use fencepost_service::Result;
use futures_util::stream;

use self::site::{REACHED, Site};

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
        ("PATCH /v1/stock/tea", 405, "DELETE, GET, PUT"),
    ] {
        let reply = site.ask(line, "secret", "").await;
        let said = reply.detail();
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
async fn a_page_may_use_every_method() {
    let site = Site::with(&[("CORS_ORIGINS", "*")]);
    let origin = [("origin", "https://shop.example")];
    let reply = site.send("OPTIONS /v1/holds/a", &origin, "").await;
    let methods = &reply.headers["access-control-allow-methods"];
    assert_eq!(methods, "DELETE,GET,PATCH,POST,PUT");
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
