//! Accounts, prices and market orders.

use fencepost_service::Code::{AlreadyExists, InsufficientFunds, InsufficientHolding, NotFound};
use fencepost_service::{Account, Command, Order, Price};

use crate::route::{Body, Query, Route};

pub fn routes() -> Vec<Route> {
    vec![
        Route::write::<_, Account>("POST /v1/accounts", "createAccount", |_, Body(body)| {
            Ok(Command::create_account(body))
        })
        .about("Open an account.")
        .creates()
        .refuses(&[AlreadyExists]),
        Route::new("GET /v1/accounts/{id}", "getAccount", async |call, ()| {
            call.service()?.account(&call.id()?).await
        })
        .about("Read an account's balance and holdings.")
        .refuses(&[NotFound]),
        Route::write::<_, Price>("PUT /v1/prices/{symbol}", "setPrice", |call, Body(body)| {
            Ok(Command::set_price(call.id()?, body))
        })
        .about("Set the price at which orders are filled."),
        Route::new("GET /v1/prices/{symbol}", "getPrice", async |call, ()| {
            call.service()?.price(&call.id()?).await
        })
        .about("Read a price.")
        .refuses(&[NotFound]),
        Route::write::<_, Order>("POST /v1/orders", "placeOrder", |_, Body(body)| {
            Ok(Command::place_order(body))
        })
        .about("Buy or sell at the current price.")
        .creates()
        .refuses(&[InsufficientFunds, InsufficientHolding, NotFound]),
        Route::new(
            "GET /v1/orders",
            "listOrders",
            async |call, Query(query)| call.service()?.orders(&query).await,
        )
        .about("List orders, oldest first."),
    ]
}
