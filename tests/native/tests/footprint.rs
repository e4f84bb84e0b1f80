//! Names that are no longer used cost nothing. `NAMES=100000` runs it at full size.

use std::alloc::System;
use std::time::Duration;

use cap::Cap;
use fencepost::redis::Redis;
use fencepost::store::{Fair, Memory, SingleKey};
use fencepost::{Locks, Options};
use fencepost_tests::{RedisServer, TOKEN, until};
use futures_util::{StreamExt, stream};

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

async fn lock_each(locks: &Locks, numbers: std::ops::Range<usize>) {
    let lock_one = async |number| {
        let name = format!("order:{number:032}");
        locks
            .with_lock(name, Options::new(), |_| async {})
            .await
            .unwrap();
        // The store in memory never yields, and the renewal task needs a turn to end.
        // A stray wake-up would cut `yield_now` short.
        tokio::time::sleep(Duration::from_millis(1)).await;
    };
    stream::iter(numbers).for_each_concurrent(8, lock_one).await;
}

#[tokio::test]
async fn released_names_leave_no_key_and_no_memory_behind() {
    let names: usize = std::env::var("NAMES").map_or(3_000, |names| names.parse().unwrap());
    let server = RedisServer::start();
    let redis = Redis::new(server.url(), TOKEN).unwrap();
    let clients = [
        ("memory", Locks::new(Memory::new())),
        ("fair", Locks::new(Fair::new(redis.clone()))),
        ("pubsub", Locks::new(SingleKey::pubsub(redis))),
    ];
    for (store, locks) in clients {
        lock_each(&locks, 0..300).await;
        let before = HEAP.allocated();
        lock_each(&locks, 300..300 + names).await;
        let growth = HEAP.allocated().saturating_sub(before);
        println!("{store}: the heap grew by {growth} bytes over {names} names");
        // Keeping as little as each name would take more. The rest is connection buffers.
        assert!(growth < 110_000, "{store} grew by {growth} bytes");
    }
    assert_ne!(server.command(&["DBSIZE"]).await, 0);
    until("every key to expire", async || {
        server.command(&["DBSIZE"]).await == 0
    })
    .await;
}
