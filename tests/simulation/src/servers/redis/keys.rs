//! The commands that Fencepost sends to Redis, on expiring keys.

use std::collections::BTreeMap;

use serde_json::{Value, json};

#[derive(Clone, Default)]
pub struct Keys(BTreeMap<String, Entry>);

#[derive(Clone)]
struct Entry {
    /// For a hash, the name of its one field.
    text: String,
    expires_at_ms: Option<u64>,
}

impl Keys {
    pub fn run(&mut self, command: &[&str], now_ms: u64) -> Value {
        let is_live = |entry: &Entry| entry.expires_at_ms.is_none_or(|at_ms| now_ms <= at_ms);
        self.0.retain(|_, entry| is_live(entry));
        let after = |ms: &str| Some(now_ms + ms.parse::<u64>().unwrap());
        match *command {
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

    fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(|entry| &*entry.text)
    }

    fn replace(&mut self, key: &str, text: &str) -> Value {
        self.set(key, text, self.0.get(key).and_then(|it| it.expires_at_ms))
    }

    fn set(&mut self, key: &str, text: &str, expires_at_ms: Option<u64>) -> Value {
        let entry = Entry {
            text: text.into(),
            expires_at_ms,
        };
        self.0.insert(key.into(), entry);
        json!("OK")
    }
}
