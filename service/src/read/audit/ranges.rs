//! Audits a [`Book`] range by range, each of a bounded number of rows.
//!
//! A ledger that is too long for one page is summed over several, with the sum so far in the cursor.
//! That is exact under load: a ledger only grows at its end, and the last of those pages reads that
//! end together with the stored figure.

use bigdecimal::{BigDecimal, ToPrimitive};
use fencepost::sql::{Dialect, Row, Statement, Value};

use super::api::{Discrepancy, Figure};
use super::books::{Book, Source};
use super::{Findings, bad_cursor};
use crate::service::Service;
use crate::sql::{Filter, row};
use crate::value::{Id, Result};

/// `None` once something unreadable has been added.
type Sum = Option<BigDecimal>;

/// A comparison with a key, such as `(">=", "tea")`.
type Bound<'a> = (&'a str, &'a str);

impl Service {
    /// `start` is empty, a [`Bound`], or a key with the last place and the sum of its ledger so far.
    pub(super) async fn audit_book(
        &self,
        book: &Book,
        start: &[Value],
        limit: usize,
    ) -> Result<Findings> {
        use Value::{Int, Text};
        let start = match start {
            [] => (">", ""),
            [Text(sign), Text(key)] if sign == ">" || sign == ">=" => (&**sign, &**key),
            [Text(key), done @ Int(_), Text(sum)] if book.place.is_some() => {
                return (self.audit_key(book, key, Some(done), amount(sum), limit)).await;
            }
            _ => return Err(bad_cursor()),
        };
        // The range ends before the first key at which any table has given its share of rows.
        let mut end: Option<Value> = None;
        for source in [&book.stored].into_iter().chain(&book.records) {
            let range = self.range(source, start, end.as_ref());
            end = self.cut(source, source.key, range, limit).await?.or(end);
        }
        if start.0 == ">=" && end == Some(start.1.into()) {
            return (self.audit_key(book, start.1, None, amount("0"), limit)).await;
        }
        let range = |source: &Source| self.range(source, start, end.as_ref());
        let rows = self.figures(book, true, range).await?;
        let mut found = Vec::new();
        for of_key in rows.chunk_by(|a, b| a.0.first() == b.0.first()) {
            found.extend(compare(book, of_key[0].text(0)?, of_key, amount("0"))?);
        }
        // Records whose key has no stored figure can make more than that.
        if let Some(first_left) = found.get(limit) {
            end = Some((&first_left.id).into());
            found.truncate(limit);
        }
        Ok((found, end.map(|end| row![">=", end])))
    }

    /// Goes on with one key, whose records up to the place `done` came to `sum`.
    async fn audit_key(
        &self,
        book: &Book,
        key: &str,
        done: Option<&Value>,
        sum: Sum,
        limit: usize,
    ) -> Result<Findings> {
        let stretch = |source: &Source, last: Option<&Value>| {
            let filter = self.range(source, ("=", key), None);
            match book.place {
                Some(place) if source.table != book.stored.table => filter
                    .given(&format!("{place} > ?"), done.cloned())
                    .given(&format!("{place} <= ?"), last.cloned()),
                _ => filter,
            }
        };
        let mut last = None;
        if let Some(place) = book.place {
            for source in &book.records {
                let rest = stretch(source, last.as_ref());
                last = self.cut(source, place, rest, limit).await?.or(last);
            }
        }
        let stretch = |source: &Source| stretch(source, last.as_ref());
        let rows = self.figures(book, last.is_none(), stretch).await?;
        if let Some(last) = last {
            let sum = add(sum, &rows).map_or("unreadable".into(), |sum| sum.to_plain_string());
            return Ok((Vec::new(), Some(row![key, last, sum])));
        }
        let found = compare(book, key, &rows, sum)?;
        Ok((Vec::from_iter(found), Some(row![">", key])))
    }

    fn range(&self, source: &Source, (sign, start): Bound, end: Option<&Value>) -> Filter {
        (self.scope().filter())
            .and(&format!("{} {sign} ?", source.key), row![start])
            .given(&format!("{} < ?", source.key), end.cloned())
    }

