//! Redis behind Upstash's REST protocol.

mod keys;
mod lua;
mod pushes;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use fencepost::Result;
use fencepost::http::{Chunks, Http, Request, Response};
use fencepost::platform::{BoxFuture, lock};
use fencepost::redis::Redis;
use serde_json::{Value, json};

use self::keys::Keys;
use self::lua::Script;
use self::pushes::Subscriber;
use super::{Server, TOKEN, ok, path_segment};
use crate::Branch;
use crate::world::{Host, Link, Process};

pub struct RedisServer {
    host: Arc<Host>,
    keys: Mutex<Keys>,
    /// By digest.
    scripts: Mutex<BTreeMap<String, Script>>,
    subscribers: Mutex<Vec<Subscriber>>,
}

impl RedisServer {
    pub fn new(host: Arc<Host>) -> Arc<Self> {
        Arc::new(Self {
            host,
            keys: Mutex::default(),
            scripts: Mutex::default(),
            subscribers: Mutex::default(),
        })
    }

    pub fn connect(self: &Arc<Self>, client: &Arc<Process>) -> Redis {
        let transport = Transport {
            link: Link::new(&client.host, &self.host),
            server: self.clone(),
        };
        let url = format!("http://{}.invalid", self.host.name);
        let redis = Redis::with_http(&url, TOKEN, Arc::new(transport));
        redis.unwrap().with_runtime(client.runtime())
    }

    /// A copy of the data that will hear of no later write.
    pub fn replica(&self) -> Keys {
        lock(&self.keys).clone()
    }

    pub fn promote(&self, replica: Keys) {
        *lock(&self.keys) = replica;
        self.restart();
    }

    /// The body is a command, or a pipeline of them.
    fn answer(self: &Arc<Self>, body: &str) -> Value {
        match serde_json::from_str::<Vec<Vec<String>>>(body) {
            Ok(commands) => commands.into_iter().map(|it| self.reply(it)).collect(),
            Err(_) => self.reply(serde_json::from_str(body).unwrap()),
        }
    }

    fn reply(self: &Arc<Self>, words: Vec<String>) -> Value {
        let world = &self.host.world;
        let command = Vec::from_iter(words.iter().map(String::as_str));
        let (script, key_count, rest) = match command[..] {
            ["EVAL", source, key_count, ref rest @ ..] => (self.load(source), key_count, rest),
            ["EVALSHA", digest, key_count, ref rest @ ..] => {
                match lock(&self.scripts).get(digest) {
                    Some(script) => (*script, key_count, rest),
                    None => return json!({ "error": "NOSCRIPT No matching script" }),
                }
            }
            _ => return json!({ "result": self.run(&command) }),
        };
        let (keys, args) = rest.split_at(key_count.parse().unwrap());
        let result = script.run(self, keys, args);
        let (name, key) = (&self.host.name, keys[0]);
        world.log(format_args!("{name} {key} {args:?} -> {result}"));
        world.reach_if(result[0] == 0 && result[1] == -1, Branch::TombstoneHit);
        json!({ "result": result })
    }

    fn load(&self, source: &str) -> Script {
        let world = &self.host.world;
        world.reach(Branch::ScriptResent);
        let planted = world.scenario.bug.map(|bug| bug.plant(source));
        let script = Script::compile(planted.unwrap_or_else(|| source.into()));
        let digest = sha1_smol::Sha1::from(source).digest().to_string();
        lock(&self.scripts).insert(digest, script);
        script
    }

    fn run(&self, command: &[&str]) -> Value {
        let now_us = self.host.clock_us();
        match *command {
            ["TIME"] => json!([now_us / 1_000_000, now_us % 1_000_000].map(|it| it.to_string())),
            ["PUBLISH", channel, message] => {
                let mut subscribers = lock(&self.subscribers);
                subscribers.retain(|subscriber| subscriber.push(channel, message));
                json!(subscribers.len())
            }
            _ => lock(&self.keys).run(command, now_us / 1000),
        }
    }
}

impl Server for RedisServer {
    fn host(&self) -> &Arc<Host> {
        &self.host
    }

    fn restart(&self) {
        lock(&self.scripts).clear();
        lock(&self.subscribers).clear();
    }

    fn wipe_locks(&self) -> bool {
        *lock(&self.keys) = Keys::default();
        true
    }
}

struct Transport {
    link: Link,
    server: Arc<RedisServer>,
}

impl Http for Transport {
    fn post(&self, request: Request) -> BoxFuture<'_, Result<Response<String>>> {
        let handler = move || {
            let (server, body) = (self.server.clone(), request.body.clone());
            async move { server.answer(&body).to_string() }
        };
        Box::pin(async { Ok(ok(self.link.call_repeatably(handler).await?)) })
    }

    fn stream(&self, request: Request) -> BoxFuture<'_, Result<Response<Chunks>>> {
        let (server, link) = (self.server.clone(), self.link.clone());
        let handler = async move {
            let channel = path_segment(&request.url, 0);
            let (subscriber, events) = Subscriber::new(&server.host.world, link, channel);
            lock(&server.subscribers).push(subscriber);
            events
        };
        Box::pin(async { Ok(ok(self.link.call(handler).await?)) })
    }
}
