//! The API's description of itself, made from the route table.

mod example;
mod fields;
mod html;
mod meanings;
mod openapi;
mod page;
mod problems;
mod schema;
mod steps;

use std::sync::Arc;

use serde_json::Value;

use self::openapi::document;
use crate::deployment::Access;
use crate::http::Reply;
use crate::route::{Call, Route};

const HTML: &str = "text/html; charset=utf-8";
const PAGE_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'";

pub fn routes() -> [Route; 2] {
    [
        Route::raw::<_, Value, _>(
            "GET /openapi.json",
            "getOpenApi",
            async |call: Arc<Call>, ()| Ok(Reply::json(200, &document(&call.scope.table))),
        )
        .about("Read this API's OpenAPI 3.1 document.")
        .access(Access::Open),
        Route::raw::<_, String, _>("GET /docs", "getReference", async |call: Arc<Call>, ()| {
            let page = Reply::text(200, HTML, page::render(&call.scope.table));
            Ok(page.header("content-security-policy", PAGE_POLICY))
        })
        .about("Read this API's reference as a page.")
        .access(Access::Open)
        .media_type("text/html"),
    ]
}