    /// The `column` of the first row past the share that `source` has of a page.
    async fn cut(
        &self,
        source: &Source,
        column: &str,
        filter: Filter,
        limit: usize,
    ) -> Result<Option<Value>> {
        let (table, share) = (source.table, limit * source.rows_a_key);
        let (head, tail) = match self.scope().dialect {
            // Until a table has statistics, it would sort all of the rows for an `OFFSET`.
            // Without `ROWS`, it would read on to the last row of the same key.
            Dialect::Postgres => (
                format!(
                    "SELECT {column} FROM (SELECT {column}, row_number() \
                     OVER (ORDER BY {column} ROWS UNBOUNDED PRECEDING) AS nth FROM {table}"
                ),
                format!(") AS numbered WHERE nth > {share} LIMIT 1"),
            ),
            _ => (
                format!("SELECT {column} FROM {table}"),
                format!("ORDER BY {column} LIMIT 1 OFFSET {share}"),
            ),
        };
        let select = filter.read(&head, &tail);
        Ok(self.rows(select).await?.pop().and_then(|mut it| it.0.pop()))
    }

    /// Rows of a key, whether the figure is the stored one, and the figure. They are in that order.
    async fn figures(
        &self,
        book: &Book,
        with_stored: bool,
        filter: impl Fn(&Source) -> Filter,
    ) -> Result<Vec<Row>> {
        let records = book.records.iter().map(|source| (source, 0));
        let (mut selects, mut params) = (Vec::new(), Vec::new());
        for (source, is_stored) in records.chain(with_stored.then_some((&book.stored, 1))) {
            let Source { table, key, .. } = source;
            let (figure, tail) = match is_stored == 1 || book.is_money() {
                true => (source.figure.clone(), String::new()),
                false => (format!("SUM({})", source.figure), format!("GROUP BY {key}")),
            };
            // SQLite lets a fraction into an integer column, and no `Value` could carry it.
            let figure = match self.scope().dialect {
                Dialect::Sqlite => format!("CAST({figure} AS TEXT)"),
                _ => figure,
            };
            let head = format!(
                "SELECT {key} AS whose, {is_stored} AS is_stored, {figure} AS figure FROM {table}"
            );
            let select = filter(source).read(&head, &tail);
            selects.push(select.sql);
            params.extend(select.params);
        }
        let sql = selects.join(" UNION ALL ") + " ORDER BY whose, is_stored";
        self.rows(Statement::read(sql).bind_all(params)).await
    }
}

/// `rows` are the [figures](Service::figures) of `key`, and `sum` is that of its earlier records.
fn compare(book: &Book, key: &str, rows: &[Row], sum: Sum) -> Result<Option<Discrepancy>> {
    let (stored, records) = match rows.split_last() {
        Some((last, records)) if last.int(1)? == 1 => (figure(last), records),
        _ => (None, rows),
    };
    let computed = add(sum, records);
    if stored.is_some() && stored == computed {
        return Ok(None);
    }
    let shown = |sum: BigDecimal| match sum.to_i64() {
        Some(units) if !book.is_money() && sum.is_integer() => Figure::Units(units),
        _ => Figure::Amount(sum.normalized().to_plain_string()),
    };
    Ok(Some(Discrepancy {
        kind: book.kind,
        id: Id::trusted(key),
        hold: None,
        stored: stored.map(shown),
        computed: computed.map(shown),
    }))
}

fn add(sum: Sum, rows: &[Row]) -> Sum {
    (rows.iter()).try_fold(sum?, |sum, row| Some(&sum + &figure(row)?))
}

fn figure(row: &Row) -> Sum {
    match row.0.get(2)? {
        Value::Int(units) => Some((*units).into()),
        Value::Text(text) => amount(text),
        Value::Null => None,
    }
}

/// Nothing here writes an exponent, and a large one would take all memory to add.
fn amount(text: &str) -> Sum {
    (!text.contains(['e', 'E'])).then(|| text.parse().ok())?
}
