//! Lists. A cursor is the sort key of the last item, so writes between pages shift nothing.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use fencepost::sql::{Row, Value};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value as Json;
use utoipa::{IntoParams, ToSchema};

use crate::limits::{DEFAULT_PAGE_ITEMS, PAGE_ITEMS};
use crate::sql::{Filter, to_json};
use crate::{Error, Id, Result, Service, input};

const BAD_CURSOR: &str = "is not the `next` of a page of this list";

/// One page of a list.
#[derive(Debug, Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next page, or null on the last.
    #[schema(required)]
    pub next: Option<String>,
}

/// Which page to read.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PageQuery {
    /// The `next` of the page before.
    #[param(value_type = Option<String>)]
    pub cursor: Option<Cursor>,
    /// The most items to return.
    #[param(value_type = Option<u32>, minimum = 1, maximum = 1000, default = 100)]
    pub limit: Option<Limit>,
}

/// A place in a list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cursor(Vec<Value>);

impl Cursor {
    fn decode(text: &str) -> Option<Self> {
        let parts: Vec<Json> = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(text).ok()?).ok()?;
        let values = parts.iter().map(|part| match part {
            Json::String(text) => Some((&Id::parse("cursor", text).ok()?).into()),
            number => (number.as_i64())
                .filter(|number| number.unsigned_abs() < 1 << 53)
                .map(Value::Int),
        });
        values.collect::<Option<_>>().map(Self)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let sort_key = Json::from_iter(self.0.iter().map(to_json));
        formatter.write_str(&URL_SAFE_NO_PAD.encode(sort_key.to_string()))
    }
}

impl<'de> Deserialize<'de> for Cursor {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        input::from_text(deserializer, |text| match text {
            // A client's loop often starts with an empty one.
            "" => Ok(Self(Vec::new())),
            _ => Self::decode(text).ok_or_else(|| BAD_CURSOR.into()),
        })
    }
}

/// The size of a page.
#[derive(Clone, Copy, Debug)]
pub struct Limit(usize);

impl<'de> Deserialize<'de> for Limit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        input::from_text(deserializer, |text| match text.trim().parse() {
            Ok(limit @ 1..=PAGE_ITEMS) => Ok(Self(limit)),
            _ => Err(format!("must be a whole number from 1 to {PAGE_ITEMS}")),
        })
    }
}

/// A column that a list is sorted by.
#[derive(Clone, Copy)]
pub(crate) enum Sort {
    Int(&'static str),
    Text(&'static str),
}

impl Sort {
    fn column(self) -> &'static str {
        let (Self::Int(column) | Self::Text(column)) = self;
        column
    }

    fn fits(self, value: &Value) -> bool {
        matches!(
            (self, value),
            (Self::Int(_), Value::Int(_)) | (Self::Text(_), Value::Text(_))
        )
    }
}

/// What a list selects. Its rows start with the columns of `order`, which together are unique.
pub(crate) struct Listing<'a> {
    pub select: &'a str,
    pub filter: Filter,
    pub order: &'a [Sort],
}

impl Service {
    pub(crate) async fn page<T>(
        &self,
        listing: Listing<'_>,
        query: &PageQuery,
        item: impl Fn(&Row) -> Result<T>,
    ) -> Result<Page<T>> {
        let (rows, next) = self.page_rows(listing, query).await?;
        let items = rows.iter().map(item).collect::<Result<_>>()?;
        Ok(Page { items, next })
    }

    async fn page_rows(
        &self,
        listing: Listing<'_>,
        query: &PageQuery,
    ) -> Result<(Vec<Row>, Option<String>)> {
        let (mut filter, order) = (listing.filter, listing.order);
        if let Some(Cursor(last)) = query.cursor.as_ref().filter(|cursor| !cursor.0.is_empty()) {
            let fits = |(sort, value): (&Sort, _)| sort.fits(value);
            if last.len() != order.len() || !order.iter().zip(last).all(fits) {
                return Err(Error::invalid(format!("cursor: {BAD_CURSOR}")));
            }
            filter = after(filter, order, last);
        }
        let limit = query.limit.map_or(DEFAULT_PAGE_ITEMS, |limit| limit.0);
        let columns: Vec<_> = order.iter().map(|sort| sort.column()).collect();
        let tail = format!("ORDER BY {} LIMIT {}", columns.join(", "), limit + 1);
        let mut rows = self.rows(filter.read(listing.select, &tail)).await?.rows;
        let cursor_at = |row: &Row| Cursor(row.0[..order.len()].to_vec()).to_string();
        let next = (rows.len() > limit).then(|| cursor_at(&rows[limit - 1]));
        rows.truncate(limit);
        Ok((rows, next))
    }
}

/// Keeps the rows that sort after `last`. It is spelled out as `a >= ? AND (a > ? OR ...)` because
/// MySQL uses no index for `(a, b) > (?, ?)`.
fn after(filter: Filter, order: &[Sort], last: &[Value]) -> Filter {
    let (mut condition, mut values) = (String::new(), Vec::new());
    for (position, (sort, value)) in order.iter().zip(last).enumerate() {
        let column = sort.column();
        if position + 1 < order.len() {
            condition += &format!("{column} >= ? AND ({column} > ? OR ");
            values.push(value.clone());
        } else {
            condition += &format!("{column} > ?{}", ")".repeat(position));
        }
        values.push(value.clone());
    }
    filter.and(&condition, values)
}
