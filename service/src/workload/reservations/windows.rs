//! Finds the live reservations that overlap some windows of time, without reading the rest.
//!
//! An index by end skips the past. To skip the future too, a scan must know when to stop: nothing
//! that ends more than its own length after a window can overlap it. So the index keeps
//! reservations apart by a bound on their length, and one long booking slows no search for short ones.

use std::collections::{BTreeMap, BTreeSet};

use fencepost::sql::{Dialect, Row, Statement, Value, placeholders};

use super::usage::Span;
use crate::limits::{OVERLAPPED_RESERVATIONS, OVERLAPPED_SLOTS};
use crate::sql::{JsonRows, Scope, row};
use crate::value::{Id, Result, Time};

/// In milliseconds, from about a minute to more than any two times are apart.
const LENGTH_BOUNDS: [i64; 7] = [
    1 << 16,
    1 << 20,
    1 << 24,
    1 << 28,
    1 << 32,
    1 << 36,
    1 << 49,
];

/// An expression for a reservation's bound, exactly as the index has it.
fn length_bound(dialect: Dialect) -> String {
    if dialect == Dialect::Mysql {
        return "length_bound".into();
    }
    let [shorter @ .., longest] = LENGTH_BOUNDS;
    let cases =
        shorter.map(|bound| format!("WHEN taken_until - starts_at <= {bound} THEN {bound}"));
    format!("CASE {} ELSE {longest} END", cases.join(" "))
}

/// For each resource, the end of each window by its start. Those that meet are joined.
#[derive(Clone, Default)]
pub(crate) struct Windows(BTreeMap<Id, BTreeMap<Time, Time>>);

/// The seats of the reservations that have the same resource and times.
pub(crate) struct Group {
    pub resource: Id,
    pub span: Span,
    /// One whose hold has run out is a group by itself, and this is its id.
    pub lapsed: Option<Id>,
    reservations: usize,
}

/// Counts groups, to tell whether [`Windows::groups`] stopped at a limit.
#[derive(Clone, Default)]
pub(crate) struct Tally {
    groups: usize,
    reservations: usize,
}

impl Tally {
    pub fn read(&mut self, row: &Row) -> Result<Group> {
        let group = Group {
            resource: Id::trusted(row.text(0)?),
            span: Span {
                start: Time::from_ms(row.int(1)?),
                end: Time::from_ms(row.int(2)?),
                seats: row.int(3)?,
            },
            lapsed: row.optional_text(4)?.map(Id::trusted),
            reservations: row.int(5)? as usize,
        };
        self.groups += 1;
        self.reservations += group.reservations;
        Ok(group)
    }

    pub fn is_cut_short(&self) -> bool {
        self.groups > OVERLAPPED_SLOTS || self.reservations > OVERLAPPED_RESERVATIONS
    }
}

/// The limits that [`Tally::is_cut_short`] is about, for a message.
pub(crate) fn too_many() -> String {
    format!(
        "more than {OVERLAPPED_RESERVATIONS} reservations, or more than {OVERLAPPED_SLOTS} with \
         different times"
    )
}

