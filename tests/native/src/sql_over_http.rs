//! SQL batches over HTTP: the way to a D1 in workerd, and through the fault proxy to any database.
//!
//! A request is `{row, statements: [{sql, params, writes}]}`. Its reply is a list of
//! `{rows, changes, rows_read}`, or the database's error as a string. `workerd.js` speaks the same.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::Relaxed};

use fencepost::platform::BoxFuture;
use fencepost::sql::{Dialect, Row, Rows, Sql, SqlError, SqlErrorKind, Statement, Value};
use serde_json::{Value as Json, json};

pub struct SqlOverHttp {
    http: reqwest::Client,
    url: String,
    dialect: Dialect,
    /// By D1's own count.
    pub rows_read: AtomicI64,
}

impl SqlOverHttp {
    pub fn new(http: &reqwest::Client, url: &str, dialect: Dialect) -> Self {
        Self {
            http: http.clone(),
            url: url.into(),
            dialect,
            rows_read: AtomicI64::new(0),
        }
    }

    /// Serves a database through these connections in turn, until the test's runtime ends. It gives
    /// the URL.
    pub async fn serve(connections: Vec<Arc<dyn Sql>>) -> String {
        let turns = Arc::new(AtomicUsize::new(0));
        // In a task of its own, so that a client that hangs up does not cut the others off.
        let run = move |body| {
            let database = connections[turns.fetch_add(1, Relaxed) % connections.len()].clone();
            async {
                tokio::spawn(answer(database, body))
                    .await
                    .map_err(|_| axum::http::StatusCode::BAD_GATEWAY)
            }
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(run)).into_future());
        url
    }

    async fn post(&self, body: String) -> reqwest::Result<String> {
        let request = self.http.post(&self.url).body(body);
        request.send().await?.error_for_status()?.text().await
    }

    async fn send(&self, row: Option<&str>, batch: &[Statement]) -> Result<Vec<Rows>, SqlError> {
        let statement =
            |s: &Statement| json!({"sql": s.sql, "params": to_json(&s.params), "writes": s.writes});
        let body = json!({"row": row, "statements": Json::from_iter(batch.iter().map(statement))});
        let reply = self.post(body.to_string()).await;
        let reply = reply.map_err(|error| match error.status() {
            Some(_) => SqlError::new(SqlErrorKind::Unavailable, error.to_string()),
            None => SqlError::new(SqlErrorKind::OutcomeUnknown, error.to_string()),
        })?;
        let results = match serde_json::from_str(&reply).unwrap() {
            Json::Array(results) => results,
            error => return Err(refusal(error.to_string())),
        };
        let rows = |result: &Json| {
            let rows_read = result["rows_read"].as_i64().unwrap_or(0);
            self.rows_read.fetch_add(rows_read, Relaxed);
            let rows = result["rows"].as_array().unwrap();
            Rows {
                rows: rows.iter().map(|row| Row(from_json(row))).collect(),
                changed: result["changes"].as_u64().unwrap(),
            }
        };
        Ok(results.iter().map(rows).collect())
    }
}

impl Sql for SqlOverHttp {
    fn dialect(&self) -> Dialect {
        self.dialect
    }

    fn batch<'a>(&'a self, batch: &'a [Statement]) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        Box::pin(self.send(None, batch))
    }

    fn batch_on_row<'a>(
        &'a self,
        row: &'a str,
        batch: &'a [Statement],
    ) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        Box::pin(self.send(Some(row), batch))
    }
}

async fn answer(database: Arc<dyn Sql>, body: String) -> String {
    let statement = |s: &Json| {
        let mut statement = Statement::read(s["sql"].as_str().unwrap());
        statement.writes = s["writes"] == true;
        statement.bind_all(from_json(&s["params"]))
    };
    let request: Json = serde_json::from_str(&body).unwrap();
    let batch = Vec::from_iter(
        request["statements"]
            .as_array()
            .unwrap()
            .iter()
            .map(statement),
    );
    let outcome = match request["row"].as_str() {
        Some(row) => database.batch_on_row(row, &batch).await,
        None => database.batch(&batch).await,
    };
    let result = |rows: &Rows| {
        let lists = Json::from_iter(rows.iter().map(|row| to_json(&row.0)));
        json!({"rows": lists, "changes": rows.changed})
    };
    let reply = match outcome {
        Ok(results) => results.iter().map(result).collect(),
        Err(error) => json!(error.to_string()),
    };
    reply.to_string()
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

fn to_json(values: &[Value]) -> Json {
    let json = |value: &Value| match value {
        Value::Null => Json::Null,
        Value::Int(number) => json!(number),
        Value::Text(text) => json!(text),
    };
    values.iter().map(json).collect()
}

fn from_json(values: &Json) -> Vec<Value> {
    let value = |json: &Json| json.as_i64().map_or(json.as_str().into(), Value::Int);
    values.as_array().unwrap().iter().map(value).collect()
}
