//! Finds the rows of many keys in one statement, with one step along an index for each.
//!
//! Until a table has statistics, PostgreSQL expects a tenant to have few rows, and answers
//! `key IN (...)` by reading them all. A lateral subquery leaves it no such choice.

use fencepost::sql::{Dialect, Statement, Value, placeholders};

use super::json_rows::JsonRows;
use super::{Scope, row};
use crate::value::Id;

/// The rows of one tenant in which `columns` have the values of one of `keys`.
pub(crate) struct ByKey<'a> {
    scope: Scope<'a>,
    table: &'a str,
    columns: &'a [&'a str],
    /// In order, and at least one.
    keys: Vec<Vec<Value>>,
}

impl<'a> Scope<'a> {
    /// An index must start with `tenant` and `columns`, and there must be a key.
    pub fn by_key(
        self,
        table: &'a str,
        columns: &'a [&'a str],
        mut keys: Vec<Vec<Value>>,
    ) -> ByKey<'a> {
        keys.sort_unstable();
        keys.dedup();
        ByKey {
            scope: self,
            table,
            columns,
            keys,
        }
    }

    /// The same, by one column.
    pub fn by_ids(self, table: &'a str, column: &'a [&'a str; 1], ids: &[&Id]) -> ByKey<'a> {
        self.by_key(table, column, ids.iter().map(|id| row![*id]).collect())
    }

    /// For each row of `arguments`, selects the first `limit` rows by `order` that meet `condition`,
    /// whose placeholders it fills. The key of `table` is `id`.
    pub fn first_of_each(
        self,
        select: &str,
        table: &str,
        condition: &str,
        (order, limit): (&str, usize),
        arguments: Vec<Vec<Value>>,
    ) -> Statement {
        let tenant = self.tenant.as_str();
        let first = |select: &str, condition: &str| {
            format!(
                "(SELECT {select} FROM {table} WHERE tenant = ? AND {condition} \
                 ORDER BY {order} LIMIT {limit})"
            )
        };
        if self.dialect == Dialect::Mysql {
            // It scans a range only between constants.
            let union = vec![first(select, condition); arguments.len()].join(" UNION ALL ");
            let params = arguments.into_iter().flat_map(|row| [row![tenant], row]);
            return Statement::read(union).bind_all(params.flatten());
        }
        let given = JsonRows::new(self.dialect, &arguments);
        let (source, condition) = (given.source, given.fill(condition));
        if self.dialect == Dialect::Postgres {
            let first = first(select, &condition);
            let sql = format!("SELECT found.* FROM {source}, LATERAL {first} AS found");
            return Statement::read(sql).bind(given.param).bind(tenant);
        }
        // SQLite has no lateral join, but a function that gives rows can take the one before.
        let first = first("id", &condition);
        let ids = format!(
            "SELECT found.value FROM {source}, \
             json_each((SELECT json_group_array(id) FROM {first})) AS found"
        );
        let sql = format!("SELECT {select} FROM {table} WHERE tenant = ? AND id IN ({ids})");
        Statement::read(sql).bind_all(row![tenant, given.param, tenant])
    }
}

impl ByKey<'_> {
    pub fn read(&self, select: &str) -> Statement {
        self.read_with(select, "")
    }

    /// `tail` is more conditions, or a locking clause. Rows are locked in the order of their keys.
    pub fn read_with(&self, select: &str, tail: &str) -> Statement {
        let table = self.table;
        if !self.is_lateral() {
            return self.plain(&format!("SELECT {select} FROM {table}"), tail);
        }
        let given = JsonRows::new(Dialect::Postgres, &self.keys);
        // The offset keeps the planner from merging the subquery into a join.
        Statement::read(format!(
            "SELECT found.* FROM {}, LATERAL (SELECT {select} FROM {table} \
             WHERE tenant = ? AND {} {tail} OFFSET 0) AS found",
            given.source,
            given.fill(&self.equality()),
        ))
        .bind(given.param)
        .bind(self.scope.tenant.as_str())
    }

    /// Any `limit` of the rows that meet `condition`, which bounds the index's next column, `next`.
    pub fn read_some(&self, select: &str, next: &str, condition: &str, limit: usize) -> Statement {
        let tail = match self.scope.dialect {
            // Without an order, it may find all that match before it gives the first.
            Dialect::Postgres => format!("AND {next} {condition} ORDER BY {next} LIMIT {limit}"),
            _ => format!("AND {next} {condition} LIMIT {limit}"),
        };
        let mut statement = self.read_with(select, &tail);
        if self.is_lateral() {
            statement.sql += &format!(" LIMIT {limit}");
        }
        statement
    }

    /// `head` is an `UPDATE` or a `DELETE`, up to its `WHERE`, and `tail` is more conditions.
    pub fn write(&self, head: &str, tail: &str) -> Statement {
        let mut statement = if self.is_lateral() {
            let places = self.read_with("ctid", tail);
            // Of a row that is updated while it waits, PostgreSQL checks only this outer condition.
            let sql = format!("{head} WHERE ctid = ANY(ARRAY({})) {tail}", places.sql);
            Statement { sql, ..places }
        } else {
            self.plain(head, tail)
        };
        statement.writes = true;
        statement
    }

    fn is_lateral(&self) -> bool {
        self.scope.dialect == Dialect::Postgres && self.keys.len() > 1
    }

    fn equality(&self) -> String {
        let equal = |column: &&str| format!("{column} = ?");
        Vec::from_iter(self.columns.iter().map(equal)).join(" AND ")
    }

    fn plain(&self, head: &str, tail: &str) -> Statement {
        let (count, values) = (self.keys.len(), || self.keys.concat());
        let (condition, params) = match (self.scope.dialect, self.columns) {
            _ if count == 1 => (self.equality(), values()),
            (Dialect::Sqlite, columns) => {
                let given = JsonRows::new(Dialect::Sqlite, &self.keys);
                let (columns, cells) = (columns.join(", "), given.cells.join(", "));
                let condition = format!("({columns}) IN (SELECT {cells} FROM {})", given.source);
                (condition, vec![given.param])
            }
            (_, [column]) => (format!("{column} IN ({})", placeholders(count)), values()),
            _ => {
                let any = vec![self.equality(); count].join(" OR ");
                (format!("({any})"), values())
            }
        };
        let filter = self.scope.filter().and(&condition, params);
        filter.read(head, tail)
    }
}
