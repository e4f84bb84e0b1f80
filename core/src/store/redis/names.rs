//! Finding the queues on a Redis.

use super::queue_key;
use crate::limits::check_listed;
use crate::redis::Redis;
use crate::sorted_map::SortedMap;
use crate::{Error, Result};

/// The names with this prefix that have a key, sorted. A key outlives the last use of its name.
pub async fn scan(redis: &Redis, prefix: &str) -> Result<Vec<String>> {
    let mut pattern = String::new();
    for character in queue_key(redis, prefix).chars() {
        pattern.extend(r"\*?[]".contains(character).then_some('\\'));
        pattern.push(character);
    }
    pattern.push('*');
    let mut names = SortedMap::default();
    let (mut cursor, start) = ("0".to_owned(), queue_key(redis, ""));
    loop {
        let command = ["SCAN", &cursor, "MATCH", &pattern, "COUNT", "5000"];
        let page = redis.command(&command).await?;
        let (Some(next), Some(keys)) = (page[0].as_str(), page[1].as_array()) else {
            return Err(Error::unreadable("it is no page of a scan"));
        };
        for name in keys
            .iter()
            .filter_map(|key| key.as_str()?.strip_prefix(&start))
        {
            names.get_or_insert(name.to_owned(), ());
        }
        check_listed(names.len())?;
        if next == "0" {
            return Ok(names.iter().map(|(name, ())| name.clone()).collect());
        }
        cursor = next.into();
    }
}
