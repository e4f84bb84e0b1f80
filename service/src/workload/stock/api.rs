//! What callers send and get.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use crate::limits::{HOLD_LINES, IMPORT_ITEMS};
use crate::value::{Count, Cursor, Error, Id, Limit, Prefix, Quantity, Status, Time, Ttl};
use crate::value::{bounded_list, optional, optional_flag, optional_list, read_json};

const ITEM: &str = "an item";
/// A message may quote a field's name, of any length, and a thousand of them are stored.
const LONGEST_ITEM_DETAIL: usize = 200;

/// Sets how many units are on hand.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SetStock {
    /// The new `on_hand`. It cannot be less than `held`.
    #[schema(inline)]
    pub quantity: Count,
    /// Refuse unless the stock has this `version`. With 0, only create.
    #[schema(inline)]
    #[serde(default, deserialize_with = "optional")]
    pub if_version: Option<Count>,
    /// The caller's own number for this change, which its movement keeps.
    #[serde(default, deserialize_with = "optional")]
    pub reference: Option<Id>,
}

/// Adds or takes units.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AdjustStock {
    #[schema(inline)]
    pub quantity: Quantity,
    /// The caller's order number, which the movement keeps.
    #[serde(default, deserialize_with = "optional")]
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

/// Which stock to list.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct StockQuery {
    /// Only these SKUs. The parameter is repeated, which the caller reads.
    #[serde(skip)]
    pub sku: Vec<Id>,
    /// Only the SKUs that start with this.
    #[param(value_type = Option<String>, max_length = 200)]
    pub prefix: Option<Prefix>,
    /// The `next` of the page before.
    #[param(value_type = Option<String>)]
    pub cursor: Option<Cursor>,
    /// The most items to return: 100 unless given, or with `sku`, all.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000)]
    pub limit: Option<Limit>,
}

/// The write that made a movement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum MovementReason {
    Set,
    Increase,
    Decrease,
    Confirm,
    Delete,
}

impl MovementReason {
    /// A report joins a query for each, and D1 joins no more than five.
    pub(crate) const ALL: [Self; 5] = [
        Self::Set,
        Self::Increase,
        Self::Decrease,
        Self::Confirm,
        Self::Delete,
    ];
}

/// One change of `on_hand`.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Movement {
    pub id: Id,
    pub delta: i64,
    pub reason: MovementReason,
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
    #[serde(default, deserialize_with = "optional")]
    pub ttl_seconds: Option<Ttl>,
    /// The caller's order number, which the movements keep when the hold is confirmed.
    #[serde(default, deserialize_with = "optional")]
    pub reference: Option<Id>,
}

/// Changes a hold's lines, its time, or both. What is left out stays as it is.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UpdateHold {
    /// The whole new cart. The units that the hold has already count as free to it.
    #[serde(default, deserialize_with = "optional_list::<_, _, HOLD_LINES>")]
    #[schema(min_items = 1, max_items = 500)]
    pub lines: Option<Vec<Line>>,
    /// How long it lasts from now.
    #[schema(inline)]
    #[serde(default, deserialize_with = "optional")]
    pub ttl_seconds: Option<Ttl>,
    /// Refuse unless the hold has this `version`.
    #[schema(inline)]
    #[serde(default, deserialize_with = "optional")]
    pub if_version: Option<Count>,
}

/// Sells a hold's units.
#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ConfirmHold {
    /// Confirm it even if it has expired, provided that its units are available.
    #[serde(default, deserialize_with = "optional_flag")]
    pub if_available: bool,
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
    /// Starts at 1, and rises with each edit and each change of status.
    pub version: i64,
    /// Null for a hold that 0.1.0 made.
    #[schema(required)]
    pub created_at: Option<Time>,
    /// Null if only 0.1.0 has written it.
    #[schema(required)]
    pub updated_at: Option<Time>,
}

/// Which holds to list.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct HoldQuery {
    /// Only those that have a line of this SKU.
    pub sku: Option<Id>,
    pub reference: Option<Id>,
    pub status: Option<Status>,
    /// The `next` of the page before.
    #[param(value_type = Option<String>)]
    pub cursor: Option<Cursor>,
    /// The most items to return.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000, default = 100)]
    pub limit: Option<Limit>,
}

/// Sets many SKUs, in order. Each item succeeds or fails by itself.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ImportStock {
    #[serde(deserialize_with = "bounded_list::<_, _, IMPORT_ITEMS>")]
    #[schema(value_type = Vec<ImportItem>, min_items = 1, max_items = 1000)]
    pub(crate) items: Vec<ImportEntry>,
}

/// One SKU of an import.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ImportItem {
    pub sku: Id,
    #[schema(inline)]
    pub quantity: Count,
    #[schema(inline)]
    #[serde(default, deserialize_with = "optional")]
    pub if_version: Option<Count>,
    #[serde(default, deserialize_with = "optional")]
    pub reference: Option<Id>,
}

/// An item as it was sent, and what came of checking it, so that a bad one spoils no other. It is
/// kept as text, which any JSON can be, however deep or broken its strings.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub(crate) struct ImportEntry {
    sent: Box<RawValue>,
    #[serde(skip)]
    pub checked: Result<ImportItem, Error>,
}

impl ImportEntry {
    pub fn sent(&self) -> &str {
        self.sent.get()
    }

    /// The SKU that it names, even if something else about it is wrong.
    pub fn sku(&self) -> Option<Id> {
        #[derive(Deserialize)]
        struct Named {
            sku: Id,
        }
        Some(read_json::<Named>(ITEM, self.sent()).ok()?.sku)
    }
}

impl<'de> Deserialize<'de> for ImportEntry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let sent = Box::<RawValue>::deserialize(deserializer)?;
        let checked = read_json(ITEM, sent.get()).map_err(|error| {
            // A line and a column within the item would mislead.
            let cause = error.detail.rsplit_once(" at line ");
            let cause = cause.map_or(&*error.detail, |(cause, _)| cause);
            Error::invalid(String::from_iter(cause.chars().take(LONGEST_ITEM_DETAIL)))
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
    #[schema(nullable = false)]
    pub stock: Option<Stock>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub error: Option<Error>,
}
