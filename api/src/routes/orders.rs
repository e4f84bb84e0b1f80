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
        Route::write::<_, Account>(
            "POST /v1/accounts/{id}/deposit",
            "deposit",
            |id, Body(body)| Ok(Command::deposit(id()?, body)),
        )
        .about("Add money to an account.")
        .refuses(&[NotFound]),
        Route::write::<_, Account>(
            "POST /v1/accounts/{id}/withdraw",
            "withdraw",
            |id, Body(body)| Ok(Command::withdraw(id()?, body)),
        )
        .about("Take money out of an account. It takes all that was asked for or none.")
        .refuses(&[InsufficientFunds, NotFound]),
        Route::new(
            "GET /v1/accounts/{id}/entries",
            "listEntries",
            async |call, Query(page)| call.service()?.entries(&call.id()?, &page).await,
        )
        .about("List the changes of one balance, oldest first. Their deltas sum to it.")
        .refuses(&[NotFound]),
        Route::write::<_, Price>("PUT /v1/prices/{symbol}", "setPrice", |id, Body(body)| {
            Ok(Command::set_price(id()?, body))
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
