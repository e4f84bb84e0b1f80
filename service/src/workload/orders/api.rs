//! What callers send and get.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::value::{Cursor, Decimal, DecimalInput, Delta, Id, Limit, Time, optional};

/// Opens an account.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewAccount {
    pub id: Id,
    #[schema(value_type = DecimalInput)]
    pub balance: Decimal,
}

/// Puts money into an account, or takes it out.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AdjustBalance {
    /// More than 0.
    #[serde(deserialize_with = "Decimal::positive")]
    #[schema(value_type = DecimalInput)]
    pub amount: Decimal,
    /// The caller's own number for this change, which its entry keeps.
    #[serde(default, deserialize_with = "optional")]
    pub reference: Option<Id>,
}

/// One change of a balance.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Entry {
    pub id: Id,
    pub delta: Delta,
    pub reason: EntryReason,
    #[schema(required)]
    pub reference: Option<Id>,
    /// The order that bought or sold.
    #[schema(required)]
    pub order: Option<Id>,
    /// Null for the opening of an account that 0.1.0 made.
    #[schema(required)]
    pub at: Option<Time>,
}

/// The write that made an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EntryReason {
    Open,
    Deposit,
    Withdraw,
    Buy,
    Sell,
}

/// An account's money and assets.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Account {
    pub id: Id,
    pub balance: Decimal,
    /// By symbol. What has been sold down to nothing is left out.
    pub holdings: Vec<Holding>,
}

/// How much of one asset an account has.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Holding {
    pub symbol: Id,
    pub quantity: Decimal,
}

/// Sets the price at which orders are filled.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SetPrice {
    /// More than 0.
    #[serde(deserialize_with = "Decimal::positive")]
    #[schema(value_type = DecimalInput)]
    pub price: Decimal,
}

/// The price of one unit of an asset.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Price {
    pub symbol: Id,
    pub price: Decimal,
}

/// Whether an order buys or sells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Buy,
    Sell,
}

/// Buys or sells at the current price.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewOrder {
    pub account: Id,
    pub symbol: Id,
    pub side: Side,
    /// More than 0.
    #[serde(deserialize_with = "Decimal::positive")]
    #[schema(value_type = DecimalInput)]
    pub quantity: Decimal,
}

/// An order that was filled.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Order {
    pub id: Id,
    pub account: Id,
    pub symbol: Id,
    pub side: Side,
    pub quantity: Decimal,
    pub price: Decimal,
    /// `quantity` times `price`: what left or entered the balance. It is rounded to 8 places, up
    /// for a buy and down for a sale.
    pub cost: Decimal,
    pub at: Time,
}

/// Which orders to list.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct OrderQuery {
    /// Without it, every account's orders, account by account.
    pub account: Option<Id>,
    /// The `next` of the page before.
    #[param(value_type = Option<String>)]
    pub cursor: Option<Cursor>,
    /// The most items to return.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000, default = 100)]
    pub limit: Option<Limit>,
}
