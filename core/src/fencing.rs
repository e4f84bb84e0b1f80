//! The SQL that keeps a late holder out of a user's own tables.
//!
//! The table has one row for each name. A holder *stamps* it, in a commit of its own, before it
//! reads anything. Its transaction then *checks* the stamp, which locks the row until the commit.
//! So a commit either ends before the next holder's stamp, and that holder reads it, or fails.
//!
//! Old rows are swept. A stamp cannot then tell that it came too late, so a missing row counts as
//! stamped with the fence of 30 days ago, which is greater than that of any row that was swept.

use crate::limits::LONGEST_LEASE_MS;
use crate::sql::Dialect;

/// A fence is the store's time in microseconds, so it has an age.
const OLDEST_FENCE_MS: u64 = LONGEST_LEASE_MS;
/// The extra day allows for a slow stamp, and for a step of the database's clock.
const ROW_LIFE_MS: u64 = OLDEST_FENCE_MS + 24 * 60 * 60 * 1000;
/// Twice the most that a transaction adds.
const ROWS_A_SWEEP: usize = 2 * crate::limits::MOST_NAMES;
/// On average, a sweep follows each time that this many names have been stamped.
pub(crate) const NAMES_A_SWEEP: u64 = 64;

/// The check fails by offering this column a `NULL`, so every database's error names it.
pub(crate) const LEASE_COLUMN: &str = "fencepost_lease";
const INSERT: &str = "INSERT INTO fencepost_fences (name, fence, fencepost_lease, stamped_at)";

/// A statement for any driver. Each placeholder stands once, and they are in order: `$1`, `$2` and
/// so on for PostgreSQL, and `?` elsewhere.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    /// The SQL.
    pub sql: String,
    /// The parameters, to be bound as text.
    pub params: Vec<String>,
}

/// What guards a transaction that a driver or an ORM owns: see
/// [`Lease::fencing`](crate::Lease::fencing).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fencing {
    /// Run this before the transaction begins. It is safe to repeat.
    pub stamp: Query,
    /// Run this as the transaction's last statement. If a later holder has stamped, it fails with
    /// a `NOT NULL` error on the column `fencepost_lease`.
    pub check: Query,
    /// Run this now and then, outside the transaction. It deletes rows that were not stamped for
    /// 31 days, up to 2,000 of them.
    pub sweep: Query,
    /// For how long the holder may be silent between the check and the commit.
    #[doc(hidden)]
    pub idle_limit_ms: u64,
}

/// What a lease leaves in the table.
pub(crate) struct Stamp<'a> {
    /// In sorted order, which is the order in which their rows are locked.
    pub names: Vec<&'a str>,
    pub fence: u64,
    /// A store that loses its data can give a fence twice. This tells the two holders apart.
    pub lease_id: String,
    pub lease_ms: u64,
}

impl Stamp<'_> {
    /// The statements, with `?` for placeholders in every dialect.
    pub fn fencing(&self, dialect: Dialect) -> Fencing {
        // A holder that stalls after the check keeps the next one from stamping.
        let idle_limit_ms = self.lease_ms.clamp(1_000, 60_000);
        Fencing {
            stamp: self.stamp(dialect),
            check: self.check(dialect, idle_limit_ms),
            sweep: sweep(dialect),
            idle_limit_ms,
        }
    }

    fn stamp(&self, dialect: Dialect) -> Query {
        let (now, fence, id) = (dialect.now_ms(), self.fence.to_string(), &self.lease_id);
        let (greatest, integer) = (greatest(dialect), integer(dialect));
        let rest = format!("{greatest}({integer}, ({now} - {OLDEST_FENCE_MS}) * 1000), ?, {now}");
        let mut query = Query::new(INSERT);
        if dialect == Dialect::Mysql {
            let mut separator = " VALUES";
            for name in &self.names {
                query.push(
                    &format!("{separator} (UNHEX(?), {rest})"),
                    &[&hex(name), &fence, id],
                );
                separator = ",";
            }
        } else {
            let select = format!(
                " SELECT value, {rest} FROM {} WHERE true",
                elements(dialect)
            );
            query.push(&select, &[&fence, id, &crate::json::write(&self.names)]);
        }
        // MySQL assigns from left to right, so the fence comes last.
        let update = format!(
            "fencepost_lease = CASE WHEN fencepost_fences.fence <= {integer} THEN ? \
             ELSE fencepost_fences.fencepost_lease END, stamped_at = {now}, \
             fence = {greatest}(fencepost_fences.fence, {integer})"
        );
        let update = format!(" {}", dialect.on_conflict("name", &update));
        query.push(&update, &[&fence, id, &fence]);
        query
    }

    /// Offers a row that exists, and so writes nothing unless it fails. An insert is the one write
    /// that can fail for a missing row, and MySQL refuses its `NULL` in every `sql_mode`.
    fn check(&self, dialect: Dialect, idle_limit_ms: u64) -> Query {
        let (count, first) = (self.names.len(), self.names[0]);
        let (first, mark) = match dialect {
            Dialect::Mysql => (&*hex(first), "UNHEX(?)"),
            _ => (first, "?"),
        };
        let passed = match dialect {
            Dialect::Postgres => &format!(
                "set_config('idle_in_transaction_session_timeout', '{idle_limit_ms}', true)"
            ),
            _ => "''",
        };
        let mut query = Query::new(INSERT);
        let start = format!(
            " VALUES ({mark}, 0, (SELECT CASE WHEN COUNT(*) = {count} THEN {passed} END \
             FROM (SELECT name FROM fencepost_fences "
        );
        query.push(&start, &[first]);
        match dialect {
            Dialect::Mysql => {
                // A scan would lock the rows of other names too.
                let mut separator = "FORCE INDEX (PRIMARY) WHERE name IN (";
                for name in &self.names {
                    query.push(&format!("{separator}UNHEX(?)"), &[&hex(name)]);
                    separator = ", ";
                }
            }
            _ => {
                let (open, close) = match dialect {
                    Dialect::Postgres => ("= ANY (ARRAY(", ")"),
                    _ => ("IN (", ""),
                };
                let among = format!(
                    "WHERE name {open}SELECT value FROM {}{close}",
                    elements(dialect)
                );
                query.push(&among, &[&crate::json::write(&self.names)]);
            }
        }
        // Without a LIMIT, MySQL merges the subquery, and then refuses to read the table it writes.
        let end = format!(
            ") AND fence = {} AND fencepost_lease = ? ORDER BY name LIMIT {count}{}) AS ours), 0) {}",
            integer(dialect),
            if dialect == Dialect::Sqlite {
                ""
            } else {
                " FOR UPDATE"
            },
            dialect.on_conflict_ignore("fence"),
        );
        query.push(&end, &[&self.fence.to_string(), &self.lease_id]);
        query
    }
}

