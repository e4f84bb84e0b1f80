//! Selects one page of a list.

use fencepost::sql::{Dialect, Row, Statement, Value, placeholders};

use crate::limits::{METADATA_BYTES, PAGE_BYTES};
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
pub(super) struct Listing {
    pub select: String,
    pub filter: Filter,
    pub order: &'static [Sort],
}

impl Service {
    pub(super) async fn page<T>(
        &self,
        listing: Listing,
        query: &PageQuery,
        item: impl Fn(&Row) -> Result<T>,
    ) -> Result<Page<T>> {
        let (rows, next) = self.page_rows(vec![listing], query).await?;
        let items = rows.iter().map(item).collect::<Result<_>>()?;
        Ok(Page { items, next })
    }

    /// Lowers the limit to the items whose `metadata` fits a page. `sizes` is the same list, with
    /// rows that end in its length. Reading the items to find out could use up an isolate's memory.
    pub(super) async fn fit_metadata(&self, sizes: Listing, query: PageQuery) -> Result<PageQuery> {
        if query.most_items() * METADATA_BYTES <= PAGE_BYTES {
            return Ok(query);
        }
        let (rows, _) = self.page_rows(vec![sizes], &query).await?;
        let size = |row: &Row| Ok(row.optional_int(row.0.len() - 1)?.unwrap_or(0) as usize);
        let (count, bytes) = fitting(&rows, size, PAGE_BYTES)?;
        self.backends.admit(bytes)?;
        let limit = (count < rows.len()).then_some(Limit(count)).or(query.limit);
        Ok(PageQuery { limit, ..query })
    }

    /// A page of some lists that have the same order and columns, merged, and its `next`.
    pub(super) async fn page_rows(
        &self,
        listings: Vec<Listing>,
        query: &PageQuery,
    ) -> Result<(Vec<Row>, Option<String>)> {
        let (order, limit) = (listings[0].order, query.most_items());
        let last = query.cursor.as_ref().map_or(&[][..], |cursor| &cursor.0);
        let fits = |(sort, value): (&Sort, _)| sort.fits(value);
        if !last.is_empty() && (last.len() != order.len() || !order.iter().zip(last).all(fits)) {
            return Err(Error::invalid(format!("cursor: {BAD_CURSOR}")));
        }
        let columns = Vec::from_iter(order.iter().map(|sort| sort.column()));
        let tail = format!("ORDER BY {} LIMIT {}", columns.join(", "), limit + 1);
        let dialect = self.scope().dialect;
        let select =
            |it: Listing| after(it.filter, dialect, &columns, last).read(&it.select, &tail);
        let select = merged(listings.into_iter().map(select).collect(), &tail);
        let mut rows = self.rows(select).await?;
        let cursor_at = |row: &Row| Cursor(row.0[..order.len()].to_vec()).to_string();
        let next = (rows.len() > limit).then(|| cursor_at(&rows[limit - 1]));
        rows.truncate(limit);
        Ok((rows, next))
    }
}

/// How many of the first `rows` fit in `most_bytes`, and their size. The very first always does.
pub(super) fn fitting(
    rows: &[Row],
    size: fn(&Row) -> Result<usize>,
    most_bytes: usize,
) -> Result<(usize, usize)> {
    let mut total = 0;
    for (count, row) in rows.iter().enumerate() {
        match total + size(row)? {
            more if more > most_bytes && count > 0 => return Ok((count, total)),
            more => total = more,
        }
    }
    Ok((rows.len(), total))
}

fn merged(mut selects: Vec<Statement>, tail: &str) -> Statement {
    if selects.len() == 1 {
        return selects.remove(0);
    }
    let whole = |select: &Statement| format!("SELECT * FROM ({}) AS part", select.sql);
    let union = Vec::from_iter(selects.iter().map(whole)).join(" UNION ALL ");
    let params = selects.into_iter().flat_map(|select| select.params);
    Statement::read(format!("{union} {tail}")).bind_all(params)
}

/// Keeps the rows whose `columns` sort after `last`, if there is one.
fn after(filter: Filter, dialect: Dialect, columns: &[&str], last: &[Value]) -> Filter {
    if last.is_empty() {
        return filter;
    }
    if dialect != Dialect::Mysql {
        let (columns, values) = (columns.join(", "), placeholders(last.len()));
        return filter.and(&format!("({columns}) > ({values})"), last.to_vec());
    }
    // MySQL uses no index for that, but does for `a >= ? AND (a > ? OR ...)`.
    let (mut condition, mut values) = (String::new(), Vec::new());
    for (position, (column, value)) in columns.iter().zip(last).enumerate() {
        if position + 1 < columns.len() {
            condition += &format!("{column} >= ? AND ({column} > ? OR ");
            values.push(value.clone());
        } else {
            condition += &format!("{column} > ?{}", ")".repeat(position));
        }
        values.push(value.clone());
    }
    filter.and(&condition, values)
}
