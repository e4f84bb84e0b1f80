//! Stock and holds.

use fencepost_service::Code::{InsufficientStock, NotFound, NotHeld, VersionMismatch};
use fencepost_service::{Command, Hold, Imported, Stock};

use crate::route::{Body, Query, Route};

pub fn stock() -> Vec<Route> {
    vec![
        Route::write::<_, Stock>("PUT /v1/stock/{sku}", "setStock", |call, Body(body)| {
            Ok(Command::set_stock(call.id()?, body))
        })
        .about("Set how many units are on hand. It creates the SKU if need be.")
        .refuses(&[InsufficientStock, VersionMismatch]),
        Route::new("GET /v1/stock/{sku}", "getStock", async |call, ()| {
            call.service()?.stock(&call.id()?).await
        })
        .about("Read the stock of one SKU.")
        .refuses(&[NotFound]),
        Route::new("GET /v1/stock", "listStock", async |call, Query(page)| {
            call.service()?.stocks(&page).await
        })
        .about("List stock, by SKU."),
        Route::write::<_, Stock>(
            "POST /v1/stock/{sku}/decrease",
            "decreaseStock",
            |call, Body(body)| Ok(Command::decrease_stock(call.id()?, body)),
        )
        .about("Take units. It draws on `available`, and takes all that were asked for or none.")
        .refuses(&[InsufficientStock, NotFound]),
        Route::write::<_, Stock>(
            "POST /v1/stock/{sku}/increase",
            "increaseStock",
            |call, Body(body)| Ok(Command::increase_stock(call.id()?, body)),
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
        .refuses(&[InsufficientStock, NotFound]),
        Route::new("GET /v1/holds/{id}", "getHold", async |call, ()| {
            call.service()?.hold(&call.id()?).await
        })
        .about("Read a hold.")
        .refuses(&[NotFound]),
        Route::write::<_, Hold>("POST /v1/holds/{id}/confirm", "confirmHold", |call, ()| {
            Ok(Command::confirm_hold(call.id()?))
        })
        .about(
            "Sell the held units. It lowers `on_hand` and `held`, is final, and may be repeated.",
        )
        .refuses(&[NotHeld, NotFound]),
        Route::write::<_, Hold>("POST /v1/holds/{id}/cancel", "cancelHold", |call, ()| {
            Ok(Command::cancel_hold(call.id()?))
        })
        .about("Give the held units back. It may be repeated.")
        .refuses(&[NotHeld, NotFound]),
    ]
}
