//! The token that a public page holds.

use crate::site::{REACHED, Site};

const TOKENS: [(&str, &str); 2] = [
    ("STOREFRONT_TOKEN", "page"),
    ("STOREFRONT_TOKEN_NEXT", "next"),
];

#[tokio::test]
async fn it_opens_stock_and_availability_and_no_other_operation() {
    let site = Site::with(&TOKENS);
    let document = site.send("GET /openapi.json", &[], "").await.body;
    for (_, token) in TOKENS {
        let mut open = Vec::new();
        for (path, methods) in document["paths"].as_object().unwrap() {
            for (method, operation) in methods.as_object().unwrap() {
                let line = format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], ""));
                let reply = site.ask(&line, token, "").await;
                if operation["security"][0].is_object() && reply.status != 401 {
                    open.push(line);
                }
            }
        }
        assert_eq!(
            open,
            ["GET /v1/availability", "GET /v1/stock", "GET /v1/stock/sku"]
        );
    }
}

#[tokio::test]
async fn its_callers_are_strangers() {
    let site = Site::with(&TOKENS);
    for (token, is_shown_cause, status) in [("secret", true, REACHED), ("page", false, 413)] {
        let reply = site.ask("GET /v1/stock", token, "").await;
        assert_eq!(reply.status, REACHED);
        assert_eq!(reply.detail().contains("it is down"), is_shown_cause);
        let log = std::mem::take(&mut *site.host.log.lock().unwrap());
        assert!(log.concat().contains("it is down"), "{log:?}");
        let padded = site.ask("GET /v1/stock", token, " ".repeat(4097)).await;
        assert_eq!(padded.status, status);
    }
}

#[tokio::test]
async fn it_cannot_be_a_stronger_token_too() {
    for (public, _) in TOKENS {
        for strong in [
            "API_TOKEN",
            "API_TOKEN_NEXT",
            "LOCKS_TOKEN",
            "LOCKS_TOKEN_NEXT",
        ] {
            let site = Site::with(&[(public, "twice\n"), (strong, "twice")]);
            let error = site.api.check().unwrap_err().detail;
            let names = format!("{public} is wrong: it is the same as {strong},");
            assert!(
                error.starts_with(&names) && !error.contains("twice"),
                "{error}"
            );
            assert_eq!(
                site.ask("GET /v1/orders", "twice", "").await.detail(),
                error
            );
        }
    }
}

#[tokio::test]
async fn as_dev_it_works_only_over_loopback() {
    let mut site = Site::with(&[("STOREFRONT_TOKEN", "dev")]);
    for (is_loopback, status) in [(true, REACHED), (false, 401)] {
        site.is_loopback = is_loopback;
        assert_eq!(site.ask("GET /v1/stock", "dev", "").await.status, status);
    }
}
