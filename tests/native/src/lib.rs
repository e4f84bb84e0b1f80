//! Tests that cross crates, on real servers.
