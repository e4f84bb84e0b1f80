//! Wrong fields, and requests past a limit. The database is down, so each 400 here was given without it.

use serde_json::{Value, json};

use crate::site::{REACHED, Reply, Site};

const TRANSACT: &str = "POST /v1/transactions";
const GOOD_STEP: &str = r#"{"op": "deleteStock", "sku": "tea"}"#;

#[track_caller]
fn assert_invalid(reply: &Reply, start: &str) {
    assert!(
        reply.status == 400 && reply.detail().starts_with(start),
        "{start}: {}",
        reply.body
    );
}

fn steps(steps: &[&str]) -> String {
    format!(r#"{{"steps": [{}]}}"#, steps.join(", "))
}

#[tokio::test]
async fn a_wrong_field_or_parameter_is_named() {
    let site = Site::with(&[]);
    #[rustfmt::skip]
    let cases = [
        ("PATCH /v1/holds/h", r#"{"lines": []}"#, "lines: must have from 1 to 500"),
        ("PATCH /v1/holds/h", r#"{"lines": [{"sku": "a", "quantity": 0}]}"#, "lines[0].quantity: must be"),
        ("PATCH /v1/holds/h", r#"{"ttl_seconds": 0}"#, "ttl_seconds: must be a whole number from 1"),
        ("PATCH /v1/holds/h", r#"{"if_version": -1}"#, "if_version: must be a whole number"),
        ("PATCH /v1/holds/h", r#"{"reference": "a"}"#, "reference: unknown field"),
        ("POST /v1/holds/h/confirm", r#"{"if_available": "perhaps"}"#, "if_available: "),
        ("POST /v1/holds/h/confirm?if_available=true", "", "if_available: unknown field"),
        ("DELETE /v1/stock/a", r#"{"force": true}"#, "force: unknown field"),
        ("DELETE /v1/stock/", "", "sku: is empty"),
        ("POST /v1/accounts/a/deposit", "", "missing field `amount`"),
        ("POST /v1/accounts/a/deposit", r#"{"amount": 0}"#, "amount: must be more than 0"),
        ("POST /v1/accounts/a/withdraw", r#"{"amount": "-1"}"#, "amount: must not be negative"),
        ("POST /v1/accounts/a/withdraw", r#"{"amount": "1,50"}"#, "amount: must be a decimal"),
        ("POST /v1/accounts/a/withdraw", r#"{"amount": 1e-9}"#, "amount: must have at most 8"),
        ("GET /v1/accounts/a/entries?limit=1001", "", "limit: must be a whole number from 1 to 1000"),
        ("GET /v1/holds?status=open", "", "status: unknown variant `open`, expected one of `held`"),
        ("GET /v1/holds?reference=", "", "reference: is blank"),
        ("GET /v1/holds?sku=a&sku=b", "", "duplicate field `sku`"),
        ("GET /v1/holds?cursor=x", "", "cursor: is not the `next`"),
        ("GET /v1/stock?sku=a&sku=", "", "sku: is blank"),
        ("GET /v1/stock?sku=a%0A", "", "sku: must not contain control characters"),
        ("GET /v1/stock?sku=%FF", "", "the query: is not percent-encoded UTF-8"),
        ("GET /v1/stock?sku%5B%5D=a", "", "sku: takes no brackets"),
        ("GET /v1/stock?skus=a", "", "skus: unknown field `skus`, expected one of `sku`, `prefix`"),
        ("GET /v1/events?after=yesterday", "", "after: "),
        ("GET /v1/events?after=-1", "", "after: "),
        ("GET /v1/events?cursor=1", "", "cursor: unknown field `cursor`, expected one of `after`"),
        ("GET /v1/events?wait_ms=1s", "", "wait_ms: must be a whole number from 0 to 30000"),
        (TRANSACT, "", "missing field `steps`"),
        (TRANSACT, r#"{"steps": []}"#, "steps: must have from 1 to 100 entries, not 0"),
        (TRANSACT, r#"{"steps": {}}"#, "steps: invalid type: map, expected a list"),
    ];
    for (line, body, start) in cases {
        assert_invalid(&site.ask(line, "secret", body).await, start);
    }
}

#[tokio::test]
async fn a_wrong_step_is_named_with_its_index_and_its_field() {
    let site = Site::with(&[]);
    let deep = format!(
        r#"{{"op": {}{}}}"#,
        "[".repeat(100_000),
        "]".repeat(100_000)
    );
    #[rustfmt::skip]
    let cases = [
        (r#""deleteStock""#, "must be a JSON object"),
        (r#"["deleteStock", "tea"]"#, "must be a JSON object"),
        ("null", "must be a JSON object"),
        ("{}", "op: is missing, and must be one of setStock, deleteStock, "),
        (r#"{"op": "sell"}"#, "op: must be one of setStock, "),
        (r#"{"op": 7}"#, "op: must be one of setStock, "),
        (&deep, "op: must be one of setStock, "),
        (r#"{"op": "deleteStock"}"#, "missing field `sku`"),
        (r#"{"op": "deleteStock", "sku": 7}"#, "sku: must be text in quotes, not 7"),
        (r#"{"op": "deleteStock", "sku": ""}"#, "sku: is empty"),
        (r#"{"op": "deleteStock", "sku": "\ud83c"}"#, "sku: has half of a surrogate pair"),
        (r#"{"op": "deleteStock", "sku": "a", "id": "b"}"#, "id: unknown field `id`"),
        (r#"{"op": "deleteStock", "sku": "a", "op": "deleteStock"}"#, "duplicate field `op`"),
        (r#"{"op": "deleteStock", "sku": "a", "s\u006bu": "b"}"#, "duplicate field `sku`"),
        (r#"{"op": "deposit", "id": "a", "amount": 1, "amount": 2}"#, "duplicate field `amount`"),
        (r#"{"op": "deposit", "id": "a", "amount": 0.1234567890123}"#, "amount: must have at most 8 decimal places, not 13"),
        (r#"{"op": "deposit", "id": "a", "body": {"amount": 1}}"#, "body: unknown field"),
        (r#"{"op": "createHold", "lines": [{"sku": "a"}]}"#, "lines[0]: missing field `quantity`"),
    ];
    for (step, cause) in cases {
        let reply = site
            .ask(TRANSACT, "secret", steps(&[GOOD_STEP, step]))
            .await;
        assert_invalid(&reply, &format!("steps[1]: {cause}"));
        assert_eq!(reply.body["step"], 1);
        assert!(reply.detail().len() < 400 && !reply.detail().contains(" at line "));
    }
}

#[tokio::test]
async fn every_write_but_three_is_a_step_with_the_fields_of_its_route() {
    let site = Site::with(&[]);
    let document = site.send("GET /openapi.json", &[], "").await.body;
    let resolve = |to: &Value| document.pointer(&to.as_str()?[1..]);
    let by_op = &document["components"]["schemas"]["TransactionStep"]["discriminator"]["mapping"];
    let fields = |schema: &Value| schema["properties"].as_object().unwrap().len();
    let mut others = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for operation in methods.as_object().unwrap().values() {
            let op = operation["operationId"].as_str().unwrap();
            let step = json!({ "op": op, "unheard_of": 1 }).to_string();
            let reply = site.ask(TRANSACT, "secret", steps(&[&step])).await;
            let Some(schema) = resolve(&by_op[op]) else {
                assert_invalid(&reply, "steps[0]: op: must be one of");
                others.extend(operation["responses"].get("422").map(|_| op));
                continue;
            };
            assert_invalid(&reply, "steps[0]: unheard_of: unknown field");
            // None of the body's is hidden by `op` or by the path's parameter.
            let body = &operation["requestBody"]["content"]["application/json"]["schema"];
            let in_body = resolve(&body["$ref"]).map_or(0, fields);
            assert_eq!(
                fields(schema),
                1 + usize::from(path.contains('{')) + in_body,
                "{op}"
            );
        }
    }
    assert_eq!(
        others,
        ["eraseCustomer", "importStock", "createTransaction"]
    );
}

#[tokio::test]
async fn each_limit_admits_its_value_and_names_the_next() {
    let site = Site::with(&[]);
    fn lines(count: usize) -> Value {
        Value::from_iter((0..count).map(|sku| json!({ "sku": sku.to_string(), "quantity": 1 })))
    }
    type Request = fn(usize) -> (String, String);
    let cases: [(&str, usize, Request); 7] = [
        ("steps", 100, |count| {
            (TRANSACT.into(), steps(&vec![GOOD_STEP; count]))
        }),
        ("steps", 1000, |keys| {
            let all = lines(keys);
            let holds = all.as_array().unwrap().chunks(500);
            let holds = holds.map(|lines| json!({ "op": "createHold", "lines": lines }));
            (
                TRANSACT.into(),
                json!({ "steps": Value::from_iter(holds) }).to_string(),
            )
        }),
        ("lines", 500, |count| {
            (
                "PATCH /v1/holds/h".into(),
                json!({ "lines": lines(count) }).to_string(),
            )
        }),
        ("sku", 200, |count| {
            let skus = String::from_iter((0..count).map(|sku| format!("sku={sku}&")));
            (format!("GET /v1/stock?{skus}"), "".into())
        }),
        ("prefix", 200, |length| {
            (
                format!("GET /v1/stock?prefix={}", "a".repeat(length)),
                "".into(),
            )
        }),
        ("wait_ms", 30_000, |ms| {
            (format!("GET /v1/events?wait_ms={ms}"), "".into())
        }),
        ("limit", 1000, |items| {
            (format!("GET /v1/events?limit={items}"), "".into())
        }),
    ];
    for (field, most, request) in cases {
        let (line, body) = request(most);
        let reply = site.ask(&line, "secret", body).await;
        assert_eq!(reply.status, REACHED, "{field}: {}", reply.body);
        let (line, body) = request(most + 1);
        let reply = site.ask(&line, "secret", body).await;
        assert_invalid(&reply, &format!("{field}: "));
        assert!(reply.detail().contains(&most.to_string()), "{}", reply.body);
    }
}
