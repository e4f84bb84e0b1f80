//! Reads across all SKUs and accounts, for those who keep the books.

use crate::route::{Query, Route};

pub fn routes() -> [Route; 2] {
    [
        Route::new(
            "GET /v1/movements",
            "listAllMovements",
            async |call, Query(query)| call.service()?.all_movements(&query).await,
        )
        .about(
            "List the movements of every SKU, oldest first. A write that is still being committed \
             can appear behind a cursor, so report on a span that has ended, and follow the present \
             with `/v1/events`.",
        ),
        Route::new("GET /v1/audit", "audit", async |call, Query(query)| {
            call.service()?.audit(&query).await
        })
        .about(
            "List the stock that differs from its movements or its holds, and the accounts that \
             differ from their entries. A page covers a range of keys in one snapshot, and may be \
             empty: go on until `next` is null.",
        ),
    ]
}
