//! Which commands may reach Redis.
//!
//! All requests share one connection, so a command that blocked it or changed its state would
//! harm every client. The list names what is allowed: a command that Redis gains later stays out.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use crate::failure::Failure;

/// How long a client may take over a request's head, over its body, or to read more of a reply.
/// It also ends an idle connection, so it avoids the 10 s and 30 s at which clients like to poll.
pub const CLIENT_TIMEOUT: Duration = Duration::from_secs(25);

pub const MAX_REQUEST_BYTES: usize = 10 * 1024 * 1024;
const MAX_KEY_BYTES: usize = 32 * 1024;

/// Where a command has its keys.
#[derive(Clone, Copy)]
enum Keys {
    None,
    First,
    FirstTwo,
    All,
    EveryOther,
    /// As many as the argument at this index says, right after it.
    CountedAt(usize),
}

const ALLOWED: &[(Keys, &str)] = &[
    (
        Keys::None,
        "DBSIZE ECHO FLUSHALL FLUSHDB FUNCTION INFO KEYS PING PUBLISH PUBSUB RANDOMKEY SCAN SCRIPT \
         TIME",
    ),
    (
        Keys::First,
        "APPEND BITCOUNT BITFIELD BITFIELD_RO BITPOS DECR DECRBY DUMP EXPIRE EXPIREAT EXPIRETIME \
         GET GETBIT GETDEL GETEX GETRANGE GETSET INCR INCRBY INCRBYFLOAT PERSIST PEXPIRE PEXPIREAT \
         PEXPIRETIME PFADD PSETEX PTTL RESTORE SET SETBIT SETEX SETNX SETRANGE STRLEN TTL TYPE \
         GEOADD GEODIST GEOHASH GEOPOS GEORADIUS GEORADIUS_RO GEORADIUSBYMEMBER \
         GEORADIUSBYMEMBER_RO GEOSEARCH \
         HDEL HEXISTS HEXPIRE HEXPIREAT HEXPIRETIME HGET HGETALL HGETDEL HGETEX HINCRBY \
         HINCRBYFLOAT HKEYS HLEN HMGET HMSET HPERSIST HPEXPIRE HPEXPIREAT HPEXPIRETIME HPTTL \
         HRANDFIELD HSCAN HSET HSETEX HSETNX HSTRLEN HTTL HVALS \
         JSON.ARRAPPEND JSON.ARRINDEX JSON.ARRINSERT JSON.ARRLEN JSON.ARRPOP JSON.ARRTRIM \
         JSON.CLEAR JSON.DEL JSON.FORGET JSON.GET JSON.MERGE JSON.MGET JSON.MSET JSON.NUMINCRBY \
         JSON.NUMMULTBY JSON.OBJKEYS JSON.OBJLEN JSON.RESP JSON.SET JSON.STRAPPEND JSON.STRLEN \
         JSON.TOGGLE JSON.TYPE \
         LINDEX LINSERT LLEN LPOP LPOS LPUSH LPUSHX LRANGE LREM LSET LTRIM RPOP RPUSH RPUSHX \
         SADD SCARD SISMEMBER SMEMBERS SMISMEMBER SPOP SRANDMEMBER SREM SSCAN \
         XACK XACKDEL XADD XAUTOCLAIM XCLAIM XDEL XDELEX XLEN XPENDING XRANGE XREVRANGE XTRIM \
         ZADD ZCARD ZCOUNT ZDIFFSTORE ZINCRBY ZINTERSTORE ZLEXCOUNT ZMSCORE ZPOPMAX ZPOPMIN \
         ZRANDMEMBER ZRANGE ZRANGEBYLEX ZRANGEBYSCORE ZRANK ZREM ZREMRANGEBYLEX ZREMRANGEBYRANK \
         ZREMRANGEBYSCORE ZREVRANGE ZREVRANGEBYLEX ZREVRANGEBYSCORE ZREVRANK ZSCAN ZSCORE \
         ZUNIONSTORE",
    ),
    (
        Keys::FirstTwo,
        "COPY GEOSEARCHSTORE LCS LMOVE RENAME RENAMENX RPOPLPUSH SMOVE ZRANGESTORE",
    ),
    (
        Keys::All,
        "DEL EXISTS MGET PFCOUNT PFMERGE SDIFF SDIFFSTORE SINTER SINTERSTORE SUNION SUNIONSTORE \
         TOUCH UNLINK",
    ),
    // These have keys, but mixed in with options.
    (Keys::None, "BITOP XGROUP XINFO XREAD XREADGROUP"),
    (Keys::EveryOther, "MSET MSETNX"),
    (
        Keys::CountedAt(0),
        "LMPOP SINTERCARD ZDIFF ZINTER ZINTERCARD ZMPOP ZUNION",
    ),
    (
        Keys::CountedAt(1),
        "EVAL EVAL_RO EVALSHA EVALSHA_RO FCALL FCALL_RO",
    ),
];

