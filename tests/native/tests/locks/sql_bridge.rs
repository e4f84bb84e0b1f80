//! SQL batches over HTTP, so that the fault proxy can stand between a client and any database.

use std::sync::Arc;

use fencepost::platform::BoxFuture;
use fencepost::sql::{Dialect, Row, Rows, Sql, SqlError, SqlErrorKind, Statement, Value};
use serde_json::{Value as Json, json};

/// Sends `[{sql, params}]`, and reads the rows of each statement as lists.
pub struct SqlOverHttp {
    pub http: reqwest::Client,
    pub url: String,
    pub dialect: Dialect,
}

impl Sql for SqlOverHttp {
    fn dialect(&self) -> Dialect {
        self.dialect
    }

    fn batch<'a>(&'a self, batch: &'a [Statement]) -> BoxFuture<'a, Result<Vec<Rows>, SqlError>> {
        let statement = |s: &Statement| json!({"sql": s.sql, "params": to_json(&s.params)});
        let body = Json::from_iter(batch.iter().map(statement)).to_string();
        Box::pin(async {
            let reply = async {
                self.http
                    .post(&self.url)
                    .body(body)
                    .send()
                    .await?
                    .text()
                    .await
            };
            let unknown = |cause: String| SqlError::new(SqlErrorKind::OutcomeUnknown, cause);
            let reply = reply.await.map_err(|error| unknown(error.to_string()))?;
            let results: Vec<Vec<Json>> =
                serde_json::from_str(&reply).map_err(|_| unknown(reply))?;
            let rows = |rows: Vec<Json>| Rows {
                rows: rows.iter().map(|row| Row(from_json(row))).collect(),
                changed: 0,
            };
            Ok(results.into_iter().map(rows).collect())
        })
    }
}

/// Serves `database` until the test's runtime ends, and gives the URL.
pub async fn serve(database: Arc<dyn Sql>) -> String {
    let run = move |body: String| async move {
        let statement = |s: Json| {
            Statement::write(s["sql"].as_str().unwrap()).bind_all(from_json(&s["params"]))
        };
        let batch: Vec<Json> = serde_json::from_str(&body).unwrap();
        let batch: Vec<Statement> = batch.into_iter().map(statement).collect();
        let lists = |rows: &Rows| Json::from_iter(rows.iter().map(|row| to_json(&row.0)));
        // In a task of its own, so that a client that hangs up does not cut the others off.
        match tokio::spawn(async move { database.batch(&batch).await })
            .await
            .unwrap()
        {
            Ok(results) => Json::from_iter(results.iter().map(lists)).to_string(),
            Err(error) => error.to_string(),
        }
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(run)).into_future());
    url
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
