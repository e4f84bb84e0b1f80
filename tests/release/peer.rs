//! A `SqlLease` client of the database whose URL is the argument, for `peer.ts` to drive: the npm
//! package has none for PostgreSQL or MySQL. It must compile against the release too.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fencepost::sql::{Server, Session, TcpConnector};
use fencepost::store::SqlLease;
use fencepost::{Guard, Locks, Mode, Options, Result};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Call {
    Acquire {
        names: Vec<String>,
        mode: Option<String>,
        permits: Option<u32>,
        wait_ms: Option<u64>,
        lease_ms: Option<u64>,
    },
    Resume(String),
    Inspect(String),
    // These name a lock by the id of the call that took it.
    Held(u64),
    Extend(u64, u64),
    Detach(u64),
    Release(u64),
}

struct Peer {
    locks: Locks,
    guards: Mutex<HashMap<u64, Guard>>,
}

impl Peer {
    async fn answer(&self, id: u64, call: Call) -> Result<Value> {
        let keep = |guard: Guard| {
            let fences: HashMap<_, _> = guard.fences().collect();
            let lock = json!({ "id": id, "fences": fences });
            self.guards.lock().unwrap().insert(id, guard);
            lock
        };
        let take = |lock| self.guards.lock().unwrap().remove(&lock).unwrap();
        let lease = |lock| {
            self.guards
                .lock()
                .unwrap()
                .get(&lock)
                .map(|g| (**g).clone())
        };
        Ok(match call {
            Call::Acquire {
                names,
                mode,
                permits,
                wait_ms,
                lease_ms,
            } => {
                let mut options = match (mode.as_deref(), permits) {
                    (Some("shared"), _) => Options::new().shared(),
                    (_, Some(permits)) => Options::new().permits(permits),
                    _ => Options::new(),
                };
                if let Some(ms) = wait_ms {
                    options = options.wait(Duration::from_millis(ms));
                }
                if let Some(ms) = lease_ms {
                    options = options.lease(Duration::from_millis(ms));
                }
                keep(self.locks.acquire(names, options).await?)
            }
            Call::Resume(lease) => keep(self.locks.resume(&lease).await?),
            Call::Inspect(name) => {
                let status = self.locks.inspect(&name).await?;
                let holders = status.holders.iter().map(|holder| {
                    let (mode, permits) = match holder.mode {
                        Mode::Exclusive => ("exclusive", None),
                        Mode::Shared => ("shared", None),
                        Mode::Permits(permits) => ("shared", Some(permits)),
                    };
                    json!({ "mode": mode, "permits": permits, "fence": holder.fence })
                });
                json!({ "holders": Vec::from_iter(holders), "waiting": status.waiting })
            }
            Call::Held(lock) => json!(lease(lock).is_some_and(|lease| lease.is_held())),
            Call::Extend(lock, ms) => {
                let lease = lease(lock).unwrap();
                json!(lease.extend(Duration::from_millis(ms)).await?)
            }
            Call::Detach(lock) => json!(take(lock).detach()),
            Call::Release(lock) => json!(take(lock).release().await?),
        })
    }
}

fn main() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let _inside = runtime.enter();
    let server = Server::parse(&std::env::args().nth(1).unwrap()).unwrap();
    let connector = Arc::new(TcpConnector::new());
    let session = Session::new(server, connector, fencepost::runtime::system());
    let peer = Arc::new(Peer {
        locks: Locks::new(SqlLease::new(session)),
        guards: Mutex::default(),
    });
    for line in std::io::stdin().lines() {
        let (id, call) = serde_json::from_str(&line.unwrap()).unwrap();
        let peer = peer.clone();
        runtime.spawn(async move {
            let reply = match peer.answer(id, call).await {
                Ok(value) => json!({ "id": id, "value": value }),
                Err(error) => {
                    let code = format!("{:?}", error.kind()).to_lowercase();
                    json!({ "id": id, "error": { "code": code, "message": error.to_string() } })
                }
            };
            println!("{reply}");
        });
    }
}
