//! Stock and holds.

use fencepost_service::Code::{InUse, InsufficientStock, NotFound, NotHeld, VersionMismatch};
use fencepost_service::limits::QUERY_SKUS;
use fencepost_service::{Command, Hold, Imported, Result, Stock, StockQuery};
use serde_json::Value;

use crate::deployment::Access;
use crate::http::parse;
use crate::route::{Body, Call, Input, Query, Route, Schemas};

const NEW_IN_HOLDS: &[&str] = &["version", "created_at", "updated_at"];

pub fn stock() -> Vec<Route> {
    vec![
        Route::write::<_, Stock>("PUT /v1/stock/{sku}", "setStock", |id, Body(body)| {
            Ok(Command::set_stock(id()?, body))
        })
        .about("Set how many units are on hand. It creates the SKU if need be.")
        .refuses(&[InsufficientStock, VersionMismatch]),
        Route::new("GET /v1/stock/{sku}", "getStock", async |call, ()| {
            call.service()?.stock(&call.id()?).await
        })
        .about("Read the stock of one SKU. `STOREFRONT_TOKEN` opens this too.")
        .access(Access::Storefront)
        .refuses(&[NotFound]),
        Route::write::<_, Stock>("DELETE /v1/stock/{sku}", "deleteStock", |id, ()| {
            Ok(Command::delete_stock(id()?))
        })
        .about(
            "Remove a SKU that no live hold has. The reply is its last stock. Made again, it \
             continues its versions and its movements.",
        )
        .refuses(&[InUse, NotFound]),
        Route::new("GET /v1/stock", "listStock", async |call, Skus(query)| {
            call.service()?.stocks(&query).await
        })
        .about("List stock, by SKU. A page is one snapshot. `STOREFRONT_TOKEN` opens this too.")
        .access(Access::Storefront),
        Route::write::<_, Stock>(
            "POST /v1/stock/{sku}/decrease",
            "decreaseStock",
            |id, Body(body)| Ok(Command::decrease_stock(id()?, body)),
        )
        .about("Take units. It draws on `available`, and takes all that were asked for or none.")
        .refuses(&[InsufficientStock, NotFound]),
        Route::write::<_, Stock>(
            "POST /v1/stock/{sku}/increase",
            "increaseStock",
            |id, Body(body)| Ok(Command::increase_stock(id()?, body)),
        )
        .about("Add units.")
        .refuses(&[NotFound]),
        Route::new(
            "GET /v1/stock/{sku}/movements",
            "listMovements",
            async |call, Query(page)| call.service()?.movements(&call.id()?, &page).await,
        )
        .about("List the changes of one SKU, oldest first. Their deltas sum to `on_hand`.")
        .refuses(&[NotFound]),
        Route::write::<_, Imported>("POST /v1/imports/stock", "importStock", |_, Body(body)| {
            Ok(Command::import_stock(body))
        })
        .about("Set many SKUs in one call. Each item succeeds or fails by itself.")
        .not_a_step()
        // Each item has its result, however short it is.
        .extra_bytes(32 * 1024),
    ]
}

pub fn holds() -> Vec<Route> {
    vec![
        Route::write::<_, Hold>("POST /v1/holds", "createHold", |_, Body(body)| {
            Ok(Command::create_hold(body))
        })
        .about("Set units aside for a while. It holds all of its lines or none.")
        .creates()
        .replay_may_lack(NEW_IN_HOLDS)
        .refuses(&[InsufficientStock, NotFound]),
        Route::new("GET /v1/holds", "listHolds", async |call, Query(query)| {
            call.service()?.holds(&query).await
        })
        .about("List holds, oldest first."),
        Route::new("GET /v1/holds/{id}", "getHold", async |call, ()| {
            call.service()?.hold(&call.id()?).await
        })
        .about("Read a hold.")
        .refuses(&[NotFound]),
        Route::write::<_, Hold>("PATCH /v1/holds/{id}", "updateHold", |id, Body(body)| {
            Ok(Command::update_hold(id()?, body))
        })
        .about(
            "Change a hold's lines, or its time. Its own units count as free to it, and a refusal \
             leaves it as it was.",
        )
        .refuses(&[InsufficientStock, NotHeld, VersionMismatch, NotFound]),
        Route::write::<_, Hold>(
            "POST /v1/holds/{id}/confirm",
            "confirmHold",
            |id, Body(body)| Ok(Command::confirm_hold(id()?, body)),
        )
        .about(
            "Sell the held units. It lowers `on_hand` and `held`, is final, and may be repeated.",
        )
        .replay_may_lack(NEW_IN_HOLDS)
        .refuses(&[InsufficientStock, NotHeld, NotFound]),
        Route::write::<_, Hold>("POST /v1/holds/{id}/cancel", "cancelHold", |id, ()| {
            Ok(Command::cancel_hold(id()?))
        })
        .about("Give the held units back. It may be repeated.")
        .replay_may_lack(NEW_IN_HOLDS)
        .refuses(&[NotHeld, NotFound]),
    ]
}

/// A query whose `sku` may be repeated.
struct Skus(StockQuery);

impl Input for Skus {
    fn read(call: &Call) -> Result<Self> {
        let (sku, rest) = parse::query_with_list(call.query(), "sku")?;
        Ok(Self(StockQuery { sku, ..rest }))
    }

    fn describe(schemas: &mut Schemas) -> Value {
        let about = "Only these, as `sku=A&sku=B`. Unknown ones are left out.";
        let query = schemas.query::<StockQuery>();
        schemas.with_list(query, "sku", QUERY_SKUS, about)
    }
}
