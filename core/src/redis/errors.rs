//! What Redis's errors mean to a caller.

use crate::{Error, ErrorKind};

/// Words of errors that pass by themselves, as while a server starts, fails over or is crowded.
const PASSING: [&str; 10] = [
    "LOADING",
    "BUSY ",
    "TRYAGAIN",
    "READONLY",
    "MASTERDOWN",
    "NOREPLICAS",
    "CLUSTERDOWN",
    "rate-limited",
    "max concurrent",
    "max number of clients",
];
/// Words of errors that are the server's, though they may come from within a script.
const OF_THE_SERVER: [&str; 6] = [
    "OOM ",
    "WRONGPASS",
    "MISCONF",
    "NOPERM",
    "limit exceeded",
    "quota",
];
/// Words of errors that blame the command. An error that is not known is taken for the server's.
const OF_THE_CALLER: [&str; 15] = [
    "WRONGTYPE",
    "CROSSSLOT",
    "EXECABORT",
    "NOSCRIPT",
    "syntax",
    "wrong number",
    "unknown command",
    "unknown subcommand",
    "not available",
    "is not a",
    "invalid",
    "out of range",
    "overflow",
    "no such key",
    "size exceeded",
];

/// The error for a command that Redis answered with `said`.
pub fn classify(said: &str) -> Error {
    let message = format!("Redis answered: {said}");
    let has = |words: &[&str]| words.iter().any(|word| said.contains(word));
    // Redis names the script after any error that arises in one, but only its bugs start so.
    let is_script_bug = said.starts_with("ERR") && said.contains("script");
    if has(&PASSING) {
        Error::outage(message)
    } else if (is_script_bug || has(&OF_THE_CALLER)) && !has(&OF_THE_SERVER) {
        Error::invalid(message)
    } else {
        Error::new(ErrorKind::Unavailable, message)
    }
}
