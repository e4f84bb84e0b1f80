//! Selects one page of a list.

use fencepost::sql::{Row, Value};

use crate::limits::{METADATA_BYTES, PAGE_METADATA_BYTES};
use crate::service::Service;
use crate::sql::Filter;
use crate::value::{BAD_CURSOR, Cursor, Error, Limit, Page, PageQuery, Result};

/// A column that a list is sorted by.
#[derive(Clone, Copy)]
pub(super) enum Sort {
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
pub(super) struct Listing<'a> {
    pub select: &'a str,
    pub filter: Filter,
    pub order: &'a [Sort],
}

impl Service {
    pub(super) async fn page<T>(
        &self,
        listing: Listing<'_>,
        query: &PageQuery,
        item: impl Fn(&Row) -> Result<T>,
    ) -> Result<Page<T>> {
        let (rows, next) = self.page_rows(listing, query).await?;
        let items = rows.iter().map(item).collect::<Result<_>>()?;
        Ok(Page { items, next })
    }

    /// Lowers the limit to the items whose `metadata` fits a page. `sizes` is the same list, with
    /// rows that end in its length. Reading the items to find out could use up an isolate's memory.
    pub(super) async fn fit_metadata(
        &self,
        sizes: Listing<'_>,
        query: PageQuery,
    ) -> Result<PageQuery> {
        if query.most_items() * METADATA_BYTES <= PAGE_METADATA_BYTES {
            return Ok(query);
        }
        let (mut bytes, mut limit) = (0, query.limit);
        for (place, row) in self.page_rows(sizes, &query).await?.0.iter().enumerate() {
            bytes += row.optional_int(row.0.len() - 1)?.unwrap_or(0) as usize;
            if bytes > PAGE_METADATA_BYTES {
                limit = Some(Limit(place.max(1)));
                break;
            }
        }
        self.backends.admit(bytes)?;
        Ok(PageQuery { limit, ..query })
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
        let limit = query.most_items();
        let columns: Vec<_> = order.iter().map(|sort| sort.column()).collect();
        let tail = format!("ORDER BY {} LIMIT {}", columns.join(", "), limit + 1);
        let mut rows = self.rows(filter.read(listing.select, &tail)).await?;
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