impl Windows {
    pub fn add(&mut self, resource: &Id, (mut from, mut to): (Time, Time)) {
        let own = self.0.entry(resource.clone()).or_default();
        while let Some((&start, &end)) = own.range(..=to).next_back().filter(|it| *it.1 >= from) {
            own.remove(&start);
            (from, to) = (from.min(start), to.max(end));
        }
        own.insert(from, to);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn covers(&self, resource: &Id, (from, to): (Time, Time)) -> bool {
        let own = self.0.get(resource);
        let last = own.and_then(|own| own.range(..=from).next_back());
        last.is_some_and(|(_, end)| *end >= to)
    }

    pub fn covers_all(&self, other: &Self) -> bool {
        (other.iter()).all(|(resource, from, to)| self.covers(resource, (from, to)))
    }

    fn iter(&self) -> impl Iterator<Item = (&Id, Time, Time)> {
        let all = self.0.iter();
        all.flat_map(|(resource, own)| own.iter().map(move |(from, to)| (resource, *from, *to)))
    }

    /// Selects each [`Group`], once for each window that it overlaps.
    pub fn groups(&self, scope: Scope) -> Statement {
        let columns = format!(
            "resource, taken_until, seats, CASE WHEN held_until <= {} THEN reservations.id END AS lapsed",
            scope.clock()
        );
        let limit = format!("LIMIT {}", OVERLAPPED_RESERVATIONS + 1);
        let mut select = self.overlapping(scope, &columns, &limit);
        let integer = match scope.dialect {
            Dialect::Mysql => "SIGNED",
            _ => "BIGINT",
        };
        select.sql = format!(
            "SELECT resource, starts_at, taken_until, CAST(SUM(seats) AS {integer}) AS seats, lapsed, \
             COUNT(*) AS members FROM ({}) AS met \
             GROUP BY resource, starts_at, taken_until, lapsed, since LIMIT {}",
            select.sql,
            OVERLAPPED_SLOTS + 1
        );
        select
    }

    /// Selects when the first of the reservations starts, or null.
    pub fn first_start(&self, scope: Scope) -> Statement {
        let mut select = self.overlapping(scope, "resource", "");
        select.sql = format!("SELECT MIN(starts_at) FROM ({}) AS met", select.sql);
        select
    }

    /// Selects `columns`, `starts_at`, and the start of the window as `since`. There must be a window.
    fn overlapping(&self, scope: Scope, columns: &str, limit: &str) -> Statement {
        let table = scope.indexed("reservations", "reservations_by_span");
        let tenant = Value::from(scope.tenant.as_str());
        let own_bound = length_bound(scope.dialect);
        let within = |bound: &str, from: &str, to: &str| {
            format!(
                "{own_bound} = {bound} AND taken_until > {from} AND taken_until < {to} + {bound}"
            )
        };
        if scope.dialect == Dialect::Mysql {
            // It scans a range only between constants.
            let mut by_window = BTreeMap::<_, BTreeSet<&Id>>::new();
            for (resource, from, to) in self.iter() {
                by_window.entry((from, to)).or_default().insert(resource);
            }
            let (mut parts, mut params) = (Vec::new(), Vec::new());
            for ((from, to), resources) in by_window {
                let [from, to] = [from, to].map(|time| format!("({})", time.ms()));
                let ranges = LENGTH_BOUNDS.map(|bound| within(&bound.to_string(), &from, &to));
                parts.push(format!(
                    "(SELECT {columns}, starts_at, {from} AS since FROM {table} WHERE tenant = ? \
                     AND resource IN ({}) AND ({}) AND starts_at < {to} {limit})",
                    placeholders(resources.len()),
                    ranges.join(" OR ")
                ));
                params.push(tenant.clone());
                params.extend(resources.into_iter().map(Value::from));
            }
            let union = format!("{} {limit}", parts.join(" UNION ALL "));
            return Statement::read(union).bind_all(params);
        }
        let windows = self
            .iter()
            .map(|(resource, from, to)| row![resource, from, to]);
        let given = JsonRows::new(scope.dialect, &Vec::from_iter(windows));
        let (source, [resource, from, to]) = (given.source, [0, 1, 2].map(|at| &given.cells[at]));
        let condition = format!(
            "resource = {resource} AND {} AND starts_at < {to}",
            within("bound.value", from, to)
        );
        let select = format!("SELECT {columns}, starts_at, {from} AS since");
        let sql = match scope.dialect {
            // It takes no hint, but only this index has that collation.
            Dialect::Postgres => format!(
                "SELECT found.* FROM {source}, unnest(ARRAY{LENGTH_BOUNDS:?}) AS bound (value), \
                 LATERAL ({select} FROM {table} WHERE tenant COLLATE \"POSIX\" = ? \
                 AND {condition} OFFSET 0) AS found {limit}"
            ),
            _ => format!(
                "{select} FROM {source} CROSS JOIN json_each('{LENGTH_BOUNDS:?}') AS bound \
                 CROSS JOIN {table} WHERE tenant = ? AND {condition} {limit}"
            ),
        };
        Statement::read(sql).bind_all([given.param, tenant])
    }
}