fn sweep(dialect: Dialect) -> Query {
    // In a subquery PostgreSQL reads its clock once, and can then use the index.
    let horizon = format!("(SELECT {} - {ROW_LIFE_MS})", dialect.now_ms());
    let old = format!(
        "FROM fencepost_fences WHERE stamped_at < {horizon} AND fence < {horizon} * 1000 \
         ORDER BY stamped_at LIMIT {ROWS_A_SWEEP}"
    );
    Query::new(&match dialect {
        Dialect::Mysql => format!("DELETE {old}"),
        Dialect::Sqlite => {
            format!("DELETE FROM fencepost_fences WHERE name IN (SELECT name {old})")
        }
        Dialect::Postgres => format!(
            "DELETE FROM fencepost_fences WHERE name = ANY (ARRAY(SELECT name {old} \
             FOR UPDATE SKIP LOCKED))"
        ),
    })
}

/// One statement on one line, which every driver takes, and which clients may race to run.
pub(crate) fn schema(dialect: Dialect) -> &'static str {
    match dialect {
        // The constraint is there for its index.
        Dialect::Sqlite => {
            "CREATE TABLE IF NOT EXISTS fencepost_fences (name TEXT NOT NULL PRIMARY KEY, \
             fence BIGINT NOT NULL, fencepost_lease TEXT NOT NULL, stamped_at BIGINT NOT NULL, \
             UNIQUE (stamped_at, name)) WITHOUT ROWID"
        }
        Dialect::Mysql => {
            "CREATE TABLE IF NOT EXISTS fencepost_fences (name VARBINARY(1024) NOT NULL PRIMARY KEY, \
             fence BIGINT NOT NULL, fencepost_lease VARBINARY(64) NOT NULL, \
             stamped_at BIGINT NOT NULL, KEY (stamped_at)) ENGINE = InnoDB"
        }
        // IF NOT EXISTS still fails in a race. Supabase may grant a new table to its public roles.
        Dialect::Postgres => {
            "DO $$ DECLARE api_role name; BEGIN \
             CREATE TABLE fencepost_fences (name TEXT COLLATE \"C\" NOT NULL PRIMARY KEY, \
             fence BIGINT NOT NULL, fencepost_lease TEXT NOT NULL, stamped_at BIGINT NOT NULL); \
             CREATE INDEX ON fencepost_fences (stamped_at); \
             FOR api_role IN SELECT rolname FROM pg_roles WHERE rolname IN ('anon', 'authenticated') \
             LOOP EXECUTE format('REVOKE ALL ON fencepost_fences FROM %I', api_role); END LOOP; \
             EXCEPTION WHEN duplicate_table OR duplicate_object OR unique_violation THEN NULL; END $$"
        }
    }
}

impl Query {
    fn new(sql: &str) -> Self {
        Self {
            sql: sql.into(),
            params: Vec::new(),
        }
    }

    fn push(&mut self, sql: &str, params: &[&str]) {
        self.sql += sql;
        for &param in params {
            self.params.push(param.into());
        }
    }

    /// Turns each `?` into PostgreSQL's `$1`, `$2` and so on.
    pub(crate) fn number_placeholders(&mut self) {
        let mut number = 0;
        while let Some(at) = self.sql.find('?') {
            number += 1;
            self.sql = format!("{}${number}{}", &self.sql[..at], &self.sql[at + 1..]);
        }
    }
}

fn greatest(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Sqlite => "MAX",
        _ => "GREATEST",
    }
}

/// An integer from a parameter of text, which every driver can bind exactly.
fn integer(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Mysql => "CAST(? AS SIGNED)",
        _ => "CAST(CAST(? AS TEXT) AS BIGINT)",
    }
}

/// The rows of a parameter that is a JSON array. D1 takes only 100 parameters.
fn elements(dialect: Dialect) -> &'static str {
    match dialect {
        Dialect::Postgres => "json_array_elements_text(CAST(CAST(? AS TEXT) AS JSON))",
        _ => "json_each(?)",
    }
}

/// mysql2 escapes text itself, wrongly under `NO_BACKSLASH_ESCAPES`, and in the connection's
/// character set. Hexadecimal is the same bytes for every client.
fn hex(name: &str) -> String {
    let mut digits = String::new();
    for byte in name.bytes() {
        digits += &format!("{:02x}", u64::from(byte));
    }
    digits
}
