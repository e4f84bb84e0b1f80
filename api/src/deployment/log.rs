//! One line of JSON for each request and each sweep. No token or query is ever logged, and of a
//! write's body only its keys and references.

use serde::Serialize;

use super::Deployment;
use crate::http::to_json;

#[derive(Serialize)]
struct Line<'a, T> {
    level: &'a str,
    event: &'a str,
    #[serde(flatten)]
    fields: &'a T,
}

impl Deployment {
    pub fn log(&self, is_error: bool, event: &str, fields: &impl Serialize) {
        let level = if is_error { "error" } else { "info" };
        let line = Line {
            level,
            event,
            fields,
        };
        self.host.log(is_error, &to_json(&line));
    }
}
