//! What callers send and get.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::value::{Cursor, Id, Limit};

/// Which page of an audit to read.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AuditQuery {
    /// The `next` of the page before.
    #[param(value_type = Option<String>)]
    pub cursor: Option<Cursor>,
    /// The most keys to cover, and so the most items to return.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000, default = 100)]
    pub limit: Option<Limit>,
}

/// What differs: a SKU's `on_hand` from its movements, a SKU's `held` from its holds, the units that
/// are set aside for a live `hold` from its lines, or an account's `balance` from its entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DiscrepancyKind {
    OnHand,
    Held,
    Hold,
    Balance,
}

/// A stored figure that differs from what its records add up to.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Discrepancy {
    pub kind: DiscrepancyKind,
    /// The SKU or the account.
    pub id: Id,
    /// With the kind `hold`: which one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub hold: Option<Id>,
    /// Null if it is missing or unreadable.
    #[schema(required)]
    pub stored: Option<Figure>,
    /// Null if one of the records is unreadable.
    #[schema(required)]
    pub computed: Option<Figure>,
}

/// A number of units, or an exact decimal as a string.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
#[serde(untagged)]
pub enum Figure {
    Units(i64),
    Amount(String),
}
