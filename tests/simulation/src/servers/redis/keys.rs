//! The commands that Fencepost sends to Redis, on expiring keys.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

#[derive(Clone, Default)]
pub struct Keys(BTreeMap<String, Entry>);

#[derive(Clone, Default)]
struct Entry {
    /// For a hash, the name of its one field.
    text: String,
    /// For a sorted set, whose scores are all 0.
    members: BTreeSet<String>,
    expires_at_ms: Option<u64>,
}

impl Keys {
    pub fn run(&mut self, command: &[&str], now_ms: u64) -> Value {
        let is_live = |entry: &Entry| entry.expires_at_ms.is_none_or(|at_ms| now_ms <= at_ms);
        self.0.retain(|_, entry| is_live(entry));
        let after = |ms: &str| Some(now_ms + ms.parse::<u64>().unwrap());
        match *command {
            ["INFO", "memory"] => json!("maxmemory:0\r\nmaxmemory_policy:noeviction\r\n"),
            ["ZADD", key, ref pairs @ ..] => {
                let members = pairs.iter().skip(1).step_by(2).map(|it| it.to_string());
                self.0
                    .entry(key.into())
                    .or_default()
                    .members
                    .extend(members);
                json!(1)
            }
            ["ZREM", key, ref members @ ..] => {
                let set = &mut self.0.entry(key.into()).or_default().members;
                set.retain(|member| !members.contains(&&**member));
                if set.is_empty() {
                    self.0.remove(key);
                }
                json!(1)
            }
            ["ZRANGEBYLEX", key, from, to] => self.range(key, from, to).collect(),
            ["ZRANGEBYLEX", key, from, to, "LIMIT", "0", "1"] => {
                self.range(key, from, to).take(1).collect()
            }
            ["ZREVRANGEBYLEX", key, to, from, "LIMIT", "0", count] => {
                let members = Vec::from_iter(self.range(key, from, to));
                members
                    .into_iter()
                    .rev()
                    .take(count.parse().unwrap())
                    .collect()
            }
            ["ZLEXCOUNT", key, from, to] => json!(self.range(key, from, to).count()),
            ["GET", key] => json!(self.text(key)),
            ["MGET", ref keys @ ..] => keys.iter().map(|key| json!(self.text(key))).collect(),
            ["SET", key, _, "NX", ..] if self.0.contains_key(key) => Value::Null,
            ["SET", key, text, .., "PX", ms] => self.set(key, text, after(ms)),
            ["SET", key, text, "KEEPTTL"] | ["HSET", key, text, "1"] => self.replace(key, text),
            ["HEXISTS", key, field] => json!(u8::from(self.text(key) == Some(field))),
            ["DECRBY", key, by] => {
                let number = |text: &str| text.parse::<i64>().unwrap();
                let left = self.text(key).map_or(0, number) - number(by);
                self.replace(key, &left.to_string());
                json!(left)
            }
            ["DEL", ref keys @ ..] => {
                json!(keys.iter().filter_map(|key| self.0.remove(*key)).count())
            }
            ["PEXPIRE", key, ms] => {
                let entry = self.0.get_mut(key);
                json!(entry.map(|it| it.expires_at_ms = after(ms)).iter().len())
            }
            ["PTTL", key] => match self.0.get(key).map(|entry| entry.expires_at_ms) {
                Some(Some(at_ms)) => json!(at_ms - now_ms),
                Some(None) => json!(-1),
                None => json!(-2),
            },
            _ => panic!("the simulated Redis has to be taught {command:?}"),
        }
    }

    /// `from` is `-`, or starts with `[` to include it or `(` to leave it out. `to` starts with `(`.
    fn range<'a>(&'a self, key: &str, from: &'a str, to: &'a str) -> impl Iterator<Item = &'a str> {
        let members = self.0.get(key).into_iter().flat_map(|it| &it.members);
        members.map(String::as_str).filter(move |&member| {
            let is_first = from.starts_with('[') && member == &from[1..];
            (is_first || member > &from[1..]) && member < &to[1..]
        })
    }

    fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|entry| &*entry.text)
    }

    fn replace(&mut self, key: &str, text: &str) -> Value {
        self.set(key, text, self.0.get(key).and_then(|it| it.expires_at_ms))
    }

    fn set(&mut self, key: &str, text: &str, expires_at_ms: Option<u64>) -> Value {
        let entry = Entry {
            text: text.into(),
            members: BTreeSet::new(),
            expires_at_ms,
        };
        self.0.insert(key.into(), entry);
        json!("OK")
    }
}
