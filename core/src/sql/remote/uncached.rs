//! Keeps queries out of a pool's cache.
//!
//! Hyperdrive caches reads by default, and no write clears them. A decision on cached state under a
//! fresh version would pass the commit's guard. It never caches a query that calls `NOW()`, so each
//! query gets a common table expression that does. Nothing refers to it, and the server skips it.

const CLOCK: &str = "uncached AS (SELECT NOW())";

/// `sql`, with the same result but uncacheable. Anything but a query is left as it is.
pub(super) fn uncached(sql: String) -> String {
    let query = skip_comments(&sql);
    let (rest, added) = if let Some(rest) = after_word(query, "WITH") {
        let rest = after_word(rest, "RECURSIVE").unwrap_or(rest);
        (rest, format!("{CLOCK}, "))
    } else if after_word(query, "SELECT").is_some() || query.starts_with('(') {
        (query, format!("WITH {CLOCK} "))
    } else {
        return sql;
    };
    [&sql[..sql.len() - rest.len()], &added, rest].concat()
}

fn skip_comments(sql: &str) -> &str {
    let sql = sql.trim_start();
    let comment = match sql.get(..2) {
        Some("/*") => sql.split_once("*/"),
        Some("--") => sql.split_once('\n'),
        _ => None,
    };
    comment.map_or(sql, |(_, rest)| skip_comments(rest))
}

fn after_word<'a>(sql: &'a str, word: &str) -> Option<&'a str> {
    let (first, rest) = sql.split_at_checked(word.len())?;
    let goes_on = rest.starts_with(|next: char| next.is_alphanumeric() || next == '_');
    (first.eq_ignore_ascii_case(word) && !goes_on).then(|| rest.trim_start())
}