static KEYS_BY_COMMAND: LazyLock<HashMap<&[u8], Keys>> = LazyLock::new(|| {
    ALLOWED
        .iter()
        .flat_map(|(keys, names)| names.split(' ').map(|name| (name.as_bytes(), *keys)))
        .collect()
});

/// The allowed commands whose first argument is not a key.
pub fn commands_without_leading_key() -> impl Iterator<Item = &'static str> {
    ALLOWED
        .iter()
        .filter(|(keys, _)| matches!(keys, Keys::None | Keys::CountedAt(_)))
        .flat_map(|(_, names)| names.split(' '))
}

/// Checks a command, and puts its name in upper case.
pub fn admit(command: &mut [Vec<u8>]) -> Result<(), Failure> {
    let Some((name, arguments)) = command.split_first_mut() else {
        return Err(Failure::refused("ERR the command is empty"));
    };
    name.make_ascii_uppercase();
    let Some(keys) = KEYS_BY_COMMAND.get(name.as_slice()) else {
        return Err(unavailable(name, ""));
    };
    match name.as_slice() {
        // SCRIPT DEBUG would take the connection over.
        b"SCRIPT" if !starts_with_any(arguments, &["EXISTS", "FLUSH", "LOAD"]) => {
            Err(unavailable(name, " other than EXISTS, FLUSH and LOAD"))
        }
        b"XREAD" | b"XREADGROUP" if !has_only_non_blocking_options(arguments) => Err(unavailable(
            name,
            " with BLOCK, or any option but GROUP, COUNT and NOACK before STREAMS",
        )),
        _ => check_key_sizes(*keys, arguments),
    }
}

pub fn starts_with_any(arguments: &[Vec<u8>], words: &[&str]) -> bool {
    arguments.first().is_some_and(|first| {
        let mut words = words.iter();
        words.any(|word| first.eq_ignore_ascii_case(word.as_bytes()))
    })
}

/// Walks the options as Redis does, since a group or a stream may itself be named "block".
fn has_only_non_blocking_options(mut options: &[Vec<u8>]) -> bool {
    while let Some(option) = options.first() {
        let length = match option.to_ascii_uppercase().as_slice() {
            b"STREAMS" => break,
            b"NOACK" => 1,
            b"COUNT" => 2,
            b"GROUP" => 3,
            _ => return false,
        };
        options = options.get(length..).unwrap_or_default();
    }
    true
}

fn check_key_sizes(keys: Keys, arguments: &[Vec<u8>]) -> Result<(), Failure> {
    let (skip, step, count) = match keys {
        Keys::None => (0, 1, 0),
        Keys::First => (0, 1, 1),
        Keys::FirstTwo => (0, 1, 2),
        Keys::All => (0, 1, usize::MAX),
        Keys::EveryOther => (0, 2, usize::MAX),
        Keys::CountedAt(index) => {
            let count = arguments.get(index);
            let count = count.and_then(|count| str::from_utf8(count).ok()?.parse().ok());
            (index + 1, 1, count.unwrap_or(0))
        }
    };
    let mut keys = arguments.iter().skip(skip).step_by(step).take(count);
    match keys.find(|key| key.len() > MAX_KEY_BYTES) {
        Some(key) => Err(Failure::refused(format!(
            "ERR max key size exceeded. Limit: {MAX_KEY_BYTES} bytes, Actual: {} bytes",
            key.len()
        ))),
        None => Ok(()),
    }
}

fn unavailable(name: &[u8], qualifier: &str) -> Failure {
    let name = String::from_utf8_lossy(name);
    Failure::refused(format!(
        "ERR Command is not available over REST: '{name:.64}'{qualifier}"
    ))
}
