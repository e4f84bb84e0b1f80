//! What callers send and get.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::input::bounded_list;
use crate::limits::{HOLD_LINES, IMPORT_ITEMS};
use crate::{Count, Error, Id, Quantity, Status, Time, Ttl};

/// Sets how many units are on hand.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SetStock {
    /// The new `on_hand`. It cannot be less than `held`.
    #[schema(inline)]
    pub quantity: Count,
    /// Refuse unless the stock has this `version`. With 0, only create.
    #[schema(inline)]
    pub if_version: Option<Count>,
    /// The caller's own number for this change, which its movement keeps.
    pub reference: Option<Id>,
}

/// Adds or takes units.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AdjustStock {
    #[schema(inline)]
    pub quantity: Quantity,
    /// The caller's order number, which the movement keeps.
    pub reference: Option<Id>,
}

/// The stock of one SKU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Stock {
    pub sku: Id,
    pub on_hand: i64,
    /// The units in holds that have not ended.
    pub held: i64,
    /// `on_hand` less `held`.
    pub available: i64,
    /// Starts at 1, and rises with every write to this SKU, holds included.
    pub version: i64,
}

/// One change of `on_hand`.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Movement {
    pub id: Id,
    pub delta: i64,
    /// `set`, `increase`, `decrease` or `confirm`.
    pub reason: String,
    #[schema(required)]
    pub reference: Option<Id>,
    /// The hold that was confirmed.
    #[schema(required)]
    pub hold: Option<Id>,
    pub at: Time,
}

/// Sets units aside for a while: all of its lines, or none.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewHold {
    /// Lines of the same SKU add up.
    #[serde(deserialize_with = "bounded_list::<_, _, HOLD_LINES>")]
    #[schema(min_items = 1, max_items = 500)]
    pub lines: Vec<Line>,
    /// 300 unless given.
    #[schema(inline)]
    pub ttl_seconds: Option<Ttl>,
    /// The caller's order number, which the movements keep when the hold is confirmed.
    pub reference: Option<Id>,
}

/// Some units of one SKU.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Line {
    pub sku: Id,
    #[schema(inline)]
    pub quantity: Quantity,
}

/// Units set aside until they are confirmed, cancelled or expire.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    pub id: Id,
    pub status: Status,
    pub lines: Vec<Line>,
    pub expires_at: Time,
    #[schema(required)]
    pub reference: Option<Id>,
}

/// Sets many SKUs, in order. Each item succeeds or fails by itself.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ImportStock {
    #[serde(deserialize_with = "bounded_list::<_, _, IMPORT_ITEMS>")]
    #[schema(value_type = Vec<ImportItem>, min_items = 1, max_items = 1000)]
    pub(super) items: Vec<ImportEntry>,
}

/// One SKU of an import.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ImportItem {
    pub sku: Id,
    #[schema(inline)]
    pub quantity: Count,
    #[schema(inline)]
    pub if_version: Option<Count>,
    pub reference: Option<Id>,
}

/// An item as it was sent, and what came of checking it, so that a bad one spoils no other.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub(super) struct ImportEntry {
    sent: Map<String, Value>,
    #[serde(skip)]
    pub checked: Result<ImportItem, Error>,
}

impl ImportEntry {
    /// The SKU that it names, even if something else about it is wrong.
    pub fn sku(&self) -> Option<Id> {
        Id::deserialize(self.sent.get("sku")?).ok()
    }
}

impl<'de> Deserialize<'de> for ImportEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let sent = Map::deserialize(deserializer)?;
        let checked = serde_path_to_error::deserialize(&sent).map_err(|error| {
            // It may quote a field's name, of any length, and the reply is stored in one row.
            Error::invalid(error.to_string().chars().take(200).collect::<String>())
        });
        Ok(Self { sent, checked })
    }
}

/// What came of an import.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Imported {
    pub succeeded: usize,
    pub failed: usize,
    /// One result for each item, in the order sent.
    pub items: Vec<ImportResult>,
}

/// What came of one item: its `stock`, or its `error`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ImportResult {
    /// Null if the item had no valid SKU.
    #[schema(required)]
    pub sku: Option<Id>,
    /// The status that a `PUT` of this item would have had.
    pub status: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stock: Option<Stock>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}
