//! Fenced, fair distributed locks over Redis's REST protocol and SQL.
